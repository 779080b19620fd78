//! What the limits let through.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::time::Duration;

use ratewall::Algorithm::{self, FixedWindow, SlidingLog, StrictWindow, TokenBucket};
use ratewall::Denial;

use super::{LOGS, MICROSECOND, Scene, Store, policy, seconds};

pub async fn only_the_logs_hold_the_limit_around_the_turn_of_a_minute(store: &impl Store) {
    let fixed = Scene::new(store, "10/min", FixedWindow).await;
    assert_eq!(fixed.at(seconds(57)).send(10).await + fixed.at(seconds(60)).send(10).await, 20);
    for algorithm in LOGS {
        let scene = Scene::new(store, "10/min", algorithm).await;
        assert_eq!(scene.at(seconds(57)).send(10).await, 10);
        assert_eq!(scene.at(seconds(60)).send(10).await, 0);
        assert_eq!(scene.check(1).await.denial(), Some(Denial::Wait(seconds(57))));
        assert_eq!(scene.at(seconds(117) - MICROSECOND).send(1).await, 0);
        assert_eq!(scene.at(seconds(117)).send(11).await, 10);
    }
}

pub async fn a_steady_flood_never_gets_more_than_the_limit_into_any_window(store: &impl Store) {
    let scene = Scene::new(store, "100/min", StrictWindow).await;
    let mut admitted = Vec::new();
    for time in (0..30_000).map(|tick| Duration::from_millis(10 * tick)) {
        if scene.at(time).send(1).await == 1 {
            admitted.push(time);
        }
    }
    assert_eq!(admitted.len(), 500);
    assert!(admitted.windows(101).all(|times| times[100] - times[0] >= seconds(60)));
}

pub async fn an_idle_bucket_earns_no_more_than_its_burst(store: &impl Store) {
    let scene = Scene::new(store, "5/s", TokenBucket).await;
    assert_eq!(scene.send(20).await, 5);
    assert_eq!(scene.at(seconds(2)).send(20).await, 5);
    let roomy = Scene::new(store, "5/s token-bucket burst 8", TokenBucket).await;
    assert_eq!(roomy.send(20).await, 8);
    assert_eq!(roomy.at(seconds(1)).send(20).await, 5);
    assert_eq!(roomy.at(seconds(100)).send(20).await, 8);
}

pub async fn the_smallest_limit_allows_one(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "1/10s", algorithm).await;
        assert_eq!([scene.send(1).await, scene.send(1).await], [1, 0]);
    }
}

pub async fn a_limit_of_zero_denies_everything_for_ever(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "0/min", algorithm).await;
        for cost in [0, 1] {
            let decision = scene.at(seconds(3600 * cost)).check(cost).await;
            assert_eq!((decision.denial(), decision.retry_after()), (Some(Denial::NeverFits), None));
        }
    }
}

pub async fn requests_at_one_instant_count_separately(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "1000/min", algorithm).await;
        assert_eq!([scene.check(1).await.remaining(), scene.check(1).await.remaining()], [999, 998]);
    }
}

pub async fn a_bucket_keeps_fractions_of_a_token(store: &impl Store) {
    let scene = Scene::new(store, "10/30s", TokenBucket).await;
    for (second, remaining) in [(0, 9), (1, 8), (2, 7), (3, 7)] {
        assert_eq!(scene.at(seconds(second)).check(1).await.remaining(), remaining);
    }
}

pub async fn a_rate_is_not_rounded_to_a_whole_interval(store: &impl Store) {
    let scene = Scene::new(store, "300000/s", TokenBucket).await;
    assert_eq!(scene.check(300_000).await.remaining(), 0);
    assert_eq!(scene.at(Duration::from_millis(500)).peek(1).await.remaining(), 150_000);
}

pub async fn ten_idle_years_leave_a_huge_limit_exactly_full(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "1000000000/s", algorithm).await;
        assert!(scene.check(1_000_000_000).await.is_allowed());
        scene.at(seconds(3653 * 86_400));
        assert_eq!(scene.check(1_000_000_001).await.denial(), Some(Denial::NeverFits));
        assert_eq!(scene.check(999_999_999).await.remaining(), 1);
    }
}

pub async fn the_largest_numbers_are_denied_and_harm_no_other_key(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        for text in ["1/366d", "1000000000000/ms", "1000000000000/366d"] {
            let scene = Scene::new(store, text, algorithm).await;
            assert_eq!(scene.check(u64::MAX).await.denial(), Some(Denial::NeverFits));
            let receipt = scene.check(1).await.into_receipt().unwrap();
            assert_eq!(scene.limiter.refund(receipt, u64::MAX).await.unwrap(), 1);
            for _ in 0..2 {
                let decision = scene.limiter.charge(Scene::USER, u64::MAX).await.unwrap();
                assert!(decision.retry_after().unwrap() <= seconds(36_525 * 86_400));
                assert_eq!((decision.is_allowed(), decision.remaining()), (false, 0));
            }
            assert_eq!(scene.send_as("bob", 1).await, 1);
        }
    }
}

