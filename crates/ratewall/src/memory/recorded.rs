//! Steps on a store whose changes are recorded, and what becomes of them while the recorder fails.

use smallvec::SmallVec;

use super::binding::{Binding, Recording};
use super::{shortcut, transaction};
use crate::decision::Verdict;
use crate::step::Step;
use crate::verbs::Verb;
use crate::{Decision, Standing};

#[inline(never)]
pub(super) fn apply(binding: &Binding, recording: &Recording, step: &Step) -> Decision {
    let had_failed = is_unrecorded(binding, step);
    if had_failed && !recording.carries_on {
        return refusal(binding);
    }
    let key = step.key;
    let decision = match step.as_plain_check() {
        Some(cost) => shortcut::check(binding, key, cost, Some(&*recording.recorder)),
        None => transaction::apply(binding, step),
    };
    if had_failed || is_unrecorded(binding, step) { unrecorded(binding, decision) } else { decision }
}

/// The steps are checks and peeks. If one is refused, the others charge nothing.
pub(super) fn apply_all<'a>(
    steps: impl ExactSizeIterator<Item = (&'a Binding, &'a Step)> + Clone,
) -> Vec<Decision> {
    let had_failed: SmallVec<[_; 16]> =
        steps.clone().map(|(binding, step)| is_unrecorded(binding, step)).collect();
    let is_refused =
        steps.clone().zip(&had_failed).any(|((binding, _), &failed)| failed && !binding.carries_on());
    let mut decisions = if is_refused {
        let peeks: Vec<_> =
            steps.clone().map(|(binding, step)| (binding, step.rehearsed().without_block())).collect();
        transaction::apply_all(peeks.iter().map(|(binding, peek)| (*binding, peek)))
    } else {
        transaction::apply_all(steps.clone())
    };
    for ((decision, (binding, step)), had_failed) in decisions.iter_mut().zip(steps).zip(had_failed) {
        if had_failed || is_unrecorded(binding, step) {
            *decision = unrecorded(binding, std::mem::replace(decision, refusal(binding)));
        }
    }
    decisions
}

/// Reading a key's usage promises nothing, so it needs no record.
#[inline]
fn is_unrecorded(binding: &Binding, step: &Step) -> bool {
    binding.recording.as_ref().is_some_and(|recording| recording.recorder.has_failed())
        && step.verb != Verb::Usage
}

#[cold]
fn unrecorded(binding: &Binding, decision: Decision) -> Decision {
    if binding.carries_on() { decision.degraded() } else { refusal(binding) }
}

#[cold]
fn refusal(binding: &Binding) -> Decision {
    let standings = binding.policy.limits().iter().map(|limit| Standing::unused(limit).unstored());
    Decision::refused(standings, Verdict::StoreFull)
}
