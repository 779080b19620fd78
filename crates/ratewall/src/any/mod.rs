//! A limiter on either store, with a rule for when the store cannot decide.

#[cfg(feature = "redis")]
mod on_redis;

#[cfg(feature = "redis")]
use crate::algorithm::Verb;
use crate::decision::Verdict;
use crate::{Decision, Decisions, Error, ErrorKind, Key, Limiter, Policy, Receipt, Reply, Standing};

/// What an [`AnyLimiter`] does when its store fails, is too slow or is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnStoreError {
    /// Return the error, which HTTP answers with 503. Only this keeps the limit exactly.
    #[default]
    Deny,
    /// Enforce the policy in this process alone, so up to the limit more can
    /// pass through each instance. On the memory store this is `Deny`.
    Local,
    /// Let the request through uncounted.
    Allow,
}

/// A limiter on either store, for code that should not care which.
///
/// Its verbs are those of [`Limiter`], but for `wait`. Each starts at once and returns a
/// [`Reply`]. Where the store cannot decide, [`OnStoreError`] does, so a full
/// store is an error or a degraded decision, never a denial.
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
pub struct AnyLimiter {
    /// The store, or beside Redis, what [`OnStoreError::Local`] falls back on.
    memory: Limiter,
    #[cfg(feature = "redis")]
    redis: Option<crate::RedisLimiter>,
    on_store_error: OnStoreError,
}

impl From<Limiter> for AnyLimiter {
    fn from(memory: Limiter) -> Self {
        Self {
            memory,
            #[cfg(feature = "redis")]
            redis: None,
            on_store_error: OnStoreError::default(),
        }
    }
}

impl AnyLimiter {
    /// Sets what happens when the store cannot decide.
    #[must_use]
    pub fn on_store_error(self, on_store_error: OnStoreError) -> Self {
        Self { on_store_error, ..self }
    }

    /// See [`Limiter::with_policy`].
    #[must_use]
    pub fn with_policy(&self, policy: Policy) -> Self {
        Self {
            #[cfg(feature = "redis")]
            redis: self.redis.as_ref().map(|redis| redis.with_policy(policy.clone())),
            memory: self.memory.with_policy(policy),
            ..*self
        }
    }

    /// The policy that it enforces.
    pub fn policy(&self) -> &Policy {
        self.memory.policy()
    }

    /// How many keys it holds in this process. Those in Redis are not counted.
    pub fn key_count(&self) -> usize {
        self.memory.key_count()
    }

    /// See [`Limiter::check`].
    #[inline]
    pub fn check(&self, key: impl Key) -> Reply<Decision> {
        self.check_n(key, 1)
    }

    /// See [`Limiter::check_n`].
    #[inline]
    pub fn check_n(&self, key: impl Key, cost: u64) -> Reply<Decision> {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            return self.decide_on(redis, Verb::Check, &key, cost);
        }
        Reply::ready(self.unless_full(self.memory.check_n(key, cost)))
    }

    /// See [`Limiter::check_all`].
    ///
    /// Beside checks on Redis, those in memory are charged first and refunded unless Redis agrees.
    /// If any check on Redis fails, each of them falls to its limiter's [`OnStoreError`].
    pub fn check_all(checks: &[(&Self, &dyn Key, u64)]) -> Reply<Decisions> {
        #[cfg(feature = "redis")]
        if checks.iter().any(|(limiter, ..)| limiter.redis.is_some()) {
            return on_redis::check_all(checks);
        }
        Reply::ready(Self::check_all_in_memory(checks))
    }

    fn check_all_in_memory(checks: &[(&Self, &dyn Key, u64)]) -> Result<Decisions, Error> {
        let in_memory: Vec<_> =
            checks.iter().map(|&(limiter, key, cost)| (&limiter.memory, key, cost)).collect();
        let decisions = Limiter::check_all(&in_memory);
        let Some(full) = decisions.iter().position(|decision| decision.verdict == Verdict::StoreFull) else {
            return Ok(decisions);
        };
        // Nothing was charged. The other checks are still enforced, without this one.
        let mut others = checks.to_vec();
        let stand_in = others.remove(full).0.without_store(store_full())?;
        let mut decisions = Self::check_all_in_memory(&others)?;
        decisions.0.insert(full, stand_in);
        Ok(decisions)
    }

    /// See [`Limiter::peek`].
    pub fn peek(&self, key: impl Key) -> Reply<Decision> {
        self.peek_n(key, 1)
    }

    /// See [`Limiter::peek_n`].
    pub fn peek_n(&self, key: impl Key, cost: u64) -> Reply<Decision> {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            return self.decide_on(redis, Verb::Peek, &key, cost);
        }
        Reply::ready(self.unless_full(self.memory.peek_n(key, cost)))
    }

    /// See [`Limiter::charge`].
    pub fn charge(&self, key: impl Key, cost: u64) -> Reply<Decision> {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            return self.decide_on(redis, Verb::Charge, &key, cost);
        }
        Reply::ready(self.unless_full(self.memory.charge(key, cost)))
    }

    /// See [`Limiter::refund`].
    pub fn refund(&self, receipt: Receipt, amount: u64) -> Reply<u64> {
        #[cfg(feature = "redis")]
        if let Some(redis) = self.redis.as_ref().filter(|redis| redis.gave(&receipt)) {
            return redis.refund(receipt, amount);
        }
        Reply::ready(Ok(self.memory.refund(receipt, amount)))
    }

    /// See [`Limiter::refill`].
    pub fn refill(&self, key: impl Key, amount: u64) -> Reply<u64> {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            return self.refill_on(redis, &key, amount);
        }
        Reply::ready(Ok(self.memory.refill(key, amount)))
    }

    /// See [`Limiter::reset`].
    pub fn reset(&self, key: impl Key) -> Reply<bool> {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            return self.reset_on(redis, &key);
        }
        Reply::ready(Ok(self.memory.reset(key)))
    }

    /// The limiter that decides, if the store is memory.
    #[cfg(feature = "tower")]
    #[inline]
    pub(crate) fn in_memory(&self) -> Option<&Limiter> {
        #[cfg(feature = "redis")]
        if self.redis.is_some() {
            return None;
        }
        Some(&self.memory)
    }

    #[inline]
    fn unless_full(&self, decision: Decision) -> Result<Decision, Error> {
        if decision.verdict == Verdict::StoreFull { self.without_store(store_full()) } else { Ok(decision) }
    }

    #[cold]
    fn without_store(&self, error: Error) -> Result<Decision, Error> {
        if self.on_store_error != OnStoreError::Allow {
            return Err(error);
        }
        Ok(Decision { degraded: true, ..Decision::new(self.policy().limits().iter().map(Standing::unused)) })
    }
}

fn store_full() -> Error {
    Error::new(ErrorKind::StoreFull, "the store is full of keys that are still in use; raise max_keys")
}
