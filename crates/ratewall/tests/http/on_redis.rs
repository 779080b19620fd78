//! The layer on a store that answers later, or not at all.

use std::convert::Infallible;
use std::time::Duration;

use http::Response;
use ratewall::http::Plan;
use ratewall::{AnyLimiter, OnStoreError, RateLimitLayer, RedisLimiter, RedisStore};
use ratewall_testkit::Redis;
use tokio::task::JoinSet;
use tower::{Service, ServiceBuilder, ServiceExt};

use crate::app::{app, get, send, statuses};
use crate::counting::{guesses_sent_at_once_cannot_outrun, only_failures_count_on};

/// On a connection of its own, which a busy machine cannot time out.
async fn connect(redis: &Redis, policy: &str) -> RedisLimiter {
    let store = RedisStore::builder(&redis.url()).timeout(Duration::from_secs(60)).connect().await.unwrap();
    store.limiter("api", policy.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn two_instances_share_one_limit() {
    let redis = Redis::start();
    let mut calls = JoinSet::new();
    for _ in 0..2 {
        let app = app(RateLimitLayer::per_ip(connect(&redis, "25/hour").await));
        for app in std::iter::repeat_n(app, 50) {
            calls.spawn(async move { send(&app, get("/")).await });
        }
    }
    let (allowed, denied): (Vec<_>, Vec<_>) =
        calls.join_all().await.into_iter().partition(|response| response.body() == "hello");
    assert_eq!(allowed.len(), 25);
    assert!(allowed.iter().all(|response| response.headers().contains_key("ratelimit")));
    assert!(
        denied.iter().all(|denial| denial.status() == 429 && denial.headers().contains_key("retry-after"))
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_chosen_plan_outlasts_the_wait_for_the_store() {
    let redis = Redis::start();
    let free = connect(&redis, "1/hour").await;
    let paid = Plan::new("paid", free.with_policy("100/hour".parse().unwrap()));
    let app = app(RateLimitLayer::per_header(free, "x-api-key").unwrap().plan(move |_| Some(paid.clone())));
    let response = send(&app, get("/").header("x-api-key", "alice")).await;
    assert_eq!(response.headers()["ratelimit"], r#""paid";r=99;t=3600"#);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn only_failures_count() {
    let redis = Redis::start();
    only_failures_count_on(connect(&redis, "3/hour").await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn guesses_sent_at_once_cannot_outrun_the_limit() {
    let redis = Redis::start();
    guesses_sent_at_once_cannot_outrun(connect(&redis, "3/hour").await).await;
}

/// A concurrency limit panics if a clone that was never found ready is called.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_service_that_was_found_ready_is_the_one_called() {
    let redis = Redis::start();
    let mut service = ServiceBuilder::new()
        .layer(RateLimitLayer::per_ip(connect(&redis, "2/hour").await))
        .concurrency_limit(1)
        .service_fn(async |_| Ok::<_, Infallible>(Response::new(())));
    for status in [200, 200, 429, 429] {
        let response = service.ready().await.unwrap().call(get("/").body(()).unwrap()).await.unwrap();
        assert_eq!(response.status(), status);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_lost_store_is_a_503_unless_told_otherwise() {
    let mut redis = Redis::start();
    let limiter = AnyLimiter::from(
        RedisLimiter::connect(&redis.url(), "api", "1/hour".parse().unwrap()).await.unwrap(),
    );
    redis.kill();
    let app = |rule| app(RateLimitLayer::per_ip(limiter.clone().on_store_error(rule)));

    let refused = send(&app(OnStoreError::Deny), get("/")).await;
    assert_eq!(refused.status(), 503);
    assert!(refused.body().ends_with(r#""detail":"the rate limiter's store is unavailable"}"#));
    assert_eq!(statuses(&app(OnStoreError::Local), [get("/"), get("/")]).await, [200, 429]);
    assert_eq!(statuses(&app(OnStoreError::Allow), [get("/"), get("/")]).await, [200, 200]);
}
