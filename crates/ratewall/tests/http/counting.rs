//! Counting only some responses.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http::StatusCode;
use ratewall::{AnyLimiter, ManualClock, RateLimitLayer};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::app::{app, get, send, statuses};
use crate::{limiter, limiter_on};

fn failures(limiter: impl Into<AnyLimiter>) -> RateLimitLayer {
    RateLimitLayer::per_ip(limiter).count_if(|response| response.status == 401)
}

/// Adds `/held`, which answers with `status` when the gate lets it.
fn with_held_route(layer: RateLimitLayer, status: StatusCode) -> (Router, Arc<Gate>) {
    let gate = Arc::new(Gate { arrived: Semaphore::new(0), release: Semaphore::new(0) });
    let held = gate.clone();
    let handler = async move || {
        held.arrived.add_permits(1);
        let _closed = held.release.acquire().await;
        status
    };
    (app(layer.clone()).route("/held", axum::routing::get(handler).layer(layer)), gate)
}

struct Gate {
    /// Gains a permit as each call arrives.
    arrived: Semaphore,
    /// Calls wait until this is closed.
    release: Semaphore,
}

fn start_held(app: &Router, calls: usize) -> JoinSet<StatusCode> {
    let call = |app: Router| async move { send(&app, get("/held")).await.status() };
    std::iter::repeat_n(app.clone(), calls).map(call).collect()
}

/// The limiter is fresh, and allows 3 in a long window.
pub async fn only_failures_count_on(limiter: impl Into<AnyLimiter>) {
    let app = app(failures(limiter));
    assert_eq!(statuses(&app, ["/200"; 10].map(get)).await, [200; 10]);
    assert_eq!(send(&app, get("/200")).await.headers()["ratelimit"], r#""default";r=3"#);
    assert_eq!(statuses(&app, ["/401", "/200", "/401", "/401"].map(get)).await, [401, 200, 401, 401]);
    assert_eq!(statuses(&app, ["/401", "/200"].map(get)).await, [429, 429]);
}

/// The limiter is fresh, and allows 3 in a long window.
pub async fn guesses_sent_at_once_cannot_outrun(limiter: impl Into<AnyLimiter>) {
    let (app, gate) = with_held_route(failures(limiter), StatusCode::UNAUTHORIZED);
    let mut guesses = start_held(&app, 50);
    for _ in 0..47 {
        let denied = tokio::time::timeout(Duration::from_secs(60), guesses.join_next()).await;
        assert_eq!(denied.expect("only three are held").unwrap().unwrap(), 429);
    }
    gate.release.close();
    assert_eq!(guesses.join_all().await, [401; 3]);
}

#[tokio::test]
async fn only_failures_count() {
    for algorithm in ratewall::Algorithm::ALL {
        only_failures_count_on(limiter(&format!("3/min {algorithm}"))).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn guesses_sent_at_once_cannot_outrun_the_limit() {
    guesses_sent_at_once_cannot_outrun(limiter("3/min")).await;
}

#[tokio::test]
async fn a_slow_success_takes_back_its_own_charge_and_no_other() {
    let clock = ManualClock::new();
    let (app, gate) = with_held_route(failures(limiter_on(&clock, "2/min")), StatusCode::OK);
    let success = start_held(&app, 1);
    gate.arrived.acquire().await.unwrap().forget();
    clock.advance(Duration::from_secs(30));
    assert_eq!(send(&app, get("/401")).await.status(), 401);
    gate.release.close();
    assert_eq!(success.join_all().await, [200]);

    clock.advance(Duration::from_secs(31));
    assert_eq!(statuses(&app, ["/401", "/401"].map(get)).await, [401, 429]);
}

#[tokio::test]
async fn hanging_up_early_refunds_nothing() {
    let (app, gate) = with_held_route(failures(limiter("1/min")), StatusCode::OK);
    let mut abandoned = start_held(&app, 1);
    gate.arrived.acquire().await.unwrap().forget();
    abandoned.shutdown().await;
    assert_eq!(send(&app, get("/200")).await.status(), 429);
}
