//! `checks`, and `settle` with one receipt or several.

use ratewall_testkit::{Redis, RedisCluster};

use super::*;

on_both_stores!(
    a_list_is_charged_all_or_nothing,
    a_shadow_or_an_exemption_in_a_list_denies_nothing,
    a_settle_refunds_or_charges_the_difference_once,
);

fn start(store: &str) -> Serve {
    let rules = [
        rule("user", "100/hour", "plans = { pro = '500/hour' }"),
        rule("org", "30/hour", ""),
        rule("trial", "3/hour", "shadow = true"),
        rule("closed", "0/hour", "key = 'ip'\nexempt = '10.0.0.0/8'"),
    ];
    on(store, &rules.concat())
}

fn entry(rule: &str, cost: u64) -> Value {
    json!({"rule": rule, "key": "10.0.0.1", "cost": cost})
}

fn used_under(server: &Serve, rule: &str) -> u64 {
    used(server, json!({"rule": rule, "key": "10.0.0.1"}))[0]
}

fn each(answer: &Value, field: &str) -> Vec<Value> {
    answer["checks"].as_array().unwrap().iter().map(|check| check[field].clone()).collect()
}

fn a_list_is_charged_all_or_nothing(store: &str) {
    let server = start(store);
    let ask = |verb, costs: [u64; 2]| {
        call(&server, verb, json!({"checks": [entry("user", costs[0]), entry("org", costs[1])]}))
    };
    assert_eq!(each(&ask("peek", [10, 20]).json(), "remaining"), [100, 30]);

    let allowed = ask("check", [10, 20]);
    let body = allowed.json();
    assert_eq!((allowed.status, &body["limit"], &body["remaining"]), (200, &json!(30), &json!(10)));
    assert_eq!(allowed.header("ratelimit-policy"), Some(r#""org";q=30;w=3600"#));
    assert_eq!(each(&body, "remaining"), [90, 10]);
    assert!(each(&body, "receipt").iter().all(Value::is_string));

    let denied = ask("check", [10, 20]);
    let body = denied.json();
    assert_eq!(
        (denied.status, &body["allowed"], &body["violated-policies"]),
        (429, &json!(false), &json!(["org"]))
    );
    assert!(denied.header("retry-after").is_some());
    assert_eq!(
        (each(&body, "allowed"), each(&body, "receipt")),
        (vec![json!(true), json!(false)], vec![Value::Null; 2])
    );

    let never = ask("check", [101, 20]);
    assert_eq!((never.header("retry-after"), &never.json()["limit"]), (None, &json!(100)));
    let twice = call(&server, "check", json!({"checks": [entry("org", 6), entry("org", 6)]}));
    assert_eq!((twice.status, used_under(&server, "user"), used_under(&server, "org")), (429, 10, 20));
    assert_eq!(decisions(&server, "user", "denied_by_other"), Some(1.0));
}

#[test]
#[ignore = "needs redis-server"]
fn lists_and_settles_work_across_the_nodes_of_a_cluster() {
    for test in [a_list_is_charged_all_or_nothing, a_settle_refunds_or_charges_the_difference_once] {
        test(&RedisCluster::start(3).url());
    }
}

fn a_shadow_or_an_exemption_in_a_list_denies_nothing(store: &str) {
    let server = start(store);
    let check = |cost| {
        call(&server, "check", json!({"checks": [entry("trial", 2), entry("closed", 1), entry("org", cost)]}))
    };
    assert_eq!((check(31).status, used_under(&server, "trial")), (429, 0));
    assert_eq!([check(1).json()["limit"].take(), check(1).json()["limit"].take()], [30, 30]);
    assert_eq!((used_under(&server, "trial"), used_under(&server, "org")), (2, 2));
    assert_eq!(decisions(&server, "trial", "shadow_denied"), Some(1.0));
}

fn a_settle_refunds_or_charges_the_difference_once(store: &str) {
    let server = start(store);
    let checks = json!({"checks": [entry("user", 10), entry("org", 10), entry("user", 5)]});
    let receipts = each(&call(&server, "check", checks).json(), "receipt");
    let settle = |body: Value| call(&server, "settle", body).json();

    assert_eq!(settle(json!({"receipt": receipts[2]})), json!({"settled": true}));
    let list =
        json!({"receipts": [{"receipt": receipts[0], "cost": 3}, {"receipt": receipts[1], "cost": 45}]});
    for is_first in [true, false] {
        let one = json!({"settled": is_first});
        assert_eq!(settle(list.clone()), json!({"settled": is_first, "receipts": [one, one]}));
        assert_eq!((used_under(&server, "user"), used_under(&server, "org")), (8, 45));
    }
    assert_eq!(call(&server, "refund", json!({"receipt": receipts[2]})).json()["refunded"], 0);
}

#[test]
fn a_bad_entry_anywhere_is_named_and_nothing_is_charged() {
    let server = start("memory");
    let good = entry("user", 1);
    let receipt = json!({"receipt": call(&server, "check", good.clone()).json()["receipt"], "cost": 0});
    let checks = |last: Value| json!({"checks": [good, good, last]});
    let cases = [
        ("check", json!({"checks": []}), r#""checks" holds 1 to 64 entries, not 0"#),
        ("check", json!({"checks": vec![&good; 65]}), "1 to 64 entries, not 65"),
        ("check", json!({"checks": "secret"}), "must be a list"),
        ("check", json!({"checks": [good], "key": "secret"}), "unknown field `key`"),
        ("check", checks(json!("secret")), "checks[2]: this must be a JSON object"),
        ("check", checks(Value::Null), "checks[2]: this must be a JSON object"),
        ("check", checks(json!({"rule": "team", "key": "secret"})), r#"checks[2]: unknown rule "team""#),
        ("check", checks(json!({"rule": "user"})), "checks[2]: the key is missing"),
        ("check", checks(json!({"rule": "user", "key": "secret", "plan": "x"})), "checks[2]: unknown plan"),
        (
            "check",
            checks(json!({"rule": "user", "key": "secret", "limit": "1/s"})),
            r#"checks[2]: "limit" may"#,
        ),
        ("check", checks(json!({"rule": "user", "key": "secret", "cost": -1})), "checks[2]: the cost"),
        ("check", checks(json!({"rule": "user", "key": "secret", "cots": 1})), "checks[2]: unknown field"),
        (
            "check",
            checks(json!({"rule": "user", "key": "secret", "wait_ms": 1})),
            "checks[2]: unknown field `wait_ms`",
        ),
        ("check", checks(json!({"checks": [good]})), "checks[2]: unknown field `checks`"),
        ("charge", json!({"checks": [good]}), "unknown field `checks`"),
        ("settle", json!({"receipts": []}), r#""receipts" holds 1 to 64"#),
        (
            "settle",
            json!({"receipts": [receipt, {"receipt": "secret"}]}),
            "receipts[1]: this receipt is damaged",
        ),
        ("settle", json!({"receipts": [receipt, {"cost": 1}]}), r#"receipts[1]: give the "receipt""#),
        ("settle", json!({"checks": [receipt]}), "unknown field `checks`"),
    ];
    for (verb, body, cause) in cases {
        let response = call(&server, verb, body);
        assert_problem(&response, 400, cause);
        assert!(!response.body.contains("secret"), "{response:?}");
    }
    assert_eq!(used_under(&server, "user"), 1);
    assert_eq!(call(&server, "check", json!({"checks": vec![&good; 64]})).json()["remaining"], 35);
}

#[test]
#[ignore = "needs redis-server"]
fn nine_checks_make_one_call_to_a_lone_redis() {
    let redis = Redis::start();
    let server = start(&redis.url());
    let checks: Vec<_> = (0..9).map(|key| json!({"rule": "user", "key": key})).collect();
    let calls = || {
        redis.run::<()>("CONFIG RESETSTAT");
        assert_eq!(call(&server, "check", json!({"checks": checks})).status, 200);
        redis.info("cmdstat_evalsha")
    };
    // Once a second, a call for the receipts' secret goes beside it.
    assert!((0..20).any(|_| calls().starts_with("calls=1,")), "{}", calls());
}
