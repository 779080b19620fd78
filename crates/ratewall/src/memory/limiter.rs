//! The public face of the memory store.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::binding::{Binding, Recording};
use super::store::{Store, random};
use super::{recorded, shortcut, transaction};
use crate::clock::Clock;
use crate::step::Step;
use crate::verbs::{Verb, verbs};
use crate::wait::{self, Alarm, Waitable, WaitingRoom};
use crate::{Decision, Decisions, Error, Key, ManualClock, Policy, Reply};

pub(crate) const DEFAULT_MAX_KEYS: usize = 10_000_000;

/// A rate limiter that keeps its counts in this process.
///
/// Clones share the counts. It needs no runtime and no upkeep: idle keys go
/// away by themselves, a few at a time, as other keys are checked.
///
/// ```
/// use ratewall::Limiter;
///
/// let limiter = Limiter::new("2/min".parse()?);
/// assert!(limiter.check("alice").is_allowed());
/// assert!(limiter.check("alice").is_allowed());
/// assert!(!limiter.check("alice").is_allowed());
/// assert!(limiter.check("bob").is_allowed());
/// # Ok::<(), ratewall::Error>(())
/// ```
#[derive(Clone)]
pub struct Limiter(Arc<Binding>);

/// The memory store answers at once.
type AtOnce<T> = T;

verbs!(Limiter, AtOnce);

impl Limiter {
    /// A limiter on the system's clock, for up to 10 million keys.
    pub fn new(policy: Policy) -> Self {
        Self::builder(policy).build()
    }

    /// Starts a limiter with another clock or cap on keys.
    pub fn builder(policy: Policy) -> LimiterBuilder {
        LimiterBuilder { policy, max_keys: DEFAULT_MAX_KEYS, clock: None }
    }

    /// A limiter with another policy on the same store, such as a customer's plan.
    ///
    /// A key keeps its usage in each limit that has the same algorithm and
    /// window, whatever the count. This allocates, so keep one for each plan.
    ///
    /// ```
    /// use ratewall::{Limit, Limiter};
    ///
    /// let free = Limiter::new(Limit::per_minute(10).into());
    /// let paid = free.with_policy(Limit::per_minute(100).into());
    /// assert_eq!(free.check_n("alice", 10).remaining(), 0);
    /// assert_eq!(paid.check("alice").remaining(), 89);
    /// ```
    #[must_use]
    pub fn with_policy(&self, policy: Policy) -> Self {
        Self::bound(Binding::new(self.0.store.clone(), policy, self.0.recording.clone()))
    }

    pub(super) fn bound(binding: Binding) -> Self {
        Self(Arc::new(binding))
    }

    /// Sets whether it goes on deciding in memory while its journal, if it has one, fails.
    pub(crate) fn carrying_on(self, carries_on: bool) -> Self {
        let Binding { store, policy, recording: Some(recording), .. } = &*self.0 else { return self };
        let recording = Recording { carries_on, ..recording.clone() };
        Self::bound(Binding::new(store.clone(), policy.clone(), Some(recording)))
    }

    /// The failure of its journal, if that is why it refuses steps.
    pub(crate) fn refusing_for(&self) -> Option<Error> {
        self.0.recording.as_ref().filter(|recording| !recording.carries_on)?.recorder.failure()
    }

    /// The policy that it enforces.
    #[inline]
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    #[inline]
    pub(crate) fn step(&self, key: &(impl Key + ?Sized), verb: Verb) -> Step {
        Step::new(self.0.store.key(key), verb).staggered_by(key, self.0.is_staggered)
    }

    #[inline(always)]
    pub(crate) fn apply(&self, step: Step) -> Decision {
        if cfg!(feature = "journal")
            && let Some(recording) = &self.0.recording
        {
            // A copy, so that without a journal the step stays in registers.
            return recorded::apply(&self.0, recording, &{ step });
        }
        match step.as_plain_check() {
            Some(cost) => shortcut::check(&self.0, step.key, cost, None),
            None => transaction::apply(&self.0, &{ step }),
        }
    }

    /// [`apply`](Self::apply) for a step that is already in memory.
    #[inline(always)]
    pub(crate) fn apply_stored(&self, step: &Step) -> Decision {
        match &self.0.recording {
            Some(recording) if cfg!(feature = "journal") => recorded::apply(&self.0, recording, step),
            _ => self.apply(*step),
        }
    }

    /// The steps are checks and peeks.
    pub(crate) fn apply_all(steps: &[(&Self, Step)]) -> Decisions {
        Self::apply_each(steps.iter().map(|(limiter, step)| (*limiter, step)))
    }

