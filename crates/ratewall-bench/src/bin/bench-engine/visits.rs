//! A web site's traffic on manual clocks: 100,000 clients, who come, fetch some pages, and go.

use std::hint::black_box;
use std::time::{Duration, Instant};

use governor::RateLimiter;
use governor::clock::FakeRelativeClock;
use ratewall::{Limiter, ManualClock};
use ratewall_bench::samples::medians;

use crate::contenders::Rate;
use crate::string_key;

const CLIENTS: u64 = 100_000;
const SECOND: u64 = 1_000_000;

/// A time in microseconds, and a client.
type Request = (u64, u64);

/// `trace` is a file with a request on each line: a time in seconds and a client's number, from 0.
pub fn table(trace: Option<&str>) {
    let mut requests = trace.map_or_else(generated, multiplied);
    requests.sort_unstable();
    let requests: Vec<_> = requests
        .into_iter()
        .map(|(time, client)| (Duration::from_micros(time), string_key(client)))
        .collect();
    println!("\n### Visits: {} requests\n", requests.len());
    println!("| limit | ratewall | governor | ratio |\n|---|--:|--:|--:|");
    for (count, seconds) in [(10, 60), (100, 60), (1000, 3600)] {
        let rate = Rate { count, window: Duration::from_secs(seconds) };
        let rounds = (0..5).map(|_| vec![ratewall(rate, &requests), governor(rate, &requests)]);
        let nanos = medians(rounds.collect());
        println!("| {} | {:.1} | {:.1} | {:.2}x |", rate.limit(), nanos[0], nanos[1], nanos[1] / nanos[0]);
    }
}

/// Eight hours. A visit is a few pages, a minute apart on average, and a page is a few requests.
fn generated() -> Vec<Request> {
    let (mut random, mut requests) = (fastrand::Rng::with_seed(1), Vec::new());
    let mut exponential = |mean: u64| (-(1.0 - random.f64()).ln() * mean as f64) as u64;
    for client in 0..CLIENTS {
        let mut time = client * 8 * 3600 * SECOND / CLIENTS;
        for _ in 0..=exponential(4) {
            time += exponential(60 * SECOND);
            for _ in 0..=exponential(2) {
                time += exponential(2 * SECOND);
                requests.push((time, client));
            }
        }
    }
    requests
}

/// Copies of the trace's clients, each copy shifted in time, and each request within its second.
fn multiplied(path: &str) -> Vec<Request> {
    let text = std::fs::read_to_string(path).expect("a readable trace");
    let request = |line: &str| {
        line.split_once(' ').and_then(|(time, client)| Some((time.parse().ok()?, client.parse().ok()?)))
    };
    let trace: Vec<Request> = text.lines().map(|line| request(line).expect("two whole numbers")).collect();
    let clients = trace.iter().map(|&(_, client)| client + 1).max().expect("a request");
    let mut random = fastrand::Rng::with_seed(1);
    let copy = |copy: u64| {
        let shift = random.u64(..3600 * SECOND);
        let shifted = |&(time, client): &Request| {
            (time * SECOND + shift + random.u64(..SECOND), copy * clients + client)
        };
        trace.iter().map(shifted).collect::<Vec<_>>()
    };
    (0..CLIENTS.div_ceil(clients)).flat_map(copy).collect()
}

/// Nanoseconds a check, less what moving the clock takes.
fn time(
    requests: &[(Duration, String)],
    move_clock: impl Fn(Duration, Duration),
    check: impl Fn(&String),
) -> f64 {
    let [with_checks, clock_alone] = [true, false].map(|checks| {
        let (started, mut last) = (Instant::now(), Duration::ZERO);
        for (time, key) in requests {
            move_clock(*time, *time - std::mem::replace(&mut last, *time));
            if checks {
                check(key);
            }
        }
        started.elapsed().as_nanos() as f64 / requests.len() as f64
    });
    with_checks - clock_alone
}

fn ratewall(rate: Rate, requests: &[(Duration, String)]) -> f64 {
    let clock = ManualClock::new();
    let limiter = Limiter::builder(rate.limit().into()).clock(clock.clone()).build();
    time(requests, |time, _| clock.set(time), |key| _ = black_box(&limiter.check(key)))
}

fn governor(rate: Rate, requests: &[(Duration, String)]) -> f64 {
    let clock = FakeRelativeClock::default();
    let limiter = RateLimiter::dashmap_with_clock(rate.quota(), clock.clone());
    time(requests, |_, gap| clock.advance(gap), |key| _ = black_box(&limiter.check_key(key)))
}
