//! Concurrent limits.

use std::time::Duration;

use ratewall::Denial;

use super::{MICROSECOND, Scene, Store, seconds};

pub async fn a_check_takes_one_slot_whatever_its_cost_and_settling_frees_it(store: &impl Store) {
    let scene = Scene::of(store, "2 concurrent, 1000/min").await;
    let (first, second) = (scene.receipt(300).await, scene.receipt(1).await);
    assert_eq!(scene.check(1).await.denial(), Some(Denial::Wait(seconds(1))));
    let _ = scene.limiter.charge(Scene::USER, 10).await.unwrap();
    assert_eq!(scene.used().await, [2, 311]);
    assert!(scene.limiter.settle(first, Some(400)).await.unwrap().is_allowed());
    assert_eq!(scene.used().await, [1, 411]);
    assert!(!scene.check(600).await.is_allowed());
    let _ = scene.limiter.settle(second, None).await.unwrap();
    assert_eq!(scene.used().await, [0, 411]);
}

pub async fn only_a_full_refund_frees_a_slot(store: &impl Store) {
    let scene = Scene::of(store, "5 concurrent, 100/min").await;
    assert_eq!(scene.refund(scene.receipt(10).await, 9).await, 9);
    assert_eq!(scene.refund(scene.receipt(10).await, 10).await, 10);
    assert_eq!(scene.used().await, [1, 1]);
}

pub async fn a_slot_lapses_with_its_lease_and_its_receipt_then_frees_no_other(store: &impl Store) {
    let scene = Scene::of(store, "1 concurrent lease 10s").await;
    let lost = ratewall::Receipt::from_bytes(scene.receipt(1 << 63).await.into_bytes());
    let almost = seconds(10) - MICROSECOND;
    assert_eq!(scene.at(almost).check(1).await.denial(), Some(Denial::Wait(MICROSECOND)));
    assert_eq!(scene.at(seconds(10)).send(2).await, 1);
    assert!(!scene.limiter.settle(lost, None).await.unwrap().is_allowed());
    assert_eq!(scene.used().await, [1]);
}

pub async fn renewing_keeps_a_slot_and_the_charge_beside_it(store: &impl Store) {
    let scene = Scene::of(store, "2 concurrent lease 10s, 100/hour").await;
    let (mut kept, lapsed) = (scene.receipt(40).await, scene.receipt(1).await);
    for second in [9, 18, 27] {
        let renewed =
            scene.at(seconds(second)).limiter.renew(kept).await.unwrap().expect("its lease was running");
        kept = ratewall::Receipt::from_bytes(renewed.into_bytes());
    }
    assert!(scene.limiter.renew(lapsed).await.unwrap().is_err());
    assert_eq!(scene.at(seconds(36)).used().await, [1, 41]);
    let _ = scene.limiter.settle(kept, Some(15)).await.unwrap();
    assert_eq!(scene.used().await, [0, 16]);
}

pub async fn resetting_another_limit_strands_no_slot_and_a_forgotten_slot_frees_no_other(store: &impl Store) {
    let scene = Scene::of(store, "10/min, 1 concurrent").await;
    let (limiter, limits) = (&scene.limiter, scene.limiter.policy().limits());
    let held = scene.receipt(3).await;
    assert!(scene.at(seconds(1)).limiter.reset_limit(Scene::USER, &limits[0]).await.unwrap());
    let _ = limiter.charge(Scene::USER, 2).await.unwrap();
    let held = limiter.renew(held).await.unwrap().expect("its lease was running");
    let _ = limiter.settle(held, Some(0)).await.unwrap();
    assert_eq!(scene.used().await, [2, 0]);

    let [to_renew, to_settle] = [scene.receipt(1).await.into_bytes(); 2].map(ratewall::Receipt::from_bytes);
    assert!(scene.at(seconds(2)).limiter.reset_limit(Scene::USER, &limits[1]).await.unwrap());
    assert_eq!(scene.send(2).await, 1);
    assert!(limiter.renew(to_renew).await.unwrap().is_err());
    let _ = limiter.settle(to_settle, None).await.unwrap();
    assert_eq!(scene.used().await, [4, 1]);
}

pub async fn the_count_in_flight_never_passes_the_limit_and_returns_to_zero(store: &impl Store) {
    for (seed, slots) in [(1, 3), (2, 12), (3, 80)] {
        let scene = Scene::of(store, &format!("{slots} concurrent lease 1min")).await;
        let (mut random, mut held) = (fastrand::Rng::with_seed(seed), Vec::new());
        for _ in 0..500 {
            scene.clock.advance(Duration::from_millis(random.u64(..2) * random.u64(..1000)));
            let now = scene.clock.now();
            let is_live = |&(_, since): &(_, Duration)| now - since < seconds(60);
            let in_flight = held.iter().filter(|holder| is_live(holder)).count();
            assert_eq!(scene.used().await, [in_flight as u64]);
            if held.is_empty() || random.u8(..10) < 7 {
                let receipt = scene.check(random.u64(1..5)).await.into_receipt();
                assert_eq!(receipt.is_some(), in_flight < slots);
                held.extend(receipt.map(|receipt| (receipt, now)));
                continue;
            }
            let holder = held.swap_remove(random.usize(..held.len()));
            let (was_live, receipt) = (is_live(&holder), holder.0);
            if random.bool() {
                let renewed = scene.limiter.renew(receipt).await.unwrap().ok();
                assert_eq!(renewed.is_some(), was_live);
                held.extend(renewed.map(|receipt| (receipt, now)));
            } else {
                let _ = scene.limiter.settle(receipt, None).await.unwrap();
            }
        }
        for (receipt, _) in held {
            let _ = scene.limiter.settle(receipt, None).await.unwrap();
        }
        assert_eq!(scene.used().await, [0]);
    }
}

pub async fn a_receipt_that_is_renewed_too_late_still_settles_its_cost(store: &impl Store) {
    let scene = Scene::of(store, "1000/min, 1 concurrent lease 10s").await;
    let receipt = scene.receipt(500).await;
    let lapsed = scene.at(seconds(11)).limiter.renew(receipt).await.unwrap().unwrap_err();
    let _ = scene.limiter.settle(lapsed, Some(200)).await.unwrap();
    assert_eq!(scene.used().await, [200, 0]);
}

pub async fn a_slot_is_renewed_and_freed_under_any_plan_with_its_lease(store: &impl Store) {
    let scene = Scene::of(store, "1 concurrent lease 30s, 10/min").await;
    let plan = |text: &str| scene.limiter.with_policy(text.parse().unwrap());
    let (same_lease, other_lease) =
        (plan("100/hour, 2 concurrent lease 30s"), plan("1 concurrent lease 40s"));
    let mut receipt = scene.receipt(1).await;
    assert!(other_lease.check(Scene::USER).await.unwrap().is_allowed());
    for stranger in [&other_lease, &plan("10/min")] {
        receipt = stranger.renew(receipt).await.unwrap().unwrap_err();
    }
    let _ = other_lease.settle(receipt, None).await.unwrap();
    assert!(!other_lease.peek(Scene::USER).await.unwrap().is_allowed(), "that slot is another request's");

    let receipt = scene.at(seconds(30)).receipt(1).await;
    scene.at(seconds(50));
    let receipt = same_lease.renew(receipt).await.unwrap().unwrap();
    assert_eq!(scene.at(seconds(70)).used().await, [1, 1]);
    let _ = same_lease.settle(receipt, None).await.unwrap();
    assert_eq!(scene.used().await, [0, 1]);
}
