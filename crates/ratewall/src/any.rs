//! A limiter on either store, with a rule for when the store cannot decide.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::decision::Verdict;
use crate::{Decision, Decisions, Error, ErrorKind, Key, Limiter, Policy, Receipt, Standing};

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
/// Its verbs are those of [`Limiter`]. Each starts at once and returns a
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
    memory: Limiter,
    on_store_error: OnStoreError,
}

impl From<Limiter> for AnyLimiter {
    fn from(memory: Limiter) -> Self {
        Self { memory, on_store_error: OnStoreError::default() }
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
        Self { memory: self.memory.with_policy(policy), ..*self }
    }

    /// The policy that it enforces.
    pub fn policy(&self) -> &Policy {
        self.memory.policy()
    }

    /// How many keys it holds in this process.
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
        Reply::ready(self.unless_full(self.memory.check_n(key, cost)))
    }

    /// See [`Limiter::check_all`].
    pub fn check_all(checks: &[(&Self, &dyn Key, u64)]) -> Reply<Decisions> {
        let in_memory: Vec<_> =
            checks.iter().map(|&(limiter, key, cost)| (&limiter.memory, key, cost)).collect();
        let decisions = Limiter::check_all(&in_memory);
        let Some(full) = decisions.iter().position(|decision| decision.verdict == Verdict::StoreFull) else {
            return Reply::ready(Ok(decisions));
        };
        // Nothing was charged. The other checks are still enforced, without this one.
        let mut others = checks.to_vec();
        let stand_in = others.remove(full).0.without_store(store_full());
        Reply::ready(stand_in.and_then(|stand_in| {
            let mut decisions = Self::check_all(&others).now().expect("memory answers at once")?;
            decisions.0.insert(full, stand_in);
            Ok(decisions)
        }))
    }

    /// See [`Limiter::peek_n`].
    pub fn peek_n(&self, key: impl Key, cost: u64) -> Reply<Decision> {
        Reply::ready(self.unless_full(self.memory.peek_n(key, cost)))
    }

    /// See [`Limiter::charge`].
    pub fn charge(&self, key: impl Key, cost: u64) -> Reply<Decision> {
        Reply::ready(self.unless_full(self.memory.charge(key, cost)))
    }

    /// See [`Limiter::refund`].
    pub fn refund(&self, receipt: Receipt, amount: u64) -> Reply<u64> {
        Reply::ready(Ok(self.memory.refund(receipt, amount)))
    }

    /// See [`Limiter::refill`].
    pub fn refill(&self, key: impl Key, amount: u64) -> Reply<u64> {
        Reply::ready(Ok(self.memory.refill(key, amount)))
    }

    /// See [`Limiter::reset`].
    pub fn reset(&self, key: impl Key) -> Reply<bool> {
        Reply::ready(Ok(self.memory.reset(key)))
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

/// The answer to a verb of an [`AnyLimiter`]: a future that borrows nothing.
#[must_use = "a decision limits nothing unless it is acted on"]
pub struct Reply<T>(Option<Result<T, Error>>);

impl<T> Reply<T> {
    #[inline]
    fn ready(result: Result<T, Error>) -> Self {
        Self(Some(result))
    }

    /// The answer without a runtime if it is already there, as it always is on
    /// the memory store. Otherwise the reply comes back, to be awaited.
    #[inline]
    pub fn now(mut self) -> Result<Result<T, Error>, Self> {
        self.0.take().ok_or(self)
    }
}

impl<T: Unpin> Future for Reply<T> {
    type Output = Result<T, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}
