//! Putting a load on Redis, and reading what it cost.

use std::ops::Range;
use std::time::Duration;

use ratewall::{Limit, ManualClock, RedisLimiter, RedisStore};
use ratewall_testkit::Redis;
use tokio::task::JoinSet;

pub const KEYS: usize = 10_000;
/// Each figure is the median of this many.
pub const REPEATS: usize = 5;
pub const HOURLY: Limit = Limit::per_hour(1000);
/// Just over 1/32 of an hour, so that requests this far apart each keep an entry.
pub const SLICE: Duration = Duration::from_millis(112_501);

pub async fn connect(redis: &Redis, policy: &str, clock: Option<&ManualClock>) -> RedisLimiter {
    let mut builder = RedisStore::builder(&redis.url()).timeout(Duration::from_secs(60));
    if let Some(clock) = clock {
        builder = builder.clock(clock.clone());
    }
    builder.connect().await.expect("Redis is up").limiter("api", policy.parse().expect("a valid policy"))
}

/// Makes `calls` checks over `keys` keys in turn, from `in_flight` callers that each wait for their answer.
pub async fn check(
    limiter: &RedisLimiter,
    keys: usize,
    calls: usize,
    in_flight: usize,
    cost: u64,
    is_allowed: bool,
) {
    let limiter = limiter.clone();
    drive(calls, in_flight, move |call| {
        let reply = limiter.check_n(call % keys, cost);
        async move { assert_eq!(reply.await.expect("Redis answers").is_allowed(), is_allowed) }
    })
    .await;
}

/// Makes `calls` calls, from `in_flight` callers that each wait for their answer.
pub async fn drive<F: Future<Output = ()> + Send>(
    calls: usize,
    in_flight: usize,
    make: impl Fn(usize) -> F + Clone + Send + 'static,
) {
    let mut callers = JoinSet::new();
    for caller in 0..in_flight {
        let make = make.clone();
        callers.spawn(async move {
            for call in (caller..calls).step_by(in_flight) {
                make(call).await;
            }
        });
    }
    callers.join_all().await;
}

pub async fn cpu_per_call(redis: &Redis, calls: usize, load: impl Future<Output = ()>) -> f64 {
    let before = cpu_used(redis);
    load.await;
    (cpu_used(redis) - before) / calls as f64
}

/// In microseconds, the kernel's share included.
pub fn cpu_used(redis: &Redis) -> f64 {
    (number(redis, "used_cpu_sys") + number(redis, "used_cpu_user")) * 1e6
}

pub fn number(redis: &Redis, field: &str) -> f64 {
    redis.info(field).parse().expect("INFO has that number")
}

pub fn chunks(all: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(size).map(move |start| start..all.end.min(start + size))
}

pub fn row(name: &str, figures: impl IntoIterator<Item = f64>, decimals: usize) {
    let cells: Vec<_> = figures.into_iter().map(|figure| format!("{figure:.decimals$}")).collect();
    println!("| {name} | {} |", cells.join(" | "));
}
