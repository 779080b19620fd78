//! The slots of a concurrent limit: never more are in flight than it allows, and each comes back.

use std::cell::Cell;
use std::net::Ipv4Addr;
use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt};
use ratewall::{AnyLimiter, ManualClock, Standing};

use super::{Middleware, app, open, send, start, statuses};
use crate::handler::{Gate, get};

const CLIENT: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const LEASE: Duration = Duration::from_millis(100);

on_each_store! {
    a_slot_is_held_until_the_body_ends: "1 concurrent",
    a_cancelled_or_broken_stream_frees_its_slot: "1 concurrent",
    a_panic_frees_its_slot: "1 concurrent",
    a_dropped_future_frees_its_slot: "1 concurrent",
    an_inner_error_frees_its_slot: "1 concurrent",
    a_silent_handler_and_an_unread_stream_keep_their_slots: "2 concurrent lease 100ms",
    a_request_that_does_not_count_still_holds_its_slot: "1 concurrent, 5/min, block 1h",
    a_free_request_still_holds_its_slot: "1 concurrent, 5/min",
    a_free_request_uses_no_quota_and_starts_no_block: "5 concurrent, 1/min, block 1h",
    a_shadow_holds_and_frees_slots: "1 concurrent",
    requests_that_end_in_every_way_stay_within_the_limit: "5 concurrent lease 100ms",
}

/// The concurrent limit comes first in each policy.
async fn slots(limiter: &AnyLimiter) -> Standing {
    limiter.usage(CLIENT).await.unwrap().limits()[0]
}

