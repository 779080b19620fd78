//! The public face of the Redis store.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use super::RedisStore;
use super::check::{self, Check};
use super::wire::{self, Digest, Operation, Part};
use crate::algorithm::Verb;
use crate::clock::Clock;
use crate::key::StoredKey;
use crate::wait::TokioAlarm;
use crate::{Algorithm, Decision, Decisions, Error, Key, Limiter, Policy, Receipt, Reply};

/// A rate limiter that keeps its counts in Redis or Valkey, so that many processes share one limit.
///
/// It decides as a [`Limiter`] does, on the server's clock. Each verb is on its way as soon as it is
/// called, in the order of the calls, and its [`Reply`] comes within the store's timeout.
///
/// ```no_run
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), ratewall::Error> {
/// use ratewall::RedisLimiter;
///
/// let limiter = RedisLimiter::connect("redis://127.0.0.1", "api", "100/min".parse()?).await?;
/// if !limiter.check("alice").await?.is_allowed() {
///     println!("slow down");
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RedisLimiter(pub(super) Arc<Plan>);

/// A policy, bound to a name in a store.
pub(super) struct Plan {
    pub(super) store: RedisStore,
    pub(super) prefix: String,
    policy: Policy,
    pub(super) scope: u64,
    /// Tells plans apart within this process.
    pub(super) id: u64,
}

impl RedisLimiter {
    /// Connects with the default settings. Limiters with the same `name` share their counts.
    ///
    /// [`RedisStore`] lists the URLs, has the settings, and lets many limiters share a connection.
    ///
    /// # Errors
    ///
    /// As [`RedisStore::connect`].
    pub async fn connect(url: &str, name: &str, policy: Policy) -> Result<Self, Error> {
        Ok(RedisStore::connect(url).await?.limiter(name, policy))
    }

    pub(super) fn new(store: RedisStore, prefix: String, policy: Policy) -> Self {
        let id = BuildHasherDefault::<DefaultHasher>::new().hash_one((&prefix, &policy));
        Self(Arc::new(Plan { scope: wire::scope(&prefix, &policy), id, store, prefix, policy }))
    }

    /// See [`Limiter::with_policy`].
    #[must_use]
    pub fn with_policy(&self, policy: Policy) -> Self {
        Self::new(self.0.store.clone(), self.0.prefix.clone(), policy)
    }

    /// The policy that it enforces.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// See [`Limiter::check`].
    pub fn check(&self, key: impl Key) -> Reply<Decision> {
        self.check_n(key, 1)
    }

    /// See [`Limiter::check_n`].
    pub fn check_n(&self, key: impl Key, cost: u64) -> Reply<Decision> {
        Check::new(self, Verb::Check, &key, cost).decide()
    }

    /// See [`Limiter::check_all`]. It takes up to 4,096 checks.
    ///
    /// On one server this is one atomic step. Over the keys of a Cluster, or over several
    /// stores, it takes two round trips, and may refund some checks if another is denied.
    pub fn check_all(checks: &[(&Self, &dyn Key, u64)]) -> Reply<Decisions> {
        let checks = checks.iter().map(|&(limiter, key, cost)| Check::new(limiter, Verb::Check, key, cost));
        check::decide_all(checks.collect())
    }

    /// See [`Limiter::peek`].
    pub fn peek(&self, key: impl Key) -> Reply<Decision> {
        self.peek_n(key, 1)
    }

    /// See [`Limiter::peek_n`].
    pub fn peek_n(&self, key: impl Key, cost: u64) -> Reply<Decision> {
        Check::new(self, Verb::Peek, &key, cost).decide()
    }

    /// See [`Limiter::charge`].
    pub fn charge(&self, key: impl Key, cost: u64) -> Reply<Decision> {
        Check::new(self, Verb::Charge, &key, cost).decide()
    }

    /// See [`Limiter::refund`]. The receipt may come from another process's limiter of the same name.
    pub fn refund(&self, receipt: Receipt, amount: u64) -> Reply<u64> {
        let amount = amount.min(receipt.cost);
        if !self.gave(&receipt) || amount == 0 {
            return Reply::ready(Ok(0));
        }
        let refund = Operation::Refund { charged_at: receipt.time, mark: receipt.mark };
        self.give_back(refund, &check::digest_in(&receipt), amount)
    }

    /// See [`Limiter::refill`].
    pub fn refill(&self, key: impl Key, amount: u64) -> Reply<u64> {
        if amount == 0 {
            return Reply::ready(Ok(0));
        }
        self.give_back(Operation::Refill, &wire::digest(&key), amount)
    }

    /// See [`Limiter::reset`]. It forgets the key under every policy of this name.
    pub fn reset(&self, key: impl Key) -> Reply<bool> {
        let answer = self.give_back(Operation::Reset, &wire::digest(&key), 0);
        Reply::pending(async move { Ok(answer.await? > 0) })
    }

    fn give_back(&self, operation: Operation, digest: &Digest, cost: u64) -> Reply<u64> {
        let Plan { store, prefix, policy, .. } = &*self.0;
        let limits = policy.limits().iter();
        let parts = limits
            .filter(|limit| {
                !matches!(operation, Operation::Refill) || limit.algorithm == Algorithm::TokenBucket
            })
            .map(|limit| Part { key: 0, limit, cost, need: 0, stagger: 0 });
        let answer = store.call(operation, vec![wire::key_name(prefix, digest)], parts);
        // Whatever is asked from here on reaches Redis after that call.
        if let Some(cache) = &store.0.deny_cache {
            cache.forget(digest);
        }
        store.0.lines.wake_first(self.line(digest));
        answer
    }

    /// See [`Limiter::wait`]. The order is kept among the waiters of this process.
    ///
    /// Dropping the future while it sleeps charges nothing, but a check that is on its way to Redis goes ahead.
    ///
    /// # Errors
    ///
    /// If Redis cannot decide one of the attempts.
    pub async fn wait(&self, key: impl Key, cost: u64, timeout: Duration) -> Result<Decision, Error> {
        let (check, store) = (Check::new(self, Verb::Check, &key, cost), &self.0.store.0);
        let attempt = |verb| check.with_verb(verb).decide();
        store.lines.wait(self.line(&check.digest), &store.clock, &TokioAlarm, timeout, attempt).await
    }

    fn line(&self, digest: &Digest) -> StoredKey {
        StoredKey::new(&(&self.0.prefix, digest), &[0, 0])
    }

    pub(crate) fn runtime(&self) -> &tokio::runtime::Handle {
        self.0.store.0.router.runtime()
    }

    pub(crate) fn gave(&self, receipt: &Receipt) -> bool {
        receipt.scope == self.0.scope
    }

    /// A limiter with the same policy and kind of clock that counts in this process alone.
    pub(crate) fn in_memory(&self) -> Limiter {
        let (store, mut builder) = (&self.0.store.0, Limiter::builder(self.policy().clone()));
        if let Some(max_keys) = store.max_local_keys {
            builder = builder.max_keys(max_keys);
        }
        match &store.clock {
            Clock::Manual(clock) => builder.clock(clock.clone()).build(),
            Clock::System(_) => builder.build(),
        }
    }
}

impl fmt::Debug for RedisLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Plan { prefix, policy, .. } = &*self.0;
        f.debug_struct("RedisLimiter").field("prefix", prefix).field("policy", policy).finish_non_exhaustive()
    }
}
