//! The public face of the memory store.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::call::Call;
use super::store::Store;
use super::track::Track;
use super::transaction;
use crate::algorithm::Verb;
use crate::clock::Clock;
use crate::wait::{self, Alarm};
use crate::{Algorithm, Decision, Decisions, Key, Limit, ManualClock, Policy, Receipt};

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
pub struct Limiter(Arc<Plan>);

/// A policy, bound to the tracks of a store.
pub(super) struct Plan {
    pub(super) policy: Policy,
    /// One for each limit.
    pub(super) tracks: Box<[Arc<Track>]>,
    /// The limit and its track if there is just one, a step nearer to hand.
    pub(super) only: Option<(Limit, Arc<Track>)>,
    pub(super) store: Arc<Store>,
    pub(super) scope: u64,
    pub(super) is_staggered: bool,
}

impl Limiter {
    /// A limiter on the system's clock, for up to 10 million keys.
    pub fn new(policy: Policy) -> Self {
        Self::builder(policy).build()
    }

    /// Starts a limiter with another clock or cap on keys.
    pub fn builder(policy: Policy) -> LimiterBuilder {
        LimiterBuilder { policy, max_keys: 10_000_000, clock: None }
    }

    fn on(store: Arc<Store>, policy: Policy) -> Self {
        let tracks: Box<[_]> = policy.limits().iter().map(|limit| store.track(limit.track())).collect();
        Self(Arc::new(Plan {
            only: (tracks.len() == 1).then(|| (policy.limits()[0], tracks[0].clone())),
            tracks,
            scope: store.scope(&policy),
            is_staggered: policy.limits().iter().any(|limit| limit.staggered),
            policy,
            store,
        }))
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
        Self::on(self.0.store.clone(), policy)
    }

    /// The policy that it enforces.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// Decides a request that costs 1, and charges it if it is allowed.
    #[inline]
    pub fn check(&self, key: impl Key) -> Decision {
        Call::check(&self.0, &key, 1)
    }

    /// Decides a request that costs `cost`, and charges it if it is allowed.
    /// A cost of 0 is a [`peek`](Self::peek).
    #[inline]
    pub fn check_n(&self, key: impl Key, cost: u64) -> Decision {
        Call::check(&self.0, &key, cost)
    }

    /// Checks several keys, of any limiters, and charges all of them or none.
    /// Each check is a limiter, a key and a cost.
    ///
    /// ```
    /// use ratewall::{Limit, Limiter};
    ///
    /// let site = Limiter::new(Limit::per_minute(100).into());
    /// let users = Limiter::new(Limit::per_minute(1).into());
    /// let check = || Limiter::check_all(&[(&site, &(), 1), (&users, &"alice", 1)]);
    /// assert!(check().is_allowed());
    /// assert!(!check().is_allowed());
    /// assert_eq!(site.peek(()).remaining(), 99);
    /// ```
    pub fn check_all(checks: &[(&Self, &dyn Key, u64)]) -> Decisions {
        let calls: smallvec::SmallVec<[_; 4]> = checks
            .iter()
            .map(|&(limiter, key, cost)| Call::new(&limiter.0, Verb::Check, key, cost))
            .collect();
        if let [call] = calls.as_slice() {
            return Decisions(vec![call.decide()]);
        }
        let mut decisions: Vec<_> = calls.iter().map(|_| Decision::empty()).collect();
        transaction::decide_all(&calls, &mut decisions);
        Decisions(decisions)
    }

    /// Says whether a [`check`](Self::check) would pass. It charges nothing and adds no key.
    pub fn peek(&self, key: impl Key) -> Decision {
        self.peek_n(key, 1)
    }

    /// Says whether a [`check_n`](Self::check_n) would pass. It charges nothing and adds no key.
    pub fn peek_n(&self, key: impl Key, cost: u64) -> Decision {
        Call::new(&self.0, Verb::Peek, &key, cost).decide()
    }

