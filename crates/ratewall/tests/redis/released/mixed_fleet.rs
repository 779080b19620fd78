//! A fleet that is half upgraded: this release and the script of 0.1.0, on the same keys.

use std::time::Duration;

use fastrand::Rng;
use ratewall::{Algorithm, Limit, Limiter, ManualClock, Policy, Receipt};
use ratewall_testkit::Redis;
use redis::Value;

use crate::{on_clock, only_key};

const CHECK: f64 = 1.0;
const REFUND: f64 = 3.0;

/// A server of release 0.1.0, for one key.
struct Released<'a> {
    connection: redis::Connection,
    script: redis::Script,
    key: String,
    policy: &'a Policy,
    clock: &'a ManualClock,
}

impl<'a> Released<'a> {
    fn new(redis: &Redis, policy: &'a Policy, clock: &'a ManualClock) -> Self {
        let (connection, script) = (redis.connection().unwrap(), include_str!("script.lua"));
        Self { connection, script: redis::Script::new(script), key: only_key(redis), policy, clock }
    }

    /// `charge` is the time and mark in a receipt.
    fn call(&mut self, verb: f64, cost: u64, charge: [f64; 2]) -> Value {
        let mut numbers = vec![verb, 1.0, self.clock.now().as_micros() as f64, charge[0], charge[1]];
        for limit in self.policy.limits() {
            let algorithm =
                Algorithm::ALL.iter().position(|&one| one == limit.algorithm()).unwrap() as u64 + 1;
            let window = limit.window().as_micros() as u64;
            let part =
                [1, (window / 1000) << 8 | algorithm, window, limit.count(), limit.burst(), cost, cost, 0];
            numbers.extend(part.map(|number| number as f64));
        }
        let request: Vec<u8> = numbers.into_iter().flat_map(f64::to_le_bytes).collect();
        let mut call = self.script.key(&self.key);
        call.arg(0).arg(&[7_u8, 7, 7, 7, 0][..]).arg(request);
        call.invoke::<Vec<Value>>(&mut self.connection).unwrap().remove(0)
    }

    fn check(&mut self, cost: u64) -> bool {
        let Value::BulkString(answer) = self.call(CHECK, cost, [0.0; 2]) else {
            panic!("it could not read the key")
        };
        !answer.starts_with(&(-1.0_f64).to_le_bytes())
    }

    fn refund(&mut self, receipt: Receipt) -> u64 {
        let (cost, bytes) = (receipt.cost(), receipt.into_bytes());
        let time = u64::from_le_bytes(bytes.as_chunks().0[3]);
        let mark = u32::from_le_bytes(bytes.as_chunks().0[10]);
        redis::from_redis_value(self.call(REFUND, cost, [time as f64, mark.into()])).unwrap()
    }

    /// Brings the key's expiry nearer, as if `time` had passed, and says how long after that it would be kept.
    fn age_key(&mut self, time: Duration) -> Duration {
        let script = "local left = redis.call('PTTL', KEYS[1]) - ARGV[1] redis.call('PEXPIRE', KEYS[1], left) return left";
        let left = redis::cmd("EVAL")
            .arg((script, 1, &self.key, time.as_millis() as u64))
            .query(&mut self.connection);
        // On a manual clock, keys last a day longer.
        Duration::from_millis(left.unwrap()).saturating_sub(Duration::from_secs(86_400))
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn both_releases_keep_one_count_and_the_key_for_as_long_as_it_is_used() {
    let each = Algorithm::ALL.map(|algorithm| format!("300/hour {algorithm}"));
    for (seed, text) in each.iter().cloned().chain(["20/hour".into(), each.join(", ")]).enumerate() {
        let (redis, mut random) = (Redis::start(), Rng::with_seed(seed as u64));
        let (current, clock) = on_clock(&redis.url(), &text).await;
        let model = Limiter::builder(current.policy().clone()).clock(clock.clone()).build();
        assert!(current.check("alice").await.unwrap().is_allowed() && model.check("alice").is_allowed());
        let (mut released, mut receipts) = (Released::new(&redis, current.policy(), &clock), Vec::new());
        let started = std::time::Instant::now();
        for _ in 0..1200 {
            let (gap, cost) =
                (Duration::from_millis(random.u64(..30_000)), random.choice([1, 1, 1, 2, 9]).unwrap());
            clock.advance(gap);
            let in_use_for =
                model.usage("alice").limits().iter().map(|limit| limit.reset_after()).max().unwrap();
            assert!(
                released.age_key(gap) + started.elapsed() + Duration::from_secs(1) >= in_use_for,
                "{text}"
            );
            match random.u8(..10) {
                0..4 => assert_eq!(released.check(cost), model.check_n("alice", cost).is_allowed(), "{text}"),
                4..9 => {
                    let (got, expected) =
                        (current.check_n("alice", cost).await.unwrap(), model.check_n("alice", cost));
                    assert_eq!(got.standings(), expected.standings(), "{text}");
                    receipts.extend(got.into_receipt().zip(expected.into_receipt()));
                }
                _ if receipts.is_empty() => {}
                _ => {
                    let (receipt, expected) =
                        receipts.remove(random.usize(receipts.len().saturating_sub(80)..receipts.len()));
                    let refunded = if random.bool() {
                        released.refund(receipt)
                    } else {
                        current.refund(receipt, u64::MAX).await.unwrap()
                    };
                    assert_eq!(refunded, model.refund(expected, u64::MAX), "{text}");
                }
            }
        }
        let is_long_log = text.contains("sliding-log");
        assert_eq!(redis.run::<String>(&format!("TYPE {}", released.key)) == "hash", is_long_log, "{text}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_released_script_carries_calendars_slots_and_blocks_along() {
    let redis = Redis::start();
    let (current, clock) = on_clock(&redis.url(), "1000/hour, 500/month, 400 concurrent lease 10min").await;
    for _ in 0..300 {
        clock.advance(Duration::from_millis(1));
        assert!(current.check("alice").await.unwrap().is_allowed());
    }
    let receipt = current.check_n("alice", 5).await.unwrap().into_receipt().unwrap();
    drop(current.block("alice", Duration::from_secs(60)).await.unwrap());
    let hourly = Limit::per_hour(1000).into();
    let mut released = Released::new(&redis, &hourly, &clock);
    let usage = async || {
        let usage = current.usage("alice").await.unwrap();
        (usage.limits().iter().map(|limit| limit.used()).collect::<Vec<_>>(), usage.blocked_for())
    };
    assert!(released.check(7));
    assert_eq!(usage().await, (vec![312, 305, 301], Duration::from_secs(60)));

    assert!(current.reset_limit("alice", &Limit::per_hour(1000)).await.unwrap());
    assert!(released.check(7));
    // It empties the list of limits that were reset, so an earlier receipt only frees its slot.
    assert_eq!(current.refund(receipt, 5).await.unwrap(), 1);
    assert_eq!(usage().await, (vec![7, 305, 300], Duration::from_secs(60)));
}
