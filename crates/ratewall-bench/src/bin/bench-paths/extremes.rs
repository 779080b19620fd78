//! Very long logs, very many waiters and very many keys.

use std::time::{Duration, Instant};

use ratewall::{AnyLimiter, Limiter, ManualClock, Policy, RedisStore};
use ratewall_testkit::Redis;

use crate::in_process::runtime;

const WAITERS: u32 = 10_000;
const MANY_KEYS: u64 = 10_000_000;

fn policy(text: &str) -> Policy {
    text.parse().expect("a policy")
}

pub fn table(redis: &Redis) {
    println!("\n### Extremes\n\n| | memory | Redis |\n|---|--:|--:|");
    runtime().block_on(async {
        let (clock, day) = (ManualClock::new(), policy("70000/day sliding-log"));
        let store = RedisStore::builder(&redis.url()).clock(clock.clone()).connect().await.expect("Redis");
        let memory = full_log(Limiter::builder(day.clone()).clock(clock.clone()).build().into(), &clock).await;
        let shared = full_log(store.limiter("log", day).into(), &clock).await;
        for (case, (memory, shared)) in FULL_LOG_CASES.iter().zip(memory.iter().zip(shared)) {
            println!("| a full 70000/day sliding log, one call at a time: {case} | {memory:.1?} | {shared:.1?} |");
        }

        let paced = policy("1000/100ms");
        let limiter = Limiter::new(paced.clone());
        let memory = waiters(|| limiter.wait("key", 1, Duration::MAX)).await;
        let limiter = RedisStore::connect(&redis.url()).await.expect("Redis").limiter("waiters", paced);
        let shared = waiters(|| async { limiter.wait("key", 1, Duration::MAX).await.expect("Redis") }).await;
        println!("| 10,000 waiters on one key at 1000/100ms: the last is let in, ideally at 900 ms | {memory:.0?} | {shared:.0?} |");
    });
    let limiter = Limiter::new(policy("1000/hour"));
    let mut random = fastrand::Rng::with_seed(1);
    let added = time_each(MANY_KEYS, |id| assert!(limiter.check(id).is_allowed()));
    let known = time_each(MANY_KEYS / 5, |_| assert!(limiter.check(random.u64(..MANY_KEYS)).is_allowed()));
    let refused = time_each(MANY_KEYS / 5, |id| assert!(!limiter.check(MANY_KEYS + id).is_allowed()));
    for (case, time) in
        [("adding one", added), ("a known one", known), ("a new one, the store full", refused)]
    {
        println!("| ten million keys: {case} | {time:.0?} | – |");
    }
}

fn time_each(count: u64, step: impl FnMut(u64)) -> Duration {
    let started = Instant::now();
    (0..count).for_each(step);
    started.elapsed() / count as u32
}

const FULL_LOG_CASES: [&str; 3] = ["denied", "denied at a cost of 35,000", "allowed as the oldest leaves"];

async fn full_log(limiter: AnyLimiter, clock: &ManualClock) -> Vec<Duration> {
    const CALLS: u32 = 2000;
    let at = |second: u32| clock.set(Duration::from_secs(second.into()));
    for second in 0..70_000 {
        at(second);
        assert!(limiter.check("key").await.expect("an answer").is_allowed());
    }
    let mut times = Vec::new();
    for (cost, is_allowed) in [(1, false), (35_000, false), (1, true)] {
        let started = Instant::now();
        for call in 0..CALLS {
            at(if is_allowed { 86_400 + call } else { 70_000 });
            assert_eq!(limiter.check_n("key", cost).await.expect("an answer").is_allowed(), is_allowed);
        }
        times.push(started.elapsed() / CALLS);
    }
    times
}

async fn waiters<F: Future<Output = ratewall::Decision>>(wait: impl Fn() -> F) -> Duration {
    let started = Instant::now();
    let decisions = futures_util::future::join_all((0..WAITERS).map(|_| wait())).await;
    assert!(decisions.iter().all(ratewall::Decision::is_allowed));
    started.elapsed()
}
