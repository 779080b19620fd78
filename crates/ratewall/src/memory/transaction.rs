//! Deciding and charging under the shards' locks.

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::limiter::Plan;
use super::table::{AnyTable, HashedKey, Place};
use super::track::{Track, shard_of, with_shard};
use crate::algorithm::{Charge, Verb};
use crate::clock::Micros;
use crate::decision::Verdict;
use crate::key::{self, StoredKey};
use crate::policy::MAX_LIMITS;
use crate::{Decision, Key, Limit, Receipt, Standing};

/// One verb, for one key of one limiter.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    plan: &'a Plan,
    verb: Verb,
    cost: u64,
    pub(super) key: StoredKey,
    stagger: u64,
}

impl<'a> Call<'a> {
    #[inline(always)]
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
    fn charge(&self, limit: &Limit, now: Micros) -> Charge {
        Charge { now, cost: self.cost, stagger: if limit.staggered { self.stagger } else { 0 } }
    }

    /// The cost that the figures describe, once this call's own is recorded.
    #[inline(always)]
    fn cost_after_recording(&self) -> u64 {
        u64::from(self.verb == Verb::Charge)
    }

    #[inline(always)]
    fn receipt(&self, time: Micros, mark: u32) -> Option<Receipt> {
        (self.verb == Verb::Check).then_some(Receipt {
            scope: self.plan.scope,
            key: self.key,
            time,
            cost: self.cost,
            mark,
        })
    }

    /// Decides this call alone.
    #[inline(always)]
    pub(super) fn decide(&self) -> Decision {
        if let ([limit], [track]) = (self.plan.policy.limits(), &*self.plan.tracks) {
            let key = self.plan.store.hashed(self.key);
            if let Some(decision) =
                with_shard!(track, shard_of(key.hash), |table| self.decide_in(table, track, limit, &key))
            {
                return decision;
            }
        }
        self.decide_generally()
    }

    #[inline(never)]
    fn decide_generally(&self) -> Decision {
        let mut decision = [Decision::new([])];
        decide_all(std::slice::from_ref(self), &mut decision);
        let [decision] = decision;
        decision
    }

    /// The usual case, compiled for each algorithm: one limit, so one lock. `None` if the track is full.
    #[inline(always)]
    fn decide_in(
        &self,
        table: &Mutex<impl AnyTable>,
        track: &Track,
        limit: &Limit,
        key: &HashedKey,
    ) -> Option<Decision> {
        let store = &self.plan.store;
        let mut table = table.lock();
        let clock = store.clock.now();
        let found = table.find(key);
        let now = table.time(found, clock);
        let goes_ahead = self.verb == Verb::Charge || table.has_room(found, limit, now, self.cost);
        let (standing, receipt) = if goes_ahead && self.verb != Verb::Peek {
            let place = match found {
                Some(place) => place,
                None if track.reserve() => table.insert(key, store.mark()),
                None => return None,
            };
            table.record(place, limit, self.charge(limit, now));
            let standing = table.standing(Some(place), limit, now, self.cost_after_recording());
            if found.is_none() {
                table.schedule(place);
                track.release(table.sweep(clock));
            }
            (standing, self.receipt(now, store.mark()))
        } else if goes_ahead && found.is_none() && !track.has_room(1) {
            return None;
        } else {
            (table.standing(found, limit, now, self.cost), None)
        };
        drop(table);
        track.tidy(clock);
        Some(Decision::single(standing, receipt))
    }
}

/// One limit of one call.
struct Part<'a> {
    call: usize,
    /// The limit's place in its policy.
    position: usize,
    limit: &'a Limit,
    track: &'a Track,
    shard: &'a Mutex<dyn AnyTable>,
    key: HashedKey,
    /// The call's cost, plus those of earlier calls on the same state.
    cost: u64,
    is_repeat: bool,
    /// Which of the transaction's locks is the shard's.
    lock: usize,
    place: Option<Place>,
    was_added: bool,
}

impl Part<'_> {
    fn state_id(&self) -> (usize, StoredKey) {
        (std::ptr::from_ref(self.shard).addr(), self.key.key)
    }

    fn is_new(&self) -> bool {
        self.place.is_none() && !self.is_repeat
    }
}

type Few<T> = SmallVec<[T; MAX_LIMITS]>;