async fn until_slots(limiter: &AnyLimiter, are_so: impl Fn(Standing) -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !are_so(slots(limiter).await) {
        assert!(Instant::now() < deadline, "{:?}", slots(limiter).await);
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// The clock stands still, so no lease runs out.
async fn until_all_free(limiter: &AnyLimiter) {
    until_slots(limiter, |slots| slots.used() == 0).await;
}

async fn a_slot_is_held_until_the_body_ends(limiter: AnyLimiter, _: ManualClock) {
    let (app, gate) = (app(Middleware::per_ip(limiter)), Gate::new());
    let mut stream = open(&app, gate.get("/stream")).await.into_body();
    assert_eq!(stream.next().await.unwrap().unwrap(), "hello");
    let denied = send(&app, get("/")).await;
    assert_eq!((denied.status().as_u16(), denied.headers()["retry-after"].as_bytes()), (429, &b"1"[..]));
    gate.open();
    assert_eq!(stream.by_ref().count().await, 1);
    assert_eq!(statuses(&app, ["/"; 3].map(get)).await, [200; 3], "the body has ended, but is not dropped");
    drop(stream);
}

async fn a_cancelled_or_broken_stream_frees_its_slot(limiter: AnyLimiter, _: ManualClock) {
    let app = app(Middleware::per_ip(limiter.clone()));
    for chunks_read in 0..2 {
        let mut stream = open(&app, Gate::new().get("/stream")).await.into_body();
        stream.by_ref().take(chunks_read).count().await;
        assert_eq!(slots(&limiter).await.used(), 1);
        drop(stream);
        until_all_free(&limiter).await;
    }
    let mut broken = open(&app, get("/cut")).await.into_body();
    assert!(broken.next().await.unwrap().is_ok() && broken.next().await.unwrap().is_err());
    until_all_free(&limiter).await;
}

async fn a_panic_frees_its_slot(limiter: AnyLimiter, _: ManualClock) {
    let plain = Middleware::per_ip(limiter.clone());
    let in_inspect = plain.clone().inspect(|_, _| std::panic::resume_unwind(Box::new(())));
    let in_count_if = plain.clone().count_if(|_| std::panic::resume_unwind(Box::new(())));
    for (middleware, path) in [(plain, "/panic"), (in_inspect, "/"), (in_count_if, "/")] {
        assert!(AssertUnwindSafe(send(&app(middleware), get(path))).catch_unwind().await.is_err());
        until_all_free(&limiter).await;
    }
}

async fn a_dropped_future_frees_its_slot(limiter: AnyLimiter, _: ManualClock) {
    let (app, gate) = (app(Middleware::per_ip(limiter.clone())), Gate::new());
    let mut held = start(&app, [gate.get("/held")]);
    gate.until_arrived(1).await;
    assert_eq!(slots(&limiter).await.used(), 1);
    held.shutdown().await;
    until_all_free(&limiter).await;

    // On Redis this one is dropped before the store has answered its check.
    assert!(send(&app, gate.get("/held")).now_or_never().is_none());
    until_all_free(&limiter).await;
}

async fn an_inner_error_frees_its_slot(limiter: AnyLimiter, _: ManualClock) {
    let app = app(Middleware::per_ip(limiter));
    assert_eq!(statuses(&app, ["/500/error", "/500/error", "/"].map(get)).await, [500, 500, 200]);
}

async fn a_silent_handler_and_an_unread_stream_keep_their_slots(limiter: AnyLimiter, clock: ManualClock) {
    let (app, gate) = (app(Middleware::per_ip(limiter.clone())), Gate::new());
    let handler = start(&app, [gate.get("/held")]);
    gate.until_arrived(1).await;
    let stream = open(&app, gate.get("/stream")).await;
    for _ in 0..5 {
        clock.advance(LEASE * 9 / 10);
        // The older of the two slots has a whole lease ahead of it again.
        until_slots(&limiter, |slots| slots.refill_after() == LEASE).await;
        assert_eq!(send(&app, get("/")).await.status(), 429);
    }
    drop(stream);
    gate.open();
    assert_eq!(handler.join_all().await, [200]);
    until_all_free(&limiter).await;
}

async fn holds_a_slot_and_is_refunded(middleware: Middleware, limiter: AnyLimiter) {
    let app = app(middleware);
    let stream = open(&app, Gate::new().get("/stream")).await;
    assert_eq!(stream.headers()["ratelimit"], r#""default:1";r=0, "default:2";r=5"#);
    assert!(!stream.headers().contains_key("retry-after"));
    assert_eq!(send(&app, get("/")).await.headers()["retry-after"], "1");
    drop(stream);
    until_all_free(&limiter).await;
    assert_eq!(statuses(&app, ["/"; 10].map(get)).await, [200; 10]);
}

async fn a_request_that_does_not_count_still_holds_its_slot(limiter: AnyLimiter, _: ManualClock) {
    holds_a_slot_and_is_refunded(Middleware::per_ip(limiter.clone()).count_if(|_| false), limiter).await;
}

async fn a_free_request_still_holds_its_slot(limiter: AnyLimiter, _: ManualClock) {
    holds_a_slot_and_is_refunded(Middleware::per_ip(limiter.clone()).cost(|_| 0), limiter).await;
}

async fn a_free_request_uses_no_quota_and_starts_no_block(limiter: AnyLimiter, _: ManualClock) {
    let middleware = Middleware::per_ip(limiter.clone());
    let (free, paid, gate) = (app(middleware.clone().cost(|_| 0)), app(middleware), Gate::new());
    let mut held = start(&free, [gate.get("/held")]);
    gate.until_arrived(1).await;
    assert_eq!(statuses(&paid, [get("/")]).await, [200]);
    assert_eq!(statuses(&free, [get("/")]).await, [429]);
    held.shutdown().await;
    until_all_free(&limiter).await;
    let usage = limiter.usage(CLIENT).await.unwrap();
    assert_eq!((usage.limits()[1].used(), usage.blocked_for()), (1, Duration::ZERO));
}

async fn a_shadow_holds_and_frees_slots(limiter: AnyLimiter, _: ManualClock) {
    let app = app(Middleware::per_ip(limiter.clone()).shadow(true));
    let stream = open(&app, Gate::new().get("/stream")).await;
    assert_eq!(send(&app, get("/")).await.status(), 200);
    assert_eq!(slots(&limiter).await.used(), 1);
    drop(stream);
    until_all_free(&limiter).await;
}

/// The short lease has slots renewed all the while, so that some requests end during a renewal.
async fn requests_that_end_in_every_way_stay_within_the_limit(limiter: AnyLimiter, _: ManualClock) {
    let (app, in_flight, most) = (app(Middleware::per_ip(limiter.clone())), Cell::new(0), Cell::new(0));
    let client = async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..100 {
            let path = random.choice(["/", "/stream", "/stream", "/cut", "/500/error", "/panic"]).unwrap();
            let call = AssertUnwindSafe(open(&app, Gate::new().get(path))).catch_unwind();
            let response = if random.u8(..4) == 0 { call.now_or_never() } else { Some(call.await) };
            let is_admitted = matches!(&response, Some(Ok(response)) if response.status() == 200);
            in_flight.update(|count| count + u32::from(is_admitted));
            most.update(|most| most.max(in_flight.get()));
            tokio::time::sleep(Duration::from_micros(random.u64(..3000))).await;
            in_flight.update(|count| count - u32::from(is_admitted));
        }
    };
    join_all((0..30).map(client)).await;
    assert_eq!(most.get(), 5);
    until_all_free(&limiter).await;
}
