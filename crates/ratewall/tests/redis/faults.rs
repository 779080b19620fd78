//! One server in trouble: each call ends in time, none is charged twice, and the client recovers unaided.

use std::time::{Duration, Instant};

use ratewall::{AnyLimiter, ErrorKind, Key, Limiter, OnStoreError, RedisLimiter, RedisStore, Reply};
use ratewall_testkit::{Redis, RedisFront};

use crate::{limiter, only_key, recovered};

const TIMEOUT: Duration = Duration::from_millis(500);

/// A limiter with the default timeout.
async fn hasty(url: &str, policy: &str) -> RedisLimiter {
    RedisLimiter::connect(url, "api", policy.parse().unwrap()).await.unwrap()
}

async fn failure<T: Unpin + std::fmt::Debug>(reply: Reply<T>) -> ErrorKind {
    // The margin is for a busy machine, and is less than an attempt to connect may take.
    tokio::time::timeout(TIMEOUT * 5, reply).await.expect("it ends at its timeout").unwrap_err().kind()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_killed_server_gives_errors_until_it_is_back_with_what_it_saved() {
    let mut redis = Redis::with_config("appendonly yes\nappendfsync always");
    assert_eq!(limiter(&redis.url(), "10/hour").await.check("alice").await.unwrap().remaining(), 9);
    let limiter = hasty(&redis.url(), "10/hour").await;
    redis.kill();
    for _ in 0..20 {
        let kind = failure(limiter.check("alice")).await;
        assert!(matches!(kind, ErrorKind::StoreUnavailable | ErrorKind::StoreTimeout), "{kind:?}");
    }
    redis.restart();
    assert_eq!(recovered(async || limiter.peek("alice").await).await.remaining(), 9);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_paused_server_gives_an_answer_at_the_timeout_and_is_used_again_when_it_resumes() {
    let redis = Redis::start();
    let limiter = hasty(&redis.url(), "10/hour").await;
    redis.process.signal("STOP");
    for key in 0..3 {
        let started = Instant::now();
        assert_eq!(failure(limiter.check(key)).await, ErrorKind::StoreTimeout);
        assert!(started.elapsed() >= TIMEOUT);
    }
    redis.process.signal("CONT");
    // The first was on its way, and may have run once. The last expired in the queue.
    assert!(recovered(async || limiter.peek(0).await).await.remaining() >= 9);
    assert_eq!(recovered(async || limiter.peek(2).await).await.remaining(), 10);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn calls_past_the_bound_of_the_queue_fail_at_once() {
    let redis = Redis::start();
    let store = crate::patient(&redis.url()).max_queued(10).connect().await.unwrap();
    let limiter = store.limiter("api", "100/hour".parse().unwrap());
    // This runtime has one thread, so nothing is sent until the first await.
    let replies: Vec<_> = (0..15).map(|_| limiter.check("alice")).collect();
    for (index, reply) in replies.into_iter().enumerate() {
        match reply.await {
            Ok(decision) => assert_eq!(decision.remaining(), 99 - index as u64),
            Err(error) => assert!(index >= 10 && error.to_string().contains("10 calls are already waiting")),
        }
    }
    assert_eq!(limiter.peek("alice").await.unwrap().remaining(), 90);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_call_whose_answer_is_lost_is_not_sent_again() {
    let redis = Redis::start();
    let front = RedisFront::start(&redis);
    let limiter = limiter(&front.url(), "10/hour").await;
    front.lose_next_answer();
    assert_eq!(limiter.check("alice").await.unwrap_err().kind(), ErrorKind::StoreUnavailable);
    assert_eq!(limiter.peek("alice").await.unwrap().remaining(), 9);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_connection_closed_while_idle_costs_no_call() {
    let redis = Redis::start();
    let limiter = limiter(&redis.url(), "10/hour").await;
    assert!(redis.run::<u32>("CLIENT KILL TYPE normal") >= 1);
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert_eq!(limiter.check("alice").await.unwrap().remaining(), 9);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn checks_on_both_sides_of_a_script_flush_are_each_charged_once() {
    let redis = Redis::start();
    let limiter = limiter(&redis.url(), "10/hour").await;
    for remaining in (0..10).rev() {
        assert_eq!(limiter.check("alice").await.unwrap().remaining(), remaining);
        redis.run::<()>("SCRIPT FLUSH");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_out_of_memory_charges_nothing_and_says_so() {
    let redis = Redis::start();
    let limiter = limiter(&redis.url(), "100/hour").await;
    assert!(limiter.check("alice").await.unwrap().is_allowed());
    redis.run::<()>("CONFIG SET maxmemory 1");
    let both = RedisLimiter::check_all(&[(&limiter, &"alice", 1), (&limiter, &"bob", 1)]);
    assert_eq!(both.await.unwrap_err().kind(), ErrorKind::StoreFull);
    assert_eq!(limiter.check("alice").await.unwrap_err().kind(), ErrorKind::StoreFull);
    assert!(RedisStore::connect(&redis.url()).await.is_ok(), "it may pass, so a program still starts");
    redis.run::<()>("CONFIG SET maxmemory 0");
    assert_eq!(limiter.check("alice").await.unwrap().remaining(), 98);
    assert_eq!(limiter.check("bob").await.unwrap().remaining(), 99);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_value_that_is_not_ours_fails_only_its_own_call_and_is_left_alone() {
    let redis = Redis::start();
    let limiter = limiter(&redis.url(), "1000/hour").await;
    let script = |lua: &str| format!("EVAL redis.call({lua}) 1 KEY");
    for (spoil, cause) in [
        ("SET KEY hello".into(), "did not write"),
        ("SET KEY ".into(), "did not write"),
        ("APPEND KEY x".into(), "did not write"),
        (script("'SET',KEYS[1],redis.call('GETRANGE',KEYS[1],0,30)"), "did not write"),
        (script("'SETRANGE',KEYS[1],1,string.char(2)"), "does not know"),
        (script("'SETRANGE',KEYS[1],6,string.char(9)"), "does not know"),
        (script("redis.call('DEL',KEYS[1])and'RPUSH',KEYS[1],1"), "did not write"),
        (script("redis.call('DEL',KEYS[1])and'HSET',KEYS[1],1,1"), "did not write"),
    ] {
        redis.run::<()>("FLUSHALL");
        assert!(limiter.check("spoilt").await.unwrap().is_allowed());
        let key = only_key(&redis);
        redis.run::<()>(&spoil.replace(" KEY", &format!(" {key}")));
        let stored: Vec<u8> = redis.run(&format!("DUMP {key}"));

        let (before, spoilt) = (limiter.check("alice"), limiter.check("spoilt"));
        let both = RedisLimiter::check_all(&[(&limiter, &"alice", 1), (&limiter, &"spoilt", 1)]);
        let after = limiter.check("alice");
        let error = spoilt.await.expect_err(&spoil);
        assert!(
            error.kind() == ErrorKind::UnreadableValue && error.to_string().contains(cause),
            "{spoil}: {error}"
        );
        assert!(both.await.is_err());
        assert_eq!([before.await.unwrap().remaining(), after.await.unwrap().remaining()], [999, 998]);
        assert_eq!(redis.run::<Vec<u8>>(&format!("DUMP {key}")), stored);

        assert!(limiter.reset("spoilt").await.unwrap());
        assert_eq!(limiter.check("spoilt").await.unwrap().remaining(), 999);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn damaged_bytes_in_our_own_format_give_a_decision_or_an_error() {
    let redis = Redis::start();
    let policy = "100/min, 9/min sliding-log, 9/min fixed-window, 9/min sliding-counter, 9/min token-bucket";
    let (all, clock) = crate::on_clock(&redis.url(), policy).await;
    let (strict, mut random) = (all.with_policy("100/min".parse().unwrap()), fastrand::Rng::with_seed(1));
    let mut errors = 0;
    for _ in 0..400 {
        assert!(all.reset("spoilt").await.is_ok());
        for _ in 0..3 {
            clock.advance(Duration::from_secs(7));
            assert!(all.check("spoilt").await.unwrap().is_allowed());
        }
        let key = only_key(&redis);
        let (place, byte) = (random.usize(..redis.run::<usize>(&format!("STRLEN {key}"))), random.u8(..));
        redis.run::<()>(&format!("EVAL redis.call('SETRANGE',KEYS[1],{place},string.char({byte})) 1 {key}"));
        let (spoilt, bystander) = ([strict.check("spoilt"), all.check("spoilt")], all.peek("alice"));
        for reply in spoilt {
            errors += usize::from(reply.await.is_err());
        }
        assert!(bystander.await.unwrap().is_allowed(), "byte {place} was {byte}");
    }
    assert!(errors > 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn on_store_error_decides_while_redis_is_down() {
    let mut redis = Redis::start();
    let shared = AnyLimiter::from(limiter(&redis.url(), "2/hour").await);
    let [deny, local, allow] = [OnStoreError::Deny, OnStoreError::Local, OnStoreError::Allow]
        .map(|mode| shared.clone().on_store_error(mode));
    assert!(!local.check("alice").await.unwrap().is_degraded());
    redis.kill();

    assert!(deny.check("alice").await.is_err());
    let first = local.check("alice").await.unwrap();
    for is_allowed in [true, false] {
        let (enforced, waved) = (local.check("alice").await.unwrap(), allow.check("alice").await.unwrap());
        assert_eq!((enforced.is_allowed(), enforced.is_degraded()), (is_allowed, true));
        assert!(waved.is_allowed() && waved.is_degraded());
    }
    assert_eq!(local.refund(first.into_receipt().unwrap(), 1).await, Ok(1));

    let memory = AnyLimiter::from(Limiter::new("5/hour".parse().unwrap()));
    let all =
        |last| AnyLimiter::check_all(&[(&allow, &1 as &dyn Key, 1), (&memory, &1, 1), (last, &"alice", 1)]);
    assert!(all(&deny).await.is_err());
    for is_allowed in [true, false] {
        let decisions = all(&local).await.unwrap();
        let seen: Vec<_> = decisions.iter().map(|one| (one.is_allowed(), one.is_degraded())).collect();
        assert_eq!(seen, [(true, true), (true, false), (is_allowed, true)]);
    }
    assert_eq!(memory.peek_n(1, 1).await.unwrap().remaining(), 4);

    redis.restart();
    assert!(recovered(async || deny.peek_n("alice", 1).await).await.is_allowed());
    assert!(!local.check("alice").await.unwrap().is_degraded());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_charge_is_counted_locally_though_its_reply_is_dropped() {
    let mut redis = Redis::start();
    let local = AnyLimiter::from(limiter(&redis.url(), "10/hour").await).on_store_error(OnStoreError::Local);
    redis.kill();
    drop(local.charge("alice", 4));
    crate::until(|| local.key_count() == 1).await;
    assert_eq!(local.peek("alice").await.unwrap().remaining(), 6);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_refill_that_is_made_locally_says_so_and_need_not_be_retried() {
    let mut redis = Redis::start();
    let shared = AnyLimiter::from(limiter(&redis.url(), "10/day token-bucket").await);
    let local = shared.on_store_error(OnStoreError::Local);
    redis.kill();
    assert!(local.check_n("alice", 10).await.unwrap().is_allowed());
    let refill = local.apply(local.step("alice", ratewall::program::Verb::Refill(3))).await.unwrap();
    assert_eq!((refill.remaining(), refill.is_degraded()), (3, true));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn too_many_checks_are_an_error_whatever_on_store_error_says() {
    let redis = Redis::start();
    let allow = AnyLimiter::from(limiter(&redis.url(), "1/hour").await).on_store_error(OnStoreError::Allow);
    let outcome = AnyLimiter::check_all(&vec![(&allow, &"alice" as &dyn Key, 1); 4097]).await;
    assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::InvalidRequest));
}
