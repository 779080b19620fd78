//! Counting only some responses, and the blocks that they lead to.

use std::iter::repeat_with;
use std::time::Duration;

use ratewall::{AnyLimiter, ManualClock};

use super::{App, Middleware, app, send, start, statuses};
use crate::handler::{Gate, from, get};

const MINUTE: Duration = Duration::from_secs(60);

on_each_store! {
    only_failures_count: "3/min",
    guesses_sent_at_once_cannot_outrun_the_limit: "3/min",
    a_slow_success_takes_back_its_own_charge_and_no_other: "2/min",
    hanging_up_early_refunds_nothing: "1/min",
    the_attempt_after_the_last_failure_starts_the_block: "2/min, block 1h",
    guesses_sent_at_once_lead_to_the_block: "3/min, block 1h",
    successes_that_fill_the_limit_for_a_moment_start_no_block: "3/min, block 1h",
    a_reset_forgets_the_failures_that_lead_to_a_block: "3/min, block 1h",
    a_response_that_was_admitted_before_a_block_is_not_told_to_retry: "3/min",
}

fn failures(limiter: AnyLimiter) -> App {
    app(Middleware::per_ip(limiter).count_if(|response| response.status == 401))
}

async fn retry_after(app: &App) -> u64 {
    send(app, get("/")).await.headers()["retry-after"].to_str().unwrap().parse().unwrap()
}

async fn only_failures_count(limiter: AnyLimiter, _: ManualClock) {
    for algorithm in ratewall::Algorithm::ALL {
        let app = failures(limiter.with_policy(format!("3/min {algorithm}").parse().unwrap()));
        assert_eq!(statuses(&app, ["/200"; 10].map(get)).await, [200; 10]);
        assert_eq!(send(&app, get("/200")).await.headers()["ratelimit"], r#""default";r=3"#);
        assert_eq!(statuses(&app, ["/401", "/200", "/401", "/401"].map(get)).await, [401, 200, 401, 401]);
        assert_eq!(statuses(&app, ["/401", "/200"].map(get)).await, [429, 429]);
    }
}

async fn guesses_sent_at_once_cannot_outrun_the_limit(limiter: AnyLimiter, _: ManualClock) {
    let (app, gate) = (failures(limiter), Gate::new());
    let mut guesses = start(&app, repeat_with(|| gate.get("/held/401")).take(50));
    for _ in 0..47 {
        let denied = tokio::time::timeout(MINUTE, guesses.join_next()).await;
        assert_eq!(denied.expect("only three are held").unwrap().unwrap(), 429);
    }
    gate.open();
    assert_eq!(guesses.join_all().await, [401; 3]);
}

async fn a_slow_success_takes_back_its_own_charge_and_no_other(limiter: AnyLimiter, clock: ManualClock) {
    let (app, gate) = (failures(limiter), Gate::new());
    let success = start(&app, [gate.get("/held")]);
    gate.until_arrived(1).await;
    clock.advance(Duration::from_secs(30));
    assert_eq!(send(&app, get("/401")).await.status(), 401);
    gate.open();
    assert_eq!(success.join_all().await, [200]);

    clock.advance(Duration::from_secs(31));
    assert_eq!(statuses(&app, ["/401", "/401"].map(get)).await, [401, 429]);
}

async fn hanging_up_early_refunds_nothing(limiter: AnyLimiter, _: ManualClock) {
    let (app, gate) = (failures(limiter), Gate::new());
    let mut abandoned = start(&app, [gate.get("/held")]);
    gate.until_arrived(1).await;
    abandoned.shutdown().await;
    assert_eq!(send(&app, get("/200")).await.status(), 429);
}

async fn the_attempt_after_the_last_failure_starts_the_block(limiter: AnyLimiter, clock: ManualClock) {
    let app = failures(limiter);
    assert_eq!(statuses(&app, ["/200"; 5].map(get)).await, [200; 5]);
    assert_eq!(statuses(&app, ["/401", "/200", "/401"].map(get)).await, [401, 200, 401]);
    assert_eq!(retry_after(&app).await, 3600);
    assert_eq!(send(&app, from("192.0.2.2")).await.status(), 200);
    clock.advance(59 * MINUTE);
    assert_eq!(retry_after(&app).await, 60, "a denial does not lengthen the block");
    clock.advance(MINUTE);
    assert_eq!(statuses(&app, ["/401", "/200"].map(get)).await, [401, 200]);
}

async fn guesses_sent_at_once_lead_to_the_block(limiter: AnyLimiter, clock: ManualClock) {
    guesses_sent_at_once_cannot_outrun_the_limit(limiter.clone(), clock).await;
    assert_eq!(retry_after(&failures(limiter)).await, 3600, "the tally is in the store, not the middleware");
}

async fn successes_that_fill_the_limit_for_a_moment_start_no_block(limiter: AnyLimiter, _: ManualClock) {
    let app = failures(limiter);
    // With none, one and two failures on record, the last of them made while the successes are in flight.
    for (successes, failure) in [(3, None), (2, Some("/401")), (1, Some("/401"))] {
        let gate = Gate::new();
        let held = start(&app, repeat_with(|| gate.get("/held")).take(successes));
        gate.until_arrived(successes as u32).await;
        assert!(statuses(&app, failure.map(get)).await.iter().all(|&status| status == 401));
        assert_eq!(retry_after(&app).await, 60);
        gate.open();
        assert_eq!(held.join_all().await, vec![200; successes]);
        assert_eq!(send(&app, get("/")).await.status(), 200);
    }
}

async fn a_reset_forgets_the_failures_that_lead_to_a_block(limiter: AnyLimiter, _: ManualClock) {
    let (app, client) = (failures(limiter.clone()), std::net::Ipv4Addr::new(192, 0, 2, 1));
    for only in [None, Some(limiter.policy().limits()[0])] {
        assert_eq!(statuses(&app, ["/401"; 3].map(get)).await, [401; 3]);
        let reset = only.map_or_else(|| limiter.reset(client), |limit| limiter.reset_limit(client, &limit));
        assert!(reset.await.unwrap());
        let gate = Gate::new();
        let successes = start(&app, repeat_with(|| gate.get("/held")).take(3));
        gate.until_arrived(3).await;
        assert_eq!(retry_after(&app).await, 60);
        gate.open();
        assert_eq!(successes.join_all().await, [200; 3]);
    }
}

async fn a_response_that_was_admitted_before_a_block_is_not_told_to_retry(
    limiter: AnyLimiter,
    _: ManualClock,
) {
    let (app, gate) = (failures(limiter.clone()), Gate::new());
    let block = async {
        gate.until_arrived(1).await;
        limiter.block(std::net::Ipv4Addr::new(192, 0, 2, 1), MINUTE).await.unwrap();
        gate.open();
    };
    let (response, ()) = tokio::join!(send(&app, gate.get("/held")), block);
    assert_eq!(response.headers()["ratelimit"], r#""default";r=0;t=60"#);
    assert!(!response.headers().contains_key("retry-after"));
}
