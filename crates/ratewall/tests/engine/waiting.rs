//! `wait` and `wait_blocking`.

use std::time::{Duration, Instant};

use ratewall::{Denial, Limiter};

use crate::on_manual_clock;

const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn a_blocking_wait_takes_real_time() {
    let (limiter, started) = (Limiter::new("1/20ms".parse().unwrap()), Instant::now());
    assert!((0..4).all(|_| limiter.wait_blocking("a", 1, Duration::MAX).is_allowed()));
    assert!(started.elapsed() >= Duration::from_millis(59));
}

#[test]
fn a_blocking_wait_follows_a_manual_clock() {
    let (limiter, clock) = on_manual_clock("1/min");
    assert!(limiter.check("a").is_allowed());
    let waiter = std::thread::spawn(move || limiter.wait_blocking("a", 1, Duration::MAX));
    while !waiter.is_finished() {
        clock.advance(Duration::from_secs(1));
        std::thread::yield_now();
    }
    assert!(waiter.join().unwrap().is_allowed() && clock.now() >= MINUTE);
}

#[test]
fn a_hopeless_wait_is_denied_at_once() {
    let (limiter, _) = on_manual_clock("1/min");
    assert!(limiter.wait_blocking("a", 1, Duration::ZERO).is_allowed());
    assert_eq!(limiter.wait_blocking("a", 1, MINUTE / 2).denial(), Some(Denial::Wait(MINUTE)));
    assert_eq!(limiter.wait_blocking("a", 2, Duration::MAX).denial(), Some(Denial::NeverFits));
}

#[cfg(feature = "tokio")]
mod on_tokio {
    use ratewall::program::Verb;
    use ratewall::{AnyLimiter, Decision};
    use tokio::task::JoinHandle;

    use super::*;

    /// Lets the other tasks of the single-threaded runtime run until they sleep.
    async fn settle() {
        for _ in 0..20 {
            tokio::task::yield_now().await;
        }
    }

    async fn waiter(limiter: &Limiter, cost: u64, timeout: Duration) -> JoinHandle<Decision> {
        let limiter = limiter.clone();
        let waiter = tokio::spawn(async move { limiter.wait("a", cost, timeout).await });
        settle().await;
        waiter
    }

    #[tokio::test]
    async fn a_wait_takes_real_time() {
        let (limiter, started) = (Limiter::new("1/20ms".parse().unwrap()), Instant::now());
        assert!(limiter.check("a").is_allowed() && limiter.wait("a", 1, MINUTE).await.is_allowed());
        assert!(started.elapsed() >= Duration::from_millis(19));
    }

    #[tokio::test]
    async fn waiters_go_first_come_first_served_whatever_their_costs() {
        let (limiter, clock) = on_manual_clock("10/min");
        assert!(limiter.check_n("a", 5).is_allowed());
        let mut waiters = Vec::new();
        for cost in [10, 1, 10, 2, 8] {
            waiters.push(waiter(&limiter, cost, Duration::MAX).await);
        }
        assert!(limiter.wait("b", 1, Duration::ZERO).await.is_allowed(), "another key has its own line");
        for served in [0, 1, 2, 3, 5] {
            let finished: Vec<_> = waiters.iter().map(JoinHandle::is_finished).collect();
            assert_eq!(finished, (0..5).map(|place| place < served).collect::<Vec<_>>());
            clock.advance(MINUTE);
            settle().await;
        }
    }

    #[tokio::test]
    async fn waiters_are_denied_as_soon_as_a_block_outlasts_their_patience() {
        let (limiter, _) = on_manual_clock("1/min");
        assert!(limiter.check("a").is_allowed());
        let waiters = [waiter(&limiter, 1, 3 * MINUTE).await, waiter(&limiter, 1, 3 * MINUTE).await];
        let _ = limiter.block("a", 4 * MINUTE);
        settle().await;
        for waiter in waiters {
            assert!(waiter.is_finished());
            assert_eq!(waiter.await.unwrap().denial(), Some(Denial::Wait(4 * MINUTE)));
        }
    }

