//! Deciding several limits and keys at once, all or nothing.

use smallvec::SmallVec;

use super::call::Call;
use super::index::Place;
use super::lock::{Guard, Lock};
use super::table::{AnyTable, HashedKey};
use super::track::{Track, shard_of};
use crate::algorithm::Verb;
use crate::clock::Micros;
use crate::decision::Verdict;
use crate::key::StoredKey;
use crate::policy::MAX_LIMITS;
use crate::{Decision, Limit, Standing};

/// One limit of one call.
struct Part<'a> {
    call: &'a Call<'a>,
    /// The call's place among the calls, and the limit's in its policy.
    number: usize,
    position: usize,
    limit: &'a Limit,
    track: &'a Track,
    shard: &'a Lock<dyn AnyTable>,
    hash: u64,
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
    fn key(&self) -> HashedKey {
        HashedKey { key: self.call.key, hash: self.hash }
    }

    fn state_id(&self) -> (usize, StoredKey) {
        (std::ptr::from_ref(self.shard).addr(), self.call.key)
    }

    fn is_new(&self) -> bool {
        self.place.is_none() && !self.is_repeat
    }
}

type Few<T> = SmallVec<[T; MAX_LIMITS]>;
type Tables<'a> = Few<Guard<'a, dyn AnyTable>>;

/// Decides the calls all or nothing, into `decisions`, which has an empty one for each.
pub(super) fn decide_all<'a>(calls: &'a [Call<'a>], decisions: &mut [Decision]) {
    let (mut parts, mut tables, mut times) = (Few::new(), Tables::new(), Few::new());
    for (number, (call, decision)) in calls.iter().zip(&mut *decisions).enumerate() {
        let (hash, cost) = (call.plan.store.hashed(call.key).hash, call.cost);
        for (position, (limit, track)) in call.plan.policy.limits().iter().zip(&call.plan.tracks).enumerate()
        {
            let shard = track.shard(shard_of(hash));
            let (is_repeat, lock, place, was_added) = (false, parts.len(), None, false);
            parts.push(Part {
                call,
                number,
                position,
                limit,
                track,
                shard,
                hash,
                cost,
                is_repeat,
                lock,
                place,
                was_added,
            });
            decision.standings.push(Standing::unused(limit));
        }
    }
    let parts = parts.as_mut_slice();
    // Locks that are all free can be taken in any order, and no two are then for one state.
    if !parts.iter().all(|part| part.shard.try_lock().map(|table| tables.push(table)).is_some()) {
        tables.clear();
        lock_in_order(parts, &mut tables);
    }
    loop {
        for call in calls {
            let clock = call.plan.store.clock.now();
            times.push(Times { clock, key: clock });
        }
        let outcome = Transaction { parts, tables: &mut tables, times: &mut times }.settle(decisions);
        tables.clear();
        let Err(full) = outcome else { break };
        let full = &parts[full];
        let wanted =
            parts.iter().filter(|part| part.is_new() && std::ptr::eq(part.track, full.track)).count();
        if !full.track.make_room(shard_of(full.hash), times[full.number].clock, wanted) {
            decisions[full.number].verdict = Verdict::StoreFull;
            decisions[full.number].standings[full.position].remaining = 0;
            break;
        }
        times.clear();
        lock_in_order(parts, &mut tables);
    }
    for (call, times) in calls.iter().zip(&times) {
        call.plan.store.tidy(times.clock);
    }
}

/// Whoever waits for locks takes them in the order of their addresses, so none can deadlock.
#[cold]
fn lock_in_order<'a>(parts: &mut [Part<'a>], tables: &mut Tables<'a>) {
    parts.sort_unstable_by_key(|part| (part.state_id(), part.number));
    let (mut last_state, mut last_cost) = (None, 0);
    for part in parts {
        let state = part.state_id();
        if last_state.is_none_or(|(shard, _)| shard != state.0) {
            tables.push(part.shard.lock());
        }
        part.lock = tables.len() - 1;
        part.is_repeat = last_state == Some(state);
        part.cost = part.call.cost.saturating_add(if part.is_repeat { last_cost } else { 0 });
        (last_state, last_cost) = (Some(state), part.cost);
    }
}

/// The time of one call: by its store's clock, and for its key, whose time never runs backwards.
struct Times {
    clock: Micros,
    key: Micros,
}

/// The parts of some calls, with their shards locked.
struct Transaction<'t, 'a> {
    parts: &'t mut [Part<'a>],
    tables: &'t mut [Guard<'a, dyn AnyTable>],
    times: &'t mut [Times],
}

impl Transaction<'_, '_> {
    /// Fails, changing nothing, with the part whose track has no room for a new key.
    #[inline]
    fn settle(mut self, decisions: &mut [Decision]) -> Result<(), usize> {
        for part in self.parts.iter_mut() {
            let (table, time) = (&self.tables[part.lock], &mut self.times[part.number].key);
            part.place = table.find(&part.key());
            *time = table.time(part.place, *time);
        }
        let goes_ahead = self.parts.iter().all(|part| {
            part.call.verb == Verb::Charge
                || self.tables[part.lock].has_room(
                    part.place,
                    part.limit,
                    self.times[part.number].key,
                    part.cost,
                )
        });
        let reserved = if goes_ahead { self.reserve() } else { Ok(()) };
        let records = goes_ahead && reserved.is_ok();
        if records {
            self.record();
        }
        for part in self.parts.iter() {
            let (now, decision) = (self.times[part.number].key, &mut decisions[part.number]);
            let cost = if records { part.call.cost_after_recording() } else { part.cost };
            let standing = &mut decision.standings[part.position];
            self.tables[part.lock].describe(part.place, part.limit, now, cost, standing);
            if !standing.has_room() && reserved.is_ok() {
                decision.verdict = Verdict::Limited;
            }
            if records && part.position == 0 {
                decision.receipt = part.call.receipt(now, part.call.plan.store.mark());
            }
        }
        for part in self.parts.iter().filter(|part| part.was_added) {
            part.track.release(self.tables[part.lock].sweep(self.times[part.number].clock));
        }
        reserved
    }

    /// Claims room for every new key, or for none.
    #[inline]
    fn reserve(&self) -> Result<(), usize> {
        let Some(full) = self.parts.iter().position(|part| part.is_new() && !part.track.reserve()) else {
            return Ok(());
        };
        self.parts[..full].iter().filter(|part| part.is_new()).for_each(|part| part.track.release(1));
        Err(full)
    }

    #[inline]
    fn record(&mut self) {
        for part in self.parts.iter_mut().filter(|part| part.call.verb != Verb::Peek) {
            let (table, mut now) = (&mut self.tables[part.lock], self.times[part.number].key);
            if part.is_repeat {
                part.place = table.find(&part.key());
                now = table.time(part.place, now);
            }
            let charge = part.call.charge(part.limit, now);
            match part.place {
                Some(place) => table.record(place, part.limit, charge),
                None => {
                    part.place =
                        Some(table.insert(&part.key(), part.call.plan.store.mark(), part.limit, charge));
                    part.was_added = true;
                }
            }
        }
        // These are peeks at new keys, which need their room only if another call added them.
        for part in self.parts.iter_mut().filter(|part| part.place.is_none()) {
            part.place = self.tables[part.lock].find(&part.key());
            part.track.release(part.is_new().into());
        }
    }
}
