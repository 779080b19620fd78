//! What the memory store holds, and for how long.

use std::net::Ipv6Addr;
use std::time::Duration;

use ratewall::{Algorithm, AnyLimiter, Denial, ErrorKind, Limiter, ManualClock, OnStoreError, Receipt};

use crate::on_manual_clock;

const MINUTE: Duration = Duration::from_secs(60);

fn capped(policy: &str, max_keys: usize) -> (Limiter, ManualClock) {
    let clock = ManualClock::new();
    (Limiter::builder(policy.parse().unwrap()).max_keys(max_keys).clock(clock.clone()).build(), clock)
}

/// A policy of one limit and one of two, for each algorithm.
fn policies(count: u64) -> impl Iterator<Item = String> {
    let both =
        move |algorithm| [format!("{count}/min {algorithm}"), format!("{count}/min {algorithm}, 999/s")];
    Algorithm::ALL.into_iter().flat_map(both)
}

fn allowed(limiter: &Limiter, keys: std::ops::Range<u64>) -> usize {
    keys.filter(|key| limiter.check(key).is_allowed()).count()
}

#[test]
fn a_decision_takes_at_most_128_bytes() {
    assert!(size_of::<ratewall::Decision>() <= 128);
}

#[test]
fn an_idle_limit_takes_under_2_kb() {
    let made = allocation_counter::measure(|| std::mem::forget(on_manual_clock("10/min")));
    assert!(made.bytes_current < 2000, "{}", made.bytes_current);
}

#[test]
fn a_key_that_uses_ten_a_minute_in_full_fits_in_its_slot() {
    let (limiter, clock) = on_manual_clock("10/min");
    for _ in 0..100 {
        clock.advance(MINUTE / 23);
        let _ = limiter.check("a");
        assert_eq!(limiter.state_bytes(), 64);
    }
}

#[test]
fn memory_is_given_back_when_most_keys_have_expired() {
    let (limiter, clock) = on_manual_clock("1/10s");
    let mut held =
        allocation_counter::measure(|| assert_eq!(allowed(&limiter, 0..300_000), 300_000)).bytes_current;
    let full = held;
    clock.advance(MINUTE);
    held += allocation_counter::measure(|| {
        assert_eq!(allowed(&limiter, 0..200), 200);
        limiter.drop_expired();
    })
    .bytes_current;
    assert_eq!(limiter.key_count(), 200);
    assert!(held < full / 20, "{held} of {full}");
}

#[test]
fn a_store_full_of_blocks_refuses_another_and_still_denies() {
    let (limiter, clock) = capped("1/s, block 1h", 1);
    assert_eq!(limiter.block("banned", 2 * MINUTE).blocked_for(), 2 * MINUTE);
    assert_eq!(limiter.block("banned", 3 * MINUTE).blocked_for(), 3 * MINUTE);
    let error = AnyLimiter::from(limiter.clone()).block("other", MINUTE).now().unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StoreFull);
    assert!(limiter.check("a").is_allowed() && !limiter.check("a").is_allowed());
    clock.advance(3 * MINUTE);
    assert_eq!(limiter.block("other", MINUTE).blocked_for(), MINUTE);
}

#[test]
fn a_flood_of_new_keys_restores_nobodys_quota() {
    let (limiter, _) = capped("1/min", 10_000);
    assert!(limiter.check("a").is_allowed());
    assert_eq!(allowed(&limiter, 0..1_000_000), 9999);
    assert_eq!(limiter.check("a").denial(), Some(Denial::Wait(MINUTE)));
    assert_eq!((limiter.key_count(), limiter.state_bytes()), (10_000, 640_000));
}

#[test]
fn a_full_store_denies_only_new_keys() {
    for policy in policies(2) {
        let (limiter, _) = capped(&policy, 100);
        assert_eq!(allowed(&limiter, 0..200), 100);
        assert_eq!(allowed(&limiter, 0..200), 100);
        for decision in [limiter.check("new"), limiter.peek("new"), limiter.charge("new", 5)] {
            assert_eq!(
                (decision.denial(), decision.retry_after()),
                (Some(Denial::StoreFull), None),
                "{policy}"
            );
        }
        assert_eq!(limiter.check_n("new", 3).denial(), Some(Denial::NeverFits));
        assert!(limiter.reset(7));
        assert_eq!(allowed(&limiter, 200..400), 1);
    }
}

#[test]
fn a_full_store_gives_each_expired_keys_place_to_a_new_one() {
    for algorithm in ["strict-window", "sliding-log", "token-bucket"] {
        let (limiter, clock) = capped(&format!("1/s {algorithm}"), 5000);
        for step in 0..20_000 {
            clock.set(Duration::from_micros(step * 200));
            assert!(limiter.check(step).is_allowed(), "{step}");
            assert!(step < 4999 || limiter.check("extra").denial() == Some(Denial::StoreFull));
        }
    }
}

