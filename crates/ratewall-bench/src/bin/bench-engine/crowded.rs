//! The slowest checks when there are more threads than cores, and keys keep arriving and expiring.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use governor::RateLimiter;
use ratewall::Limiter;
use ratewall_bench::samples::{medians, percentile};

use crate::contenders::Rate;
use crate::string_key;

const THREADS: u64 = 8;
const CHECKS_A_THREAD: u64 = 500_000;
const RATE: Rate = Rate { count: 10, window: Duration::from_millis(100) };
const PERCENTILES: [f64; 4] = [0.99, 0.999, 0.9999, 1.0];

pub fn table() {
    println!(
        "\n### Eight threads, µs a check\n\n| | 99% | 99.9% | 99.99% | slowest |\n|---|--:|--:|--:|--:|"
    );
    let rounds = (0..3).map(|_| {
        let (ours, theirs) = (Limiter::new(RATE.limit().into()), RateLimiter::keyed(RATE.quota()));
        let ours = percentiles(|key| _ = black_box(&ours.check(key)), || {});
        [ours, percentiles(|key| _ = black_box(&theirs.check_key(key)), || theirs.retain_recent())].concat()
    });
    let micros = medians(rounds.collect());
    for (name, row) in ["ratewall", "governor"].iter().zip(micros.chunks(PERCENTILES.len())) {
        println!("| {name} | {:.1} | {:.1} | {:.1} | {:.0} |", row[0], row[1], row[2], row[3]);
    }
}

/// `clean_up` is called five windows apart, on a thread of its own.
fn percentiles(check: impl Fn(&String) + Sync, clean_up: impl Fn() + Sync) -> [f64; 4] {
    let load = |thread: u64| {
        let mut random = fastrand::Rng::with_seed(thread);
        let timed = |step: u64| {
            // A key is in use for a while, about four times, and then never again.
            let key = string_key((step / 4 + random.u64(..2000)) * THREADS + thread);
            let started = Instant::now();
            check(&key);
            started.elapsed().as_secs_f64() * 1e6
        };
        (0..CHECKS_A_THREAD).map(timed).collect::<Vec<_>>()
    };
    let is_done = AtomicBool::new(false);
    let times: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                std::thread::sleep(5 * RATE.window);
                clean_up();
            }
        });
        let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || load(thread))).collect();
        let times = threads.into_iter().flat_map(|thread| thread.join().expect("no panic")).collect();
        is_done.store(true, Relaxed);
        times
    });
    PERCENTILES.map(|share| percentile(&times, share))
}