pub async fn a_clock_that_steps_back_restores_nothing(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "5/min", algorithm).await;
        assert_eq!(scene.at(seconds(60)).send(1).await, 1);
        let before = scene.peek(5).await;
        assert_eq!(scene.at(seconds(59)).peek(5).await.standings(), before.standings());
        assert_eq!(scene.send(10).await, 4);
        assert_eq!(scene.at(seconds(60)).send(10).await, 0);
    }
}

pub async fn quota_returns_without_any_sweep(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "20/5s", algorithm).await;
        assert_eq!(scene.send(21).await, 20);
        assert_eq!(scene.at(seconds(7)).send(1).await, 1);
    }
}

pub async fn a_denial_charges_nothing(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "10/min", algorithm).await;
        for (cost, allowed, remaining) in [(8, true, 2), (5, false, 2), (1, true, 1)] {
            let decision = scene.check(cost).await;
            assert_eq!((decision.is_allowed(), decision.remaining()), (allowed, remaining));
            assert_eq!(decision.into_receipt().is_some(), allowed);
        }
    }
}

pub async fn a_cost_above_the_limit_never_fits(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "3/min", algorithm).await;
        assert_eq!(scene.check(4).await.denial(), Some(Denial::NeverFits));
        assert_eq!(scene.send(4).await, 3);
    }
}

pub async fn the_advised_wait_allows_for_the_cost(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "10/min", algorithm).await;
        for second in 0..10 {
            assert_eq!(scene.at(seconds(second)).send(1).await, 1);
        }
        let due = seconds(9) + scene.check(5).await.retry_after().unwrap();
        assert_eq!(scene.at(due - MICROSECOND).check(5).await.denial(), Some(Denial::Wait(MICROSECOND)));
        assert!(scene.at(due).check(5).await.is_allowed());
    }
}

pub async fn several_limits_are_charged_all_or_nothing(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "100/min, 10/s", algorithm).await;
        assert_eq!(scene.send(50).await, 10);
        let decision = scene.check(1).await;
        assert_eq!((decision.limit(), decision.remaining()), (10, 0));
        let [minute, second] = decision.standings() else { panic!("two limits") };
        assert_eq!((minute.remaining(), minute.has_room(), second.has_room()), (90, true, false));
    }
}

pub async fn a_changed_count_keeps_the_usage(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        let scene = Scene::new(store, "100/min", algorithm).await;
        assert_eq!(scene.send(1).await, 1);
        for (text, remaining) in [("10/min", 8), ("10/min, 50/hour", 7)] {
            let changed = scene.limiter.with_policy(policy(text, algorithm));
            assert_eq!(changed.check(Scene::USER).await.unwrap().remaining(), remaining);
        }
    }
}

pub async fn joined_keys_and_other_limiters_are_independent(store: &impl Store) {
    for _ in 0..2 {
        let scene = Scene::new(store, "1/min", StrictWindow).await;
        let long = "x".repeat(200);
        let firsts = [
            scene.send_as(("a_b", "c"), 2).await,
            scene.send_as(("a", "b_c"), 2).await,
            scene.send_as("a_bc", 2).await,
            scene.send_as("1.2.3.4", 2).await,
            scene.send_as([1, 2, 3, 4], 2).await,
            scene.send_as(Ipv4Addr::new(1, 2, 3, 4), 2).await,
            scene.send_as("", 2).await,
            scene.send_as((), 2).await,
            scene.send_as("{a}", 2).await,
            scene.send_as(format!("{long}a"), 2).await,
            scene.send_as(format!("{long}b"), 2).await,
        ];
        assert_eq!(firsts, [1; 11]);
    }
}

pub async fn staggered_windows_turn_at_each_keys_own_moment(store: &impl Store) {
    let scene = Scene::new(store, "1/min fixed-window staggered", FixedWindow).await;
    let mut turns = HashSet::new();
    for key in 0..50 {
        turns.insert(scene.limiter.check(key).await.unwrap().reset_after());
    }
    assert_eq!(turns.len(), 50);
    // The same in every process, store and release.
    let turn = Duration::from_micros(35_008_128);
    assert_eq!(scene.check(1).await.reset_after(), turn);
    assert_eq!(scene.at(turn - MICROSECOND).send(1).await, 0);
    assert_eq!(scene.at(turn).check(1).await.reset_after(), seconds(60));
}

pub async fn a_full_day_of_sliding_log_is_decided_exactly(store: &impl Store) {
    let scene = Scene::new(store, "70000/day", SlidingLog).await;
    for second in 0..70_000 {
        assert_eq!(scene.at(seconds(second)).send(1).await, 1);
    }
    assert_eq!(scene.at(seconds(70_000)).check(1).await.retry_after(), Some(seconds(16_400)));
    assert_eq!(scene.check(35_000).await.retry_after(), Some(seconds(16_400 + 34_999)));
    assert_eq!(scene.at(seconds(86_400 + 49_999)).check(1).await.remaining(), 49_999);
}
