//! Time per check, with every contender given the same keys in the same order.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use ratewall_bench::samples::{geometric_mean, medians};

use crate::contenders::{self, BenchKey, Contender, Rate};
use crate::scramble;

/// Contenders take turns, so that a noisy moment falls on all of them. The median round counts.
const ROUNDS: usize = 5;
/// Each round is run twice and the second is timed, so that it does not begin in another contender's caches.
const ROUND: Duration = Duration::from_millis(50);
const NEW_KEYS: u64 = 1_000_000;

const GENEROUS: Rate = Rate { count: 1_000_000_000, window: Duration::from_secs(3600) };
const TIGHT: Rate = Rate { count: 10, window: Duration::from_secs(3600) };

fn contenders<K: BenchKey>(rate: Rate) -> Vec<Contender<K>> {
    let always = [contenders::ratewall, contenders::governor, contenders::governor_on_foldhash];
    always.into_iter().map(|make| make(rate)).chain(contenders::throttlecrab(rate)).collect()
}

/// How many times as fast as governor ratewall was in one case.
struct Ratios {
    case: String,
    default_hasher: f64,
    foldhash: f64,
}

/// Prints a row.
fn report(keys: &str, threads: usize, load: &str, nanos: &[f64]) -> Ratios {
    let (ours, governor, fast) = (nanos[0], nanos[1], nanos[2]);
    let (ratio, crab) = (governor / ours, nanos.get(3).map_or("–".into(), |nanos| format!("{nanos:.1}")));
    println!(
        "| {keys} | {threads} | {load} | {ours:.1} | {governor:.1} | {ratio:.2}x | {fast:.1} | {crab} |"
    );
    Ratios { case: format!("{keys} | {threads} | {load}"), default_hasher: ratio, foldhash: fast / ours }
}

fn heading(title: &str) {
    println!("\n### {title}\n");
    println!("| keys | threads | load | ratewall | governor | ratio | governor, foldhash | throttlecrab |");
    println!("|--:|--:|---|--:|--:|--:|--:|--:|");
}

pub const SUMMARY_HEADING: &str = "\
| key | mean ratio | against foldhash | worst ratio | at keys | threads | load |\n|---|--:|--:|--:|--:|--:|---|";

/// Prints every case, and returns a row that sums them up under [`SUMMARY_HEADING`].
pub fn table<K: BenchKey>(title: &str, key: impl Fn(u64) -> K) -> String {
    heading(title);
    let mut ratios = Vec::new();
    for keys in [("1", 1), ("10,000", 10_000), ("1,000,000", 1_000_000)] {
        ratios.extend(known_keys(keys, &key, "allowed", GENEROUS));
        ratios.extend(known_keys(keys, &key, "denied", TIGHT));
    }
    let strangers: Vec<K> = (0..NEW_KEYS).map(&key).collect();
    for threads in [1, 2] {
        let time = |contender: &Contender<K>| time_new_keys(contender, &strangers, threads);
        let rounds = (0..3).map(|_| contenders(TIGHT).iter().map(time).collect()).collect();
        ratios.push(report("never return", threads, "allowed", &medians(rounds)));
    }
    let mean = |ratio: fn(&Ratios) -> f64| geometric_mean(&ratios.iter().map(ratio).collect::<Vec<_>>());
    let (usual, fast) = (mean(|case| case.default_hasher), mean(|case| case.foldhash));
    let worst = ratios.iter().min_by(|one, other| one.default_hasher.total_cmp(&other.default_hasher));
    let Ratios { case, default_hasher: least, .. } = worst.expect("there are cases");
    format!("| {title} | {usual:.2}x | {fast:.2}x | {least:.2}x | {case} |")
}

fn known_keys<K: BenchKey>(
    (label, count): (&str, u64),
    key: impl Fn(u64) -> K,
    load: &str,
    rate: Rate,
) -> [Ratios; 2] {
    let known: Vec<K> = (0..count).map(&key).collect();
    // Drawn at random, so the order of use owes nothing to the order of arrival.
    let mut random = fastrand::Rng::with_seed(1);
    let traffic: Vec<K> = (0..(2 * count).max(1 << 16)).map(|_| key(random.u64(..count))).collect();
    let (contenders, is_denied) = (contenders(rate), load == "denied");
    for contender in &contenders {
        for _ in 0..if is_denied { rate.count } else { 1 } {
            assert_eq!(contender(&known), known.len());
        }
        assert_eq!(contender(&known[..1]) == 0, is_denied);
    }
    [1, 2].map(|threads| {
        let round = |round| {
            contenders.iter().map(|contender| time_known_keys(contender, &traffic, threads, round)).collect()
        };
        report(label, threads, load, &medians((0..ROUNDS).map(round).collect()))
    })
}

/// Nanoseconds per check as each thread sees it. `work` returns the checks that it made.
pub fn time_on_threads(threads: usize, work: impl Fn(usize) -> usize + Sync) -> f64 {
    let start = Barrier::new(threads);
    let timed = |thread| {
        start.wait();
        let started = Instant::now();
        (work(thread), started.elapsed())
    };
    let results: Vec<_> = std::thread::scope(|scope| {
        let handles: Vec<_> = (0..threads).map(|thread| scope.spawn(move || timed(thread))).collect();
        handles.into_iter().map(|handle| handle.join().expect("no panic")).collect()
    });
    let (checks, spent) =
        results.iter().fold((0, Duration::ZERO), |sum, result| (sum.0 + result.0, sum.1 + result.1));
    spent.as_nanos() as f64 / checks as f64
}

fn time_known_keys<K: BenchKey>(
    contender: &Contender<K>,
    traffic: &[K],
    threads: usize,
    round: usize,
) -> f64 {
    let [_, warm] = [2 * round, 2 * round + 1].map(|pass| {
        time_on_threads(threads, |thread| {
            let started = Instant::now();
            let batches = traffic.chunks(4096);
            // Threads and passes start far apart, so that none finds another's keys in the cache.
            let first = scramble((pass * threads + thread) as u64) / (u64::MAX / batches.len() as u64);
            let in_time = batches.cycle().skip(first as usize).take_while(|_| started.elapsed() < ROUND);
            in_time.inspect(|batch| _ = contender(batch)).map(<[K]>::len).sum()
        })
    });
    warm
}

fn time_new_keys<K: BenchKey>(contender: &Contender<K>, keys: &[K], threads: usize) -> f64 {
    let share = keys.len() / threads;
    time_on_threads(threads, |thread| contender(&keys[thread * share..][..share]))
}
