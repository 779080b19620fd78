//! Many threads at once.

use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ratewall::{Algorithm, Limiter};

use crate::on_manual_clock;

const THREADS: u64 = 6;

fn on_threads(work: impl Fn(u64) + Sync) {
    std::thread::scope(|scope| {
        (0..THREADS).for_each(|thread| {
            _ = scope.spawn({
                let work = &work;
                move || work(thread)
            })
        })
    });
}

#[test]
fn one_key_admits_exactly_the_limit() {
    for algorithm in Algorithm::ALL {
        let (limiter, _) = on_manual_clock(&format!("20000/day {algorithm}"));
        let allowed = AtomicU64::new(0);
        on_threads(|_| {
            (0..10_000).for_each(|_| _ = allowed.fetch_add(limiter.check("hot").is_allowed().into(), Relaxed))
        });
        assert_eq!(allowed.into_inner(), 20_000);
    }
}

#[test]
fn the_system_clock_admits_exactly_the_limit() {
    let (limiter, allowed) = (Limiter::new("20000/day".parse().unwrap()), AtomicU64::new(0));
    on_threads(|_| {
        (0..10_000).for_each(|_| _ = allowed.fetch_add(limiter.check("hot").is_allowed().into(), Relaxed))
    });
    assert_eq!(allowed.into_inner(), 20_000);
}

/// The clock moves between the steps of one list.
#[test]
fn a_list_may_name_a_key_twice_on_the_system_clock() {
    for algorithm in Algorithm::ALL {
        let limiter = Limiter::new(format!("20/366d {algorithm}").parse().unwrap());
        for key in 0..200 {
            let decisions = Limiter::check_all(&[(&limiter, &key as &dyn ratewall::Key, 2); 8]);
            assert!(decisions.iter().all(|decision| decision.is_allowed() && decision.remaining() == 4));
        }
    }
}

/// Each round, every key of the last has expired and more keys come than before.
#[test]
fn overlapping_key_sets_admit_exactly_the_limit_while_keys_expire_and_tables_grow() {
    const SHARED: usize = 8;
    for algorithm in Algorithm::ALL {
        let (first, clock) = on_manual_clock(&format!("50/min {algorithm}, 500/s {algorithm}"));
        let second = first.with_policy(format!("500/s {algorithm}, 50/min {algorithm}").parse().unwrap());
        let (barrier, allowed) = (Barrier::new(THREADS as usize), <[[AtomicU64; SHARED]; 4]>::default());
        on_threads(|thread| {
            let mut random = fastrand::Rng::with_seed(thread);
            for (round, allowed) in allowed.iter().enumerate() {
                for request in 0..300 << round {
                    let (a, b) = (random.usize(..SHARED), random.usize(..SHARED));
                    let passing = (thread, round, request);
                    if Limiter::check_all(&[(&first, &a, 1), (&second, &passing, 1), (&second, &b, 1)])
                        .is_allowed()
                    {
                        allowed[a].fetch_add(1, Relaxed);
                        allowed[b].fetch_add(1, Relaxed);
                    }
                    allowed[a].fetch_add(first.check(a).is_allowed().into(), Relaxed);
                    assert!(second.check((passing, "alone")).is_allowed());
                }
                if barrier.wait().is_leader() {
                    clock.advance(Duration::from_secs(120));
                }
                barrier.wait();
            }
        });
        assert_eq!(allowed.map(|round| round.map(AtomicU64::into_inner)), [[50; SHARED]; 4]);
    }
}

#[test]
fn racing_new_keys_fill_the_cap_exactly() {
    let limiter = Limiter::builder("1/day".parse().unwrap()).max_keys(5000).build();
    let allowed = AtomicU64::new(0);
    on_threads(|thread| {
        (0..3000)
            .for_each(|key| _ = allowed.fetch_add(limiter.check((thread, key)).is_allowed().into(), Relaxed));
    });
    assert_eq!((allowed.into_inner(), limiter.key_count()), (5000, 5000));
}

#[test]
fn refunds_racing_checks_lose_no_count() {
    for algorithm in Algorithm::ALL {
        let (limiter, _) = on_manual_clock(&format!("100000/day {algorithm}"));
        on_threads(|_| {
            for _ in 0..2000 {
                assert_eq!(limiter.refund(limiter.check_n("hot", 3).into_receipt().unwrap(), 2), 2);
            }
        });
        assert_eq!(limiter.peek("hot").remaining(), 100_000 - 2000 * THREADS);
    }
}
