//! Keys, options and refusals.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Request, Response};
use ratewall::http::{ClientAddress, Plan, XRateLimit};
use ratewall::{AnyLimiter, Decision, Error, ErrorKind, Limiter, ManualClock, OnStoreError};
use serde_json::Value;

use super::{Middleware, PEER_ADDRESS_FIX, app, denial, extension, path, send, statuses};
use crate::handler::{from, get};
use crate::{limiter, limiter_on};

on_each_store! {
    a_calendar_limit_turns_with_the_month: "1/month",
    the_first_denial_starts_the_block: "1/min, block 1h",
}

fn detail(response: &Response<String>) -> String {
    assert_eq!(response.headers()["content-type"], "application/problem+json");
    let problem: Value = serde_json::from_str(response.body()).unwrap();
    assert_eq!(problem["status"], response.status().as_u16());
    problem["detail"].as_str().unwrap().into()
}

fn full_store() -> AnyLimiter {
    Limiter::builder("1/min".parse().unwrap()).max_keys(0).build().into()
}

#[tokio::test]
async fn a_client_gets_the_limit_then_429_until_the_advised_time() {
    let clock = ManualClock::new();
    let app = app(Middleware::per_ip(limiter_on(&clock, "2/min")));
    let first = send(&app, get("/")).await;
    assert_eq!(first.body(), "hello");
    assert_eq!(first.headers()["ratelimit-policy"], r#""default";q=2;w=60"#);
    assert_eq!(first.headers()["ratelimit"], r#""default";r=1;t=60"#);
    assert!(
        !first.headers().contains_key("retry-after") && !first.headers().contains_key("x-ratelimit-limit")
    );

    clock.advance(Duration::from_secs(15));
    assert_eq!(statuses(&app, [get("/204"), from("192.0.2.2")]).await, [204, 200], "routes share the counts");
    let denied = send(&app, get("/")).await;
    assert_eq!(denied.status(), 429);
    assert_eq!(denied.headers()["retry-after"], "45");
    assert_eq!(denied.headers()["content-type"], "application/problem+json");
    assert!(denied.body().ends_with(r#""violated-policies":["default"]}"#));

    clock.advance(Duration::from_secs(45));
    assert_eq!(statuses(&app, [get("/"), get("/")]).await, [200, 429]);
}

#[tokio::test]
async fn forwarded_for_is_believed_only_from_a_trusted_proxy() {
    let via_proxy = || {
        ["192.0.2.1:1000", "192.0.2.2", "192.0.2.9, 192.0.2.1:2000"]
            .map(|hops| from("10.0.0.1").header("x-forwarded-for", hops))
    };
    assert_eq!(statuses(&app(Middleware::per_ip(limiter("1/min"))), via_proxy()).await, [200, 429, 429]);

    let trusting = ClientAddress::trusting(["10.0.0.0/8".parse().unwrap()]);
    let app = app(Middleware::per_ip(limiter("1/min")).client_address(trusting));
    assert_eq!(statuses(&app, via_proxy()).await, [200, 200, 429]);
}

#[tokio::test]
async fn a_client_cannot_hop_between_its_ipv6_addresses() {
    let app = app(Middleware::per_ip(limiter("1/min")));
    let peers = ["2001:db8:0:1::1", "2001:db8:0:2::2", "2001:db8:0:100::1", "192.0.2.1", "::ffff:192.0.2.1"];
    assert_eq!(statuses(&app, peers.map(from)).await, [200, 429, 200, 200, 429]);
}

#[tokio::test]
async fn no_peer_address_is_a_500_that_names_the_fix() {
    let app = app(Middleware::per_ip(limiter("1/min")));
    let response = send(&app, Request::builder()).await;
    assert_eq!(response.status(), 500);
    assert!(detail(&response).contains(PEER_ADDRESS_FIX));
}

#[tokio::test]
async fn a_header_is_the_key_and_without_it_the_address() {
    let app = app(Middleware::per_header(limiter("1/min"), "X-API-Key").unwrap());
    let with = |key| get("/").header("x-api-key", key);
    let requests = [with("a"), with("b"), from("192.0.2.2").header("x-api-key", "a"), with("192.0.2.1")];
    assert_eq!(statuses(&app, requests).await, [200, 200, 429, 200]);
    assert_eq!(statuses(&app, [get("/"), with(""), from("192.0.2.2")]).await, [200, 429, 200]);
}

#[tokio::test]
async fn a_repeated_key_header_is_a_400_that_charges_nothing() {
    let app = app(Middleware::per_header(limiter("1/min"), "x-api-key").unwrap());
    let response = send(&app, get("/").header("x-api-key", "a").header("x-api-key", "b")).await;
    assert_eq!(response.status(), 400);
    assert_eq!(detail(&response), "the x-api-key header is repeated; send it once");
    assert_eq!(send(&app, get("/").header("x-api-key", "a")).await.status(), 200);
}

#[tokio::test]
async fn every_spelling_of_a_key_header_has_one_count() {
    let by_token = app(Middleware::per_header(limiter("1/min"), "authorization").unwrap());
    let tokens = ["Bearer K", "bearer K", "Bearer  K", "Bearer k"]
        .map(|token| get("/").header("authorization", token));
    assert_eq!(statuses(&by_token, tokens).await, [200, 429, 429, 200]);

    let by_key = app(Middleware::per_header(limiter("1/min"), "x-api-key").unwrap());
    let names = ["X-Api-Key", "X_Api_Key"].map(|name| get("/").header(name, "a"));
    assert_eq!(statuses(&by_key, names).await, [200, 429]);
    assert_eq!(send(&by_key, get("/").header("x-api-key", "b").header("x_api_key", "a")).await.status(), 400);
}

#[tokio::test]
async fn a_preflight_that_lacks_the_key_header_is_not_counted() {
    let app = app(Middleware::per_header(limiter("1/min"), "authorization").unwrap());
    let asking = |method| get("/").method(method).header("access-control-request-method", "PUT");
    assert_eq!(statuses(&app, ["OPTIONS"; 3].map(asking)).await, [200; 3]);
    assert_eq!(
        statuses(&app, [asking("GET"), asking("GET"), get("/").method("OPTIONS")]).await,
        [200, 429, 429]
    );
    let with_key = [(); 2].map(|()| asking("OPTIONS").header("authorization", "Bearer K"));
    assert_eq!(statuses(&app, with_key).await, [200, 429]);
}

#[tokio::test]
async fn a_client_header_is_believed_from_trusted_proxies_only() {
    let clients = ClientAddress::trusting(["10.0.0.0/8".parse().unwrap()]).client_header("CF-Connecting-IP");
    let app = app(Middleware::per_ip(limiter("1/min")).client_address(clients.unwrap()));
    let through = |peer| from(peer).header("x-forwarded-for", "203.0.113.1");
    let visitors = ["192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.1"];
    let naming = |peer| visitors.map(|visitor| through(peer).header("cf-connecting-ip", visitor));
    assert_eq!(statuses(&app, naming("10.0.0.1")).await, [200, 200, 200, 429]);
    assert_eq!(statuses(&app, naming("198.51.100.7")).await, [200, 429, 429, 429]);
    assert_eq!(statuses(&app, ["10.0.0.1", "10.0.0.2"].map(through)).await, [200, 429]);
}

#[tokio::test]
async fn a_closure_picks_the_key() {
    let app = app(Middleware::per_key(limiter("1/min"), extension::<u64>));
    let user = |id: u64| Request::builder().extension(id);
    assert_eq!(
        statuses(&app, [user(1), user(2), user(1), get("/"), get("/")]).await,
        [200, 200, 429, 200, 429]
    );
}

#[tokio::test]
async fn a_denied_cost_burns_no_quota() {
    let layer = Middleware::per_ip(limiter("10/min")).cost(|request| extension(request).unwrap());
    let (app, costing) = (app(layer), |cost: u64| get("/").extension(cost));
    assert_eq!(statuses(&app, [8, 5, 0, 1].map(costing)).await, [200, 429, 200, 200]);
    let impossible = send(&app, costing(u64::MAX)).await;
    assert_eq!(impossible.status(), 429);
    assert!(!impossible.headers().contains_key("retry-after"));
    assert_eq!(statuses(&app, [1, 1, 0].map(costing)).await, [200, 429, 429]);
}

#[tokio::test]
async fn a_client_keeps_its_usage_on_another_plan() {
    let free = limiter("1/min");
    let paid = Plan::new("paid", free.with_policy("100/min".parse().unwrap()));
    let app = app(Middleware::per_ip(free).name("free").plan(extension));
    assert_eq!(send(&app, get("/")).await.headers()["ratelimit"], r#""free";r=0;t=60"#);
    let upgraded = send(&app, get("/").extension(paid)).await;
    assert_eq!(upgraded.headers()["ratelimit"], r#""paid";r=98;t=60"#);
    assert_eq!(upgraded.headers()["ratelimit-policy"], r#""paid";q=100;w=60"#);
}

#[tokio::test]
async fn a_name_of_any_length_or_characters_stays_text_in_the_fields() {
    let plain = (0..300).step_by(4).map(|length| ("n".repeat(length), "n".repeat(length)));
    for (name, sent) in plain.chain([("é\"\r\n\x7f".into(), "%C3%A9%22%0D%0A%7F".into())]) {
        let app = app(Middleware::per_ip(limiter("1000000000000/366d")).name(&name));
        let field = format!(r#""{sent}";r=999999999999;t=31622400"#);
        assert_eq!(send(&app, get("/")).await.headers()["ratelimit"], field);
    }
}

#[tokio::test]
async fn a_skipped_request_is_not_counted_and_needs_no_key() {
    let app = app(Middleware::per_ip(limiter("1/min")).skip(|request| path(request) == "/204"));
    assert_eq!(statuses(&app, ["/204", "/", "/", "/204"].map(get)).await, [204, 200, 429, 204]);
    let skipped = send(&app, Request::get("/204")).await;
    assert_eq!(skipped.status(), 204);
    assert!(!skipped.headers().contains_key("ratelimit"));
}

#[tokio::test]
async fn a_custom_denial_still_carries_the_fields() {
    let app = app(Middleware::per_ip(limiter("1/min")).on_denial(|request, decision| {
        denial(403, format!("{} allows {}", path(request), decision.limit()))
    }));
    send(&app, get("/")).await;
    let denied = send(&app, get("/")).await;
    assert_eq!((denied.status().as_u16(), denied.body().as_str()), (403, "/ allows 1"));
    assert_eq!(denied.headers()["retry-after"], "60");
}

#[tokio::test]
async fn a_shadow_reports_but_changes_no_response() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    let app = app(Middleware::per_ip(limiter("1/min")).shadow(true).inspect(move |_, outcome| {
        record.lock().unwrap().push(outcome.map(Decision::is_allowed).map_err(Error::kind));
    }));
    for request in [get("/"), get("/"), Request::builder()] {
        let response = send(&app, request).await;
        assert_eq!(response.body(), "hello");
        assert!(!response.headers().contains_key("ratelimit"));
    }
    assert_eq!(*seen.lock().unwrap(), [Ok(true), Ok(false), Err(ErrorKind::NoPeerAddress)]);
}

#[tokio::test]
async fn a_full_store_is_a_503_unless_told_to_allow() {
    let response = send(&app(Middleware::per_ip(full_store())), get("/")).await;
    assert_eq!(response.status(), 503);
    assert_eq!(detail(&response), "the rate limiter's store is full");

    let lenient = app(Middleware::per_ip(full_store().on_store_error(OnStoreError::Allow)));
    assert_eq!(statuses(&lenient, [get("/"), get("/")]).await, [200, 200]);
}

#[tokio::test]
async fn stacked_layers_add_to_each_others_fields() {
    let layer =
        |name, policy| Middleware::per_ip(limiter(policy)).name(name).x_ratelimit(XRateLimit::SecondsFromNow);
    for (inner, outer) in [("2/min", "9/hour"), ("9/hour", "2/min")] {
        let response = send(&vec![layer("inner", inner), layer("outer", outer)], get("/")).await;
        assert_eq!(response.headers().get_all("ratelimit").iter().count(), 2);
        assert_eq!(response.headers().get_all("ratelimit-policy").iter().count(), 2);
        assert_eq!(response.headers().get_all("x-ratelimit-remaining").iter().collect::<Vec<_>>(), ["1"]);
    }
}

#[tokio::test]
async fn one_user_does_not_drain_the_site() {
    let site = limiter("10/min");
    let app = vec![Middleware::per_key(site.clone(), |_| Some(())), Middleware::per_ip(limiter("2/min"))];
    statuses(&app, ["/"; 10].map(get)).await;
    assert_eq!(site.peek(()).remaining(), 8);
}

#[tokio::test]
async fn only_a_grpc_call_is_refused_in_grpc_terms() {
    let grpc = |method| get("/").method(method).header("content-type", "application/grpc+proto");
    let closed = app(Middleware::per_ip(limiter("0/min")));
    let refused = send(&closed, grpc("POST")).await;
    assert_eq!(refused.headers()["grpc-status"], "8");
    assert_eq!(refused.headers()["grpc-retry-pushback-ms"], "-1");
    assert_eq!(send(&closed, grpc("GET")).await.status(), 429);
    assert_eq!(
        send(&app(Middleware::per_ip(full_store())), grpc("POST")).await.headers()["grpc-status"],
        "14"
    );
}

async fn a_calendar_limit_turns_with_the_month(limiter: AnyLimiter, clock: ManualClock) {
    const DAY: Duration = Duration::from_secs(86_400);
    let app = app(Middleware::per_ip(limiter));
    clock.set(30 * DAY);
    assert_eq!(send(&app, get("/")).await.headers()["ratelimit"], r#""default";r=0;t=86400"#);
    assert_eq!(send(&app, get("/")).await.headers()["retry-after"], "86400");
    clock.advance(DAY);
    assert_eq!(send(&app, get("/")).await.status(), 200);
    assert_eq!(send(&app, get("/")).await.headers()["retry-after"], (28 * DAY).as_secs().to_string());
}

async fn the_first_denial_starts_the_block(limiter: AnyLimiter, clock: ManualClock) {
    let app = app(Middleware::per_ip(limiter));
    assert_eq!(statuses(&app, [get("/"), get("/"), from("192.0.2.2")]).await, [200, 429, 200]);
    clock.advance(Duration::from_secs(3000));
    assert_eq!(send(&app, get("/")).await.headers()["retry-after"], "600");
    clock.advance(Duration::from_secs(600));
    assert_eq!(send(&app, get("/")).await.status(), 200);
}

#[test]
fn a_bad_header_name_is_an_error() {
    let error = Middleware::per_header(limiter("1/min"), "api key").unwrap_err();
    assert_eq!(error.to_string(), r#""api key" is not a header name, as "x-api-key" is"#);
}
