//! Concurrent and joint checks, and the verbs other than `check`.

use ratewall::Algorithm::{self, FixedWindow, SlidingCounter, StrictWindow, TokenBucket};
use ratewall::program::Verb;
use ratewall::{AnyLimiter, Denial, Policy, Receipt};
use tokio::task::JoinSet;

use super::{LOGS, Scene, Store, policy, seconds};

impl Scene {
    async fn refund_oldest(&self, amount: u64) -> u64 {
        let step = self.limiter.step(Self::USER, Verb::RefundOldest(amount));
        self.limiter.apply(step).await.unwrap().given_back()
    }
}

pub async fn concurrent_checks_admit_exactly_the_limit(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "4/day", algorithm).await;
        let hit = |hit: u64| {
            let limiter = scene.limiter.clone();
            async move { limiter.check(hit % 10).await.unwrap().is_allowed() }
        };
        let allowed = (0..1000).map(hit).collect::<JoinSet<_>>().join_all().await;
        assert_eq!(allowed.into_iter().filter(|&allowed| allowed).count(), 40);
    }
}

pub async fn one_user_cannot_drain_the_site(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let site = Scene::new(store, "10/min", algorithm).await.limiter;
        let users = Scene::new(store, "2/min", algorithm).await.limiter;
        for request in 0..10 {
            let decisions = AnyLimiter::check_all(&[(&site, &(), 1), (&users, &"alice", 1)]).await.unwrap();
            assert_eq!(decisions.is_allowed(), request < 2);
            assert_eq!(decisions.binding().unwrap().limit(), 2);
            let receipts = decisions.into_iter().filter_map(|decision| decision.into_receipt());
            assert_eq!(receipts.count(), if request < 2 { 2 } else { 0 });
        }
        assert_eq!(site.peek_n((), 1).await.unwrap().remaining(), 8);
    }
}

pub async fn one_key_named_twice_in_a_call_pays_both_costs(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "10/min", algorithm).await;
        let twice = |cost| {
            AnyLimiter::check_all(&[
                (&scene.limiter, &Scene::USER, cost),
                (&scene.limiter, &Scene::USER, cost),
            ])
        };
        for (cost, allowed, remaining) in [(6, false, 10), (3, true, 4), (3, false, 4), (2, true, 0)] {
            assert_eq!(twice(cost).await.unwrap().is_allowed(), allowed);
            assert_eq!(scene.peek(1).await.remaining(), remaining);
        }
    }
}

pub async fn a_free_check_leaves_its_room_to_the_rest_of_its_call(store: &impl Store) {
    let scene = Scene::of(store, "10/min, 1 concurrent").await;
    let check =
        |costs: [u64; 2]| AnyLimiter::check_all(&costs.map(|cost| (&scene.limiter, &Scene::USER as _, cost)));
    assert!(!check([10, 0]).await.unwrap().is_allowed(), "after 10, one more would not pass");
    assert!(check([0, 10]).await.unwrap().is_allowed());
    assert_eq!(scene.used().await, [10, 1]);
}

pub async fn a_peek_spends_nothing(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "3/min", algorithm).await;
        for _ in 0..50 {
            for decision in [scene.peek(3).await, scene.check(0).await] {
                assert_eq!((decision.is_allowed(), decision.remaining()), (true, 3));
                assert!(decision.into_receipt().is_none());
            }
        }
        assert!(!scene.reset().await, "a peek made a key");
        assert_eq!(scene.send(4).await, 3);
        assert!(!scene.check(0).await.is_allowed());
    }
}

pub async fn a_refund_gives_back_part_or_all_of_a_charge(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "100/min, 100/hour", algorithm).await;
        let (first, second) = (scene.receipt(60).await, scene.receipt(30).await);
        assert_eq!(scene.refund(Receipt::from_bytes(first.into_bytes()), 25).await, 25);
        assert_eq!(scene.refund(second, 1000).await, 30);
        assert!(scene.peek(1).await.standings().iter().all(|standing| standing.remaining() == 65));
    }
}

pub async fn a_refund_takes_back_its_own_charge_and_not_the_newest(store: &impl Store) {
    for algorithm in LOGS {
        let scene = Scene::new(store, "2/min", algorithm).await;
        let early = scene.receipt(1).await;
        assert_eq!(scene.at(seconds(50)).send(1).await, 1);
        assert_eq!(scene.refund(early, 1).await, 1);
        assert_eq!(scene.at(seconds(61)).send(2).await, 1);
    }
}

pub async fn a_refund_without_a_receipt_comes_off_the_oldest_usage(store: &impl Store) {
    let scene = Scene::new(store, "10/min", StrictWindow).await;
    assert_eq!(scene.refund_oldest(5).await, 0);
    for (second, cost) in [(0, 1), (20, 2), (30, 3), (40, 4)] {
        assert!(scene.at(seconds(second)).check(cost).await.is_allowed());
    }
    // The first charge has left. This takes the second, and two thirds of the third.
    assert_eq!(scene.at(seconds(60)).refund_oldest(4).await, 4);
    assert_eq!(scene.at(seconds(89)).peek(1).await.remaining(), 5);
    assert_eq!(scene.at(seconds(90)).peek(1).await.remaining(), 6);
    assert_eq!(scene.refund_oldest(u64::MAX).await, 4);
    assert_eq!(scene.send(11).await, 10);
    assert_eq!(scene.at(seconds(150)).refund_oldest(1).await, 0);

    let scene = Scene::new(store, "10/min", FixedWindow).await;
    assert_eq!((scene.send(10).await, scene.refund_oldest(3).await, scene.send(10).await), (10, 3, 3));
    assert_eq!((scene.at(seconds(60)).refund_oldest(3).await, scene.send(11).await), (0, 10));
}

