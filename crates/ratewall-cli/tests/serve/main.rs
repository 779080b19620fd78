//! `ratewall serve` and `ratewall validate`, run as their users run them.

mod auth;
mod guards;
mod limits;
mod openapi;
mod redis;
mod reload;
mod startup;
mod verbs;

use ratewall_testkit::{HttpResponse, Serve};
use serde_json::{Value, json};

const PROGRAM: &str = env!("CARGO_BIN_EXE_ratewall");
const EXAMPLE_RULES: &str = include_str!("../../../../examples/rules.toml");
const ALICE: &str = r#"{"key":"alice"}"#;

fn with_limit(policy: &str) -> Serve {
    Serve::start(PROGRAM, &["--limit", policy])
}

fn with_rules(rules: &str) -> Serve {
    Serve::with_rules(PROGRAM, rules, &[])
}

/// One `[[rule]]`, with `more` as its other lines.
fn rule(name: &str, limit: &str, more: &str) -> String {
    format!("[[rule]]\nname = '{name}'\nlimit = '{limit}'\n{more}\n")
}

fn call(server: &Serve, verb: &str, body: Value) -> HttpResponse {
    server.post(&format!("/v1/{verb}"), &body.to_string())
}

fn remaining(server: &Serve, rule: &str, key: Value) -> Value {
    call(server, "peek", json!({"rule": rule, "key": key})).json()["remaining"].take()
}

/// Asks as a proxy does about a request such as `192.0.2.1 GET /`.
fn forward(server: &Serve, request: &str, more: &[&str]) -> HttpResponse {
    let parts = ["For", "Method", "Uri"].iter().zip(request.split(' '));
    let lines: Vec<_> = parts.map(|(name, value)| format!("X-Forwarded-{name}: {value}")).collect();
    server.get("/v1/auth", &lines.iter().map(String::as_str).chain(more.iter().copied()).collect::<Vec<_>>())
}

fn decisions(server: &Serve, rule: &str, outcome: &str) -> Option<f64> {
    server.metric(&format!(r#"ratewall_decisions_total{{outcome="{outcome}",rule="{rule}"}}"#))
}

#[track_caller]
fn assert_problem(response: &HttpResponse, status: u16, cause: &str) {
    assert_eq!(
        (response.status, response.header("content-type")),
        (status, Some("application/problem+json")),
        "{response:?}"
    );
    assert!(response.json()["detail"].as_str().unwrap().contains(cause), "{response:?} lacks {cause:?}");
}
