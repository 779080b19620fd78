//! What is stored. Releases share one Redis during an upgrade, so the names and bytes here never change.

use std::time::Duration;

use ratewall::program::{Step, Verb};
use ratewall::{Algorithm, AnyLimiter, Limit};
use ratewall_testkit::{Redis, eventually};

use crate::{calls_of, limiter, on_clock, only_key};

/// In hexadecimal, without the four random bytes of the mark.
fn unmarked(value: &[u8]) -> String {
    [&value[..2], &value[6..]].concat().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Fields as `(width in bytes, value)`, little-endian, in hexadecimal.
fn fields(fields: &[(usize, u64)]) -> String {
    let bytes = fields.iter().flat_map(|&(width, value)| value.to_le_bytes().into_iter().take(width));
    bytes.map(|byte| format!("{byte:02x}")).collect()
}

const START: u64 = 1_800_000_000_000_000;
const SECOND: u64 = 1_000_000;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn key_names_and_receipts_are_pinned() {
    let redis = Redis::start();
    let (api, _) = on_clock(&redis.url(), "10/min").await;
    let receipt = api.check_n("alice", 3).await.unwrap().into_receipt().unwrap().into_bytes();
    assert_eq!(only_key(&redis), "rw:api:GjYN0YsLl-I6whkTQaFYnA");
    let hex: String = receipt[..40].iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(
        hex,
        format!("7e35d41f4e17b6f21a360dd18b0b97e23ac2191341a1589c{}", fields(&[(8, START), (8, 3)]))
    );

    let store = crate::patient(&redis.url()).connect().await.unwrap();
    assert!(store.limiter("a:{b} é-_.%", "10/min".parse().unwrap()).check("alice").await.is_ok());
    assert!(redis.run::<bool>("EXISTS rw:a%3A%7Bb%7D%20%C3%A9-_.%25:GjYN0YsLl-I6whkTQaFYnA"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_bytes_of_each_algorithm_are_pinned() {
    let redis = Redis::start();
    let (now, end) = (START + 11 * SECOND, START + 60 * SECOND);
    let (earlier, log_head) = (START + 10 * SECOND, [(7, now), (5, 9)]);
    let expected = [
        [&log_head[..], &[(5, 7), (5, SECOND), (1, 1), (4, START), (1, 1)]].concat(),
        [&log_head[..], &[(5, 4), (5, 0), (1, 1), (4, START), (1, 1), (4, earlier), (1, 2)]].concat(),
        vec![(7, now), (5, 9), (7, START), (7, end)],
        vec![(7, now), (5, 0), (5, 9), (7, end)],
        vec![(7, now), (5, 6), (6, 20 * SECOND), (5, 60_000), (7, earlier), (7, now + 9_500_000)],
    ];
    for (index, (algorithm, state)) in Algorithm::ALL.into_iter().zip(expected).enumerate() {
        redis.run::<()>("FLUSHALL");
        let (limiter, clock) = on_clock(&redis.url(), &format!("40/min {algorithm}")).await;
        for (seconds, cost) in [(0, 2), (10, 3), (1, 4)] {
            clock.advance(Duration::from_secs(seconds));
            assert!(limiter.check_n("alice", cost).await.unwrap().is_allowed());
        }
        let length = state.iter().map(|(width, _)| *width as u64).sum();
        let section = fields(&[(1, index as u64 + 1), (5, 60_000), (3, length)]);
        let value: Vec<u8> = redis.run(&format!("GET {}", only_key(&redis)));
        assert_eq!(unmarked(&value), format!("f701{section}{}", fields(&state)), "{algorithm}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_bytes_of_a_long_log_are_pinned() {
    let redis = Redis::start();
    let (limiter, clock) = on_clock(&redis.url(), "300/hour sliding-log").await;
    for _ in 0..258 {
        assert!(limiter.check("alice").await.unwrap().is_allowed());
        clock.advance(Duration::from_secs(1));
    }
    let (key, time) = (only_key(&redis), |second: u64| START + second * SECOND);
    let head = fields(&[(1, 2), (5, 3_600_000), (3, 51), (7, time(257)), (5, 258), (5, 1), (5, 0), (1, 128)])
        + &fields(&[(6, 0), (6, 4), (5, 256), (7, time(256) - 1), (4, time(256))]);
    assert_eq!(unmarked(&redis.run::<Vec<u8>>(&format!("HGET {key} head"))), format!("f701{head}"));
    for number in 0..4 {
        let (first, page) = (64 * number, redis.run::<Vec<u8>>(&format!("HGET {key} 3600000:{number}")));
        let head = [(5, first), (7, if number == 0 { 0 } else { time(first) - 1 }), (1, 0)];
        let runs = (first..first + 64).map(|second| (4, time(second)));
        let page = Vec::from_iter(page.into_iter().map(|byte| (1, byte.into())));
        assert_eq!(fields(&page), fields(&Vec::from_iter(head.into_iter().chain(runs))));
    }
    assert_eq!(redis.run::<u32>(&format!("HLEN {key}")), 5);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_bytes_of_calendars_slots_and_blocks_are_pinned() {
    let redis = Redis::start();
    let (limiter, clock) = on_clock(&redis.url(), "9/hour calendar, 9/year, 2 concurrent, block 1min").await;
    for is_allowed in [true, true, false] {
        assert_eq!(limiter.check_n("alice", 3).await.unwrap().is_allowed(), is_allowed);
        clock.advance(Duration::from_secs(1));
    }
    let (second, new_year) = (START + SECOND, 1_830_297_600 * SECOND);
    let expected = [
        fields(&[(1, 3), (5, (1 << 36) + 16), (3, 26), (7, 0), (5, 0), (7, 0), (7, START + 62 * SECOND)]),
        fields(&[(1, 3), (5, 1 << 36), (3, 26), (7, second), (5, 6), (7, START), (7, START + 3600 * SECOND)]),
        fields(&[(1, 3), (5, (1 << 36) + 4), (3, 26), (7, second), (5, 6), (7, START), (7, new_year)]),
        fields(&[
            (1, 2),
            (5, (1 << 35) + 60_000),
            (3, 27),
            (7, second),
            (5, 2),
            (5, 1),
            (5, 0),
            (1, 0),
            (4, START),
        ]),
    ];
    let value: Vec<u8> = redis.run(&format!("GET {}", only_key(&redis)));
    assert_eq!(unmarked(&value), format!("f701{}", expected.concat()));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_bytes_of_a_waiters_claim_are_pinned() {
    let redis = Redis::start();
    let (limiter, _clock) = on_clock(&redis.url(), "1/min").await;
    assert!(limiter.check("alice").await.unwrap().is_allowed());
    let value = || redis.run::<Vec<u8>>(&format!("GET {}", only_key(&redis)));
    let unclaimed = value().len();
    let waiter = tokio::spawn(async move { limiter.wait("alice", 1, Duration::MAX).await });
    crate::until(|| value().len() > unclaimed).await;
    let value = value();
    let id = u32::from_le_bytes(*value[22..].first_chunk().unwrap()).into();
    let claim =
        fields(&[(1, 3), (5, 0xb5_7a19_046e), (3, 26), (7, START), (5, id), (7, 0), (7, START + 60_250_000)]);
    assert_eq!(unmarked(&value[..41]), format!("f701{claim}"));
    waiter.abort();
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_name_and_bytes_of_spent_ids_are_pinned() {
    let redis = Redis::start();
    let limiter = AnyLimiter::from(on_clock(&redis.url(), "10/8h").await.0);
    let receipt = limiter.check("alice").await.unwrap().into_receipt().unwrap();
    let settle = Step::of_receipt(receipt, Verb::Settle(None));
    for place in [0, 9, 1799] {
        assert!(!limiter.apply(settle.once(1800 * 0xabc + place)).await.unwrap().was_spent());
    }
    let head = fields(&[(1, 6), (5, 0), (3, 232), (7, START + 9 * 3600 * SECOND)]);
    let value: Vec<u8> = redis.run("GET rw:api:ids:abc");
    assert_eq!(unmarked(&value), format!("f701{head}0102{}80", "00".repeat(222)));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_strict_window_stays_small() {
    for (policy, gap_ms, requests, bytes) in [("1000/hour", 3600, 2500, 198), ("10/min", 6000, 25, 74)] {
        let redis = Redis::start();
        let (limiter, clock) = on_clock(&redis.url(), policy).await;
        for _ in 0..requests {
            clock.advance(Duration::from_millis(gap_ms));
            assert!(limiter.check("alice").await.is_ok());
        }
        assert!(redis.run::<usize>(&format!("STRLEN {}", only_key(&redis))) <= bytes, "{policy}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_check_reads_and_writes_only_the_ends_of_a_full_day_of_sliding_log() {
    let redis = Redis::start();
    let (limiter, clock) = on_clock(&redis.url(), "70000/day sliding-log").await;
    let next = || {
        clock.advance(Duration::from_micros(1_234_286));
        limiter.check("alice")
    };
    for reply in std::iter::repeat_with(next).take(70_000).collect::<Vec<_>>() {
        assert!(reply.await.unwrap().is_allowed());
    }
    redis.run::<()>("CONFIG RESETSTAT");
    for _ in 0..100 {
        assert_eq!(next().await.unwrap().remaining(), 0);
    }
    assert!(calls_of(&redis, "hget") <= 400 && calls_of(&redis, "hset") <= 210);
    redis.run::<()>("CONFIG RESETSTAT");
    assert!(!limiter.check_n("alice", 35_000).await.unwrap().is_allowed());
    assert!(calls_of(&redis, "hget") <= 20 && calls_of(&redis, "hset") == 0);
    let key = only_key(&redis);
    assert!(redis.run::<u32>(&format!("HLEN {key}")) <= 70_000 / 64 + 3);
    assert!(redis.run::<u32>(&format!("HSTRLEN {key} head")) < 500);

    // A plan without the log clears it away once it has run out.
    clock.advance(Duration::from_secs(86_401));
    assert!(limiter.with_policy(Limit::per_minute(1).into()).check("alice").await.unwrap().is_allowed());
    assert_eq!(redis.run::<u32>(&format!("HLEN {key}")), 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn keys_expire_by_themselves_and_peeks_and_denials_make_none() {
    let redis = Redis::start();
    for algorithm in Algorithm::ALL {
        let limiter = limiter(&redis.url(), &format!("100/200ms {algorithm}")).await;
        for _ in 0..70 {
            assert!(limiter.check(algorithm.name()).await.unwrap().is_allowed());
        }
        let lasting = limiter.with_policy(Limit::per_day(1).with_algorithm(algorithm).into());
        assert!(lasting.peek("peeker").await.unwrap().is_allowed());
        assert!(!lasting.check_n("greedy", 2).await.unwrap().is_allowed());
    }
    eventually("every key is gone", || redis.run::<u32>("DBSIZE") == 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_key_lasts_as_long_as_its_longest_usage_under_any_plan() {
    let redis = Redis::start();
    let daily = limiter(&redis.url(), "100/day").await;
    for limiter in [&daily, &daily, &daily.with_policy(Limit::per_second(100).into())] {
        assert!(limiter.check("alice").await.unwrap().is_allowed());
        let seconds: u64 = redis.run(&format!("TTL {}", only_key(&redis)));
        assert!((86_400 + 2600..=86_400 + 2700).contains(&seconds), "{seconds}");
    }
}
