//! What a decision costs Redis in CPU and memory, beside the Python package `limits` and a bare `INCR`.
//!
//! `bench-redis [cpu | latency | memory | policies | verbs | cluster | replica]` runs one table.

mod load;
mod peer;
mod policies;
mod replica;

use std::time::{Duration, Instant, SystemTime};

use load::{HOURLY, KEYS, REPEATS, SLICE, check, chunks, connect, cpu_per_call, number, row};
use peer::Peer;
use ratewall::{Limit, ManualClock};
use ratewall_bench::samples::median;
use ratewall_testkit::Redis;

const COLUMNS: &str =
    "ratewall | `limits` moving window | `limits` fixed window | `INCR` |\n|---|--:|--:|--:|--:|";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let wanted = std::env::args().nth(1);
    let wants = |table: &str| wanted.as_deref().is_none_or(|wanted| wanted == table);
    let redis = Redis::start();
    println!("Redis {}, {KEYS} keys\n", redis.info("redis_version"));
    if wants("cpu") {
        cpu(&redis).await;
    }
    if wants("latency") {
        latency(&redis).await;
    }
    if wants("memory") {
        memory().await;
    }
    if wants("policies") {
        policies::checks(&redis).await;
    }
    if wants("verbs") {
        policies::verbs(&redis).await;
    }
    if wants("cluster") {
        policies::cluster().await;
    }
    if wants("replica") {
        replica::table().await;
    }
}

async fn cpu(redis: &Redis) {
    println!("| Redis CPU per allowed decision at 1000/hour, µs | {COLUMNS}");
    let loads = [("keys with one entry", vec![Duration::ZERO]), ("keys with 33 entries", whole_hour())];
    for ((keys, gaps), in_flight) in loads.iter().flat_map(|load| [1, 16, 64, 256].map(|depth| (load, depth)))
    {
        redis.run::<()>("FLUSHALL");
        let (limiter, calls) =
            (connect(redis, "1000/hour", None).await, if in_flight == 1 { KEYS / 2 } else { 4 * KEYS });
        fill(redis, "1000/hour", gaps, 15).await;
        let mut peers = Peer::ALL.map(|peer| (Redis::start(), peer)).map(|(server, peer)| {
            let mut client = peer.connect(&server, HOURLY);
            chunks(0..KEYS, 100).for_each(|keys| client.check(keys, 15 * gaps.len() as u64));
            (server, client)
        });
        let mut samples = [(); 4].map(|()| Vec::new());
        for _ in 0..REPEATS {
            samples[0]
                .push(cpu_per_call(redis, calls, check(&limiter, KEYS, calls, in_flight, 1, true)).await);
            for ((server, client), samples) in peers.iter_mut().zip(&mut samples[1..]) {
                let load = async {
                    chunks(0..calls, in_flight)
                        .for_each(|calls| client.check(calls.map(|call| call % KEYS), 1))
                };
                samples.push(cpu_per_call(server, calls, load).await);
            }
        }
        row(&format!("{keys}, {in_flight} in flight"), samples.map(median), 2);
    }
    println!();
}

async fn latency(redis: &Redis) {
    redis.run::<()>("FLUSHALL");
    let limiter = connect(redis, "1000/hour", None).await;
    let (mut samples, reads) = ([(); 4].map(|()| Vec::new()), number(redis, "total_reads_processed"));
    for key in 0..KEYS {
        let started = Instant::now();
        assert!(limiter.check(key % 100).await.expect("Redis answers").is_allowed());
        samples[0].push(started.elapsed().as_secs_f64() * 1e6);
    }
    let round_trips = (number(redis, "total_reads_processed") - reads) / KEYS as f64;
    for (peer, samples) in Peer::ALL.into_iter().zip(&mut samples[1..]) {
        redis.run::<()>("FLUSHALL");
        let mut client = peer.connect(redis, HOURLY);
        for key in 0..KEYS {
            let started = Instant::now();
            client.check([key % 100].into_iter(), 1);
            samples.push(started.elapsed().as_secs_f64() * 1e6);
        }
    }
    println!("| A lone caller, µs | {COLUMNS}");
    row("median wait", samples.map(median), 1);
    println!("\nratewall made {round_trips:.2} round trips a check.\n");
}

async fn memory() {
    println!("| Redis memory a key, bytes | {COLUMNS}");
    // 29 requests at each moment leave the same bytes as those requests spread between the moments.
    for (name, limit, gaps, cost) in [
        ("1000/hour, used evenly", HOURLY, whole_hour(), 29),
        ("10/min, full", Limit::per_minute(10), vec![Duration::from_secs(1); 10], 1),
    ] {
        let policy = limit.to_string();
        let mut figures = vec![bytes_per_key(async |redis| fill(redis, &policy, &gaps, cost).await).await];
        for peer in Peer::ALL {
            let load = async |redis: &Redis| {
                let mut client = peer.connect(redis, limit);
                chunks(0..KEYS, 100).for_each(|keys| client.check(keys, gaps.len() as u64 * cost));
            };
            figures.push(bytes_per_key(load).await);
        }
        row(name, figures, 0);
    }
    println!();
}

/// The gaps between requests that leave a key with 33 entries, of which the oldest has 100 s to go.
fn whole_hour() -> Vec<Duration> {
    let late = Duration::from_secs(100);
    [Duration::ZERO, late, SLICE - late].into_iter().chain([SLICE; 31]).collect()
}

/// Charges every key after each of `gaps`, ending now.
async fn fill(redis: &Redis, policy: &str, gaps: &[Duration], cost: u64) {
    let clock = ManualClock::new();
    clock.set(SystemTime::UNIX_EPOCH.elapsed().expect("it is past 1970") - gaps.iter().sum::<Duration>());
    let limiter = connect(redis, policy, Some(&clock)).await;
    for &gap in gaps {
        clock.advance(gap);
        check(&limiter, KEYS, KEYS, 256, cost, true).await;
    }
}

/// What deleting the keys that `load` makes gives back, so names and Redis's own tables count too.
async fn bytes_per_key(load: impl AsyncFn(&Redis)) -> f64 {
    let redis = Redis::start();
    load(&redis).await;
    // Lets Redis see the clients go and finish growing its tables.
    tokio::time::sleep(Duration::from_millis(500)).await;
    let (full, keys) = (number(&redis, "used_memory"), redis.run::<f64>("DBSIZE"));
    redis.run::<()>("FLUSHALL SYNC");
    (full - number(&redis, "used_memory")) / keys
}
