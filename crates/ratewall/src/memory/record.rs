//! Tells a recorder what a step has changed.

use arrayvec::ArrayVec;

use super::binding::Binding;
use super::change::{Change, Recorder};
use super::shard::Shard;
use super::table::HashedKey;
use crate::Limit;
use crate::algorithm::{Ledger, State};
use crate::effect::Effect;
use crate::key::StoredKey;
use crate::policy::{MAX_LIMITS, TrackId};
use crate::step::Step;

/// What a step did that does not follow from the step itself.
#[derive(Clone, Copy)]
pub(super) struct Done {
    pub(super) went_ahead: bool,
    pub(super) changed_block: bool,
    /// A bit for each limit to which it added the key, and for each that gave something back.
    pub(super) added: u8,
    pub(super) refunded: u8,
}

/// The change by which `state`, which the key already had, has just taken `cost`.
#[inline(always)]
pub(super) fn charged<'a>(key: StoredKey, limit: &Limit, state: &'a State, cost: u64) -> Change<&'a State> {
    let track = limit.track();
    if track.is_log() {
        Change::Charge { key, track, time: state.written_at(), cost, count: limit.count }
    } else {
        Change::State { key, track, birth: None, state }
    }
}

/// Records all that the step changed at once, so that no kill can fall between a refund and the spending of its id.
#[inline(never)]
pub(super) fn step(
    recorder: &dyn Recorder,
    binding: &Binding,
    step: Step,
    shard: &Shard,
    hashed: HashedKey,
    done: Done,
) {
    let (key, resets, mut changes) = (step.key, shard.resets, ArrayVec::<_, { MAX_LIMITS + 3 }>::new());
    let slot_in = |number| shard.table(number).and_then(|table| Some((table, table.find(&hashed)?)));
    if done.changed_block {
        let block = slot_in(binding.store.blocks().number).map(|(table, place)| table.change(place, key));
        changes.push(block.unwrap_or(Change::Remove { key, track: TrackId::Block }));
    }
    if done.went_ahead && step.verb.forgets_key() {
        changes.push(Change::Reset { key, resets });
    }
    let limits = binding.policy.limits().iter().zip(&binding.tracks).enumerate();
    for (position, (limit, track)) in limits.filter(|_| done.went_ahead) {
        let (effect, id) = (step.effect(position, limit), track.id);
        if effect == Effect::Clear {
            changes.extend([Change::Remove { key, track: id }, Change::Resets(resets)]);
        }
        let is_changed = matches!(effect, Effect::Record(_)) || done.refunded >> position & 1 == 1;
        let Some((table, place)) = is_changed.then(|| slot_in(track.number)).flatten() else { continue };
        let refund = |charged_at, amount| Change::Refund { key, track: id, charged_at, amount };
        match effect {
            Effect::Record(cost) if done.added >> position & 1 == 0 => {
                changes.push(charged(key, limit, table.state(place), cost));
            }
            Effect::Refund { charged_at, amount } if id.is_log() => changes.push(refund(charged_at, amount)),
            Effect::Renew { leased_at } => {
                changes.extend([refund(leased_at, 1), charged(key, limit, table.state(place), 1)]);
            }
            _ => changes.push(table.change(place, key)),
        }
    }
    if let Some(id) = step.once.filter(|_| !step.is_late_renewal(&binding.policy, done.refunded != 0)) {
        let lifespan = step.lifespan(&binding.policy);
        changes.push(Change::Spent { group: id / 64, bits: 1 << (id % 64), lifespan });
    }
    if !changes.is_empty() {
        recorder.record(&changes);
    }
}
