//! What an [`AnyLimiter`](crate::AnyLimiter) does around Redis.

use super::stores::{OnStoreError, Stores, apply_all_in_memory};
use crate::step::Step;
use crate::verbs::Verb;
use crate::{Decision, Decisions, Error, ErrorKind, RedisLimiter, Reply};

pub(super) fn apply(stores: &Stores, redis: &RedisLimiter, step: Step) -> Reply<Decision> {
    // Memory also answers that another server's local receipt is spent.
    if !redis.gave(&step) && (stores.memory.gave(&step) || step.once.is_some()) {
        return Reply::ready(stores.apply_in_memory(step));
    }
    let is_local = stores.on_store_error == OnStoreError::Local;
    // A refill that was made locally must not be an error, since each retry would make it again.
    let is_refill = matches!(step.verb, Verb::Refill(_) | Verb::RefundOldest(_));
    let falls_back = step.verb.is_request() || (is_local && is_refill);
    // What is done to a key by hand also holds in the next outage.
    if is_local && !falls_back && step.claim.is_none() && step.verb != Verb::Usage {
        let _ = stores.memory.apply(step);
    }
    let reply = redis.apply(step);
    if stores.on_store_error == OnStoreError::Deny || !falls_back {
        return reply;
    }
    let steps = [(stores.clone(), step)];
    let reply = Reply::pending(async move {
        reply.await.or_else(|error| Ok(without_redis(&steps, &error)?.0.swap_remove(0)))
    });
    // A charge records what has already happened, so callers need not wait for it.
    if matches!(step.verb, Verb::Charge(_)) { reply.if_dropped(redis.runtime(), drop) } else { reply }
}

/// Memory goes first, since it answers at once, and is refunded unless Redis agrees.
pub(super) fn apply_all(steps: &[(&Stores, Step)]) -> Reply<Decisions> {
    let in_memory: Vec<_> = steps.iter().copied().filter(|(stores, _)| stores.redis.is_none()).collect();
    let mut local = match apply_all_in_memory(&in_memory) {
        Ok(local) => local,
        Err(error) => return Reply::ready(Err(error)),
    };
    let (mut on_redis, mut stand_ins) = (Vec::new(), Vec::new());
    for &(stores, step) in steps {
        if let Some(redis) = &stores.redis {
            let step = if local.is_allowed() { step } else { step.rehearsed() };
            on_redis.push((redis, step));
            stand_ins.push((stores.clone(), step));
        }
    }
    let reply = RedisLimiter::apply_all(&on_redis);
    let is_on_redis: Vec<_> = steps.iter().map(|(stores, _)| stores.redis.is_some()).collect();
    let memories: Vec<_> = in_memory.iter().map(|(stores, _)| stores.memory.clone()).collect();
    let reply = Reply::pending(async move {
        let shared = reply.await.or_else(|error| without_redis(&stand_ins, &error));
        if !shared.as_ref().is_ok_and(Decisions::is_allowed) {
            for (memory, decision) in memories.iter().zip(&mut local.0) {
                if let Some(refund) = Step::undoing(decision) {
                    *decision = memory.apply(refund);
                }
            }
        }
        Ok(interleave(is_on_redis.into_iter(), shared?.0, local.0))
    });
    match on_redis.first() {
        Some((redis, _)) if !in_memory.is_empty() => reply.if_dropped(redis.runtime(), drop),
        _ => reply,
    }
}

/// Has each limiter's [`OnStoreError`] decide, all or nothing.
fn without_redis(steps: &[(Stores, Step)], error: &Error) -> Result<Decisions, Error> {
    // That is the caller's fault, and not the store's.
    if error.kind() == ErrorKind::InvalidRequest {
        return Err(error.clone());
    }
    let is_local = |stores: &Stores| stores.on_store_error == OnStoreError::Local;
    let (mut local, mut others) = (Vec::new(), Vec::new());
    for (stores, step) in steps {
        if is_local(stores) {
            local.push((stores, *step));
        } else {
            others.push(stores.without_store(step, error.clone())?);
        }
    }
    let local = apply_all_in_memory(&local)?.into_iter().map(Decision::degraded).collect();
    Ok(interleave(steps.iter().map(|(stores, _)| is_local(stores)), local, others))
}

fn interleave(
    takes_first: impl Iterator<Item = bool>,
    first: Vec<Decision>,
    second: Vec<Decision>,
) -> Decisions {
    let (mut first, mut second) = (first.into_iter(), second.into_iter());
    Decisions(
        takes_first.filter_map(|is_first| if is_first { first.next() } else { second.next() }).collect(),
    )
}
