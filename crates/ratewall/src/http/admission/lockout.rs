//! A policy's block under `count_if`, where only the responses that count may lead to it.
//!
//! A key's usage includes the requests in flight, which may yet be refunded, so a denial does not show
//! that the key has earned a block. The responses that counted are therefore also tallied under a second
//! key. That tally is in the store, so it holds over all the processes that share a Redis.

use crate::step::Step;
use crate::verbs::Verb;
use crate::{AnyLimiter, Decision, Reply};

/// Applies a check whose denial starts the block only if the tally, too, has no room for it.
pub(super) fn check(limiter: &AnyLimiter, check: Step) -> Reply<Decision> {
    let limiter = limiter.clone();
    limiter.apply(check.without_block()).then(move |outcome| match outcome {
        Ok(denial) if !denial.is_allowed() && denial.blocked_for().is_zero() => {
            block_if_earned(limiter, check, denial)
        }
        outcome => Reply::ready(outcome),
    })
}

/// Whatever the store answers, or fails to, the request stays denied.
fn block_if_earned(limiter: AnyLimiter, check: Step, denial: Decision) -> Reply<Decision> {
    let peek = on_tally(&limiter, check).rehearsed().without_block();
    limiter.apply(peek).then(move |tally| match tally {
        Ok(tally) if !tally.is_allowed() => limiter.apply(check.rehearsed()).then(|blocked| {
            Reply::ready(Ok(blocked.ok().filter(|blocked| !blocked.is_allowed()).unwrap_or(denial)))
        }),
        _ => Reply::ready(Ok(denial)),
    })
}

/// Records that the response to `check` counted.
pub(super) fn tally(limiter: &AnyLimiter, check: Step, cost: u64) -> Reply<Decision> {
    let mut charge = on_tally(limiter, check).without_block();
    charge.verb = Verb::Charge(cost);
    limiter.apply(charge)
}

/// The same step on its key's tally.
fn on_tally(limiter: &AnyLimiter, mut step: Step) -> Step {
    step.key = limiter.step(&step.tally_key(), step.verb).key;
    step
}
