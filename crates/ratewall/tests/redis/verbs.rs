//! What the Redis store adds to the verbs: shared script calls, their order, and the server's clock.

use std::time::Duration;

use ratewall::{AnyLimiter, ErrorKind, Key, Limiter, Receipt, RedisLimiter};
use ratewall_testkit::Redis;

use crate::{calls_of, limiter, on_clock, patient};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
#[ignore = "needs redis-server"]
async fn waiting_calls_share_script_calls_and_keep_their_order() {
    let redis = Redis::start();
    let limiter = limiter(&redis.url(), "1000/hour").await;
    redis.run::<()>("CONFIG RESETSTAT");
    assert!(limiter.check("lone").await.unwrap().is_allowed());
    assert_eq!((calls_of(&redis, "evalsha"), calls_of(&redis, "eval")), (1, 0));

    let replies: Vec<_> = (0..5000).map(|index| limiter.check(index % 5)).collect();
    for (index, reply) in replies.into_iter().enumerate().rev() {
        assert_eq!(reply.await.unwrap().remaining(), 999 - index as u64 / 5);
    }
    assert!(calls_of(&redis, "evalsha") <= 50);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_verb_goes_ahead_though_its_reply_is_dropped() {
    let redis = Redis::start();
    let limiter = limiter(&redis.url(), "10/hour").await;
    drop(limiter.charge("alice", 4));
    assert_eq!(limiter.peek("alice").await.unwrap().remaining(), 6);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_receipt_works_through_another_connection_unless_the_key_was_reset_in_the_same_batch() {
    let redis = Redis::start();
    let ((here, _), (there, _)) =
        (on_clock(&redis.url(), "10/hour").await, on_clock(&redis.url(), "20/hour").await);
    let (before, reset, after) = (here.check_n("alice", 2), here.reset("alice"), here.check_n("alice", 3));
    assert!(reset.await.unwrap());
    for (decision, refunded) in [(before, 0), (after, 3)] {
        let bytes = decision.await.unwrap().into_receipt().unwrap().into_bytes();
        assert_eq!(there.refund(Receipt::from_bytes(bytes), 9).await, Ok(refunded));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_servers_clock_decides_and_a_clock_that_is_behind_it_gains_nothing() {
    let redis = Redis::start();
    let ((ahead, clock), (behind, _)) =
        (on_clock(&redis.url(), "2/s").await, on_clock(&redis.url(), "2/s").await);
    clock.advance(SECOND);
    for (limiter, is_allowed) in [(&ahead, true), (&behind, true), (&behind, false), (&ahead, false)] {
        assert_eq!(limiter.check("alice").await.unwrap().is_allowed(), is_allowed);
    }

    let now = || redis.run::<(u64, u64)>("TIME").0;
    let (limiter, before) = (limiter(&redis.url(), "1/hour").await, now());
    let receipt = limiter.check("bob").await.unwrap().into_receipt().unwrap().into_bytes();
    assert!((before..=now()).contains(&(u64::from_le_bytes(receipt.as_chunks().0[3]) / 1_000_000)));

    clock.advance(SECOND * 86_400 * 366 * 130);
    assert_eq!(ahead.check("alice").await.unwrap_err().kind(), ErrorKind::InvalidStore);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn checks_over_two_stores_and_memory_are_all_or_nothing() {
    let servers = [Redis::start(), Redis::start()];
    let first = AnyLimiter::from(limiter(&servers[0].url(), "5/hour").await);
    let second = AnyLimiter::from(limiter(&servers[1].url(), "5/hour").await);
    let memory = AnyLimiter::from(Limiter::new("5/hour".parse().unwrap()));
    for (costs, is_allowed) in [([2, 2, 2], true), ([4, 1, 1], false), ([1, 4, 1], false), ([1, 1, 4], false)]
    {
        let checks =
            [(&first, &"a" as &dyn Key, costs[0]), (&memory, &"a", costs[1]), (&second, &"a", costs[2])];
        let decisions = AnyLimiter::check_all(&checks).await.unwrap();
        assert_eq!(decisions.is_allowed(), is_allowed);
        for ((decision, cost), (limiter, ..)) in decisions.into_iter().zip(costs).zip(checks) {
            assert_eq!((decision.is_allowed(), decision.remaining()), (cost < 4, 3));
            assert_eq!(decision.into_receipt().is_some(), is_allowed);
            assert_eq!(limiter.peek_n("a", 1).await.unwrap().remaining(), 3);
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_peek_beside_a_check_of_the_same_new_key_sees_the_charge() {
    let redis = Redis::start();
    let limiter = limiter(&redis.url(), "5/hour").await;
    let decisions =
        RedisLimiter::check_all(&[(&limiter, &1, 0), (&limiter, &1, 2), (&limiter, &1, 0)]).await.unwrap();
    assert!(decisions.iter().all(|decision| decision.remaining() == 3));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn one_call_takes_up_to_4096_checks() {
    let redis = Redis::start();
    let (limiter, keys) = (limiter(&redis.url(), "1/hour").await, Vec::from_iter(0..4097));
    let checks: Vec<_> = keys.iter().map(|key| (&limiter, key as &dyn Key, 1)).collect();
    assert!(RedisLimiter::check_all(&checks).await.unwrap_err().to_string().contains("at most 4096"));
    let replies = [&checks[1..], &checks[1..], &[]].map(RedisLimiter::check_all);
    for (reply, is_allowed) in replies.into_iter().zip([true, false, true]) {
        assert_eq!(reply.await.unwrap().is_allowed(), is_allowed);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn waiters_are_admitted_in_turn_as_room_comes() {
    let redis = Redis::start();
    let limiter = limiter(&redis.url(), "1/50ms").await;
    let (started, order) = (std::time::Instant::now(), std::sync::Mutex::new(Vec::new()));
    let wait = async |number| {
        assert!(limiter.wait("upstream", 1, Duration::MAX).await.unwrap().is_allowed());
        order.lock().unwrap().push(number);
    };
    tokio::join!(biased; wait(1), wait(2), wait(3));
    assert!(*order.lock().unwrap() == [1, 2, 3] && started.elapsed() >= Duration::from_millis(100));

    let hourly = limiter.with_policy("1/hour".parse().unwrap());
    let receipt = hourly.check("alice").await.unwrap().into_receipt().unwrap();
    assert!(!hourly.wait("alice", 1, SECOND).await.unwrap().is_allowed());
    let refund = async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        hourly.refund(receipt, 1).await
    };
    let (admitted, refunded) = tokio::join!(hourly.wait("alice", 1, Duration::MAX), refund);
    assert!(admitted.unwrap().is_allowed() && refunded == Ok(1));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn waiters_with_no_time_to_wait_are_admitted_together_while_there_is_room() {
    let redis = Redis::start();
    let limiter = limiter(&redis.url(), "2/hour").await;
    let wait = async || limiter.wait("upstream", 1, Duration::ZERO).await.unwrap().is_allowed();
    assert_eq!(tokio::join!(biased; wait(), wait(), wait()), (true, true, false));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_check_of_memory_and_redis_is_all_or_nothing_though_its_reply_is_dropped() {
    let redis = Redis::start();
    let closed = AnyLimiter::from(limiter(&redis.url(), "0/hour").await);
    let memory = Limiter::new("5/hour".parse().unwrap());
    drop(AnyLimiter::check_all(&[(&memory.clone().into(), &"a", 1), (&closed, &"a", 1)]));
    crate::until(|| memory.peek("a").remaining() == 5).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_first_secret_offered_is_everyones_and_a_foreign_value_is_left_alone() {
    let redis = Redis::start();
    let connect = async || patient(&redis.url()).connect().await.unwrap();
    let (here, there) = (connect().await, connect().await);
    for reply in [here.share_secret([1; 16]), here.share_secret([2; 16])] {
        assert_eq!(reply.await, Ok([1; 16]));
    }
    assert_eq!(there.share_secret([3; 16]).await, Ok([1; 16]));
    assert_eq!(redis.run::<i64>("TTL rw:secret"), -1);
    for (spoil, kind) in [("SET rw:secret short", "string"), ("LPUSH rw:secret item", "list")] {
        redis.run::<()>("DEL rw:secret");
        redis.run::<()>(spoil);
        assert_eq!(here.share_secret([4; 16]).await.unwrap_err().kind(), ErrorKind::UnreadableValue);
        assert_eq!(redis.run::<String>("TYPE rw:secret"), kind);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_secret_may_be_any_bytes() {
    let redis = Redis::start();
    let store = patient(&redis.url()).connect().await.unwrap();
    for secret in (0..=u8::MAX).map(|byte| [byte; 16]) {
        redis.run::<()>("DEL rw:secret");
        assert_eq!(store.share_secret(secret).await, Ok(secret));
        assert_eq!(store.share_secret([7; 16]).await, Ok(secret));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_foreign_value_that_looks_like_an_answer_fails_only_its_own_call() {
    let redis = Redis::start();
    let store = patient(&redis.url()).connect().await.unwrap();
    let limiter = store.limiter("api", "1000/hour".parse().unwrap());
    let _ = limiter.check("spoilt").await.unwrap();
    let [spoilt]: [String; 1] = redis.run("KEYS rw:api:*");
    for zeros in [1, 20, 33, 49] {
        for key in ["rw:secret", &spoilt] {
            redis.run::<()>(&format!("SET {key} {}", "\0".repeat(zeros)));
        }
        let (secret, usage) = (store.share_secret([1; 16]), limiter.usage("spoilt"));
        let (check, neighbour) = (limiter.check("spoilt"), limiter.check("neighbour"));
        assert_eq!(secret.await.unwrap_err().kind(), ErrorKind::UnreadableValue);
        assert_eq!(usage.await.unwrap_err().kind(), ErrorKind::UnreadableValue);
        assert_eq!(check.await.unwrap_err().kind(), ErrorKind::UnreadableValue);
        assert!(neighbour.await.unwrap().is_allowed());
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn checks_of_a_hot_key_share_one_write_and_each_has_its_own_figures() {
    let redis = Redis::start();
    let limiter = limiter(&redis.url(), "30/hour, block 2h").await;
    redis.run::<()>("CONFIG RESETSTAT");
    let replies: Vec<_> = (0..100).map(|index| limiter.check(index % 2)).collect();
    for (index, reply) in (0..).zip(replies) {
        let (decision, is_allowed) = (reply.await.unwrap(), index < 60);
        assert_eq!((decision.is_allowed(), decision.blocked_for().is_zero()), (is_allowed, is_allowed));
        assert_eq!(decision.remaining(), 29_u64.saturating_sub(index / 2));
    }
    assert_eq!(calls_of(&redis, "set"), 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn where_the_keys_time_is_far_from_this_machines_a_calendar_gives_the_right_period_or_an_error() {
    const HOUR: u64 = 3600;
    let redis = Redis::start();
    let (ahead, clock) = on_clock(&redis.url(), "10/hour").await;
    let daily = limiter(&redis.url(), "10/hour, 10/day calendar").await;
    for hours in [1, 7, 22, 80, 5000] {
        // A write from the future moves the key's time as a server's clock would.
        let time = redis.run::<(u64, u64)>("TIME").0 + hours * HOUR;
        clock.set(Duration::from_secs(time));
        assert!(ahead.check(hours).await.unwrap().is_allowed());
        let until_midnight = daily.check(hours).await.map(|decision| decision.standings()[1].reset_after());
        if hours < 24 {
            assert_eq!(until_midnight, Ok(Duration::from_secs(24 * HOUR - time % (24 * HOUR))));
        } else {
            assert!(until_midnight.unwrap_err().to_string().contains("clock is too far"));
            assert_eq!(ahead.peek(hours).await.unwrap().remaining(), 9);
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_waiter_that_goes_away_while_redis_decides_is_refunded() {
    let redis = Redis::start();
    let limiter = limiter(&redis.url(), "1 concurrent, 10/hour").await;
    // The check is sent when the wait is first polled, and cannot be answered before this task yields.
    let mut waiter = Box::pin(limiter.wait("alice", 3, SECOND));
    assert!(waiter.as_mut().poll(&mut std::task::Context::from_waker(std::task::Waker::noop())).is_pending());
    drop(waiter);
    assert!(!limiter.peek("alice").await.unwrap().is_allowed(), "it was charged first");
    let next = limiter.wait("alice", 1, 10 * SECOND).await.unwrap();
    assert_eq!((next.is_allowed(), next.standings()[1].used()), (true, 1));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_key_goes_once_its_limit_and_its_block_are_reset() {
    let redis = Redis::start();
    let limiter = crate::limiter(&redis.url(), "10/min").await;
    assert!(limiter.check("alice").await.unwrap().is_allowed());
    let key = crate::only_key(&redis);
    drop(limiter.block("alice", std::time::Duration::from_secs(86_400)).await.unwrap());
    assert!(limiter.reset_limit("alice", &ratewall::Limit::per_minute(10)).await.unwrap());
    assert!(limiter.unblock("alice").await.unwrap());
    assert!(redis.run::<i64>(&format!("PTTL {key}")) <= 1);
}
