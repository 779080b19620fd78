//! The library on its memory store.

#[path = "../scenarios/mod.rs"]
mod scenarios;

use ratewall::{AnyLimiter, Limiter, ManualClock, Policy};

struct Memory;

impl scenarios::Store for Memory {
    async fn limiter(&self, policy: Policy, clock: ManualClock) -> AnyLimiter {
        Limiter::builder(policy).clock(clock).build().into()
    }
}

scenario_suite!(Memory);
