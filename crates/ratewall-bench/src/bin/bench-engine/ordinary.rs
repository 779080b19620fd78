//! Ordinary traffic: every check is allowed, and nearly every one adds an entry to its key and drops another.

use std::time::{Duration, Instant};

use ratewall_bench::samples::medians;

use crate::contenders::{self, Contender, Rate};

/// Each key comes once in a pass, at a new place in the order, so it has up to one more live entry than this.
const PASSES_A_WINDOW: u32 = 5;
const ROUNDS: usize = 5;
const LEAST_TIMED: Duration = Duration::from_millis(30);

/// Prints a row for each of `sizes` under each of two limits, and returns the ratios.
pub fn table(name: &str, key: fn(u64) -> String, sizes: &[u64]) -> Vec<f64> {
    println!("\n### Ordinary traffic\n");
    println!("| {name} | limit | ratewall | governor | ratio | governor, foldhash | window | allowed |");
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|");
    let mut ratios = Vec::new();
    for &keys in sizes {
        let traffic = shuffled_passes(keys, key);
        let window = window_for(&traffic, keys);
        for count in [10, 120] {
            let makers = [contenders::ratewall, contenders::governor, contenders::governor_on_foldhash];
            let contenders = makers.map(|make| make(Rate { count, window }));
            let mut least_allowed = 1.0_f64;
            let mut time = |contender| {
                let (nanos, allowed) = time(contender, &traffic, window);
                least_allowed = least_allowed.min(allowed);
                nanos
            };
            let rounds = (0..if keys > 100_000 { 3 } else { ROUNDS })
                .map(|_| contenders.iter().map(&mut time).collect());
            let [ours, governor, fast] = medians(rounds.collect())[..] else {
                unreachable!("there are three")
            };
            let (ratio, allowed) = (governor / ours, 100.0 * least_allowed);
            println!(
                "| {keys} | {count} | {ours:.1} | {governor:.1} | {ratio:.2}x | {fast:.1} | {window:?} | {allowed:.2}% |"
            );
            ratios.push(ratio);
        }
    }
    ratios
}

fn shuffled_passes(keys: u64, key: fn(u64) -> String) -> Vec<String> {
    let (mut random, mut ids) = (fastrand::Rng::with_seed(1), (0..keys).collect::<Vec<_>>());
    let pass = |_| {
        random.shuffle(&mut ids);
        ids.iter().copied().map(key).collect::<Vec<_>>()
    };
    (0..if keys > 10_000 { 2 } else { 7 }).flat_map(pass).collect()
}

/// The clock is the real one, so the window is fitted to how fast ratewall gets through the keys.
fn window_for(traffic: &[String], keys: u64) -> Duration {
    (0..2).fold(Duration::from_micros(keys / 5), |window, _| {
        let nanos = time(&contenders::ratewall(Rate { count: 10, window }), traffic, window).0;
        Duration::from_millis((nanos * keys as f64 * f64::from(PASSES_A_WINDOW) / 1e6).round().max(1.0) as u64)
    })
}

/// Nanoseconds a check and the share allowed, once the keys' logs have had more than a window to fill.
fn time(contender: &Contender<String>, traffic: &[String], window: Duration) -> (f64, f64) {
    let mut batches = traffic.chunks(2000).cycle();
    let [_, timed] = [window * 5 / 4 + LEAST_TIMED, LEAST_TIMED.max(window / 4)].map(|length| {
        let (started, mut checks, mut allowed) = (Instant::now(), 0, 0);
        for batch in batches.by_ref() {
            (checks, allowed) = (checks + batch.len(), allowed + contender(batch));
            if started.elapsed() >= length {
                break;
            }
        }
        (started.elapsed().as_nanos() as f64 / checks as f64, allowed as f64 / checks as f64)
    });
    timed
}
