//! Steps that one server can apply: putting them into a script call, and making decisions of its answers.

use std::collections::HashSet;

use super::answer::{Answered, failure};
use super::binding::{Binding, Shared, Steps};
use super::call::{Call, IdEffect, Mode, Part, Shape, Turn};
use super::{once, turn};
use crate::effect::{BlockEffect, Effect};
use crate::policy::MAX_LIMITS;
use crate::step::{self, Needs, Outcome, Step};
use crate::verbs::Verb;
use crate::{Decision, Decisions, Error, Limit, Reply};

/// How much of a step one of the script's steps does.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Looks for room, and starts a block if there is none.
    Guard,
    Effects,
    GuardAndEffects,
    Report,
}

/// Which of a call's answers are for a step.
#[derive(Clone, Copy)]
struct Places {
    if_denied: usize,
    if_allowed: usize,
}

pub(super) fn apply(steps: Steps) -> Reply<Decisions> {
    let store = &steps[0].0.store;
    let needs = step::needs(steps.iter().map(|(binding, step)| (&binding.prefix, &binding.policy, step)));
    let mut call = store.start_call();
    let (spending, places) = match &steps[..] {
        [(binding, step)] => add_one(&mut call, binding, step, &needs[0]),
        _ => (None, add_several(&mut call, &steps, &needs)),
    };
    let (clock, answers) = (call.clock, store.send(call));
    Reply::pending(async move {
        let answers = answers.await?;
        if spending.is_some_and(|place: usize| !answers[place].went_ahead) {
            return Ok(once::spent(&steps[0].0));
        }
        // A denial halts the call, so the last step has the verdict.
        let went_ahead = answers.last().is_some_and(|answer| answer.went_ahead);
        let decisions = steps.iter().zip(&needs).zip(places).map(|(((binding, step), needs), places)| {
            let answer = &answers[if went_ahead { places.if_allowed } else { places.if_denied }];
            if went_ahead && binding.store.router.is_redis_cluster() {
                page_long_logs(binding, step, answer);
            }
            decision(binding, step, needs, answer, clock, went_ahead)
        });
        let decisions = Decisions(decisions.collect::<Result<_, _>>()?);
        // Only a damaged value can show room where the script found none, and that must not pass for a charge.
        let is_denied = !went_ahead && steps.iter().any(|(_, step)| step.verb.needs_room());
        if is_denied && decisions.is_allowed() { Err(failure("FOREIGN")) } else { Ok(decisions) }
    })
}

/// Whether the step's id stays unspent if its lease has lapsed.
fn renews_a_slot(binding: &Binding, step: &Step) -> bool {
    step.verb == Verb::Renew && binding.policy.limits().iter().any(Limit::is_concurrent)
}

/// Adds a call's only step. Returns which answer says whether its id was unspent, if it has an id, and which are its own.
fn add_one(call: &mut Call, binding: &Binding, step: &Step, needs: &Needs) -> (Option<usize>, Vec<Places>) {
    let may_lapse = renews_a_slot(binding, step);
    let first_effect = if may_lapse { IdEffect::Keep } else { IdEffect::Spend };
    let key = call.key(binding.key_name(step));
    let spending = step.once.map(|id| once::add(call, binding, step, id, first_effect));
    let place = add(call, key, binding, step, needs, Phase::GuardAndEffects);
    match step.once {
        Some(id) if may_lapse => _ = once::add(call, binding, step, id, IdEffect::Spend),
        None if matches!(step.verb, Verb::Check(_)) && step.waiter.is_none() => {
            let is_simple = matches!(binding.policy.limits(), [limit] if !limit.is_calendar());
            call.set_shape(if is_simple { Shape::SimpleCheck } else { Shape::LoneCheck });
        }
        _ => {}
    }
    (spending, vec![Places { if_denied: place, if_allowed: place }])
}

