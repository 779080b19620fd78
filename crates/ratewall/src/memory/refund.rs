//! Takes a charge back off one of a key's states.

use super::index::Place;
use super::table::Table;
use crate::algorithm::{Ledger, Meter};
use crate::clock::Micros;
use crate::effect::Effect;
use crate::step::Step;
use crate::{Algorithm, Limit};

/// Applies a refund, a refill or a renewal, and returns how much the limit gave back.
/// `resets` is how many the key's shard has seen.
pub(super) fn apply(
    table: &mut Table,
    place: Place,
    limit: &Limit,
    effect: Effect,
    step: &Step,
    now: Micros,
    resets: u32,
) -> u64 {
    let (charged_at, amount) = match effect {
        Effect::Refund { charged_at, amount } => (table.track.time(charged_at), amount),
        Effect::Renew { leased_at } => (leased_at, 1),
        Effect::Refill(amount) => (now, amount),
        Effect::Keep | Effect::Record(_) | Effect::Clear => return 0,
    };
    // The charge cannot be later than the key's time, whatever bytes the receipt came from.
    let charged_at = charged_at.min(now);
    let is_void = || {
        if limit.is_concurrent() {
            // A slot is known by when its lease began, so that resetting another limit does not strand it.
            let (state, lapses_at) = (table.state(place), charged_at + limit.window);
            state.used(limit, lapses_at - 1) == state.used(limit, lapses_at)
        } else {
            let was_reset_since = |mark: u32| {
                (1..=resets.wrapping_sub(mark)).contains(&table.births.get(place).wrapping_sub(mark))
            };
            step.claim.map(|claim| claim.mark).is_some_and(was_reset_since)
        }
    };
    if !limit.remembers(now - charged_at) || is_void() {
        return 0;
    }
    let state = table.state_mut(place);
    let refunded = match effect {
        Effect::Refill(_) if limit.algorithm() == Algorithm::StrictWindow => {
            state.refund_oldest_runs(limit, now, amount)
        }
        _ => state.refund(limit, now, charged_at, amount),
    };
    if refunded > 0 && matches!(effect, Effect::Renew { .. }) {
        state.record(limit, step.charge(now, 1));
    }
    refunded
}
