//! Each kind of policy and verb with 64 calls in flight, on a lone server and on a Cluster.

use std::sync::Arc;
use std::time::Duration;

use ratewall::program::{Step, Verb};
use ratewall::{AnyLimiter, ManualClock, Receipt, RedisLimiter};
use ratewall_bench::samples::median;
use ratewall_testkit::{Redis, RedisCluster};

use crate::load::{HOURLY, KEYS, REPEATS, SLICE, check, chunks, connect, cpu_per_call, cpu_used, drive, row};
use crate::peer::{Client, Peer};

const IN_FLIGHT: usize = 64;

/// A peer on a server of its own.
struct Rival(Redis, Client);

impl Rival {
    fn new(peer: Peer) -> Self {
        let server = Redis::start();
        let client = peer.connect(&server, HOURLY);
        Self(server, client)
    }
}

async fn peer_cpu(server: &Redis, client: &mut Client, keys: usize) -> f64 {
    let load =
        async { chunks(0..KEYS, IN_FLIGHT).for_each(|calls| client.check(calls.map(|call| call % keys), 1)) };
    cpu_per_call(server, KEYS, load).await
}

/// Prints a row for `load`, which makes `KEYS` calls, beside the rival's `times` over. Their runs alternate.
async fn compare(
    name: &str,
    redis: &Redis,
    rival: &mut Rival,
    keys: usize,
    times: usize,
    load: impl AsyncFn(),
) {
    let (Rival(server, client), mut samples) = (rival, [Vec::new(), Vec::new()]);
    server.run::<()>("FLUSHALL");
    // Both sides begin with every key in use.
    peer_cpu(server, client, keys).await;
    for _ in 0..REPEATS {
        samples[0].push(cpu_per_call(redis, KEYS, load()).await);
        samples[1].push(peer_cpu(server, client, keys).await * times as f64);
    }
    let [ours, theirs] = samples.map(median);
    row(name, [ours, theirs, ours / theirs], 2);
}

pub async fn checks(redis: &Redis) {
    println!("| Redis CPU per check, 64 in flight, µs | ratewall | moving window, once a limit | ratio |");
    println!("|---|--:|--:|--:|");
    let rival = &mut Rival::new(Peer::MovingWindow);
    for (policy, note) in [
        ("1000/hour", ", joining an entry"),
        ("30/min", ", adding an entry"),
        ("1000/hour sliding-log", ", adding an entry"),
        ("1000/hour fixed-window", ""),
        ("1000/hour sliding-counter", ""),
        ("1000/hour token-bucket", ""),
        ("1000/month", ""),
        ("30/min, block 1h", ", adding an entry"),
        ("1000/hour, 10000/day", ", joining"),
        ("30/min, 32/hour", ", adding"),
        ("1/hour", ", denied"),
    ] {
        redis.run::<()>("FLUSHALL");
        let limiter = connect(redis, policy, None).await;
        check(&limiter, KEYS, KEYS, IN_FLIGHT, 1, true).await;
        let load = async || check(&limiter, KEYS, KEYS, IN_FLIGHT, 1, note != ", denied").await;
        compare(&format!("`{policy}`{note}"), redis, rival, KEYS, limiter.policy().limits().len(), load)
            .await;
    }

    // Every check of these adds an entry and drops one.
    for (policy, entries, gap, keys) in [
        ("30/min", 30, Duration::from_secs(2), KEYS),
        ("1000/hour", 32, SLICE, KEYS),
        ("1000/hour sliding-log", 200, Duration::from_secs(18), KEYS / 10),
        ("1000/hour sliding-log", 600, Duration::from_secs(6), KEYS / 20),
    ] {
        redis.run::<()>("FLUSHALL");
        let clock = ManualClock::new();
        let limiter = connect(redis, policy, Some(&clock)).await;
        let rounds = async |count| {
            for _ in 0..count {
                clock.advance(gap);
                check(&limiter, keys, keys, IN_FLIGHT, 1, true).await;
            }
        };
        rounds(entries).await;
        let name = format!("`{policy}`, adding one of {entries} entries and dropping one");
        compare(&name, redis, rival, KEYS, 1, async || rounds(KEYS / keys).await).await;
    }

    println!(
        "\n| Redis CPU per check of one key, 64 in flight, µs | ratewall | `INCR` | ratio |\n|---|--:|--:|--:|"
    );
    let rival = &mut Rival::new(Peer::Incr);
    for policy in ["1000000/hour", "1000000/hour token-bucket", "1000000/hour sliding-log"] {
        redis.run::<()>("FLUSHALL");
        let limiter = connect(redis, policy, None).await;
        let load = async || check(&limiter, 1, KEYS, IN_FLIGHT, 1, true).await;
        compare(&format!("`{policy}`"), redis, rival, 1, 1, load).await;
    }
    println!();
}