    #[tokio::test]
    async fn a_cancelled_waiter_charges_nothing_and_gives_up_its_place() {
        let (limiter, _) = on_manual_clock("10/min");
        assert!(limiter.check_n("a", 5).is_allowed());
        let (first, second) = (waiter(&limiter, 10, MINUTE).await, waiter(&limiter, 1, MINUTE).await);
        assert!(!second.is_finished());
        first.abort();
        assert_eq!(second.await.unwrap().remaining(), 4);
    }

    #[tokio::test]
    async fn a_deadline_passes_while_room_is_saved_for_those_ahead() {
        let (limiter, clock) = on_manual_clock("10/min");
        assert!(limiter.check_n("a", 5).is_allowed());
        let (_first, second) = (waiter(&limiter, 10, MINUTE).await, waiter(&limiter, 1, MINUTE / 3).await);
        clock.advance(MINUTE / 3);
        assert_eq!(second.await.unwrap().denial(), Some(Denial::Wait(MINUTE * 2 / 3)));
        assert_eq!(limiter.peek("a").remaining(), 5);
    }

    #[tokio::test]
    async fn a_waiter_holds_up_nobody_under_another_policy() {
        let (slow, _) = on_manual_clock("1/2s");
        assert!(slow.check("a").is_allowed());
        let _sleeper = waiter(&slow, 1, MINUTE).await;
        for policy in ["1000/s", "1000/2s"] {
            let stranger = waiter(&slow.with_policy(policy.parse().unwrap()), 1, MINUTE).await;
            assert!(stranger.is_finished() && stranger.await.unwrap().is_allowed(), "{policy}");
        }
    }

    #[tokio::test]
    async fn a_waiter_gets_a_freed_slot_at_once_however_short_its_timeout() {
        let (limiter, _) = on_manual_clock("1 concurrent");
        let holder = limiter.check("a").into_receipt().unwrap();
        let next = waiter(&limiter, 1, Duration::from_millis(200)).await;
        assert!(!next.is_finished());
        let _ = limiter.settle(holder, None);
        assert!(next.await.unwrap().is_allowed());
    }

    #[tokio::test]
    async fn a_list_of_checks_gets_a_slot_that_is_freed_for_any_of_them() {
        let (rate, clock) = on_manual_clock("10/min");
        let [rate, slots] =
            [rate.clone(), rate.with_policy("1 concurrent".parse().unwrap())].map(AnyLimiter::from);
        let holder = slots.check("b").await.unwrap().into_receipt().unwrap();
        let (first, second) = (rate.step("a", Verb::Check(1)), slots.step("b", Verb::Check(1)));
        let own_slots = slots.clone();
        let waiter = tokio::spawn(async move {
            AnyLimiter::wait_all(&[(&rate, first), (&own_slots, second)], MINUTE).await
        });
        settle().await;
        let _ = slots.settle(holder, None).await;
        clock.advance(Duration::from_millis(50));
        settle().await;
        assert!(waiter.is_finished() && waiter.await.unwrap().unwrap().is_allowed());
    }

    #[tokio::test]
    async fn waiting_starts_no_block_but_giving_up_does() {
        let (limiter, clock) = on_manual_clock("1/min, block 1h");
        assert!(limiter.check("a").is_allowed());
        let patient = waiter(&limiter, 1, MINUTE).await;
        clock.advance(MINUTE);
        assert!(patient.await.unwrap().is_allowed());
        assert_eq!(limiter.wait("a", 1, MINUTE / 2).await.denial(), Some(Denial::Wait(60 * MINUTE)));
    }

    #[tokio::test]
    async fn a_refund_or_a_reset_wakes_the_first_waiter() {
        let (limiter, _) = on_manual_clock("1/min");
        let receipt = limiter.check("a").into_receipt().unwrap();
        let (first, second) = (waiter(&limiter, 1, MINUTE).await, waiter(&limiter, 1, MINUTE).await);
        limiter.refund(receipt, 1);
        assert!(first.await.unwrap().is_allowed() && !second.is_finished());
        limiter.reset("a");
        assert!(second.await.unwrap().is_allowed());
    }
}
