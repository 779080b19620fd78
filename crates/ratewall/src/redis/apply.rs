//! The Redis store's one operation: apply some steps, all or nothing.
//! That takes one script call if one server can do it, and otherwise two rounds.

use std::sync::Arc;

use super::binding::{Binding, Steps};
use super::deny_cache::Asked;
use super::two_rounds::{self, destination};
use super::{once, one_call};
use crate::step::Step;
use crate::{Decision, Decisions, Error, ErrorKind, Reply};

/// Lua can pass about 8,000 keys to a command, and a batch holds other calls too.
const MAX_STEPS: usize = 4096;

pub(super) fn apply_one(binding: &Arc<Binding>, step: Step) -> Reply<Decision> {
    let step = binding.honour(step).unwrap_or(step.void());
    apply(vec![(binding.clone(), step)]).map(|mut decisions| decisions.0.swap_remove(0))
}

pub(super) fn apply(steps: Steps) -> Reply<Decisions> {
    let Some((binding, first)) = steps.first() else { return Reply::ready(Ok(Decisions(Vec::new()))) };
    if steps.len() > MAX_STEPS {
        let message = format!("one call to Redis holds at most {MAX_STEPS} checks, not {}", steps.len());
        return Reply::ready(Err(Error::new(ErrorKind::InvalidRequest, message)));
    }
    let (store, first) = (binding.store.clone(), *first);
    let is_one_store = steps.iter().all(|(binding, _)| Arc::ptr_eq(&binding.store, &store));
    let asked = |(binding, step): &(Arc<Binding>, Step)| Asked::of(binding.id, &binding.policy, step);
    let cache = store.deny_cache.as_ref().filter(|_| is_one_store);
    let reply = match cache.and_then(|cache| Some((cache, steps.iter().map(asked).collect::<Option<_>>()?))) {
        Some((cache, checks)) => cache.clone().decide(checks, || send(steps)),
        None => send(steps),
    };
    if first.verb.outdates_waits() {
        store.expect_room(first.key);
    }
    reply
}

fn send(steps: Steps) -> Reply<Decisions> {
    match &steps[..] {
        [(binding, step @ Step { once: Some(id), .. })] if binding.store.router.is_sharded() => {
            once::in_two_rounds(binding.clone(), *step, *id, || one_call::apply(steps))
        }
        [first, rest @ ..] if rest.iter().any(|step| destination(step) != destination(first)) => {
            two_rounds::apply(steps)
        }
        _ => one_call::apply(steps),
    }
}
