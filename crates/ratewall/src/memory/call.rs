//! One verb on one key, and the short ways to decide it. The rest go to a transaction.

use arrayvec::ArrayVec;

use super::index::Place;
use super::limiter::Plan;
use super::lock::Guard;
use super::table::{AnyTable, HashedKey, Table};
use super::track::{Shards, Track, shard_of, with_shard};
use super::transaction;
use crate::algorithm::{Charge, State, Usage, Verb};
use crate::clock::Micros;
use crate::decision::Verdict;
use crate::key::{self, StoredKey};
use crate::policy::MAX_LIMITS;
use crate::{Decision, Key, Limit, Receipt, Standing};

/// One verb, for one key of one limiter.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) plan: &'a Plan,
    pub(super) verb: Verb,
    pub(super) cost: u64,
    pub(super) key: StoredKey,
    stagger: u64,
}

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn new(plan: &'a Plan, verb: Verb, key: &(impl Key + ?Sized), cost: u64) -> Self {
        let (verb, cost) = verb.with_cost(cost);
        let stagger = if plan.is_staggered { key::stagger(key) } else { 0 };
        Self { plan, verb, cost, key: plan.store.key(key), stagger }
    }

    #[inline(always)]
    pub(super) fn with_verb(self, verb: Verb) -> Self {
        if self.verb == Verb::Peek { self } else { Self { verb, ..self } }
    }

    #[inline(always)]
    pub(super) fn charge(&self, limit: &Limit, now: Micros) -> Charge {
        Charge { now, cost: self.cost, stagger: if limit.staggered { self.stagger } else { 0 } }
    }

    /// The cost that the figures describe, once this call's own is recorded.
    #[inline(always)]
    pub(super) fn cost_after_recording(&self) -> u64 {
        u64::from(self.verb == Verb::Charge)
    }

    #[inline(always)]
    pub(super) fn receipt(&self, time: Micros, mark: u32) -> Option<Receipt> {
        (self.verb == Verb::Check).then_some(Receipt {
            scope: self.plan.scope,
            key: self.key,
            time,
            cost: self.cost,
            mark,
        })
    }

    /// Makes and decides a check.
    ///
    /// What is inlined here is the commonest case: a known key on the default
    /// algorithm. Every other case leaves by a tail call, which keeps this one
    /// in registers and short enough for the CPU to overlap one check's cache
    /// misses with the next's.
    #[inline(always)]
    pub(super) fn check(plan: &'a Plan, key: &impl Key, cost: u64) -> Decision {
        let (Some((limit, track)), 1..) = (&plan.only, cost) else {
            return Self::new(plan, Verb::Check, key, cost).decide();
        };
        let Shards::StrictWindow(shards) = &track.shards else {
            return Self::new(plan, Verb::Check, key, cost).decide();
        };
        let store = &plan.store;
        let HashedKey { key, hash } = store.hashed(store.key(key));
        let call = || Self { plan, verb: Verb::Check, cost, key, stagger: 0 };
        let Some(mut table) = shards[shard_of(hash)].0.try_lock() else { return call().decide() };
        let Some((place, log)) = table.find_state(&HashedKey { key, hash }) else {
            return call().decide_new_key(table, track, limit, hash, store.clock.now());
        };
        let clock = store.clock.now();
        if !store.wants_tidying(clock)
            && let Some(standing) = log.check_inline(limit, clock, cost)
        {
            let receipt = call().receipt(clock, store.mark()).filter(|_| standing.has_room());
            drop(table);
            return Decision::single(standing, receipt);
        }
        call().decide_known_key(table, limit, place, clock)
    }

    /// Several limits on the default algorithm, for a key that each knows, when no lock is busy.
    /// That needs none of a transaction's bookkeeping, which would double the time.
    #[inline(never)]
    fn decide_in_several(self) -> Decision {
        let (store, limits) = (&self.plan.store, self.plan.policy.limits());
        let (key, mut slots, mut written_at) = (store.hashed(self.key), ArrayVec::<_, MAX_LIMITS>::new(), 0);
        for track in &self.plan.tracks {
            let Shards::StrictWindow(shards) = &track.shards else { break };
            let Some(table) = shards[shard_of(key.hash)].0.try_lock() else { break };
            let Some(place) = table.find(&key) else { break };
            written_at = table.time(Some(place), written_at);
            slots.push((table, place));
        }
        let clock = store.clock.now();
        if slots.len() < limits.len() || self.verb != Verb::Check || store.wants_tidying(clock) {
            slots.clear();
            return self.decide_in_transaction();
        }
        let now = clock.max(written_at);
        let has_room = slots
            .iter()
            .zip(limits)
            .all(|((table, place), limit)| table.has_room(Some(*place), limit, now, self.cost));
        let mut decision = Decision::empty();
        decision.verdict = if has_room { Verdict::Allowed } else { Verdict::Limited };
        decision.receipt = self.receipt(now, store.mark()).filter(|_| has_room);
        for ((table, place), limit) in slots.iter_mut().zip(limits) {
            if has_room {
                table.record(*place, limit, self.charge(limit, now));
            }
            let cost = if has_room { 0 } else { self.cost };
            decision.standings.push(table.state(*place).standing(limit, now, cost));
        }
        decision
    }

    #[inline(never)]
    fn decide_in_transaction(self) -> Decision {
        let mut decision = Decision::empty();
        transaction::decide_all(std::slice::from_ref(&self), std::slice::from_mut(&mut decision));
        decision
    }

    /// Decides this call alone. One limit needs just one lock, whatever its algorithm.
    #[inline(never)]
    pub(super) fn decide(self) -> Decision {
        let Some((limit, track)) = &self.plan.only else { return self.decide_in_several() };
        let key = self.plan.store.hashed(self.key);
        with_shard!(track, shard_of(key.hash), |shard| {
            let table = shard.lock();
            let (found, clock) = (table.find(&key), self.plan.store.clock.now());
            match found {
                Some(place) => self.decide_known_key(table, limit, place, clock),
                None => self.decide_new_key(table, track, limit, key.hash, clock),
            }
        })
    }

    #[inline(never)]
    fn decide_known_key<S: State>(
        self,
        mut table: Guard<'_, Table<S>>,
        limit: &Limit,
        place: Place,
        clock: Micros,
    ) -> Decision {
        let now = table.time(Some(place), clock);
        let (standing, recorded) = table.update(place, |state| self.apply(state, limit, now));
        self.conclude(table, clock, standing, recorded.then_some(now))
    }

    #[inline(never)]
    fn decide_new_key<S: State>(
        self,
        mut table: Guard<'_, Table<S>>,
        track: &Track,
        limit: &Limit,
        hash: u64,
        clock: Micros,
    ) -> Decision {
        let mut state = S::default();
        let (standing, recorded) = self.apply(&mut state, limit, clock);
        if recorded && track.reserve() {
            table.add(&HashedKey { key: self.key, hash }, self.plan.store.mark(), state);
            track.release(table.sweep(clock));
        } else if recorded || !track.has_room(1) {
            drop(table);
            return self.decide_in_transaction();
        }
        self.conclude(table, clock, standing, recorded.then_some(clock))
    }

    /// Carries the verb out on a state, and says whether that recorded anything.
    #[inline(always)]
    fn apply(&self, state: &mut impl State, limit: &Limit, now: Micros) -> (Standing, bool) {
        if self.verb == Verb::Charge || (self.verb == Verb::Check && state.has_room(limit, now, self.cost)) {
            state.record(limit, self.charge(limit, now));
            (state.standing(limit, now, self.cost_after_recording()), true)
        } else {
            (state.standing(limit, now, self.cost), false)
        }
    }

    #[inline(always)]
    fn conclude<T>(
        &self,
        table: Guard<'_, T>,
        clock: Micros,
        standing: Standing,
        recorded_at: Option<Micros>,
    ) -> Decision {
        let mark = self.plan.store.mark();
        drop(table);
        self.plan.store.tidy(clock);
        Decision::single(standing, recorded_at.and_then(|time| self.receipt(time, mark)))
    }
}
