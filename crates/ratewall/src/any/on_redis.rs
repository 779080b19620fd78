//! What an [`AnyLimiter`] does around Redis. Its local limiter knows each key by the digest.

use super::{AnyLimiter, OnStoreError};
use crate::algorithm::Verb;
use crate::redis::{self, Check, Digest};
use crate::{Decision, Decisions, Error, ErrorKind, Key, RedisLimiter, Reply};

impl From<RedisLimiter> for AnyLimiter {
    fn from(redis: RedisLimiter) -> Self {
        Self { memory: redis.in_memory(), redis: Some(redis), on_store_error: OnStoreError::default() }
    }
}

impl AnyLimiter {
    pub(super) fn decide_on(
        &self,
        redis: &RedisLimiter,
        verb: Verb,
        key: &dyn Key,
        cost: u64,
    ) -> Reply<Decision> {
        let check = Check::new(redis, verb, key, cost);
        let digest = check.digest;
        let reply = check.decide();
        if self.on_store_error == OnStoreError::Deny {
            return reply;
        }
        let this = self.clone();
        let reply = Reply::pending(async move {
            reply.await.or_else(|error| {
                if this.on_store_error == OnStoreError::Allow {
                    return this.without_store(error);
                }
                let decision = match verb {
                    Verb::Check => this.memory.check_n(digest, cost),
                    Verb::Peek => this.memory.peek_n(digest, cost),
                    Verb::Charge => this.memory.charge(digest, cost),
                };
                this.unless_full(Decision { degraded: true, ..decision })
            })
        });
        // A charge records what has already happened, so callers need not wait for it.
        if verb == Verb::Charge { reply.finished_on(redis.runtime()) } else { reply }
    }

    pub(super) fn refill_on(&self, redis: &RedisLimiter, key: &dyn Key, amount: u64) -> Reply<u64> {
        self.memory.refill(redis::digest(key), amount);
        redis.refill(key, amount)
    }

    pub(super) fn reset_on(&self, redis: &RedisLimiter, key: &dyn Key) -> Reply<bool> {
        self.memory.reset(redis::digest(key));
        redis.reset(key)
    }
}

/// Memory goes first, since it answers at once, and is refunded unless Redis agrees.
pub(super) fn check_all(checks: &[(&AnyLimiter, &dyn Key, u64)]) -> Reply<Decisions> {
    let in_memory: Vec<_> = checks.iter().copied().filter(|(limiter, ..)| limiter.redis.is_none()).collect();
    let local = match AnyLimiter::check_all_in_memory(&in_memory) {
        Ok(local) => local,
        Err(error) => return Reply::ready(Err(error)),
    };
    let verb = if local.is_allowed() { Verb::Check } else { Verb::Peek };
    let (mut on_redis, mut stand_ins) = (Vec::new(), Vec::new());
    for &(limiter, key, cost) in checks {
        if let Some(redis) = &limiter.redis {
            let check = on_redis.push_mut(Check::new(redis, verb, key, cost));
            stand_ins.push((limiter.clone(), check.digest, cost));
        }
    }
    let reply = redis::decide_all(on_redis);
    let limiters: Vec<_> = checks.iter().map(|&(limiter, ..)| limiter.clone()).collect();
    let reply = Reply::pending(async move {
        let shared = reply.await.or_else(|error| without_redis(&stand_ins, verb, error));
        let mut local = local.0;
        if !shared.as_ref().is_ok_and(Decisions::is_allowed) {
            let in_memory = limiters.iter().filter(|limiter| limiter.redis.is_none());
            for (limiter, decision) in in_memory.zip(&mut local) {
                if let Some(receipt) = decision.take_back() {
                    limiter.memory.refund(receipt, u64::MAX);
                }
            }
        }
        Ok(interleave(limiters.iter().map(|limiter| limiter.redis.is_some()), shared?.0, local))
    });
    match checks.iter().find_map(|(limiter, ..)| limiter.redis.as_ref()) {
        Some(redis) if !in_memory.is_empty() => reply.finished_on(redis.runtime()),
        _ => reply,
    }
}

/// Has each limiter's [`OnStoreError`] decide, all or nothing.
fn without_redis(checks: &[(AnyLimiter, Digest, u64)], verb: Verb, error: Error) -> Result<Decisions, Error> {
    // That is the caller's fault, and not the store's.
    if error.kind() == ErrorKind::InvalidRequest {
        return Err(error);
    }
    let is_local = |limiter: &AnyLimiter| limiter.on_store_error == OnStoreError::Local;
    let (mut local, mut others) = (Vec::new(), Vec::new());
    for (limiter, digest, cost) in checks {
        if is_local(limiter) {
            local.push((limiter, digest as &dyn Key, *cost));
        } else {
            others.push(limiter.without_store(error.clone())?);
        }
    }
    let mut decided = match verb {
        Verb::Check => AnyLimiter::check_all_in_memory(&local)?.0,
        _ => local.iter().map(|&(limiter, key, cost)| limiter.memory.peek_n(key, cost)).collect(),
    };
    decided.iter_mut().for_each(|decision| decision.degraded = true);
    Ok(interleave(checks.iter().map(|(limiter, ..)| is_local(limiter)), decided, others))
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