pub async fn verbs(redis: &Redis) {
    println!(
        "| Redis CPU, 64 in flight, µs | the check | then the verb | the verb, with its receipt spent once |"
    );
    println!("|---|--:|--:|--:|");
    for (name, policy, verb) in [
        ("refund", "30/min", Verb::Refund(1)),
        ("refund", "1000/hour", Verb::Refund(1)),
        ("refund", "1000/hour token-bucket", Verb::Refund(1)),
        ("settle", "5 concurrent", Verb::Settle(None)),
    ] {
        redis.run::<()>("FLUSHALL");
        let limiter = connect(redis, policy, None).await;
        check(&limiter, KEYS, KEYS, IN_FLIGHT, 2, true).await;
        let mut samples = [(); 3].map(|()| Vec::new());
        for round in 0..2 * REPEATS {
            let (before, has_id) = (cpu_used(redis), round % 2 == 1);
            let receipts = Arc::new(receipts(&limiter).await);
            samples[0].push((cpu_used(redis) - before) / KEYS as f64);
            let limiter = AnyLimiter::from(limiter.clone());
            let load = drive(KEYS, IN_FLIGHT, move |call| {
                let step = Step::of_receipt(Receipt::from_bytes(receipts[call]), verb);
                let reply =
                    limiter.apply(if has_id { step.once((round * KEYS + call) as u128) } else { step });
                async move { assert_eq!(reply.await.expect("Redis answers").given_back(), 1) }
            });
            samples[1 + usize::from(has_id)].push(cpu_per_call(redis, KEYS, load).await);
        }
        row(&format!("{name} under `{policy}`"), samples.map(median), 2);
    }
    println!();
}

/// Checks each key.
async fn receipts(limiter: &RedisLimiter) -> Vec<[u8; 48]> {
    let mut receipts = Vec::new();
    for keys in chunks(0..KEYS, IN_FLIGHT) {
        for reply in keys.map(|key| limiter.check(key)).collect::<Vec<_>>() {
            receipts.push(
                reply.await.expect("Redis answers").into_receipt().expect("it is allowed").into_bytes(),
            );
        }
    }
    receipts
}

/// The busiest node's CPU for each decision of the whole Cluster is what bounds its capacity.
pub async fn cluster() {
    println!(
        "| Redis CPU per check on one Cluster node, 64 in flight, µs | ratewall | moving window | ratio |"
    );
    println!("|---|--:|--:|--:|");
    let (ours, server) = (RedisCluster::start(1), RedisCluster::start(1).nodes.remove(0));
    let client = Peer::MovingWindow.connect(&server, HOURLY);
    let rival = &mut Rival(server, client);
    for policy in
        ["1000/hour", "30/min", "1000/hour fixed-window", "1000/hour token-bucket", "1000/hour, 10000/day"]
    {
        ours.nodes[0].run::<()>("FLUSHALL");
        let limiter =
            RedisLimiter::connect(&ours.url(), "api", policy.parse().expect("a valid policy")).await;
        let limiter = limiter.expect("it is up");
        let load = async || check(&limiter, KEYS, KEYS, IN_FLIGHT, 1, true).await;
        load().await;
        compare(&format!("`{policy}`"), &ours.nodes[0], rival, KEYS, limiter.policy().limits().len(), load)
            .await;
    }

    println!(
        "\n| Cluster at 1000/hour, 64 in flight a node: CPU per decision, µs | all nodes | busiest node |"
    );
    println!("|---|--:|--:|");
    for size in [1, 3, 6] {
        let cluster = RedisCluster::start(size);
        let limiter = RedisLimiter::connect(&cluster.url(), "api", HOURLY.into()).await.expect("it is up");
        check(&limiter, KEYS, KEYS, IN_FLIGHT, 1, true).await;
        let (before, calls): (Vec<_>, _) = (cluster.nodes.iter().map(cpu_used).collect(), 10 * KEYS);
        check(&limiter, KEYS, calls, IN_FLIGHT * size, 1, true).await;
        let each =
            cluster.nodes.iter().zip(before).map(|(node, before)| (cpu_used(node) - before) / calls as f64);
        let (all, busiest) = each.fold((0.0, 0.0), |(all, most), one| (all + one, one.max(most)));
        row(&format!("primaries: {size}"), [all, busiest], 2);
    }
}