#[test]
fn a_refund_that_empties_a_bucket_frees_its_place() {
    let (limiter, _) = capped("1/day token-bucket", 1);
    let receipt = limiter.check("a").into_receipt().unwrap();
    assert!(!limiter.check("b").is_allowed());
    assert_eq!(limiter.refund(receipt, 1), 1);
    assert!(limiter.check("b").is_allowed());
}

#[test]
fn a_joint_check_that_finds_a_store_full_charges_nothing() {
    let ((roomy, _), (tight, _)) = (capped("5/min", 10), capped("5/min", 1));
    let decisions = Limiter::check_all(&[(&roomy, &"a", 1), (&tight, &"a", 1), (&tight, &"b", 1)]);
    assert_eq!(decisions.binding().unwrap().denial(), Some(Denial::StoreFull));
    assert_eq!((roomy.key_count(), tight.key_count()), (0, 0));
    assert!(Limiter::check_all(&[]).is_allowed());
}

#[test]
fn a_peek_beside_a_check_of_one_new_key_counts_the_key_once() {
    for costs in [[0, 2], [2, 0], [0, 0]] {
        let (limiter, _) = capped("5/min", 1);
        let decisions = Limiter::check_all(&costs.map(|cost| (&limiter, &"a" as _, cost)));
        let charged: u64 = costs.iter().sum();
        assert!(
            decisions.is_allowed() && decisions.iter().all(|decision| decision.remaining() == 5 - charged)
        );
        assert_eq!(limiter.key_count(), usize::from(charged > 0));
    }
}

#[tokio::test]
async fn allowing_on_a_full_store_still_enforces_the_other_checks() {
    let (full, site) = (AnyLimiter::from(capped("5/min", 0).0), AnyLimiter::from(capped("1/min", 1).0));
    let error = AnyLimiter::check_all(&[(&full, &"a", 1), (&site, &(), 1)]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StoreFull);
    let lenient = full.on_store_error(OnStoreError::Allow);
    let first = AnyLimiter::check_all(&[(&lenient, &"a", 1), (&site, &(), 1)]).await.unwrap();
    assert!(first.is_allowed() && first[0].is_degraded() && !first[1].is_degraded());
    assert!(!AnyLimiter::check_all(&[(&lenient, &"a", 1), (&site, &(), 1)]).await.unwrap().is_allowed());
}

#[test]
fn passing_keys_do_not_pile_up() {
    for policy in policies(1) {
        let (limiter, clock) = on_manual_clock(&policy);
        // Random keys reach every shard in turn, whatever the store's own seed.
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..30_000 {
            clock.advance(MINUTE / 1000);
            assert!(limiter.check(random.u64(..)).is_allowed());
            assert!(limiter.key_count() < 2500, "{policy}");
        }
    }
}

#[test]
fn idle_keys_go_even_when_no_new_key_comes() {
    for policy in policies(1) {
        let (limiter, clock) = on_manual_clock(&policy);
        assert_eq!(allowed(&limiter, 0..20_000), 20_000);
        clock.advance(2 * MINUTE);
        assert!(limiter.check(0).is_allowed() && limiter.key_count() > 19_000, "all at once");
        assert!((0..2000).all(|_| !limiter.check(0).is_allowed()));
        assert_eq!(limiter.key_count(), 1, "{policy}");
    }
}

#[test]
fn a_busy_limiter_tidies_every_ten_seconds_however_long_it_was_idle() {
    let (limiter, clock) = on_manual_clock("1/s");
    for _ in 0..2 {
        clock.advance(1000 * MINUTE);
        assert_eq!(allowed(&limiter, 0..5000), 5000);
        clock.advance(MINUTE / 6);
        assert_eq!((0..2000).filter(|_| limiter.check(0).is_allowed()).count(), 1);
        assert_eq!(limiter.key_count(), 1);
    }
}

#[test]
fn the_keys_of_a_policy_that_is_gone_go_too() {
    let (old, clock) = on_manual_clock("1/min");
    assert_eq!(allowed(&old, 0..5000), 5000);
    let new = old.with_policy("1/hour".parse().unwrap());
    drop(old);
    clock.advance(MINUTE);
    assert_eq!((0..2000).filter(|_| new.check(0).is_allowed()).count(), 1);
    assert_eq!(new.key_count(), 1);
}

#[test]
fn state_bytes_count_what_each_algorithm_needs() {
    for (algorithm, bytes) in Algorithm::ALL.into_iter().zip([64 + 56, 64 + 40 + 16 * 16, 64, 64, 64]) {
        let (limiter, clock) = on_manual_clock(&format!("10/hour {algorithm}"));
        for _ in 0..10 {
            clock.advance(MINUTE);
            assert!(limiter.check("a").is_allowed());
        }
        assert_eq!(limiter.state_bytes(), bytes, "{algorithm}");
        clock.advance(120 * MINUTE);
        assert_eq!(limiter.state_bytes(), 0);
    }
}

