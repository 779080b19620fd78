//! One step's part in a transaction: what it finds in its key's shard, and what it does there.

use std::sync::Arc;

use super::binding::Binding;
use super::index::Place;
use super::lock::Lock;
use super::record::{self, Done};
use super::refund;
use super::shard::Shard;
use super::table::HashedKey;
use super::track::Track;
use crate::algorithm::{Ledger, Meter, State};
use crate::clock::Micros;
use crate::effect::{BlockEffect, Effect};
use crate::step::{Needs, Outcome, Step};
use crate::{Decision, Limit, Standing};

/// Every method that takes a shard takes the key's own, which the caller has locked.
/// `LIMITS` is the most that the policy can have. Knowing that it is 1 halves the time of a step.
pub(super) struct Visit<'a, const LIMITS: usize> {
    pub(super) binding: &'a Binding,
    pub(super) step: &'a Step,
    pub(super) shard: &'a Lock<Shard>,
    /// Which of the transaction's locks is the shard's.
    pub(super) lock: usize,
    key: HashedKey,
    /// What it needs with the earlier steps on its key, if any key has several.
    pub(super) needs: Option<&'a Needs>,
    /// The key's slot in each limit. It is borrowed, since an array here would keep every field out of registers.
    places: &'a mut [Place; LIMITS],
    /// A bit for each limit in which the key has no slot, and for each to which this step added one.
    missing: u8,
    added: u8,
    /// The time by the store's clock, and for the key, whose time never runs backwards.
    clock: Micros,
    now: Micros,
    has_room: bool,
    /// Whether it was denied because the store has no room for its key.
    pub(super) is_unstored: bool,
    given_back: u64,
    /// A bit for each limit that gave something back.
    refunded: u8,
    changed_block: bool,
}

impl<'a, const LIMITS: usize> Visit<'a, LIMITS> {
    #[inline(always)]
    pub(super) fn new(binding: &'a Binding, step: &'a Step, places: &'a mut [Place; LIMITS]) -> Self {
        let (shard, key) = binding.store.locate(step.key);
        Self {
            binding,
            step,
            shard,
            lock: 0,
            key,
            needs: None,
            places,
            missing: 0,
            added: 0,
            clock: 0,
            now: 0,
            has_room: true,
            is_unstored: false,
            given_back: 0,
            refunded: 0,
            changed_block: false,
        }
    }

    /// The same for steps on one key of one store, and in the order in which shards are locked.
    pub(super) fn key_id(&self) -> (usize, [u64; 2]) {
        (std::ptr::from_ref(self.shard).addr(), self.key.words)
    }