    pub(crate) fn apply_each<'a>(
        mut steps: impl ExactSizeIterator<Item = (&'a Self, &'a Step)> + Clone,
    ) -> Decisions {
        Decisions(match steps.len() {
            1 => steps.by_ref().map(|(limiter, step)| limiter.apply(*step)).collect(),
            _ if steps.clone().any(|(limiter, _)| limiter.0.recording.is_some()) => {
                recorded::apply_all(steps.map(|(limiter, step)| (&*limiter.0, step)))
            }
            _ => transaction::apply_all(steps.map(|(limiter, step)| (&*limiter.0, step))),
        })
    }

    fn answer<T>(&self, step: Step, read: impl FnOnce(Decision) -> T) -> T {
        read(self.apply(step))
    }

    /// Whether the step has no receipt, or one that this limiter honours.
    #[cfg(feature = "redis")]
    pub(crate) fn gave(&self, step: &Step) -> bool {
        self.0.honour(*step).is_some()
    }

    /// Starts to bring the steps' states into the CPU's cache.
    #[inline]
    pub(crate) fn prefetch<'a>(steps: impl Iterator<Item = (&'a Self, &'a Step)>) {
        super::prefetch::prefetch(steps.map(|(limiter, step)| (&*limiter.0, step)));
    }

    /// Sleeps until a request of `cost` is allowed, and charges it then.
    ///
    /// It returns a denial as soon as the wait is known to be longer than
    /// `timeout`; `Duration::MAX` sets no deadline. Those who wait for one key under one policy
    /// go first come, first served, and dropping the future charges nothing.
    /// It needs a Tokio runtime with time enabled.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// use ratewall::{Limit, Limiter};
    /// use std::time::Duration;
    ///
    /// let limiter = Limiter::new(Limit::per_second(100).into());
    /// assert!(limiter.wait("upstream", 1, Duration::from_secs(5)).await.is_allowed());
    /// # }
    /// ```
    #[cfg(feature = "tokio")]
    pub async fn wait(&self, key: impl Key, cost: u64, timeout: Duration) -> Decision {
        self.wait_with(&wait::TokioAlarm, self.step(&key, Verb::Check(cost)), timeout).await
    }

    /// Blocks the thread until a request of `cost` is allowed, and charges it then.
    ///
    /// It returns a denial as soon as the wait is known to be longer than
    /// `timeout`; `Duration::MAX` sets no deadline. Those who wait for one key under one policy
    /// go first come, first served.
    ///
    /// ```
    /// use ratewall::Limiter;
    /// use std::time::Duration;
    ///
    /// let limiter = Limiter::new("1/10ms".parse()?);
    /// for _ in 0..3 {
    ///     assert!(limiter.wait_blocking("upstream", 1, Duration::MAX).is_allowed());
    /// }
    /// # Ok::<(), ratewall::Error>(())
    /// ```
    pub fn wait_blocking(&self, key: impl Key, cost: u64, timeout: Duration) -> Decision {
        let alarm = wait::ThreadAlarm::default();
        alarm.block_on(self.wait_with(&alarm, self.step(&key, Verb::Check(cost)), timeout))
    }

    async fn wait_with(&self, alarm: &impl Alarm, step: Step, timeout: Duration) -> Decision {
        wait::one(self, step, alarm, timeout).await.expect("the memory store cannot fail")
    }

    /// Drops every expired key now. They also go by themselves, but only while other keys are checked.
    #[doc(hidden)]
    pub fn drop_expired(&self) {
        self.0.store.drop_expired();
    }

    /// How many keys the store holds, counting expired ones that it has yet to drop.
    pub fn key_count(&self) -> usize {
        self.0.store.key_counts().into_iter().max().unwrap_or(0)
    }

    /// The bytes that the keys in use and their states take, without the index and
    /// spare room. This visits every key.
    #[doc(hidden)]
    pub fn state_bytes(&self) -> usize {
        self.0.store.state_bytes()
    }
}

impl Waitable for Limiter {
    fn waiting_room(&self) -> WaitingRoom<'_> {
        let Binding { policy, scope, store, .. } = &*self.0;
        WaitingRoom { policy, scope: *scope, lines: &store.lines, clock: &store.clock, is_shared: false }
    }

    fn attempt(steps: &[(&Self, Step)]) -> Reply<Decisions> {
        Reply::ready(Ok(Self::apply_all(steps)))
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("policy", self.policy()).finish_non_exhaustive()
    }
}

/// Sets up a [`Limiter`].
///
/// ```
/// use ratewall::{Denial, Limit, Limiter};
///
/// let limiter = Limiter::builder(Limit::per_minute(10).into()).max_keys(1).build();
/// assert!(limiter.check("alice").is_allowed());
/// assert_eq!(limiter.check("bob").denial(), Some(Denial::StoreFull));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LimiterBuilder {
    policy: Policy,
    max_keys: usize,
    clock: Option<ManualClock>,
}

impl LimiterBuilder {
    /// The most keys to hold for each limit; 10 million unless set, and at most 2^32 − 1.
    ///
    /// When that many are in use, they carry on and a new key is denied, so a
    /// flood of new keys never restores anyone's quota.
    pub fn max_keys(self, max_keys: usize) -> Self {
        Self { max_keys, ..self }
    }

    /// Reads the time from `clock` and not from the system.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Makes the limiter, with a store of its own.
    pub fn build(self) -> Limiter {
        let clock = self.clock.map_or_else(Clock::system, Clock::Manual);
        let store = Store::new(clock, self.max_keys, [random(), random()]);
        Limiter::bound(Binding::new(Arc::new(store), self.policy, None))
    }
}
