//! Usage, settling, resetting one limit, and what a denial leaves alone.

use std::time::Duration;

use ratewall::Algorithm::{self, StrictWindow};
use ratewall::program::{Step, Verb};
use ratewall::{AnyLimiter, Key, Limit, Receipt};

use super::{Scene, Store, policy, seconds};

pub async fn usage_shows_each_limit_and_an_overdraft(store: &impl Store) {
    let scene = Scene::new(store, "10/s, 100/min", StrictWindow).await;
    assert_eq!(scene.used().await, [0, 0]);
    assert!(!scene.reset().await, "usage made a key");
    let _ = scene.limiter.charge(Scene::USER, 30).await.unwrap();
    let usage = scene.at(Duration::from_millis(600)).limiter.usage(Scene::USER).await.unwrap();
    let figures: Vec<_> =
        usage.limits().iter().map(|one| (one.used(), one.remaining(), one.reset_after())).collect();
    assert_eq!(figures, [(30, 0, Duration::from_millis(400)), (30, 70, Duration::from_millis(59_400))]);
}

pub async fn settling_refunds_or_charges_the_difference(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        for (cost, used) in [(Some(25), 25), (Some(0), 0), (Some(150), 150), (Some(60), 60), (None, 60)] {
            let scene = Scene::new(store, "100/min, 1000/hour", algorithm).await;
            let next = scene.limiter.settle(scene.receipt(60).await, cost).await.unwrap();
            assert_eq!((next.is_allowed(), next.remaining()), (used < 100, 100_u64.saturating_sub(used)));
            assert_eq!(scene.used().await, [used, used]);
        }
    }
}

pub async fn a_cost_above_the_estimate_is_charged_after_the_estimate_has_expired(store: &impl Store) {
    let scene = Scene::new(store, "100/s", StrictWindow).await;
    let receipt = scene.receipt(60).await;
    let _ = scene.at(seconds(30)).limiter.settle(receipt, Some(90)).await.unwrap();
    assert_eq!(scene.used().await, [30]);
}

pub async fn a_step_with_an_id_is_applied_once_and_not_at_all_when_too_old(store: &impl Store) {
    let scene = Scene::new(store, "100/day", StrictWindow).await;
    let bytes = scene.receipt(10).await.into_bytes();
    let first_id = fastrand::u128(..1 << 90);
    let settle = async |id| {
        let step = Step::of_receipt(Receipt::from_bytes(bytes), Verb::Settle(Some(15))).once(first_id + id);
        !scene.limiter.apply(step).await.unwrap().was_spent()
    };
    assert_eq!([settle(0).await, settle(0).await, settle(1).await], [true, false, true]);
    scene.at(seconds(86_399));
    assert!(!settle(0).await);
    assert_eq!(scene.used().await, [20]);
    scene.at(seconds(86_400));
    assert!(!settle(0).await && !settle(2).await);
    assert_eq!(scene.used().await, [0]);
}

pub async fn a_customer_who_changes_plan_is_settled_under_the_new_one(store: &impl Store) {
    for algorithm in Algorithm::ALL {
        // The estimate was charged to the minute alone. Another request has used 5 of the minute and the hour.
        for (cost, used) in [(Some(25), [5, 30]), (Some(70), [15, 75]), (None, [5, 65])] {
            let scene = Scene::new(store, "100/min, 500/day", algorithm).await;
            let paid = scene.limiter.with_policy(policy("1000/hour, 100/min", algorithm));
            let receipt = scene.receipt(60).await;
            assert!(paid.check_n(Scene::USER, 5).await.unwrap().is_allowed());
            let next = paid.settle(receipt, cost).await.unwrap();
            assert_eq!([0, 1].map(|position| next.standings()[position].used()), used);
            assert_eq!(scene.used().await, [used[1], 60]);
        }
    }
}

