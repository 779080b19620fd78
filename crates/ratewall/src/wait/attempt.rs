//! One try at a waiter's checks.

use super::turn::Turn;
use super::waitable::Waitable;
#[cfg(feature = "redis")]
use crate::Reply;
use crate::step::Step;
use crate::{Decisions, Error};

/// Makes the checks if the waiter `has_turn`, and otherwise only rehearses them.
pub(super) async fn attempt<L: Waitable>(
    checks: &[(&L, Step)],
    turn: &Turn<'_, L>,
    has_turn: bool,
    may_block: bool,
) -> Result<Decisions, Error> {
    let step = |step: Step| if has_turn { turn.own(step) } else { step.rehearsed() };
    let change = |check: Step| if may_block { step(check) } else { step(check).without_block() };
    let reply =
        L::attempt(&checks.iter().map(|&(limiter, check)| (limiter, change(check))).collect::<Vec<_>>());
    #[cfg(feature = "redis")]
    let reply = refunded_if_dropped(reply, checks);
    reply.await
}

/// If the waiter goes away while the store is deciding, whatever the store charges is refunded.
#[cfg(feature = "redis")]
fn refunded_if_dropped<L: Waitable>(reply: Reply<Decisions>, checks: &[(&L, Step)]) -> Reply<Decisions> {
    let Some(runtime) = checks.iter().find_map(|(limiter, _)| limiter.store_runtime()) else { return reply };
    let limiters: Vec<L> = checks.iter().map(|&(limiter, _)| limiter.clone()).collect();
    reply.if_dropped(runtime, move |answer| {
        for (limiter, mut decision) in limiters.iter().zip(answer.into_iter().flatten()) {
            if let Some(refund) = Step::undoing(&mut decision) {
                // A refund that fails leaves a charge to run out, which is the safe side.
                drop(L::attempt(&[(limiter, refund)]));
            }
        }
    })
}
