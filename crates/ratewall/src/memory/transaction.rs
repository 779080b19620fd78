//! The memory store's one operation: apply some steps, all or nothing.
//!
//! One step and several differ only in how their shards are locked.

use std::sync::Arc;

use smallvec::SmallVec;

use super::binding::Binding;
use super::lock::Guard;
use super::shard::Shard;
use super::track::Track;
use super::visit::Visit;
use crate::decision::Verdict;
use crate::policy::MAX_LIMITS;
use crate::step::{self, Step};
use crate::verbs::Verb;
use crate::{Decision, Standing};

type Few<T> = SmallVec<[T; 10]>;

/// A step cannot go ahead, because a track has no room for the new keys that the steps want in it.
struct NoRoom<'a> {
    visit: usize,
    track: &'a Arc<Track>,
    wanted: usize,
}

#[inline(never)]
pub(super) fn apply(binding: &Binding, step: &Step) -> Decision {
    let is_own = step.is_for(binding.scope);
    let Some(id) = step.once else {
        return if is_own { apply_one(binding, step) } else { apply_with_other_receipt(binding, *step) };
    };
    let (store, lifespan) = (&binding.store, step.lifespan(&binding.policy));
    let (mut spent, now) = (store.spent.lock(), store.clock.now());
    // Another store's receipt can do nothing here, and must not seem to have.
    if spent.is_spent(id, lifespan, now) || !is_own {
        return Decision::refused(binding.policy.limits().iter().map(Standing::unused), Verdict::Spent);
    }
    let decision = apply_one(binding, step);
    if !decision.is_store_full() && (step.verb != Verb::Renew || decision.has_receipt()) {
        spent.insert(id, lifespan, now);
    }
    decision
}

#[cold]
fn apply_with_other_receipt(binding: &Binding, step: Step) -> Decision {
    apply_one(binding, &binding.honour(step).unwrap_or(step.void()))
}

#[inline(never)]
fn apply_one(binding: &Binding, step: &Step) -> Decision {
    if binding.tracks.len() == 1 { alone::<1>(binding, step) } else { alone::<MAX_LIMITS>(binding, step) }
}

#[inline(always)]
fn alone<const LIMITS: usize>(binding: &Binding, step: &Step) -> Decision {
    run(
        &mut [Visit::<LIMITS>::new(binding, step, &mut [0; LIMITS])],
        false,
        #[inline(always)]
        |visits| [visits[0].shard.lock()],
        #[inline(always)]
        |visits, shards, went_ahead| visits[0].decision(&shards[0], went_ahead),
    )
}

/// Steps on one key are applied in the order given.
pub(super) fn apply_all<'a>(
    steps: impl ExactSizeIterator<Item = (&'a Binding, &'a Step)> + Clone,
) -> Vec<Decision> {
    if steps.clone().all(|(binding, _)| binding.tracks.len() == 1) {
        together::<1>(steps)
    } else {
        together::<MAX_LIMITS>(steps)
    }
}

fn together<'a, const LIMITS: usize>(
    steps: impl ExactSizeIterator<Item = (&'a Binding, &'a Step)>,
) -> Vec<Decision> {
    let needs;
    // Each list is filled where it lies, since returning one copies all its room.
    let (mut places, mut visits, mut by_key, mut shards) = (Few::new(), Few::new(), Few::new(), Few::new());
    (0..steps.len()).for_each(|_| places.push([0; LIMITS]));
    for (index, ((binding, step), places)) in steps.zip(&mut places).enumerate() {
        let visit = Visit::new(binding, step, places);
        by_key.push((visit.key_id(), index));
        visits.push(visit);
    }
    let visits = &mut visits[..];
    // Locks are taken in the order of their addresses, so no two transactions can deadlock.
    by_key.sort_unstable();
    for sharing in by_key.chunk_by(|(one, _), (next, _)| one.0 == next.0) {
        sharing.iter().for_each(|&(_, index)| visits[index].lock = shards.len());
        shards.push(visits[sharing[0].1].shard);
    }
    let has_repeats = by_key.array_windows().any(|[one, next]| one.0 == next.0);
    if has_repeats {
        let steps = visits.iter().map(|visit| (visit.key_id().0, &visit.binding.policy, visit.step));
        needs = step::needs(steps);
        visits.iter_mut().zip(&needs).for_each(|(visit, needs)| visit.needs = Some(needs));
    }
    let lock = |_: &[_]| {
        let mut locks = Few::new();
        for shard in &shards {
            locks.push(shard.lock());
        }
        locks
    };
    run(visits, has_repeats, lock, |visits, shards, went_ahead| {
        let mut decisions = Vec::with_capacity(visits.len());
        for visit in visits {
            decisions.push(visit.decision(&shards[visit.lock], went_ahead));
        }
        decisions
    })
}

