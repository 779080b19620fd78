//! The public face of either store.

#[cfg(feature = "tokio")]
use std::time::Duration;

use smallvec::SmallVec;

#[cfg(feature = "redis")]
use super::on_redis;
use super::stores::{OnStoreError, Stores, apply_all_in_memory};
use crate::step::Step;
use crate::verbs::{Verb, verbs};
#[cfg(feature = "tokio")]
use crate::wait::{self, TokioAlarm};
use crate::wait::{Waitable, WaitingRoom};
use crate::{Decision, Decisions, Key, Limiter, Policy, Reply};

/// A limiter on either store, for code that should not care which.
///
/// Its verbs are those of [`Limiter`]. Each starts at once and returns a [`Reply`]. Where the store
/// cannot decide a check, peek or charge, [`OnStoreError`] does, so a full store is an error or a
/// degraded decision, never a denial.
///
/// In a `check_all` over both stores, the checks in memory are charged first, and refunded unless
/// Redis agrees. If any check on Redis fails, each of those falls to its limiter's [`OnStoreError`].
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), ratewall::Error> {
/// use ratewall::{AnyLimiter, Limiter, OnStoreError};
///
/// let full = Limiter::builder("10/min".parse()?).max_keys(0).build();
/// let limiter = AnyLimiter::from(full);
/// assert!(limiter.check("alice").await.is_err());
/// assert!(limiter.on_store_error(OnStoreError::Allow).check("alice").await?.is_degraded());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct AnyLimiter(Stores);

verbs!(AnyLimiter, Reply);

impl From<Limiter> for AnyLimiter {
    fn from(memory: Limiter) -> Self {
        Self(Stores {
            memory,
            #[cfg(feature = "redis")]
            redis: None,
            on_store_error: OnStoreError::default(),
        })
    }
}

#[cfg(feature = "redis")]
impl From<crate::RedisLimiter> for AnyLimiter {
    fn from(redis: crate::RedisLimiter) -> Self {
        Self(Stores {
            memory: redis.in_memory(),
            redis: Some(redis),
            on_store_error: OnStoreError::default(),
        })
    }
}

impl AnyLimiter {
    /// Sets what happens when the store cannot decide.
    #[must_use]
    pub fn on_store_error(self, on_store_error: OnStoreError) -> Self {
        let memory = self.0.memory.carrying_on(on_store_error == OnStoreError::Local);
        Self(Stores {
            memory,
            #[cfg(feature = "redis")]
            redis: self.0.redis,
            on_store_error,
        })
    }

    /// See [`Limiter::with_policy`].
    #[must_use]
    pub fn with_policy(&self, policy: Policy) -> Self {
        Self(Stores {
            #[cfg(feature = "redis")]
            redis: self.0.redis.as_ref().map(|redis| redis.with_policy(policy.clone())),
            memory: self.0.memory.with_policy(policy),
            ..self.0
        })
    }

    /// The policy that it enforces.
    #[inline]
    pub fn policy(&self) -> &Policy {
        self.0.memory.policy()
    }

    /// How many keys it holds in this process. Those in Redis are not counted.
    pub fn key_count(&self) -> usize {
        self.0.memory.key_count()
    }

    /// See [`Limiter::wait`].
    ///
    /// # Errors
    ///
    /// If the store cannot decide one of the attempts, and [`OnStoreError`] does not.
    #[cfg(feature = "tokio")]
    pub async fn wait(&self, key: impl Key, cost: u64, timeout: Duration) -> Result<Decision, crate::Error> {
        wait::one(self, self.step(&key, Verb::Check(cost)), &TokioAlarm, timeout).await
    }

    /// Its store, if that is the memory store. A step that is applied there directly ignores [`OnStoreError`].
    #[cfg(any(feature = "tower", feature = "actix"))]
    #[inline]
    pub(crate) fn in_memory(&self) -> Option<&Limiter> {
        #[cfg(feature = "redis")]
        if self.0.redis.is_some() {
            return None;
        }
        Some(&self.0.memory)
    }

    /// Hands the answer to `then`, with nobody to await it: at once if it is there, or else on the store's runtime.
    #[cfg(any(feature = "tower", feature = "actix"))]
    pub(crate) fn when_answered<T: Send + Sync + Unpin + 'static>(
        &self,
        reply: Reply<T>,
        then: impl FnOnce(Result<T, crate::Error>) + Send + Sync + 'static,
    ) {
        match reply.now() {
            Ok(answer) => then(answer),
            #[cfg(feature = "redis")]
            Err(reply) if let Some(redis) = &self.0.redis => drop(reply.if_dropped(redis.runtime(), then)),
            Err(_) => unreachable!("the memory store answers at once"),
        }
    }

    fn answer<T: Unpin + 'static>(
        &self,
        step: Step,
        read: impl FnOnce(Decision) -> T + Send + Sync + 'static,
    ) -> Reply<T> {
        self.apply(step).map(read)
    }
}