    /// Records a cost that is known only afterwards, even past the limit. Later checks wait it out.
    ///
    /// It returns what a [`peek`](Self::peek) would say next. The cost went
    /// unrecorded only if that is [`Denial::StoreFull`](crate::Denial::StoreFull).
    ///
    /// ```
    /// use ratewall::{Limit, Limiter};
    ///
    /// let tokens = Limiter::new(Limit::per_minute(1000).into());
    /// assert!(!tokens.charge("alice", 1500).is_allowed());
    /// assert!(!tokens.check("alice").is_allowed());
    /// ```
    pub fn charge(&self, key: impl Key, cost: u64) -> Decision {
        Call::new(&self.0, Verb::Charge, &key, cost).decide()
    }

    /// Gives back up to `amount` of the charge that `receipt` is for, and returns how much that was.
    ///
    /// A limit gives nothing back once the charge has left its window, the key
    /// has been reset, or its bucket has been full since.
    pub fn refund(&self, receipt: Receipt, amount: u64) -> u64 {
        if receipt.scope != self.0.scope {
            return 0;
        }
        self.give_back(receipt.key, Some(&receipt), amount.min(receipt.cost))
    }

    /// Puts up to `amount` tokens back in the key's token buckets, with no
    /// receipt, and returns how many that was. Other algorithms are left alone:
    /// their promise depends on *which* charge is taken back.
    pub fn refill(&self, key: impl Key, amount: u64) -> u64 {
        self.give_back(self.0.store.key(&key), None, amount)
    }

    fn give_back(&self, key: crate::key::StoredKey, receipt: Option<&Receipt>, amount: u64) -> u64 {
        let Plan { policy, tracks, store, .. } = &*self.0;
        let limits = policy.limits().iter().zip(tracks);
        let refunded = limits
            .filter(|(limit, _)| {
                amount > 0 && (receipt.is_some() || limit.algorithm == Algorithm::TokenBucket)
            })
            .map(|(limit, track)| store.refund(track, limit, key, receipt, amount))
            .max();
        store.lines.wake_first(key);
        refunded.unwrap_or(0)
    }

    /// Forgets a key, under every policy that shares this store. Says whether the store knew it.
    pub fn reset(&self, key: impl Key) -> bool {
        self.0.store.reset(self.0.store.key(&key))
    }

    /// Sleeps until a request of `cost` is allowed, and charges it then.
    ///
    /// It returns a denial as soon as the wait is known to be longer than
    /// `timeout`; `Duration::MAX` sets no deadline. Those who wait for one key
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
        self.wait_with(&wait::TokioAlarm, Call::new(&self.0, Verb::Check, &key, cost), timeout).await
    }

    /// Blocks the thread until a request of `cost` is allowed, and charges it then.
    ///
    /// It returns a denial as soon as the wait is known to be longer than
    /// `timeout`; `Duration::MAX` sets no deadline. Those who wait for one key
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
        alarm.block_on(self.wait_with(&alarm, Call::new(&self.0, Verb::Check, &key, cost), timeout))
    }

    async fn wait_with(&self, alarm: &impl Alarm, call: Call<'_>, timeout: Duration) -> Decision {
        let store = &self.0.store;
        let attempt = |verb| std::future::ready(Ok::<_, Infallible>(call.with_verb(verb).decide()));
        let Ok(decision) = store.lines.wait(call.key, &store.clock, alarm, timeout, attempt).await;
        decision
    }

    /// How many keys the store holds, counting expired ones that it has yet to drop.
    pub fn key_count(&self) -> usize {
        self.0.store.key_count()
    }

    /// The bytes that the keys in use and their states take, without the index and
    /// spare room. This visits every key.
    pub fn state_bytes(&self) -> usize {
        self.0.store.state_bytes()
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
        Self { max_keys: max_keys.min(u32::MAX as usize), ..self }
    }

    /// Reads the time from `clock` and not from the system.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Makes the limiter, with a store of its own.
    pub fn build(self) -> Limiter {
        let clock = self.clock.map_or_else(Clock::system, Clock::Manual);
        Limiter::on(Arc::new(Store::new(clock, self.max_keys)), self.policy)
    }
}
