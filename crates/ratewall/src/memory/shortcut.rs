//! The commonest step, a plain check of one key, decided without a transaction's bookkeeping.
//!
//! Whatever the shortcut cannot decide it leaves to a transaction, having changed nothing.

use std::num::NonZeroU8;

use super::binding::Binding;
use super::change::Recorder;
use super::record::{self, Done};
use super::shard::Shard;
use super::{track, transaction};
use crate::algorithm::{Charge, Ledger, Meter, State};
use crate::clock::Micros;
use crate::decision::Detail;
use crate::key::StoredKey;
use crate::policy::MAX_LIMITS;
use crate::receipt::Claim;
use crate::step::Step;
use crate::verbs::Verb;
use crate::{Decision, Receipt};

/// Decides a check, by the shortcut if it can. `recorder` is the binding's. It is passed apart so that
/// the inlined part costs nothing extra for a caller who knows that there is none.
#[inline(always)]
pub(super) fn check(
    binding: &Binding,
    key: StoredKey,
    cost: u64,
    recorder: Option<&dyn Recorder>,
) -> Decision {
    if let Some(decision) = try_known_key(binding, key, cost, recorder) {
        return decision;
    }
    std::hint::cold_path();
    check_further(binding, key.words[0], key.words[1], key.shape, cost)
}

/// The key comes in parts, so that it comes in registers.
#[inline(never)]
fn check_further(binding: &Binding, low: u64, high: u64, shape: NonZeroU8, cost: u64) -> Decision {
    let key = StoredKey { words: [low, high], shape };
    try_allowing(binding, key, cost)
        .unwrap_or_else(|| transaction::apply(binding, &Step::new(key, Verb::Check(cost))))
}

/// Decides for a key that the store holds, under a single limit. It is inlined into the caller.
#[inline(always)]
fn try_known_key(
    binding: &Binding,
    key: StoredKey,
    cost: u64,
    recorder: Option<&dyn Recorder>,
) -> Option<Decision> {
    let ((limit, track_number), store) = (binding.single.as_ref()?, &*binding.store);
    // If another thread writes the key meanwhile, this time is too early for it, and the state declines.
    let now = store.clock.now();
    let (shard, hashed) = store.locate(key);
    let mut shard = shard.lock();
    if shard.blocked_until(hashed) > now {
        return None;
    }
    let state = shard.table_mut(*track_number)?.find_state(&hashed)?;
    let standing = state.try_check(limit, now, cost, || store.clock.date_at(now))?;
    let detail = if standing.has_room() {
        if let Some(recorder) = recorder {
            recorder.record(&[record::charged(key, limit, state, cost)]);
        }
        receipt(binding, &shard, key, now, cost)
    } else if binding.policy.block.is_some() {
        // This denial starts a block.
        return None;
    } else {
        Detail::NONE
    };
    drop(shard);
    store.tidy(now);
    Some(Decision::single(standing, detail))
}

/// Decides for any key under any policy, but only if every limit has room.
#[inline(always)]
fn try_allowing(binding: &Binding, key: StoredKey, cost: u64) -> Option<Decision> {
    let (store, limits) = (&*binding.store, binding.policy.limits());
    let (tracks, (shard, hashed)) = (&binding.tracks[..limits.len()], store.locate(key));
    let (mut shard, mut places, mut added) = (shard.lock(), [0; MAX_LIMITS], 0_u8);
    // Read before the lock was held, the time could fall within the window of a key that has since been dropped.
    let now = store.clock.now();
    if shard.blocked_until(hashed) > now {
        return None;
    }
    for (position, (limit, track)) in limits.iter().zip(tracks).enumerate() {
        let mut used = 0;
        if let Some((place, state)) = shard.find(track.number, &hashed) {
            let now = track.time(now);
            now.checked_sub(state.written_at())?;
            (places[position], used) = (place, state.used(limit, now));
        } else {
            added |= 1 << position;
        }
        limit.capacity.checked_sub(used)?.checked_sub(limit.need(cost))?;
    }
    let is_new = |position: usize| added >> position & 1 == 1;
    if added != 0 && !track::reserve_all((0..tracks.len()).filter(|&at| is_new(at)).map(|at| &*tracks[at])) {
        return None;
    }
    let detail = receipt(binding, &shard, key, now, cost);
    let decision = Decision::from_fn(
        limits.len(),
        #[inline(always)]
        |position| {
            let (limit, track) = (&limits[position], &tracks[position]);
            let (time, cost) = (track.time(now), limit.need(cost));
            let (table, place) = if is_new(position) {
                shard.add_counted(track, &hashed, State::new(limit))
            } else {
                (shard.table_mut(track.number).expect("the key was found there"), places[position])
            };
            let state = table.state_mut(place);
            let standing = state.try_check(limit, time, cost, || time).unwrap_or_else(|| {
                // A bucket whose rate has risen expires sooner.
                table.state_mut(place).record(limit, Charge { now: time, cost, stagger: 0, anchor: None });
                table.schedule(place);
                track.expect_room();
                table.state(place).standing(limit, time, 0)
            });
            if is_new(position) {
                table.schedule(place);
                table.sweep_behind_new_key(now);
            }
            standing.restated(limit)
        },
        detail,
    );
    if let Some(recording) = &binding.recording {
        let done = Done { went_ahead: true, changed_block: false, added, refunded: 0 };
        record::step(&*recording.recorder, binding, Step::new(key, Verb::Check(cost)), &shard, hashed, done);
    }
    drop(shard);
    store.tidy(now);
    Some(decision)
}

#[inline(always)]
fn receipt(binding: &Binding, shard: &Shard, key: StoredKey, now: Micros, cost: u64) -> Detail {
    let claim = Claim { scope: binding.scope, mark: shard.resets, time: now, leased_at: now, cost };
    Detail::Charged(Receipt::new(key, claim))
}
