use std::process::Command;

use super::*;

#[test]
fn the_token_guards_the_verbs_and_the_metrics_but_not_a_trusted_proxy() {
    let mut command = Command::new(PROGRAM);
    command.args(["serve", "--limit", "9/hour", "--log-level", "trace"]).env("RATEWALL_TOKEN", "s3cret");
    let server = Serve::spawn(&mut command, None);
    let routes = ["check", "peek", "charge", "refund", "reset"].map(|verb| ("POST", format!("/v1/{verb}")));
    for (method, path) in routes.into_iter().chain([("GET", "/metrics".to_owned())]) {
        let send = |line| server.connect().request(method, &path, &[line], ALICE);
        for line in [
            "Accept: */*",
            "Authorization: Bearer s3cre",
            "Authorization: Bearer s3cret1",
            "Authorization: Basic s3cret",
        ] {
            assert_problem(&send(line), 401, "token");
            assert_eq!(send(line).header("www-authenticate"), Some("Bearer"));
        }
        assert_ne!(send("authorization: bearer s3cret").status, 401);
    }
    assert_eq!(["/healthz", "/v1/auth"].map(|path| server.get(path, &[]).status), [200; 2]);
    assert!(!server.log().contains("s3cre") && !server.log().contains("alice"));
}

#[test]
fn a_token_file_may_have_a_byte_order_mark_and_a_line_end() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}s3cret\r\n").unwrap();
    let server = Serve::start(PROGRAM, &["--limit", "1/s", "--token-file", file.path().to_str().unwrap()]);
    assert_eq!(
        [&[][..], &["Authorization: Bearer s3cret"]].map(|lines| server.get("/metrics", lines).status),
        [401, 200]
    );
}

#[test]
fn a_web_page_cannot_spend_or_reset_anything() {
    let server = with_limit("9/hour");
    let pages: [&[&str]; 4] = [
        &["Origin: https://example.com"],
        &["Origin: null"],
        &["Origin: http://127.0.0.1:1"],
        &["Host: rebound.example:8080", "Origin: http://rebound.example:8080"],
    ];
    for lines in pages {
        for path in ["/v1/check", "/v1/reset", "/v1/auth"] {
            assert_eq!(server.connect().request("POST", path, lines, ALICE).status, 403, "{path} {lines:?}");
        }
    }
    assert_problem(&server.get("/v1/auth", &["Sec-Fetch-Site: cross-site"]), 403, "browser");
    assert_problem(&server.get("/v1/check?key=alice", &[]), 405, "POST");
    assert_eq!(server.metric(r#"ratewall_keys{rule="default"}"#), Some(0.0));

    let own = ["Host: localhost:8080", "Origin: http://localhost:8080"];
    assert_eq!(server.connect().request("POST", "/v1/check", &own, ALICE).status, 200);
    assert_eq!(forward(&server, "192.0.2.1", &["Origin: https://example.com"]).status, 200);
}

#[test]
fn a_peer_that_is_not_a_trusted_proxy_cannot_spend_anyones_quota() {
    let by_flag = Serve::start(PROGRAM, &["--limit", "9/hour", "--trusted-proxies", "192.0.2.0/24,::2"]);
    let by_file =
        with_rules(&("trusted_proxies = []\n".to_owned() + &rule("default", "9/hour", "key = 'ip'")));
    for server in [by_flag, by_file] {
        assert_problem(
            &forward(&server, "192.0.2.9,198.51.100.7", &[]),
            403,
            "127.0.0.1 is not a trusted proxy",
        );
        assert_eq!(server.get("/v1/auth/nginx", &[]).header("ratelimit"), None);
        assert_eq!(server.metric(r#"ratewall_keys{rule="default"}"#), Some(0.0));
    }
}
