//! The library on real Redis servers.
#![cfg(feature = "redis")]

mod connecting;
mod deny_cache;
mod differential;
mod failover;
mod faults;
mod format;
mod once;
mod outages;
mod released;
#[path = "../scenarios/mod.rs"]
mod scenarios;
mod services;
mod sharing;
mod tls;
mod topologies;
mod turns;
mod verbs;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ratewall::{AnyLimiter, ManualClock, Policy, RedisLimiter, RedisStore, RedisStoreBuilder};
use ratewall_testkit::{Redis, RedisCluster};

/// A store that a busy machine cannot time out.
fn patient(url: &str) -> RedisStoreBuilder {
    RedisStore::builder(url).timeout(Duration::from_secs(60))
}

async fn limiter(url: &str, policy: &str) -> RedisLimiter {
    patient(url).connect().await.unwrap().limiter("api", policy.parse().unwrap())
}

async fn on_clock(url: &str, policy: &str) -> (RedisLimiter, ManualClock) {
    let clock = ManualClock::new();
    clock.set(Duration::from_secs(1_800_000_000));
    let store = patient(url).clock(clock.clone()).connect().await.unwrap();
    (store.limiter("api", policy.parse().unwrap()), clock)
}

/// The name of the only key that the limiter `api` has in `redis`.
fn only_key(redis: &Redis) -> String {
    let [key]: [String; 1] = redis.run::<Vec<String>>("KEYS rw:api:*").try_into().unwrap();
    key
}

/// How many times `redis` has run `command`, in a script or not.
fn calls_of(redis: &Redis, command: &str) -> u64 {
    let statistics = redis.info(&format!("cmdstat_{command}"));
    statistics.split(['=', ',']).nth(1).map_or(0, |calls| calls.parse().unwrap())
}

/// Repeats `attempt` until it succeeds, and fails the test if a minute passes first.
async fn recovered<T>(attempt: impl AsyncFn() -> Result<T, ratewall::Error>) -> T {
    let started = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => assert!(started.elapsed() < Duration::from_secs(60), "still failing: {error}"),
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Lets other tasks run until `has_happened`, and fails the test if ten seconds pass first.
async fn until(has_happened: impl Fn() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < Duration::from_secs(10), "it never happened");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Servers that live as long as the test, by their URL.
struct Servers<T> {
    url: String,
    _running: T,
}

impl<T> scenarios::Store for Servers<T> {
    async fn limiter(&self, policy: Policy, clock: ManualClock) -> AnyLimiter {
        static NAMES: AtomicU32 = AtomicU32::new(0);
        let store = patient(&self.url).clock(clock).connect().await.unwrap();
        store.limiter(&NAMES.fetch_add(1, Relaxed).to_string(), policy).into()
    }
}

mod on_one_server {
    use super::*;

    scenario_suite!(
        {
            let redis = Redis::start();
            Servers { url: redis.url(), _running: redis }
        },
        #[ignore = "needs redis-server"]
    );
}

mod on_a_cluster {
    use super::*;

    scenario_suite!(
        {
            let cluster = RedisCluster::start(2);
            Servers { url: cluster.url(), _running: cluster }
        },
        #[ignore = "needs redis-server"]
    );
}
