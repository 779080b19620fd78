//! A receipt with an id is used exactly once, however its calls fail and are retried.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ratewall::AnyLimiter;
use ratewall::program::{Step, Verb};
use ratewall_testkit::{Redis, RedisCluster, RedisFront, Twemproxy};

use crate::topologies::Migration;
use crate::{calls_of, limiter, on_clock, until};

/// Checks at a cost of 5, and returns `verb` on that charge.
async fn on_a_charge(limiter: &AnyLimiter, verb: Verb) -> Step {
    Step::of_receipt(limiter.check_n("alice", 5).await.unwrap().into_receipt().unwrap(), verb)
}

async fn used(limiter: &AnyLimiter) -> u64 {
    limiter.usage("alice").await.unwrap().limits()[0].used()
}

/// Two processes send the same settlement at once, many times.
async fn assert_applied_once(url: &str) {
    let limiters = [limiter(url, "100/hour").await, limiter(url, "100/hour").await].map(AnyLimiter::from);
    let (settle, mut applied) = (on_a_charge(&limiters[0], Verb::Settle(Some(10))).await.once(7), 0);
    for reply in (0..20).map(|index| limiters[index % 2].apply(settle)).collect::<Vec<_>>() {
        applied += usize::from(!reply.await.unwrap().was_spent());
    }
    assert_eq!((applied, used(&limiters[1]).await), (1, 10));
}

#[tokio::test]
#[ignore = "needs redis-server and nutcracker"]
async fn an_id_is_spent_once_by_all_processes_on_one_server_a_cluster_or_a_proxy() {
    let (redis, cluster, proxy) = (Redis::start(), RedisCluster::start(2), Twemproxy::start(3));
    for url in [redis.url(), cluster.url(), proxy.url()] {
        assert_applied_once(&url).await;
    }
}

/// Makes one script call fail.
#[derive(Default)]
struct Failure {
    /// Counts down to the call that fails.
    calls_left: u32,
    /// Whether that call runs all the same, as one does whose answer is lost.
    has_effect: bool,
    script: String,
}

impl Failure {
    fn rewrite(&mut self, words: &mut [Vec<u8>]) {
        if words[0] == b"EVAL" && words[1].len() > self.script.len() {
            self.script = String::from_utf8(words[1].clone()).unwrap();
        } else if words[0] == b"EVALSHA" && self.calls_left > 0 {
            self.calls_left -= 1;
            if self.calls_left == 0 {
                let script = if self.has_effect { &self.script } else { "" };
                let failing = format!("(function() {script} end)() return {{ err = 'BUSY now' }}");
                (words[0], words[1]) = (b"EVAL".into(), failing.into());
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn on_a_cluster_a_retry_completes_a_step_whichever_of_its_four_calls_failed() {
    let (node, failure) = (RedisCluster::start(1).nodes.remove(0), Arc::new(Mutex::new(Failure::default())));
    let shared = failure.clone();
    let front = RedisFront::rewriting(&node, move |words| shared.lock().unwrap().rewrite(words));
    let limiter = AnyLimiter::from(limiter(&front.url(), "1000/hour").await);
    for (verb, cost) in [(Verb::Settle(Some(30)), 30), (Verb::Refund(2), 3)] {
        for (failing, has_effect) in (1..=4).flat_map(|call| [(call, false), (call, true)]) {
            let case = format!("{verb:?}, call {failing}, with effect: {has_effect}");
            node.run::<()>("FLUSHALL");
            let step = on_a_charge(&limiter, verb).await.once(7);
            {
                let mut failure = failure.lock().unwrap();
                (failure.calls_left, failure.has_effect) = (failing, has_effect);
            }
            assert_eq!(limiter.apply(step).await.is_err(), failing <= 2, "{case}");
            until(|| failure.lock().unwrap().calls_left == 0).await;
            let calls_run = failing - u32::from(!has_effect);
            assert_eq!(limiter.apply(step).await.unwrap().was_spent(), calls_run >= 2, "{case}");
            // The flag is cut short unless the id was spent unbeknown to the caller, or that last call failed.
            if calls_run != 3 {
                let [flag]: [String; 1] = node.run::<Vec<_>>("KEYS rw:{*").try_into().unwrap();
                until(|| node.run::<u64>(&format!("TTL {flag}")) <= 130).await;
                node.run::<()>(&format!("DEL {flag}"));
            }
            assert!(limiter.apply(step).await.unwrap().was_spent(), "{case}");
            assert_eq!(used(&limiter).await, cost, "{case}");
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_settlement_that_a_moving_slot_refuses_spends_nothing_and_fails_no_check() {
    let cluster = RedisCluster::start(2);
    let limiter = AnyLimiter::from(limiter(&cluster.url(), "1000/hour").await);
    let settle = on_a_charge(&limiter, Verb::Settle(Some(30))).await.once(7);
    let migration = Migration::begin(&cluster);
    let settling = tokio::spawn(limiter.apply(settle));
    let mut checks = Vec::new();
    while !settling.is_finished() && checks.len() < 900 {
        checks.push(limiter.check("alice"));
        tokio::task::yield_now().await;
    }
    assert!(settling.await.unwrap().is_err());
    let expected = 30 + checks.len() as u64;
    for check in checks {
        assert!(check.await.unwrap().is_allowed());
    }
    migration.move_key();
    migration.finish();
    assert!(!limiter.apply(settle).await.unwrap().was_spent());
    assert_eq!(used(&limiter).await, expected);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn sequential_ids_take_about_two_bits_each_and_no_round_trip_of_their_own() {
    let redis = Redis::start();
    let limiter = AnyLimiter::from(limiter(&redis.url(), "100/30d").await);
    let (settle, calls) = (on_a_charge(&limiter, Verb::Settle(None)).await, calls_of(&redis, "evalsha"));
    assert!(!limiter.apply(settle.once(0)).await.unwrap().was_spent());
    assert_eq!(calls_of(&redis, "evalsha"), calls + 1);
    for reply in (1..9000).map(|id| limiter.apply(settle.once(id))).collect::<Vec<_>>() {
        assert!(!reply.await.unwrap().was_spent());
    }
    let keys: Vec<String> = redis.run("KEYS rw:api:ids:*");
    let bytes: usize = keys.iter().map(|key| redis.run::<usize>(&format!("MEMORY USAGE {key}"))).sum();
    assert!(bytes * 8 <= 2 * 9000, "{bytes}");
    assert!(keys.iter().all(|key| redis.run::<i64>(&format!("TTL {key}")) / 86_400 == 7));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_receipt_lasts_a_week_or_twice_a_longer_lease() {
    const DAY: Duration = Duration::from_secs(86_400);
    for (policy, days) in [("100/year", 7), ("100/year, 9 concurrent lease 10d", 20)] {
        let redis = Redis::start();
        let (limiter, clock) = on_clock(&redis.url(), policy).await;
        let limiter = AnyLimiter::from(limiter);
        let settle = on_a_charge(&limiter, Verb::Settle(None)).await;
        clock.advance(DAY * days - Duration::from_secs(1));
        assert!(!limiter.apply(settle.once(0)).await.unwrap().was_spent(), "{policy}");
        clock.advance(Duration::from_secs(1));
        assert!(limiter.apply(settle.once(1)).await.unwrap().was_spent(), "{policy}");
    }
}