/// The script writes as it goes, so every step is guarded before any has its effects.
fn add_several(call: &mut Call, steps: &Steps, needs: &[Needs]) -> Vec<Places> {
    steps.iter().for_each(|(binding, step)| _ = call.key(binding.key_name(step)));
    let shares_keys = call.keys.iter().collect::<HashSet<_>>().len() < steps.len();
    let mut add =
        |index: usize, phase| add(call, index, &steps[index].0, &steps[index].1, &needs[index], phase);
    let same = |place| Places { if_denied: place, if_allowed: place };
    // Nothing can deny the call after its last guard, so that step need not wait for its effects.
    let guarded = steps.len() - usize::from(!shares_keys);
    let mut places: Vec<_> = (0..guarded).map(|index| same(add(index, Phase::Guard))).collect();
    places.extend((!shares_keys).then(|| same(add(guarded, Phase::GuardAndEffects))));
    for index in (0..guarded).filter(|&index| !matches!(steps[index].1.verb, Verb::Peek(_))) {
        places[index].if_allowed = add(index, Phase::Effects);
    }
    if shares_keys {
        places = (0..steps.len()).map(|index| same(add(index, Phase::Report))).collect();
    }
    places
}

fn add(call: &mut Call, key: usize, binding: &Binding, step: &Step, needs: &Needs, phase: Phase) -> usize {
    let guards = matches!(phase, Phase::Guard | Phase::GuardAndEffects);
    let has_effects = matches!(phase, Phase::Effects | Phase::GuardAndEffects);
    let mode = match (step.verb, phase) {
        (_, Phase::Report) => Mode::Report,
        (Verb::Reset, _) if has_effects => return call.step(key, Mode::Reset, [], None),
        _ if has_effects && renews_a_slot(binding, step) => Mode::Renew,
        _ => Mode::Ordinary,
    };
    let limits = binding.policy.limits();
    let parts = limits.iter().zip(needs).enumerate().map(|(position, (limit, &need))| Part::Limit {
        limit,
        need: if phase == Phase::Effects { 0 } else { need },
        effect: if has_effects { step.effect(position, limit) } else { Effect::Keep },
        step,
    });
    let could_fit = || limits.iter().zip(needs).all(|(limit, &need)| need <= limit.capacity);
    let (block, lockout) = match step.block_effect(&binding.policy) {
        BlockEffect::StartIfDenied(length) if guards && could_fit() => (None, Some(length)),
        BlockEffect::Impose(length) if has_effects => (Some(Part::Block(length)), None),
        BlockEffect::Lift if has_effects => (Some(Part::Block(0)), None),
        _ => (None, None),
    };
    let turn =
        step.waiter.filter(|_| guards).map(|waiter| Turn { is_needed: true, ..turn::of(binding, waiter) });
    call.step(key, mode, parts.chain(block).chain(turn.map(Part::Turn)), lockout)
}

fn decision(
    binding: &Binding,
    step: &Step,
    needs: &Needs,
    answer: &Answered,
    clock: Option<u64>,
    went_ahead: bool,
) -> Result<Decision, Error> {
    let now = answer.now.or(clock).unwrap_or(answer.server_clock);
    let kept_back =
        step.waiter.filter(|_| !went_ahead).and_then(|waiter| turn::wait(binding, waiter, answer, now));
    let mut standings = arrayvec::ArrayVec::<_, MAX_LIMITS>::new();
    for (limit, &need) in binding.policy.limits().iter().zip(needs) {
        let standing = answer.standing(limit, now, step.need_after(need, went_ahead), need)?;
        standings.push(kept_back.map_or(standing, |wait| standing.withheld_for(wait)));
    }
    // A check that was admitted came before any block that an identical one started.
    let blocked_for =
        if went_ahead && step.verb.needs_room() { 0 } else { answer.blocked_until().saturating_sub(now) };
    let (scope, mark, given_back) = (binding.scope, answer.mark(), answer.given_back);
    let outcome = Outcome { went_ahead, now, scope, mark, given_back, blocked_for };
    Ok(step.decision(&binding.policy, |position| standings[position], outcome))
}

/// On a Cluster, turns the key of a long log into a hash. That is not safe while the key's slot moves, so the call
/// also declares a missing key of that slot, which makes Redis refuse it just then. A later step asks again.
fn page_long_logs(binding: &Binding, step: &Step, answer: &Answered) {
    if binding.policy.limits().iter().any(|limit| answer.has_outgrown_a_string(limit)) {
        let (store, name): (&Shared, _) = (&binding.store, binding.key_name(step));
        let mut call = store.start_call();
        call.key(format!("rw:{{{name}}}"));
        let key = call.key(name);
        call.step(key, Mode::MakeHash, [], None);
        drop(store.send(call));
    }
}
