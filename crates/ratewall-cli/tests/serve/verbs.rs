use super::*;

#[test]
fn ten_pass_and_the_eleventh_is_told_when_to_return() {
    let server = with_limit("10/hour");
    for left in (0..10).rev() {
        let response = server.post("/v1/check", ALICE);
        assert_eq!((response.status, &response.json()["remaining"]), (200, &json!(left)));
        assert_eq!((response.header("retry-after"), &response.json()["retry_after_ms"]), (None, &json!(0)));
        assert_eq!(response.header("ratelimit-policy"), Some(r#""default";q=10;w=3600"#));
    }
    let denial = server.post("/v1/check", ALICE);
    let (body, wait) = (denial.json(), denial.json()["retry_after_ms"].as_u64().unwrap());
    assert_eq!((denial.status, &body["allowed"], &body["receipt"]), (429, &json!(false), &Value::Null));
    assert_eq!(body["violated-policies"], json!(["default"]));
    assert!((3_500_000..=3_600_000).contains(&wait));
    assert_eq!(denial.header("retry-after"), Some(&*wait.div_ceil(1000).to_string()));
    assert_eq!(call(&server, "check", json!({"key": "bob"})).status, 200);
}

#[test]
fn a_wait_is_rounded_up() {
    for (policy, most) in [("1/200ms", "1"), ("1/1200ms", "2")] {
        let server = with_limit(policy);
        let mut client = server.connect();
        ratewall_testkit::eventually("a denial comes soon after a charge", || {
            let response = client.request("POST", "/v1/check", &[], ALICE);
            assert_ne!(response.header("retry-after"), Some("0"));
            response.header("retry-after") == Some(most)
        });
    }
}

#[test]
fn a_denial_burns_nothing_and_an_impossible_cost_has_no_wait() {
    let server = with_limit("10/hour");
    let check = |cost: u64| call(&server, "check", json!({"key": "alice", "cost": cost}));
    for cost in [11, u64::MAX] {
        let denial = check(cost);
        assert_eq!((denial.status, denial.header("retry-after")), (429, None));
        assert_eq!(denial.json()["retry_after_ms"], Value::Null);
    }
    assert_eq!([8, 5, 1].map(|cost| check(cost).status), [200, 429, 200]);
}

#[test]
fn the_figures_are_those_of_the_limit_that_binds_and_usage_has_the_others() {
    let server = with_limit("5/50ms, 100/30d");
    server.post("/v1/check", ALICE);
    std::thread::sleep(std::time::Duration::from_millis(60));
    let peek = server.post("/v1/peek", ALICE).json();
    assert_eq!((&peek["limit"], &peek["reset_after_ms"]), (&json!(5), &json!(0)));
    let month = server.post("/v1/usage", ALICE).json()["limits"][1].take();
    assert!(month["reset_after_ms"].as_u64() > Some(29 * 86_400_000), "{month}");
}

#[test]
fn a_peek_spends_nothing_and_makes_no_key() {
    let server = with_limit("1/hour");
    assert!((0..100).all(|_| server.post("/v1/peek", ALICE).status == 200));
    assert_eq!(server.metric(r#"ratewall_keys{rule="default"}"#), Some(0.0));
    assert_eq!(decisions(&server, "default", "allowed"), Some(0.0));
    assert_eq!(["check", "peek"].map(|verb| server.post(&format!("/v1/{verb}"), ALICE).status), [200, 429]);
}

#[test]
fn a_charge_may_overdraw_and_a_reset_clears_it() {
    let server = with_limit("10/hour");
    let charged = call(&server, "charge", json!({"key": "alice", "cost": 15}));
    assert_eq!((charged.status, &charged.json()["allowed"]), (200, &json!(false)));
    assert_eq!(server.post("/v1/check", ALICE).status, 429);
    assert_eq!([(); 2].map(|()| server.post("/v1/reset", ALICE).json()["reset"].take()), [true, false]);
    assert_eq!(remaining(&server, "default", json!("alice")), 10);
}

#[test]
fn a_receipt_is_refunded_at_most_once_under_the_policy_that_gave_it() {
    let server = with_rules(&rule("a.b", "1/s", "overrides = { alice = '100/hour, 500/day' }"));
    let receipt = || call(&server, "check", json!({"key": "alice", "cost": 10})).json()["receipt"].take();
    let (first, second) = (receipt(), receipt());
    let refund = |body: &Value| call(&server, "refund", body.clone()).json()["refunded"].as_u64().unwrap();
    assert_eq!([(); 2].map(|()| refund(&json!({"receipt": first, "amount": 3}))), [3, 0]);
    let at_once: u64 = std::thread::scope(|scope| {
        [(); 16]
            .map(|()| scope.spawn(|| refund(&json!({"receipt": second}))))
            .map(|one| one.join().unwrap())
            .iter()
            .sum()
    });
    assert_eq!((at_once, remaining(&server, "a.b", json!("alice"))), (10, json!(93)));
}

#[test]
fn a_receipt_that_is_altered_or_from_another_server_is_refused() {
    let server = with_limit("10/hour");
    let receipt = server.post("/v1/check", ALICE).json()["receipt"].as_str().unwrap().to_owned();
    for place in 0..receipt.len() {
        let mut altered = receipt.clone();
        altered.replace_range(place..=place, if &receipt[place..=place] == "A" { "B" } else { "A" });
        assert_problem(&call(&server, "refund", json!({"receipt": altered})), 400, "damaged");
    }
    assert_problem(
        &call(&with_limit("10/hour"), "refund", json!({"receipt": receipt})),
        400,
        "another store",
    );
    assert_eq!(call(&server, "refund", json!({"receipt": receipt})).json()["refunded"], 1);
}

#[test]
fn bad_input_names_its_cause_charges_nothing_and_leaves_the_connection_serving() {
    let server = with_limit("10/hour");
    let mut client = server.connect();
    let deep = format!(r#"{{"key":{}"#, "[".repeat(10_000));
    let cases = [
        ("check", "", "JSON object"),
        ("check", r#""secret""#, "JSON object"),
        ("check", "key=secret", "JSON object"),
        ("check", r#"{"key":"secret""#, "malformed JSON"),
        ("check", r#"{"key":"secret"} x"#, "malformed JSON"),
        ("check", &deep, "malformed JSON"),
        ("check", "{}", "key is missing"),
        ("check", r#"{"key":""}"#, "key is missing"),
        ("check", r#"{"key":true}"#, "a key is a string"),
        ("check", r#"{"key":"\ud800"}"#, "a key is a string"),
        ("check", r#"{"key":{"ip":"secret"}}"#, "a key is a string"),
        ("check", r#"{"key":["secret","b"]}"#, "a value for each"),
        ("check", r#"{"key":"secret","key":"b"}"#, "duplicate field `key`"),
        ("check", r#"{"key":"secret","cots":2}"#, "unknown field `cots`"),
        ("check", r#"{"key":"secret","rule":"api"}"#, r#"unknown rule "api"; the rules are: default"#),
        ("check", r#"{"key":"secret","rule":1}"#, "rule must be a string"),
        ("check", r#"{"key":"secret","cost":-5}"#, "cost must be a whole number"),
        ("charge", r#"{"key":"secret","cost":-5}"#, "cost must be a whole number"),
        ("check", r#"{"key":"secret","cost":1.5}"#, "cost must be"),
        ("check", r#"{"key":"secret","cost":"2"}"#, "cost must be"),
        ("check", r#"{"key":"secret","cost":18446744073709551616}"#, "cost must be"),
        ("check", r#"{"key":"secret","amount":2}"#, "unknown field `amount`"),
        ("refund", r#"{"key":"secret"}"#, r#"give the "receipt""#),
        ("refund", r#"{"receipt":"secret","cost":1}"#, "`amount`"),
        ("refund", r#"{"receipt":"secret","amount":-1}"#, "amount must be"),
        ("reset", r#"{"key":"secret","cost":1}"#, "unknown field `cost`"),
    ];
    for (verb, body, cause) in cases {
        let response = client.request("POST", &format!("/v1/{verb}"), &[], body);
        assert_problem(&response, 400, cause);
        assert!(!response.body.contains("secret"), "{response:?}");
    }
    assert_eq!(client.request("POST", "/v1/check", &[], r#"{"key":"secret"}"#).json()["remaining"], 9);
    assert_eq!(server.metric(r#"ratewall_http_errors_total{status="400"}"#), Some(cases.len() as f64));
    assert!(!server.log().contains("secret"));
}

#[test]
fn spellings_of_one_call_meet_one_state() {
    let server = with_limit("10/hour");
    let bodies = [
        r#"{"key":"42"}"#,
        r#"{"key":42,"rule":null}"#,
        "\u{feff} {\"key\": \"\\u00342\", \"cost\": 1.0}\r\n",
    ];
    assert_eq!(bodies.map(|body| server.post("/v1/check?x", body).json()["remaining"].take()), [9, 8, 7]);
}

#[test]
fn a_shadow_rule_or_an_exempt_address_is_never_denied_by_name_either() {
    let server = with_rules(
        &(rule("trial", "0/min", "shadow = true")
            + &rule("closed", "0/min", "key = 'ip'\nexempt = '10.0.0.0/8'")),
    );
    let status = |rule, key| call(&server, "check", json!({"rule": rule, "key": key})).status;
    assert_eq!(
        [status("trial", "a"), status("closed", "10.1.1.1"), status("closed", "11.1.1.1")],
        [200, 200, 429]
    );
    assert_eq!(decisions(&server, "trial", "shadow_denied"), Some(1.0));
    let block = call(&server, "block", json!({"rule": "closed", "key": "10.1.1.1", "for_ms": 1000}));
    assert_problem(&block, 400, "the rule exempts this address");
    assert_problem(&server.post("/v1/check", ALICE), 400, "name a rule; the rules are: trial, closed");
}

#[test]
fn a_full_store_is_a_503_for_new_keys_and_restores_no_quota() {
    let rules = rule("closed", "1/hour", "")
        + &rule("open", "1/hour", "on_store_error = 'allow'")
        + &rule("trial", "1/hour", "shadow = true");
    let server = Serve::with_rules(PROGRAM, &rules, &["--max-keys", "1"]);
    let check = |rule, key| call(&server, "check", json!({"rule": rule, "key": key}));
    assert_eq!(["closed", "open", "trial"].map(|rule| check(rule, "alice").status), [200; 3]);
    assert_problem(&check("closed", "bob"), 503, "full");
    assert_eq!(["open", "trial"].map(|rule| check(rule, "bob").json()["degraded"].take()), [true; 2]);
    assert_eq!(["closed", "open"].map(|rule| check(rule, "alice").status), [429; 2]);
    assert_eq!(decisions(&server, "closed", "error"), Some(1.0));
    assert_eq!(server.metric(r#"ratewall_degraded_total{rule="open"}"#), Some(1.0));
}

#[test]
fn a_hundred_thousand_keys_add_no_series() {
    let server = with_limit("10/hour");
    let series = || server.get("/metrics", &[]).body.lines().count();
    let (before, mut client) = (series(), server.connect());
    for batch in 0..1000 {
        let request = |key| {
            format!(
                "POST /v1/check HTTP/1.1\r\nHost: a\r\nContent-Length: 16\r\n\r\n{{\"key\":\"{batch:04}{key:02}\"}}"
            )
        };
        client.send((0..100).map(request).collect::<String>());
        assert!((0..100).all(|_| client.response().unwrap().status == 200));
    }
    assert_eq!(series(), before);
    assert_eq!(server.metric(r#"ratewall_keys{rule="default"}"#), Some(100_000.0));
    assert_eq!(decisions(&server, "default", "allowed"), Some(100_000.0));
    assert!(server.metric("ratewall_store_duration_seconds_count").unwrap() > 0.0);
}
