//! The library on its memory store.

mod calendar;
mod definitions;
mod grammar;
mod memory;
mod model;
mod policy_text;
mod threads;
mod waiting;

#[path = "../scenarios/mod.rs"]
mod scenarios;

use ratewall::{AnyLimiter, Limiter, ManualClock, Policy};

fn on_manual_clock(policy: &str) -> (Limiter, ManualClock) {
    let clock = ManualClock::new();
    (Limiter::builder(policy.parse().unwrap()).clock(clock.clone()).build(), clock)
}

struct Memory;

impl scenarios::Store for Memory {
    async fn limiter(&self, policy: Policy, clock: ManualClock) -> AnyLimiter {
        Limiter::builder(policy).clock(clock).build().into()
    }
}

scenario_suite!(Memory);
