//! What waiting for a replica costs.

use std::time::Instant;

use ratewall::RedisLimiter;
use ratewall_bench::samples::median;
use ratewall_testkit::Redis;

use crate::load::{HOURLY, KEYS, REPEATS, check, cpu_per_call, row};

pub async fn table() {
    println!(
        "\n| at 1000/hour, µs | primary's CPU per decision, 1 in flight | 64 in flight | a lone caller's median wait |"
    );
    println!("|---|--:|--:|--:|");
    let mut setups = Vec::new();
    for (name, has_replica, options) in [
        ("no replica", false, ""),
        ("a replica, `wait_for_replicas=false`", true, "?wait_for_replicas=false"),
        ("a replica, waited for", true, ""),
    ] {
        let primary = Redis::start();
        let replica = has_replica.then(|| primary.start_replica());
        let limiter = RedisLimiter::connect(&(primary.url() + options), "api", HOURLY.into()).await;
        let limiter = limiter.expect("Redis is up");
        check(&limiter, KEYS, KEYS, 64, 1, true).await;
        setups.push((name, primary, replica, limiter, [(); 3].map(|()| Vec::new())));
    }
    for _ in 0..REPEATS {
        for (_, primary, _, limiter, samples) in &mut setups {
            for (samples, (calls, in_flight)) in samples.iter_mut().zip([(KEYS / 4, 1), (4 * KEYS, 64)]) {
                samples.push(
                    cpu_per_call(primary, calls, check(limiter, KEYS, calls, in_flight, 1, true)).await,
                );
            }
            for key in 0..KEYS / 10 {
                samples[2].push(wait_for(limiter, key).await);
            }
        }
    }
    for (name, .., samples) in &setups {
        row(name, samples.clone().map(median), 2);
    }

    let [.., (_, _, Some(replica), limiter, _)] = &setups[..] else { unreachable!("the last has a replica") };
    replica.process.signal("STOP");
    let (first, second) = (wait_for(limiter, 0).await, wait_for(limiter, 0).await);
    println!(
        "\nWhen the replica hung, one check took {:.0} ms and the next {:.2} ms.",
        first / 1e3,
        second / 1e3
    );
}

/// How many microseconds one check takes.
async fn wait_for(limiter: &RedisLimiter, key: usize) -> f64 {
    let started = Instant::now();
    assert!(limiter.check(key).await.expect("Redis answers").is_allowed());
    started.elapsed().as_secs_f64() * 1e6
}
