//! The text of a policy, and a limiter on any that is valid.

#![no_main]

#[path = "../../crates/ratewall/tests/engine/policy_text.rs"]
mod policy_text;

use std::time::Duration;

use ratewall::{Limiter, ManualClock};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(policy) = policy_text::checked_parse(text) else { return };
    let clock = ManualClock::new();
    clock.set(Duration::from_secs(1_800_000_000));
    let limiter = Limiter::builder(policy).clock(clock.clone()).build();

    // All that a new key is said to have can be spent, and after any wait that it is told, it passes.
    let all = limiter.usage("key").limits().iter().map(|limit| limit.remaining()).min().unwrap();
    assert!(all == 0 || limiter.check_n("key", all).is_allowed(), "{text:?}");
    let wait = limiter.check("key").retry_after().filter(|wait| wait.as_secs() < 1_000_000_000);
    if let Some(wait) = wait.filter(|_| !limiter.policy().to_string().contains("concurrent")) {
        clock.advance(wait);
        assert!(limiter.check("key").is_allowed(), "{text:?}");
    }
});
