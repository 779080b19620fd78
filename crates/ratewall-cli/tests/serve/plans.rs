//! `plan`, `limit`, `usage` and `reset` with `only`.

use super::*;

on_both_stores!(
    a_key_keeps_its_usage_from_plan_to_plan_and_a_plan_wins_over_an_override,
    a_sent_limit_shares_the_usage_and_settles_at_its_own_rate,
    usage_is_read_past_the_limit_and_one_limit_is_reset_alone,
);

fn start(store: &str) -> Serve {
    let more = "key = 'header:x-api-key'\nplans = { pro = '100/hour, 9000/30d', daily = '7/day' }\n\
                overrides = { partner = '50/hour, 500/30d' }";
    on(store, &rule("api", "10/hour, 100/30d", more))
}

fn figures(response: HttpResponse) -> [u64; 3] {
    let figure = |name: &str| response.json()[name].as_u64().expect(&response.body);
    [response.status.into(), figure("limit"), figure("remaining")]
}

fn a_key_keeps_its_usage_from_plan_to_plan_and_a_plan_wins_over_an_override(store: &str) {
    let server = start(store);
    let check = |body| figures(call(&server, "check", body));
    assert_eq!(check(json!({"key": "alice", "cost": 10})), [200, 10, 0]);
    assert_eq!(check(json!({"key": "alice", "plan": null})), [429, 10, 0]);
    assert_eq!(check(json!({"key": "alice", "plan": "pro"})), [200, 100, 89]);
    assert_eq!(check(json!({"key": "alice"})), [429, 10, 0]);
    assert_eq!(check(json!({"key": "partner"})), [200, 50, 49]);
    assert_eq!(check(json!({"key": "partner", "plan": "pro"})), [200, 100, 98]);
    let charged = call(&server, "charge", json!({"key": "partner", "plan": "daily", "cost": 2}));
    assert_eq!(charged.header("ratelimit-policy"), Some(r#""api";q=7;w=86400"#));
    assert_eq!(figures(charged), [200, 7, 5]);
}

#[test]
fn a_forwarded_request_cannot_choose_a_plan() {
    let headers = ["X-Api-Key: a", "Plan: pro", "X-Plan: pro", "X-Forwarded-Uri: /?plan=pro"];
    let response =
        start("memory").connect().request("POST", "/v1/auth?plan=pro", &headers, r#"{"plan":"pro"}"#);
    assert!(response.header("ratelimit-policy").unwrap().starts_with(r#""api:1";q=10;"#), "{response:?}");
}

fn a_sent_limit_shares_the_usage_and_settles_at_its_own_rate(store: &str) {
    let server = start(store);
    let check =
        |limit| figures(call(&server, "check", json!({"key": "alice", "limit": limit, "plan": "pro"})));
    assert_eq!(check("3/hour, 40/30d"), [200, 3, 2]);
    assert_eq!(check("40 per 30 days, 5 per HOUR"), [200, 5, 3]);
    assert_eq!(check("2/hour, 40/30d"), [429, 2, 0]);
    assert_eq!(check("4/day"), [200, 4, 3]);

    // At the rule's own rate the bucket would be full again by the time of the settle.
    let server = on(store, &rule("tokens", "1000000000000/day token-bucket", ""));
    let slow = json!({"key": "alice", "limit": "10/day token-bucket"});
    let receipt = call(&server, "check", slow.clone()).json()["receipt"].take();
    assert_eq!(
        call(&server, "settle", json!({"receipt": receipt, "cost": 4})).json(),
        json!({"settled": true})
    );
    assert_eq!(figures(call(&server, "peek", slow)), [200, 10, 6]);
}

#[cfg(target_os = "linux")]
#[test]
fn sent_limits_do_not_make_the_server_grow() {
    let server = start("memory");
    let mut client = server.connect();
    let mut resident_after = |counts: std::ops::Range<u64>| {
        for first in counts.step_by(50) {
            let checks =
                (first..first + 50).map(|count| json!({"key": "a", "limit": format!("{count}/day")}));
            let body = json!({"checks": checks.collect::<Vec<_>>()}).to_string();
            assert_eq!(client.request("POST", "/v1/peek", &[], &body).status, 200);
        }
        server.process.anonymous_bytes()
    };
    let (before, after) = (resident_after(100..10_000), resident_after(10_000..40_000));
    assert!(after < before + (2 << 20), "from {before} to {after} bytes");
}

fn usage_is_read_past_the_limit_and_one_limit_is_reset_alone(store: &str) {
    let server = start(store);
    let unused = |policy, limit| json!({"policy": policy, "limit": limit, "used": 0, "remaining": limit, "reset_after_ms": 0});
    assert_eq!(
        server.post("/v1/usage", ALICE).json(),
        json!({"limits": [unused("10/hour", 10), unused("100/30day", 100)], "blocked_ms": 0})
    );
    call(&server, "charge", json!({"key": "alice", "cost": 15}));
    assert_eq!(used(&server, json!({"key": "alice"})), [15, 15]);
    let pro = call(&server, "usage", json!({"key": "alice", "plan": "pro"})).json();
    assert_eq!(
        (&pro["limits"][0]["policy"], &pro["limits"][0]["remaining"]),
        (&json!("100/hour"), &json!(85))
    );

    let reset =
        |only: &Value| call(&server, "reset", json!({"key": "alice", "only": only})).json()["reset"].take();
    assert_eq!([(); 2].map(|()| reset(&pro["limits"][0]["policy"])), [true, false]);
    assert_eq!([reset(&json!("block")), reset(&json!("7/day"))], [false, false]);
    assert_eq!(used(&server, json!({"key": "alice"})), [0, 15]);
    assert_eq!(decisions(&server, "api", "allowed"), Some(0.0));
}

#[test]
fn a_bad_option_names_itself_and_charges_nothing() {
    let server = start("memory");
    let cases = [
        ("check", json!({"plan": "gold"}), r#"unknown plan "gold"; the plans are: daily, pro"#),
        ("check", json!({"plan": ""}), "unknown plan"),
        ("check", json!({"plan": 1}), "plan must be a string"),
        (
            "check",
            json!({"limit": "10/min"}),
            r#"only in counts and bursts from the rule's "10/hour, 100/30day""#,
        ),
        ("check", json!({"limit": "10/hour"}), "only in counts and bursts"),
        ("check", json!({"limit": "7/day sliding-log"}), "only in counts and bursts"),
        ("check", json!({"limit": "7/day, block 1h"}), "only in counts and bursts"),
        ("charge", json!({"limit": "lots"}), r#""limit": "#),
        ("check", json!({"limit": 100}), "limit must be a string"),
        ("check", json!({"limit": " ".repeat(513)}), "at most 512 bytes"),
        ("check", json!({"anchor": "2027-01-31"}), "RFC 3339"),
        ("usage", json!({"anchor": "2027-02-30T00:00:00Z"}), "RFC 3339"),
        ("check", json!({"wait_ms": 60_001}), "at most 60000 ms"),
        ("check", json!({"wait_ms": -1}), "wait_ms must be a whole number"),
        ("peek", json!({"wait_ms": 1}), "unknown field `wait_ms`"),
        ("usage", json!({"cost": 1}), "unknown field `cost`"),
        ("check", json!({"only": "block"}), "unknown field `only`"),
        ("reset", json!({"only": "10/min"}), r#""block" or one of the rule's limits, such as "10/hour""#),
        ("reset", json!({"only": "10/hour, 100/30d"}), "one of the rule's limits"),
        ("block", json!({}), "for_ms"),
        ("block", json!({"for_ms": u64::MAX}), "366 days"),
    ];
    assert_eq!(server.post("/v1/check", ALICE).status, 200);
    for (verb, mut body, cause) in cases {
        body["key"] = json!("alice");
        assert_problem(&call(&server, verb, body), 400, cause);
    }
    assert_eq!(used(&server, json!({"key": "alice"})), [1, 1]);
    assert_problem(
        &call(&with_limit("1/s"), "check", json!({"key": "a", "plan": "pro"})),
        400,
        "has no plans",
    );
}