/// Decides the calls all or nothing, into `decisions`, which has an empty one for each.
pub(super) fn decide_all(calls: &[Call<'_>], decisions: &mut [Decision]) {
    let mut parts = Few::new();
    for (index, call) in calls.iter().enumerate() {
        let key = call.plan.store.hashed(call.key);
        for (position, (limit, track)) in call.plan.policy.limits().iter().zip(&call.plan.tracks).enumerate()
        {
            let shard = track.shard(shard_of(key.hash));
            let cost = call.cost;
            parts.push(Part {
                call: index,
                position,
                limit,
                track,
                shard,
                key,
                cost,
                is_repeat: false,
                lock: 0,
                place: None,
                was_added: false,
            });
            decisions[index].standings.push(Standing::unused(limit));
        }
    }
    // Every transaction locks in the order of addresses, so none can deadlock.
    parts.sort_unstable_by_key(|part| (part.state_id(), part.call));
    for index in 1..parts.len() {
        if parts[index].state_id() == parts[index - 1].state_id() {
            parts[index].is_repeat = true;
            parts[index].cost = parts[index].cost.saturating_add(parts[index - 1].cost);
        }
    }
    let clock_of = |part: &Part<'_>| calls[part.call].plan.store.clock.now();
    while let Err(full) = Transaction::begin(calls, &mut parts).settle(decisions) {
        let full = &parts[full];
        let wanted =
            parts.iter().filter(|part| part.is_new() && std::ptr::eq(part.track, full.track)).count();
        if !full.track.make_room(shard_of(full.key.hash), clock_of(full), wanted) {
            decisions[full.call].verdict = Verdict::StoreFull;
            decisions[full.call].standings[full.position].remaining = 0;
            return;
        }
    }
}

/// The parts of some calls, with their shards locked.
struct Transaction<'t, 'a> {
    calls: &'t [Call<'a>],
    parts: &'t mut [Part<'a>],
    tables: Few<MutexGuard<'a, dyn AnyTable>>,
    /// For each call, its store's clock and its key's time.
    times: Few<(Micros, Micros)>,
}

impl<'t, 'a> Transaction<'t, 'a> {
    fn begin(calls: &'t [Call<'a>], parts: &'t mut [Part<'a>]) -> Self {
        let mut tables: Few<MutexGuard<'a, dyn AnyTable>> = Few::new();
        for part in parts.iter_mut() {
            if !tables.last().is_some_and(|last| std::ptr::addr_eq(MutexGuard::mutex(last), part.shard)) {
                tables.push(part.shard.lock());
            }
            part.lock = tables.len() - 1;
            part.place = tables[part.lock].find(&part.key);
        }
        let mut times: Few<_> =
            calls.iter().map(|call| call.plan.store.clock.now()).map(|now| (now, now)).collect();
        for part in parts.iter() {
            times[part.call].1 = tables[part.lock].time(part.place, times[part.call].1);
        }
        Self { calls, parts, tables, times }
    }

    /// Fails, changing nothing, with the part whose track has no room for a new key.
    fn settle(mut self, decisions: &mut [Decision]) -> Result<(), usize> {
        let goes_ahead = self.parts.iter().all(|part| {
            self.calls[part.call].verb == Verb::Charge
                || self.tables[part.lock].has_room(part.place, part.limit, self.times[part.call].1, part.cost)
        });
        let reserved = if goes_ahead { self.reserve() } else { Ok(()) };
        let records = goes_ahead && reserved.is_ok();
        if records {
            self.record();
        }
        for part in self.parts.iter() {
            let (call, now, decision) =
                (&self.calls[part.call], self.times[part.call].1, &mut decisions[part.call]);
            let cost = if records { call.cost_after_recording() } else { part.cost };
            let table = &self.tables[part.lock];
            let standing = table.standing(part.place, part.limit, table.time(part.place, now), cost);
            decision.standings[part.position] = standing;
            if !standing.has_room() && reserved.is_ok() {
                decision.verdict = Verdict::Limited;
            }
            if records {
                decision.receipt = call.receipt(now, call.plan.store.mark());
            }
        }
        self.finish();
        reserved
    }

    /// Claims room for every new key, or for none.
    fn reserve(&self) -> Result<(), usize> {
        let claims = |part: &&Part<'_>| part.is_new() && self.calls[part.call].verb != Verb::Peek;
        for (index, part) in self.parts.iter().enumerate().filter(|(_, part)| part.is_new()) {
            if !if claims(&part) { part.track.reserve() } else { part.track.has_room(1) } {
                self.parts[..index].iter().filter(claims).for_each(|part| part.track.release(1));
                return Err(index);
            }
        }
        Ok(())
    }

    fn record(&mut self) {
        for part in self.parts.iter_mut() {
            let (call, table) = (&self.calls[part.call], &mut self.tables[part.lock]);
            let found = if part.is_repeat { table.find(&part.key) } else { part.place };
            let now = table.time(found, self.times[part.call].1);
            if call.verb != Verb::Peek {
                let place = found.unwrap_or_else(|| table.insert(&part.key, call.plan.store.mark()));
                table.record(place, part.limit, call.charge(part.limit, now));
                part.place = Some(place);
                part.was_added = found.is_none();
                if part.was_added {
                    table.schedule(place);
                }
            }
        }
    }

    fn finish(mut self) {
        for part in self.parts.iter().filter(|part| part.was_added) {
            part.track.release(self.tables[part.lock].sweep(self.times[part.call].0));
        }
        self.tables.clear();
        for part in self.parts.iter() {
            part.track.tidy(self.times[part.call].0);
        }
    }
}
