//! The public face of the Redis store.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::binding::Binding;
use super::{apply, names, turn};
use crate::clock::{Clock, Micros};
use crate::step::Step;
use crate::verbs::{Verb, verbs};
use crate::wait::{self, TokioAlarm, Waitable, WaitingRoom};
use crate::{Decision, Decisions, Error, Key, Limit, Limiter, Policy, Reply};

/// A rate limiter that keeps its counts in Redis or Valkey, so that many processes share one limit.
///
/// It decides as a [`Limiter`] does, on the server's clock. Each verb is on its way as soon as it is
/// called, in the order of the calls, and its [`Reply`] comes within the store's timeout. A receipt
/// may come from another process's limiter of the same name.
///
/// `check_all` takes up to 4,096 checks. On one server it is one atomic step. Over the keys of a Cluster,
/// or over several stores, it takes two round trips, and may refund some checks if another is denied.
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
pub struct RedisLimiter(Arc<Binding>);

verbs!(RedisLimiter, Reply);

impl RedisLimiter {
    pub(super) fn of(binding: Binding) -> Self {
        Self(Arc::new(binding))
    }

    /// See [`Limiter::with_policy`].
    #[must_use]
    pub fn with_policy(&self, policy: Policy) -> Self {
        Self::of(self.0.with_policy(policy))
    }

    /// The policy that it enforces.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    pub(crate) fn step(&self, key: &(impl Key + ?Sized), verb: Verb) -> Step {
        let is_staggered = self.policy().limits().iter().any(Limit::is_staggered);
        Step::new(names::stored_key(key), verb).staggered_by(key, is_staggered)
    }

    pub(crate) fn apply(&self, step: Step) -> Reply<Decision> {
        apply::apply_one(&self.0, step)
    }

    /// Several steps must all be checks or peeks.
    pub(crate) fn apply_all(steps: &[(&Self, Step)]) -> Reply<Decisions> {
        apply::apply(steps.iter().map(|(limiter, step)| (limiter.0.clone(), *step)).collect())
    }

    fn answer<T: Unpin + 'static>(
        &self,
        step: Step,
        read: impl FnOnce(Decision) -> T + Send + Sync + 'static,
    ) -> Reply<T> {
        self.apply(step).map(read)
    }

    /// See [`Limiter::wait`]. The order is kept among the waiters of this process.
    ///
    /// Dropping the future charges nothing: a check that is on its way to Redis is refunded.
    ///
    /// # Errors
    ///
    /// If Redis cannot decide one of the attempts.
    pub async fn wait(&self, key: impl Key, cost: u64, timeout: Duration) -> Result<Decision, Error> {
        wait::one(self, self.step(&key, Verb::Check(cost)), &TokioAlarm, timeout).await
    }

    pub(crate) fn runtime(&self) -> &tokio::runtime::Handle {
        self.0.store.router.runtime()
    }

    /// Whether the step has no receipt, or one that this limiter honours.
    pub(crate) fn gave(&self, step: &Step) -> bool {
        self.0.honour(*step).is_some()
    }

    /// A limiter with the same policy and kind of clock that counts in this process alone.
    pub(crate) fn in_memory(&self) -> Limiter {
        let (store, mut builder) = (&self.0.store, Limiter::builder(self.policy().clone()));
        if let Some(max_keys) = store.max_local_keys {
            builder = builder.max_keys(max_keys);
        }
        match &store.clock {
            Clock::Manual(clock) => builder.clock(clock.clone()).build(),
            Clock::System(_) => builder.build(),
        }
    }
}

impl Waitable for RedisLimiter {
    fn waiting_room(&self) -> WaitingRoom<'_> {
        let Binding { policy, scope, store, .. } = &*self.0;
        WaitingRoom { policy, scope: *scope, lines: &store.lines, clock: &store.clock, is_shared: true }
    }

    fn attempt(steps: &[(&Self, Step)]) -> Reply<Decisions> {
        Self::apply_all(steps)
    }

    fn store_runtime(&self) -> Option<&tokio::runtime::Handle> {
        Some(self.runtime())
    }

    fn claim_turn(&self, check: &Step, sleep: Option<Micros>) {
        turn::claim(&self.0, check, sleep);
    }
}

impl fmt::Debug for RedisLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Binding { prefix, policy, .. } = &*self.0;
        f.debug_struct("RedisLimiter").field("prefix", prefix).field("policy", policy).finish_non_exhaustive()
    }
}