/// Locks the shards, admits the steps, and has `describe` read the result before it unlocks them.
/// `has_repeats` says whether any key has more than one step.
///
/// The loops here and in [`Visit`] are plain ones, since a closure that is not inlined keeps a visit out of registers.
#[inline(always)]
fn run<'a, const LIMITS: usize, Locks: AsMut<[Guard<'a, Shard>]>, T>(
    visits: &mut [Visit<'a, LIMITS>],
    has_repeats: bool,
    lock: impl Fn(&[Visit<'a, LIMITS>]) -> Locks,
    describe: impl FnOnce(&[Visit<'a, LIMITS>], &[Guard<'a, Shard>], bool) -> T,
) -> T {
    let mut may_make_room = true;
    let (mut locks, went_ahead) = loop {
        let mut locks = lock(visits);
        match admit(visits, has_repeats, locks.as_mut()) {
            Ok(went_ahead) => break (locks, went_ahead),
            Err(NoRoom { visit, track, wanted }) if may_make_room => {
                drop(locks);
                may_make_room = visits[visit].make_room(track, wanted);
            }
            Err(NoRoom { visit, .. }) => {
                visits[visit].is_unstored = true;
                break (locks, false);
            }
        }
    };
    let described = describe(visits, locks.as_mut(), went_ahead);
    for visit in visits.iter() {
        visit.sweep(&mut locks.as_mut()[visit.lock]);
    }
    drop(locks);
    for visit in visits.iter() {
        visit.finish();
    }
    described
}

/// Decides whether the steps go ahead, and carries them out if they do. If not, it may start blocks.
#[inline(always)]
fn admit<'a, const LIMITS: usize>(
    visits: &mut [Visit<'a, LIMITS>],
    has_repeats: bool,
    shards: &mut [Guard<'a, Shard>],
) -> Result<bool, NoRoom<'a>> {
    let (mut goes_ahead, mut lacks_slots) = (true, false);
    for visit in visits.iter_mut() {
        goes_ahead &= visit.look(&shards[visit.lock]);
        lacks_slots |= visit.lacks_slots();
    }
    if goes_ahead && lacks_slots {
        add_slots(visits, has_repeats, shards)?;
    }
    for (index, visit) in visits.iter_mut().enumerate() {
        let shard = &mut shards[visit.lock];
        // A block that a denial starts is only an extra, so the denial stands without it.
        if !visit.change_block(shard) && goes_ahead {
            return Err(NoRoom { visit: index, track: visit.binding.store.blocks(), wanted: 1 });
        }
        if goes_ahead {
            visit.carry_out(shard);
        }
        visit.record(shard, goes_ahead);
    }
    Ok(goes_ahead)
}

/// Gives every key the slots that its step records in, or gives none.
#[inline(always)]
fn add_slots<'a, const LIMITS: usize>(
    visits: &mut [Visit<'a, LIMITS>],
    has_repeats: bool,
    shards: &mut [Guard<'a, Shard>],
) -> Result<(), NoRoom<'a>> {
    let mut full = None;
    'adding: {
        for (index, visit) in visits.iter_mut().enumerate() {
            if has_repeats {
                visit.find_added(&shards[visit.lock]);
            }
            if let Some(track) = visit.add_slots(&mut shards[visit.lock]) {
                full = Some((index, track));
                break 'adding;
            }
        }
        for (index, visit) in visits.iter_mut().enumerate() {
            if has_repeats {
                visit.find_added(&shards[visit.lock]);
            }
            full = full.or(visit.full_track().map(|track| (index, track)));
        }
    }
    let Some((visit, track)) = full else { return Ok(()) };
    std::hint::cold_path();
    let mut wanted = 1;
    for visit in visits.iter_mut().rev() {
        wanted += usize::from(visit.has_added_to(track));
        visit.remove_added(&mut shards[visit.lock]);
    }
    for visit in visits.iter_mut() {
        visit.look(&shards[visit.lock]);
    }
    Err(NoRoom { visit, track, wanted })
}