pub async fn resetting_one_limit_keeps_the_others(store: &impl Store) {
    let scene = Scene::new(store, "5/min, 100/hour", StrictWindow).await;
    let reset = async |limit| scene.limiter.reset_limit(Scene::USER, &limit).await.unwrap();
    let stale = scene.receipt(5).await;
    assert!(!reset(Limit::per_day(5)).await);
    assert!(reset(Limit::per_minute(5)).await && !reset(Limit::per_minute(5)).await);
    let fresh = scene.at(seconds(1)).receipt(3).await;
    assert_eq!(scene.refund(stale, 4).await, 4);
    assert_eq!(scene.used().await, [3, 4], "nothing may come off the newer charge");
    let last = scene.receipt(1).await;
    assert!(reset(Limit::per_hour(100)).await);
    assert_eq!(scene.send(1).await, 1);
    assert_eq!(scene.refund(fresh, 2).await, 2);
    assert_eq!(scene.used().await, [3, 1]);
    assert!(reset(Limit::per_minute(5)).await);
    assert_eq!(scene.send(1).await, 1);
    assert_eq!(scene.refund(last, 1).await, 0, "both of its limits were reset");
    assert_eq!(scene.used().await, [1, 2]);
}

pub async fn a_joint_check_over_two_plans_is_allowed_if_it_charged(store: &impl Store) {
    let scene = Scene::new(store, "10/min", StrictWindow).await;
    let paid = scene.limiter.with_policy(policy("100/min", StrictWindow));
    let check = || AnyLimiter::check_all(&[(&scene.limiter, &Scene::USER, 1), (&paid, &Scene::USER, 20)]);
    assert!(check().await.unwrap().is_allowed());
    assert!(!check().await.unwrap().is_allowed());
    assert_eq!(scene.used().await, [21]);
}

pub async fn a_denial_leaves_every_usage_unchanged_and_has_no_receipt(store: &impl Store) {
    const PLANS: [&str; 6] = [
        "10/min",
        "40/min, 60/hour fixed-window",
        "6/min sliding-log, 20/min token-bucket, 30/min sliding-counter",
        "25/min, 90/month",
        "9/min, block 20s",
        "3 concurrent lease 30s, 50/min",
    ];
    let mut denials = 0;
    for seed in 0..4 {
        let (mut random, scene) = (fastrand::Rng::with_seed(seed), Scene::of(store, "1/s").await);
        let plans = PLANS.map(|plan| scene.limiter.with_policy(plan.parse().unwrap()));
        let usages = async || {
            let asked: Vec<_> = plans.iter().flat_map(|plan| [plan.usage(0), plan.usage(1)]).collect();
            let mut used = Vec::new();
            for usage in asked {
                used.extend(
                    usage.await.unwrap().limits().iter().map(|limit| (limit.used(), limit.reset_after())),
                );
            }
            used
        };
        for _ in 0..60 {
            scene.clock.advance(seconds(random.u64(..20)));
            let checks: Vec<_> = (0..random.usize(1..5))
                .map(|_| {
                    (
                        &plans[random.usize(..PLANS.len())],
                        [&0 as &dyn Key, &1][random.usize(..2)],
                        random.u64(..12),
                    )
                })
                .collect();
            let before = usages().await;
            let decisions = AnyLimiter::check_all(&checks).await.unwrap();
            let is_allowed = decisions.is_allowed();
            for (decision, &(.., cost)) in decisions.into_iter().zip(&checks) {
                assert!(
                    decision
                        .standings()
                        .iter()
                        .all(|one| one.used() > 0 || one.remaining() == 0 || one.reset_after().is_zero())
                );
                assert_eq!(decision.into_receipt().is_some(), is_allowed && cost > 0, "seed {seed}");
            }
            if !is_allowed {
                assert_eq!(usages().await, before, "seed {seed}");
                denials += 1;
            }
        }
    }
    assert!((40..220).contains(&denials), "{denials}");
}
