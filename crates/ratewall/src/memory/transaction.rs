//! Deciding several limits and keys at once, all or nothing.

use smallvec::SmallVec;

use super::call::Call;
use super::lock::{Guard, Lock};
use super::table::{AnyTable, HashedKey, Place};
use super::track::{Track, shard_of};
use crate::algorithm::Verb;
use crate::clock::Micros;
use crate::decision::Verdict;
use crate::key::StoredKey;
use crate::policy::MAX_LIMITS;
use crate::{Decision, Limit, Standing};

/// One limit of one call.
struct Part<'a> {
    call: usize,
    /// The limit's place in its policy.
    position: usize,
    limit: &'a Limit,
    track: &'a Track,
    shard: &'a Lock<dyn AnyTable>,
    key: HashedKey,
    /// The call's cost, plus those of earlier calls on the same state.
    cost: u64,
    /// Whether an earlier call is on the same state.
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
    tables: Few<Guard<'a, dyn AnyTable>>,
    /// For each call, its store's clock and its key's time.
    times: Few<(Micros, Micros)>,
}

impl<'t, 'a> Transaction<'t, 'a> {
    fn begin(calls: &'t [Call<'a>], parts: &'t mut [Part<'a>]) -> Self {
        let mut tables: Few<Guard<'a, dyn AnyTable>> = Few::new();
        let mut last_locked = None;
        for part in parts.iter_mut() {
            if last_locked.replace(part.state_id().0) != Some(part.state_id().0) {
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
        let Some(full) = self.parts.iter().position(|part| part.is_new() && !part.track.reserve()) else {
            return Ok(());
        };
        self.parts[..full].iter().filter(|part| part.is_new()).for_each(|part| part.track.release(1));
        Err(full)
    }

    fn record(&mut self) {
        for part in self.parts.iter_mut().filter(|part| self.calls[part.call].verb != Verb::Peek) {
            let (call, table) = (&self.calls[part.call], &mut self.tables[part.lock]);
            let found = if part.is_repeat { table.find(&part.key) } else { part.place };
            let charge = call.charge(part.limit, table.time(found, self.times[part.call].1));
            part.was_added = found.is_none();
            part.place = found.inspect(|&place| table.record(place, part.limit, charge));
            part.place
                .get_or_insert_with(|| table.insert(&part.key, call.plan.store.mark(), part.limit, charge));
        }
        // These are peeks at new keys, which need their room only if another call added them.
        for part in self.parts.iter_mut().filter(|part| part.place.is_none()) {
            part.place = self.tables[part.lock].find(&part.key);
            part.track.release(part.is_new().into());
        }
    }

    fn finish(mut self) {
        for part in self.parts.iter().filter(|part| part.was_added) {
            part.track.release(self.tables[part.lock].sweep(self.times[part.call].0));
        }
        self.tables.clear();
        for (call, (clock, _)) in self.calls.iter().zip(self.times) {
            call.plan.store.tidy(clock);
        }
    }
}
