//! What each kind of limit and each verb costs, beside the plain check.

use std::hint::black_box;
use std::time::{Duration, Instant};

use ratewall::Limiter;
use ratewall_bench::samples::medians;

use crate::string_key;

type Work = fn(&Limiter, &String);

const CHECK: Work = |limiter, key| _ = black_box(&limiter.check(key));
const CHECK_AND_SETTLE: Work = |limiter, key| {
    let receipt = limiter.check(key).into_receipt().expect("there is room");
    black_box(&limiter.settle(receipt, Some(0)));
};

const CASES: [(&str, &str, Work); 13] = [
    ("check", "1000000/min", CHECK),
    ("check", "1000000/min, block 1h", CHECK),
    ("check", "1000000/min fixed-window", CHECK),
    ("check", "1000000/month", CHECK),
    ("check", "1000000/day calendar Asia/Tokyo", CHECK),
    ("check", "1000000/min sliding-counter", CHECK),
    ("check", "1000000/min token-bucket", CHECK),
    ("check", "1000000/s, 1000000/min, 1000000/hour", CHECK),
    ("peek", "1000000/min", |limiter, key| _ = black_box(&limiter.peek(key))),
    ("usage", "1000000/min", |limiter, key| _ = black_box(&limiter.usage(key))),
    ("check and settle", "1000000/min", CHECK_AND_SETTLE),
    ("check and settle", "5 concurrent", CHECK_AND_SETTLE),
    ("check of two keys", "1000000/min", |limiter, key| {
        black_box(&Limiter::check_all(&[(limiter, key, 1), (limiter, &&key.as_bytes()[1..], 1)]));
    }),
];

pub fn table() {
    println!("\n### Kinds of limit, 10,000 keys\n\n| verb | policy | ns |\n|---|---|--:|");
    let mut random = fastrand::Rng::with_seed(1);
    let traffic: Vec<_> = (0..1 << 16).map(|_| string_key(random.u64(..10_000))).collect();
    let limiters = CASES.map(|(_, policy, _)| Limiter::new(policy.parse().expect("a policy")));
    let time = |(limiter, (.., work)): (&Limiter, (_, _, Work))| {
        traffic.iter().for_each(|key| work(limiter, key));
        let (started, mut calls) = (Instant::now(), 0);
        while started.elapsed() < Duration::from_millis(15) {
            calls += traffic.iter().map(|key| work(limiter, key)).count();
        }
        started.elapsed().as_nanos() as f64 / calls as f64
    };
    let nanos = medians((0..5).map(|_| limiters.iter().zip(CASES).map(time).collect()).collect());
    for ((verb, policy, _), nanos) in CASES.iter().zip(nanos) {
        println!("| {verb} | `{policy}` | {nanos:.1} |");
    }
}