pub async fn a_refund_without_a_receipt_spans_a_long_log(store: &impl Store) {
    let scene = Scene::new(store, "100000/min", StrictWindow).await;
    for second in (0..60).step_by(2) {
        assert!(scene.at(seconds(second)).check(1000).await.is_allowed());
    }
    assert_eq!(scene.at(seconds(63)).refund_oldest(26_500).await, 26_500);
    assert_eq!(scene.at(seconds(115)).peek(1).await.remaining(), 98_500);
    assert_eq!(scene.at(seconds(116)).peek(1).await.remaining(), 99_000);
    assert_eq!(scene.refund_oldest(5000).await, 1000);
}

pub async fn a_late_refund_gives_the_next_window_nothing(store: &impl Store) {
    let fixed = Scene::new(store, "5/min", FixedWindow).await;
    let receipt = fixed.at(seconds(59)).receipt(1).await;
    assert_eq!(fixed.at(seconds(61)).send(2).await, 2);
    assert_eq!(fixed.refund(receipt, 1).await, 0);
    let last = fixed.receipt(1).await;
    assert_eq!(fixed.send(10).await, 2);
    assert_eq!(fixed.at(seconds(120)).refund(last, 1).await, 0);
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "5/min", algorithm).await;
        let receipt = scene.receipt(1).await;
        assert_eq!(scene.at(seconds(59)).send(1).await + scene.at(seconds(60)).send(1).await, 2);
        assert_eq!(scene.refund(receipt, 1).await, 0);
    }
}

pub async fn a_refund_after_a_reset_gives_nothing(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "5/min", algorithm).await;
        let stale = scene.receipt(5).await;
        assert!(scene.reset().await);
        let fresh = scene.receipt(5).await;
        assert_eq!(scene.refund(stale, 5).await, 0);
        assert_eq!(scene.send_as("bob", 1).await, 1);
        assert!(scene.limiter.reset("bob").await.unwrap());
        assert_eq!(scene.refund(fresh, 2).await, 2);
    }
}

pub async fn a_receipt_is_worthless_to_another_limiter(store: &impl Store) {
    let (one, other) =
        (Scene::new(store, "5/min", StrictWindow).await, Scene::new(store, "5/min", StrictWindow).await);
    assert_eq!(other.send(5).await, 5);
    assert_eq!(other.refund(one.receipt(1).await, 1).await, 0);
    let hourly = one.limiter.with_policy(policy("5/hour", StrictWindow));
    assert!(hourly.check(Scene::USER).await.unwrap().is_allowed());
    assert_eq!(hourly.refund(one.receipt(1).await, 1).await.unwrap(), 0);
    let bigger = one.limiter.with_policy(policy("50/min", StrictWindow));
    assert_eq!(bigger.refund(one.receipt(1).await, 1).await.unwrap(), 1);
}

pub async fn windows_forget_an_overdraft_and_the_bucket_carries_it(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "10/min", algorithm).await;
        let wait = match algorithm {
            TokenBucket => seconds(126),
            SlidingCounter => seconds(102),
            _ => seconds(60),
        };
        let decision = scene.limiter.charge(Scene::USER, 30).await.unwrap();
        assert_eq!((decision.remaining(), decision.denial()), (0, Some(Denial::Wait(wait))));
        assert!(decision.into_receipt().is_none());
        assert!(scene.at(wait).check(1).await.is_allowed());
    }
}

pub async fn a_reset_restores_the_full_quota(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "10/min, 100/hour", algorithm).await;
        assert_eq!(scene.send(10).await, 10);
        assert!(scene.at(seconds(90)).send(10).await >= 5);
        assert!(scene.reset().await);
        assert_eq!(scene.peek(1).await.standings()[1].remaining(), 100);
        assert_eq!(scene.send(11).await, 10);
    }
}

pub async fn a_bucket_across_windows_keeps_its_tokens_and_takes_refills(store: &impl Store) {
    let scene = Scene::new(store, "10/min", StrictWindow).await;
    let bucket = |text| {
        let limit = policy(text, TokenBucket).limits()[0];
        scene.limiter.with_policy(Policy::from(limit.bucket_across_windows()))
    };
    assert_eq!(bucket("10/min").check_n(Scene::USER, 6).await.unwrap().remaining(), 4);
    assert_eq!(bucket("20/hour").check_n(Scene::USER, 6).await.unwrap().remaining(), 8);
    assert_eq!(bucket("20/s").refill(Scene::USER, 5).await.unwrap(), 5);
    assert_eq!(bucket("20/hour").refill(Scene::USER, 50).await.unwrap(), 7);
    assert_eq!(scene.send(1).await, 1);
    assert_eq!(scene.limiter.refill(Scene::USER, 1).await.unwrap(), 0);
}