/// What the `ratewall` program builds its protocols on.
#[doc(hidden)]
impl AnyLimiter {
    /// A verb on a key, for this limiter or one made from it by `with_policy`.
    #[inline]
    pub fn step(&self, key: &(impl Key + ?Sized), verb: Verb) -> Step {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.0.redis {
            return redis.step(key, verb);
        }
        self.0.memory.step(key, verb)
    }

    /// Starts one step.
    #[inline(always)]
    pub fn apply(&self, step: Step) -> Reply<Decision> {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.0.redis {
            return on_redis::apply(&self.0, redis, step);
        }
        Reply::ready(self.0.apply_in_memory(step))
    }

    /// [`apply`](Self::apply) for a limiter that is not on Redis, with no [`Reply`] to move the decision through.
    #[inline(always)]
    pub fn apply_in_memory(&self, step: &Step) -> Result<Decision, crate::Error> {
        let decision = self.0.memory.apply_stored(step);
        if decision.is_store_full() { self.0.without_store(step, self.0.refusal()) } else { Ok(decision) }
    }

    /// Starts some checks and peeks, all or nothing.
    pub fn apply_all(steps: &[(&Self, Step)]) -> Reply<Decisions> {
        Self::apply_each(steps.iter().map(|(limiter, step)| (*limiter, step)))
    }

    /// [`apply_all`](Self::apply_all) for steps that are not in one slice.
    pub fn apply_each<'a>(steps: impl Iterator<Item = (&'a Self, &'a Step)>) -> Reply<Decisions> {
        let steps: SmallVec<[_; 16]> = steps.collect();
        if let [(limiter, step)] = steps[..] {
            return limiter.apply(*step).map(|decision| Decisions(vec![decision]));
        }
        let steps = steps.iter().map(|&(limiter, step)| (&limiter.0, step));
        #[cfg(feature = "redis")]
        if steps.clone().any(|(stores, _)| stores.redis.is_some()) {
            return on_redis::apply_all(&steps.map(|(stores, step)| (stores, *step)).collect::<Vec<_>>());
        }
        Reply::ready(apply_all_in_memory(&steps.collect::<SmallVec<[_; 16]>>()))
    }

    /// [`wait`](Self::wait) for some checks, all or nothing.
    #[cfg(feature = "tokio")]
    pub async fn wait_all(checks: &[(&Self, Step)], timeout: Duration) -> Result<Decisions, crate::Error> {
        wait::all(checks, &TokioAlarm, timeout).await
    }

    /// Overlaps the cache misses of steps that will soon be applied in memory.
    #[inline]
    pub fn prefetch<'a>(steps: impl Iterator<Item = (&'a Self, &'a Step)>) {
        Limiter::prefetch(steps.map(|(limiter, step)| (&limiter.0.memory, step)));
    }

    /// See [`Limiter::drop_expired`].
    pub fn drop_expired(&self) {
        self.0.memory.drop_expired();
    }
}

impl Waitable for AnyLimiter {
    fn waiting_room(&self) -> WaitingRoom<'_> {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.0.redis {
            return redis.waiting_room();
        }
        self.0.memory.waiting_room()
    }

    fn attempt(steps: &[(&Self, Step)]) -> Reply<Decisions> {
        Self::apply_all(steps)
    }

    #[cfg(feature = "redis")]
    fn store_runtime(&self) -> Option<&tokio::runtime::Handle> {
        self.0.redis.as_ref().map(crate::RedisLimiter::runtime)
    }

    #[cfg(feature = "redis")]
    fn claim_turn(&self, check: &Step, sleep: Option<crate::clock::Micros>) {
        self.0.redis.iter().for_each(|redis| redis.claim_turn(check, sleep));
    }
}