    #[inline(always)]
    fn limits(&self) -> impl ExactSizeIterator<Item = (usize, &'a Limit, &'a Arc<Track>)> + use<'a, LIMITS> {
        let Binding { policy, tracks, .. } = self.binding;
        let count = if LIMITS == 1 { 1 } else { tracks.len().min(LIMITS) };
        let (limits, tracks) = (&policy.limits()[..count], &tracks[..count]);
        (0..count).map(move |position| (position, &limits[position], &tracks[position]))
    }

    #[inline(always)]
    fn need(&self, position: usize, limit: &Limit) -> u64 {
        self.needs.map_or(self.step.verb.need(limit), |needs| needs[position])
    }

    /// The time for one of the key's states.
    #[inline(always)]
    fn time_for(&self, limit: &Limit, state: &State) -> Micros {
        let now = if limit.is_calendar() { self.binding.store.clock.date_at(self.now) } else { self.now };
        // A later step on the same key reads the clock later, and may have written the state since.
        now.max(state.written_at())
    }

    /// Finds the key's states, and says whether the step has the room that it needs.
    #[inline(always)]
    pub(super) fn look(&mut self, shard: &Shard) -> bool {
        self.clock = self.binding.store.clock.now();
        self.now = self.clock;
        // A state that was written later than the clock says moves the key's time, and the search starts again.
        'search: loop {
            (self.missing, self.has_room) = (0, true);
            for (position, limit, track) in self.limits() {
                let mut used = 0;
                if let Some((place, state)) = shard.find(track.number, &self.key) {
                    self.places[position] = place;
                    // A calendar keeps the system's date, which must not move the other limits' time.
                    if state.written_at() > self.now && !limit.is_calendar() {
                        std::hint::cold_path();
                        self.now = state.written_at();
                        continue 'search;
                    }
                    if self.step.verb.needs_room() {
                        used = state.used(limit, self.time_for(limit, state));
                    }
                } else {
                    self.missing |= 1 << position;
                }
                self.has_room &= used.saturating_add(self.need(position, limit)) <= limit.capacity;
            }
            return !self.step.verb.needs_room() || (self.has_room && self.blocked_for(shard) == 0);
        }
    }

    /// The key's slot in a limit, if it has one.
    #[inline(always)]
    fn place(&self, position: usize) -> Option<Place> {
        (self.missing >> position & 1 == 0).then(|| self.places[position])
    }

    #[inline(always)]
    fn set_place(&mut self, position: usize, place: Place) {
        self.places[position] = place;
        self.missing &= !(1 << position);
    }

    #[inline(always)]
    fn blocked_for(&self, shard: &Shard) -> Micros {
        shard.blocked_until(self.key).saturating_sub(self.now)
    }

    #[inline(always)]
    pub(super) fn lacks_slots(&self) -> bool {
        self.missing != 0
    }

    /// Adds the slots that the step records in. Returns a track that is full, if it meets one.
    #[inline(always)]
    pub(super) fn add_slots(&mut self, shard: &mut Shard) -> Option<&'a Arc<Track>> {
        for (position, limit, track) in self.limits() {
            if self.place(position).is_none()
                && matches!(self.step.effect(position, limit), Effect::Record(_))
            {
                let Some((_, place)) = shard.add(track, &{ self.key }, State::new(limit)) else {
                    return Some(track);
                };
                self.set_place(position, place);
                self.added |= 1 << position;
            }
        }
        None
    }

    /// Finds the slots that other steps on its key have added.
    pub(super) fn find_added(&mut self, shard: &Shard) {
        for (position, _, track) in self.limits() {
            if let (None, Some((place, _))) = (self.place(position), shard.find(track.number, &self.key)) {
                self.set_place(position, place);
            }
        }
    }

    /// A track that has no room for the key, if the step is a peek, which is denied where a check would be.
    #[inline(always)]
    pub(super) fn full_track(&self) -> Option<&'a Arc<Track>> {
        for (position, _, track) in self.limits() {
            if self.place(position).is_none() && self.step.verb.needs_room() && !track.has_room(1) {
                return Some(track);
            }
        }
        None
    }

    #[inline(always)]
    fn added_to(&self) -> impl Iterator<Item = &'a Arc<Track>> + use<'a, LIMITS> {
        let added = self.added;
        self.limits().filter(move |(position, ..)| added >> position & 1 == 1).map(|(.., track)| track)
    }

    #[inline(always)]
    pub(super) fn has_added_to(&self, track: &Arc<Track>) -> bool {
        self.added_to().any(|own| Arc::ptr_eq(own, track))
    }

    #[inline(always)]
    pub(super) fn remove_added(&mut self, shard: &mut Shard) {
        let key = self.key;
        for track in self.added_to() {
            shard.remove(track.number, &key, self.clock);
        }
        self.added = 0;
    }

    /// Drops expired keys until `track` has room for `wanted` more, and says whether it has. No lock is held.
    #[inline(always)]
    pub(super) fn make_room(&self, track: &Track, wanted: usize) -> bool {
        self.binding.store.make_room(track, wanted, self.key.hash, self.clock)
    }

    /// Whether waiting could give the step the room that it needs.
    #[inline(always)]
    fn could_fit(&self) -> bool {
        let mut could_fit = true;
        for (position, limit, _) in self.limits() {
            could_fit &= self.need(position, limit) <= limit.capacity;
        }
        could_fit
    }

    /// Starts, imposes or lifts the key's block, as the step says. It fails if the store has no room for one.
    #[inline(always)]
    pub(super) fn change_block(&mut self, shard: &mut Shard) -> bool {
        let key = self.key;
        let length = match self.step.block_effect(&self.binding.policy) {
            BlockEffect::StartIfDenied(length)
                if !self.has_room && self.blocked_for(shard) == 0 && self.could_fit() =>
            {
                length
            }
            BlockEffect::Impose(length) => length.max(self.blocked_for(shard)),
            BlockEffect::Lift => {
                self.given_back = shard.lift_block(&key, self.now).into();
                self.changed_block = self.given_back > 0;
                return true;
            }
            _ => return true,
        };
        self.changed_block = true;
        shard.set_block(self.binding.store.blocks(), &key, self.now + length, self.clock)
    }

    #[inline(always)]
    pub(super) fn carry_out(&mut self, shard: &mut Shard) {
        let key = self.key;
        if self.step.verb.forgets_key() {
            self.given_back |= u64::from(shard.forget(&key, self.clock));
            self.missing = u8::MAX;
        }
        let resets = shard.resets;
        for (position, limit, track) in self.limits() {
            let effect = self.step.effect(position, limit);
            if effect == Effect::Clear {
                self.given_back = shard.forget_in(track.number, &key, self.clock).into();
                self.missing |= 1 << position;
            } else if effect != Effect::Keep
                && let (Some(place), Some(table)) = (self.place(position), shard.table_mut(track.number))
            {
                let now = self.time_for(limit, table.state(place));
                // An earlier step of the list may have read a later time. A receipt must name the one recorded.
                self.now = if limit.is_calendar() { self.now } else { now };
                let expires_sooner = if let Effect::Record(cost) = effect {
                    table.state_mut(place).charge(limit, self.step.charge(now, cost))
                } else {
                    let refunded = refund::apply(table, place, limit, effect, self.step, now, resets);
                    self.given_back = self.given_back.max(refunded);
                    self.refunded |= u8::from(refunded > 0) << position;
                    refunded > 0
                };
                if self.added >> position & 1 == 1 {
                    table.schedule(place);
                } else if expires_sooner {
                    table.schedule(place);
                    track.expect_room();
                }
            }
        }
    }

    /// Tells the journal, if there is one, what the step has changed.
    #[inline(always)]
    pub(super) fn record(&self, shard: &Shard, went_ahead: bool) {
        let Self { binding, step, key, changed_block, added, refunded, .. } = *self;
        if cfg!(feature = "journal")
            && let Some(recording) = &binding.recording
        {
            let done = Done { went_ahead, changed_block, added, refunded };
            record::step(&*recording.recorder, binding, *step, shard, key, done);
        }
    }

    #[inline(always)]
    pub(super) fn decision(&self, shard: &Shard, went_ahead: bool) -> Decision {
        let Binding { policy, scope, .. } = self.binding;
        let outcome = Outcome {
            went_ahead,
            now: self.now,
            scope: *scope,
            mark: shard.resets,
            given_back: self.given_back,
            blocked_for: self.blocked_for(shard),
        };
        let decision = self.step.decision(
            policy,
            #[inline(always)]
            |position| {
                let (limit, track) = (&policy.limits()[position], &self.binding.tracks[position]);
                let need = self.step.need_after(self.need(position, limit), went_ahead);
                match (self.place(position), shard.table(track.number)) {
                    (Some(place), Some(table)) => {
                        let state = table.state(place);
                        state.standing(limit, self.time_for(limit, state), need)
                    }
                    _ => Standing::of_new_key(limit, need),
                }
            },
            outcome,
        );
        if self.is_unstored { decision.unstored() } else { decision }
    }

    /// Drops a few expired keys wherever it added one. This moves slots, so it comes after every use of a place.
    #[inline(always)]
    pub(super) fn sweep(&self, shard: &mut Shard) {
        if self.added == 0 {
            return;
        }
        for (position, _, track) in self.limits() {
            if let (1, Some(table)) = (self.added >> position & 1, shard.table_mut(track.number)) {
                table.sweep_behind_new_key(self.clock);
            }
        }
    }

    /// What is left to do once no lock is held.
    #[inline(always)]
    pub(super) fn finish(&self) {
        let store = &self.binding.store;
        if self.step.verb.outdates_waits() {
            store.lines.wake_first(self.step.key);
        }
        store.tidy(self.clock);
    }
}