#[test]
fn a_sliding_log_gives_memory_back_once_it_is_three_quarters_empty() {
    // With the newest inline, 1,025 requests fill room for 1,024 entries.
    for (kept, room) in [(257, 1024), (256, 510), (11, 20)] {
        let (limiter, clock) = on_manual_clock("2000/min sliding-log");
        for millisecond in 1..=1025 {
            clock.set(Duration::from_millis(millisecond));
            assert!(limiter.check("a").is_allowed());
        }
        clock.set(MINUTE + Duration::from_millis(1025 - kept));
        assert_eq!(limiter.check("a").remaining(), 2000 - kept - 1);
        assert_eq!(limiter.state_bytes(), 64 + 40 + 16 * room, "{kept}");
    }
}

#[test]
fn peeks_and_denials_add_no_key() {
    for policy in policies(3) {
        let (limiter, _) = on_manual_clock(&policy);
        assert!((0..100).all(|key| limiter.peek(key).is_allowed() && !limiter.check_n(key, 4).is_allowed()));
        assert_eq!(limiter.key_count(), 0);
    }
}

#[test]
fn usage_outlives_the_limiter_of_its_plan() {
    let (limiter, clock) = on_manual_clock("1/s");
    let check_as = |policy: &str| limiter.with_policy(policy.parse().unwrap()).check("a").is_allowed();
    assert!(check_as("1/hour"));
    clock.advance(MINUTE);
    assert!(check_as("1/day") && !check_as("1/hour"));
    assert!(limiter.reset("a"));
    assert!(check_as("1/day") && check_as("1/hour"));
}

#[test]
fn checking_a_known_key_allocates_nothing() {
    for policy in policies(100) {
        let (limiter, _) = on_manual_clock(&policy);
        let check_each = || {
            let _ = limiter.check("sixteen-byte-key");
            let _ = limiter.check(Ipv6Addr::LOCALHOST);
            let _ = limiter.check((7, "a key that is too long to keep as it is"));
        };
        check_each();
        assert_eq!(
            allocation_counter::measure(|| (0..200).for_each(|_| check_each())).count_total,
            0,
            "{policy}"
        );
    }
}

#[test]
fn a_steady_key_adds_and_drops_entries_without_allocating() {
    // The entries of the last fill their allocation to the bit.
    for (policy, gap_ms) in [("10/min", 6000), ("1000/hour", 3600), ("3/hour", 1_200_000)] {
        let (limiter, clock) = on_manual_clock(policy);
        clock.set(Duration::from_secs(1_800_000_000));
        let send = || {
            for _ in 0..3000 {
                clock.advance(Duration::from_millis(gap_ms));
                let _ = limiter.check("a");
            }
        };
        send();
        assert_eq!(allocation_counter::measure(send).count_total, 0, "{policy}");
    }
}

#[test]
fn a_receipt_with_altered_bytes_cannot_panic() {
    let mut random = fastrand::Rng::with_seed(3);
    for policy in policies(30) {
        let (limiter, clock) = on_manual_clock(&policy);
        for _ in 0..2000 {
            clock.advance(Duration::from_millis(random.u64(..8000)));
            if let Some(receipt) = limiter.check("a").into_receipt() {
                let mut bytes = receipt.into_bytes();
                bytes[random.usize(24..48)] = random.u8(..);
                limiter.refund(Receipt::from_bytes(bytes), random.u64(..2) * u64::MAX);
            }
            assert!(limiter.peek("a").remaining() <= 30);
        }
    }
}

#[test]
fn the_end_of_time_cannot_overflow() {
    for policy in policies(1) {
        let (limiter, clock) = on_manual_clock(&policy);
        clock.set(Duration::MAX);
        clock.advance(Duration::MAX);
        assert!(limiter.wait_blocking("a", 1, Duration::MAX).is_allowed());
        assert!(!limiter.charge("a", u64::MAX).is_allowed());
    }
}

#[test]
fn plans_honour_the_receipts_of_the_last_256_sets_of_windows() {
    let limiter = Limiter::new("100/day".parse().unwrap());
    let plan =
        |count: u64, hours: u64| limiter.with_policy(format!("100/day, {count}/{hours}h").parse().unwrap());
    let first = plan(10, 100);
    let is_honoured = || limiter.refund(first.check("a").into_receipt().unwrap(), 1) == 1;
    for count in 1..3 {
        (101..356).for_each(|hours| drop(plan(count, hours)));
        assert!(is_honoured());
    }
    drop(plan(1, 356));
    assert!(!is_honoured());
    assert_eq!(first.refund(first.check("a").into_receipt().unwrap(), 1), 1);
}
