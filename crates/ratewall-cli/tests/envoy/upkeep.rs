//! Starting, reloading, metrics, and a store that fails.

use std::process::Command;

use ratewall_testkit::grpc::Client;
use ratewall_testkit::{Redis, Serve, eventually};
use serde_json::json;

use crate::PROGRAM;
use crate::service::{Service, descriptor, hourly, shop, with};

fn per_user(count: u32) -> String {
    shop(&[&hourly("key: user", count)])
}

/// Makes a change, and waits for a reload with this outcome.
fn reloading(server: &Serve, outcome: &str, change: impl FnOnce()) {
    let reloads = || server.metric(&format!(r#"ratewall_reloads_total{{outcome="{outcome}"}}"#));
    let before = reloads();
    change();
    eventually("the files are reloaded", || reloads() > before);
}

fn rewrite(service: &Service, outcome: &str, file: &str) {
    reloading(&service.server, outcome, || {
        let draft = service.folder.path().join(".draft");
        std::fs::write(&draft, file).and_then(|()| std::fs::rename(draft, service.file())).unwrap();
    });
}

#[test]
fn a_reload_keeps_the_usage_whatever_else_changes() {
    let service = Service::start(&per_user(3), &[]);
    assert_eq!(service.passes(&["user=a"]), 3);
    rewrite(
        &service,
        "ok",
        &shop(&["key: user, value: a, rate_limit: {name: n, unit: hour, requests_per_unit: 5}"]),
    );
    assert_eq!(service.passes(&["user=a"]), 2);
    assert_eq!(
        [service.decisions("envoy:shop:n", "allowed"), service.decisions("envoy:shop:user", "allowed")],
        [Some(2.0), None]
    );
    rewrite(&service, "ok", "domain: other");
    assert_eq!(service.passes(&["user=a"]), 20);
    rewrite(&service, "ok", &per_user(6));
    assert_eq!(service.passes(&["user=a"]), 1);
}

#[test]
fn counts_and_refunds_outlast_a_killed_server() {
    let state = tempfile::TempDir::new().unwrap();
    let file = shop(&[&hourly("key: user", 10), "key: team, rate_limit: {unit: day, requests_per_unit: 3}"]);
    let start = || Service::start(&file, &["--state", state.path().to_str().unwrap()]);
    let own = || with("own=a", json!({"limit": {"requestsPerUnit": 1, "unit": "WEEK"}}));
    let service = start();
    assert_eq!((service.passes(&["user=a", "team=a"]), service.send(&[own()]).status), (3, 200));
    assert_eq!(service.send(&[with("user=b", json!({"hitsAddend": 15}))]).status, 429);
    service.send(&[with("user=b", json!({"hitsAddend": 7, "isNegativeHits": true}))]);
    drop(service);

    let service = start();
    assert_eq!(["user=a", "team=a", "user=b"].map(|entries| service.remaining(entries)), [7, 0, 2]);
    assert_eq!(service.send(&[own()]).status, 429);
}

#[test]
fn a_file_that_is_added_is_read_and_a_folder_that_is_emptied_changes_nothing() {
    let service = Service::start(&per_user(1), &[]);
    let other = service.folder.path().join("other.yaml");
    reloading(&service.server, "ok", || {
        std::fs::write(&other, per_user(0).replace("shop", "other")).unwrap()
    });
    assert_eq!(service.post(&json!({"domain": "other", "descriptors": [descriptor("user=a")]})).status, 429);
    reloading(&service.server, "ok", || std::fs::remove_file(other).unwrap());
    reloading(&service.server, "error", || std::fs::remove_file(service.file()).unwrap());
    assert_eq!(service.passes(&["user=a"]), 1);
}

#[test]
fn a_bad_file_keeps_the_old_limits_and_holds_up_no_change_to_the_rules() {
    let rules = |limit| format!("[[rule]]\nname = 'api'\nlimit = '{limit}'");
    let mut command = Command::new(PROGRAM);
    let service = Service::spawn(
        &per_user(2),
        command.args(["serve", "--on-store-error", "allow"]),
        Some(&rules("1/hour")),
    );
    let server = &service.server;
    rewrite(&service, "error", &per_user(9).replace("hour", "hours"));
    assert!(server.log().contains("shop.yaml:3:"), "{}", server.log());
    reloading(server, "ok", || std::fs::write(server.rules_file(), rules("7/hour")).unwrap());
    assert_eq!(server.post("/v1/check", r#"{"key":"a"}"#).json()["remaining"], 6);
    assert_eq!((service.passes(&["user=a"]), server.metric("ratewall_rules_current")), (2, Some(0.0)));
    rewrite(&service, "ok", &per_user(9));
    assert_eq!((service.passes(&["user=a"]), server.metric("ratewall_rules_current")), (7, Some(1.0)));
}

#[test]
fn metrics_count_every_denial_and_take_no_label_from_a_request() {
    let service = Service::start(&shop(&[&hourly("key: user, detailed_metric: true", 1)]), &[]);
    assert_eq!((service.passes(&["user=private"]), service.remaining("user=private")), (1, json!(0)));
    service.send(&[with("private=a", json!({"limit": {"requestsPerUnit": 1, "unit": "HOUR"}}))]);
    service.post(&json!({"domain": "private", "descriptors": [descriptor("user=a")]}));
    assert_eq!(
        ["allowed", "denied"].map(|outcome| service.decisions("envoy:shop:user", outcome)),
        [Some(1.0), Some(20.0)]
    );
    assert_eq!(service.server.metric(r#"ratewall_keys{rule="envoy:shop"}"#), Some(2.0));
    assert!(!service.server.get("/metrics", &[]).body.contains("private"));
}

#[test]
fn a_server_that_is_set_up_wrongly_says_so_and_does_not_start() {
    let limits = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/envoy/limits");
    for (args, cause) in [
        (&["--limit", "1/s", "--grpc", "0"][..], "--envoy-config"),
        (&["--envoy-config", "no-such-folder"], "cannot read no-such-folder"),
        (&["--envoy-config", limits, "--grpc", "0.0.0.0:0"], "other machines can reach"),
    ] {
        let output = Command::new(PROGRAM).args(["serve", "--http", "0"]).args(args).output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn a_full_store_is_an_error_and_not_a_new_count() {
    let service = Service::start(&per_user(1), &["--max-keys", "1"]);
    let client = Client::connect(service.grpc_port).await;
    assert_eq!([client.ask(b"a").await.status, client.ask(b"b").await.status], [0, 14]);
    assert_eq!([service.ask(&["user=a"]).status, service.ask(&["user=b"]).status], [429, 503]);
}

#[test]
#[ignore = "needs redis-server"]
fn servers_share_a_redis_and_without_it_do_as_on_store_error_says() {
    let mut redis = Redis::start();
    let file = shop(&[&hourly("key: user", 2), &hourly("key: trial, shadow_mode: true", 1)]);
    let start = |action| {
        Service::start(
            &file,
            &["--store", &redis.url(), "--store-timeout", "5000", "--on-store-error", action],
        )
    };
    let [deny, local, allow] = ["deny", "local", "allow"].map(start);
    assert_eq!([&deny, &local, &allow].map(|service| service.passes(&["user=a"])), [2, 0, 0]);
    redis.kill();
    assert_eq!([deny.ask(&["user=b"]).status, deny.ask(&["trial=b"]).status], [503, 200]);
    assert_eq!([local.passes(&["user=b"]), allow.passes(&["user=b"])], [2, 20]);
    let refund = with("user=c", json!({"isNegativeHits": true}));
    assert_eq!(
        [allow.send(&[refund.clone(), descriptor("user=b")]).status, allow.send(&[refund]).status],
        [200, 503]
    );
}
