//! A limiter's answer.

use std::cmp::Reverse;
use std::ops::Deref;
use std::time::Duration;

use arrayvec::ArrayVec;

use crate::clock::Micros;
use crate::policy::MAX_LIMITS;
use crate::{Limit, Receipt};

/// The wait for a cost that no amount of waiting makes room for.
pub(crate) const NEVER: Micros = Micros::MAX;

/// Whether a request may pass, and where its key then stands.
///
/// With several limits, the figures describe the one that binds: on denial the
/// one with the longest wait, otherwise the one with the least remaining.
/// [`standings`](Self::standings) has them all.
///
/// A clone has the same figures but no [`Receipt`].
///
/// ```
/// use ratewall::{Denial, Limiter};
///
/// let limiter = Limiter::new("2/min, 100/hour".parse()?);
/// let decision = limiter.check_n("alice", 2);
/// assert_eq!((decision.limit(), decision.remaining()), (2, 0));
/// assert_eq!(decision.standings()[1].remaining(), 98);
///
/// assert!(matches!(limiter.check("alice").denial(), Some(Denial::Wait(_))));
/// assert_eq!(limiter.check_n("bob", 3).denial(), Some(Denial::NeverFits));
/// # Ok::<(), ratewall::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a decision limits nothing unless it is acted on"]
pub struct Decision {
    pub(crate) verdict: Verdict,
    pub(crate) degraded: bool,
    pub(crate) receipt: Option<Receipt>,
    /// Never empty.
    pub(crate) standings: ArrayVec<Standing, MAX_LIMITS>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Allowed,
    Limited,
    StoreFull,
}

/// Why a request was denied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// With no other traffic the same request passes after this long, and no sooner.
    Wait(Duration),
    /// The cost is more than a limit ever admits at once.
    NeverFits,
    /// The key is new, and the store is full of keys that are still in use.
    StoreFull,
}

impl Decision {
    /// Allowed if every standing has room. There is one for each limit of the policy.
    pub(crate) fn new(standings: impl IntoIterator<Item = Standing>) -> Self {
        let standings: ArrayVec<_, _> = standings.into_iter().collect();
        let verdict =
            if standings.iter().all(Standing::has_room) { Verdict::Allowed } else { Verdict::Limited };
        Self { verdict, degraded: false, receipt: None, standings }
    }

    /// One whose standings are yet to be added.
    #[inline(always)]
    pub(crate) fn empty() -> Self {
        Self { verdict: Verdict::Allowed, degraded: false, receipt: None, standings: ArrayVec::new() }
    }

    #[inline(always)]
    pub(crate) fn single(standing: Standing, receipt: Option<Receipt>) -> Self {
        let mut standings = ArrayVec::new();
        standings.push(standing);
        let verdict = if standing.has_room() { Verdict::Allowed } else { Verdict::Limited };
        Self { verdict, degraded: false, receipt, standings }
    }

    /// Whether the request may pass.
    #[inline]
    pub fn is_allowed(&self) -> bool {
        self.verdict == Verdict::Allowed
    }

    /// Why the request was denied, if it was.
    pub fn denial(&self) -> Option<Denial> {
        match self.verdict {
            Verdict::Allowed => None,
            Verdict::Limited => Some(self.binding().retry_after().map_or(Denial::NeverFits, Denial::Wait)),
            Verdict::StoreFull => Some(Denial::StoreFull),
        }
    }

    /// The most that the binding limit admits at once: its count, or a bucket's burst.
    #[inline]
    pub fn limit(&self) -> u64 {
        self.binding().limit()
    }

    /// How much more the binding limit would admit now.
    #[inline]
    pub fn remaining(&self) -> u64 {
        self.binding().remaining()
    }

    /// How long until the same request passes: zero if it did, and `None` if it
    /// can never fit or the store is full.
    #[inline]
    pub fn retry_after(&self) -> Option<Duration> {
        self.binding().retry_after().filter(|_| self.verdict != Verdict::StoreFull)
    }

    /// How long until the binding limit's whole quota is back.
    #[inline]
    pub fn reset_after(&self) -> Duration {
        self.binding().reset_after()
    }

    /// Whether [`OnStoreError`](crate::OnStoreError) made this decision because the store could not.
    #[inline]
    pub fn is_degraded(&self) -> bool {
        self.degraded
    }

    /// Each limit's own figures, in the policy's order.
    #[inline]
    pub fn standings(&self) -> &[Standing] {
        &self.standings
    }

    /// The receipt for a refund, if this was a check that was allowed and charged.
    #[inline]
    pub fn into_receipt(self) -> Option<Receipt> {
        self.receipt
    }

    #[inline]
    fn binding(&self) -> &Standing {
        let tighter = |best: &Standing, next: &Standing| next.slack() < best.slack();
        self.standings[1..]
            .iter()
            .fold(&self.standings[0], |best, next| if tighter(best, next) { next } else { best })
    }
}

impl Clone for Decision {
    fn clone(&self) -> Self {
        Self { receipt: None, standings: self.standings.clone(), ..*self }
    }
}

/// Where a key stands against one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub(crate) limit: u64,
    pub(crate) window: Micros,
    pub(crate) remaining: u64,
    pub(crate) retry: Micros,
    pub(crate) refill: Micros,
    pub(crate) reset: Micros,
}

impl Standing {
    /// The standing of a key that has used nothing.
    #[inline(always)]
    pub(crate) fn unused(limit: &Limit) -> Self {
        Self {
            limit: limit.capacity,
            window: limit.window,
            remaining: limit.capacity,
            retry: 0,
            refill: 0,
            reset: 0,
        }
    }

    /// Whether this limit had room for the request.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.retry == 0
    }

    /// The most that the limit admits at once: its count, or a bucket's burst.
    #[inline]
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The limit's window.
    #[inline]
    pub fn window(&self) -> Duration {
        Duration::from_micros(self.window)
    }

    /// How much more it would admit now.
    #[inline]
    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// How long until it has room for the request: zero if it had, `None` if it never will.
    #[inline]
    pub fn retry_after(&self) -> Option<Duration> {
        (self.retry != NEVER).then(|| Duration::from_micros(self.retry))
    }

    /// How long until [`remaining`](Self::remaining) next rises; zero if it cannot.
    #[inline]
    pub fn refill_after(&self) -> Duration {
        Duration::from_micros(self.refill)
    }

    /// How long until the whole quota is back.
    #[inline]
    pub fn reset_after(&self) -> Duration {
        Duration::from_micros(self.reset)
    }

    /// Least for the limit that binds.
    #[inline]
    pub(crate) fn slack(&self) -> impl Ord + use<> {
        (Reverse(self.retry), self.remaining, Reverse(self.reset))
    }
}

/// The answer to several checks made all or nothing: a [`Decision`] for each, in the order asked.
///
/// When the whole is denied nothing is charged, and each decision says only
/// whether its own key had room.
#[derive(Debug)]
#[must_use = "a decision limits nothing unless it is acted on"]
pub struct Decisions(pub(crate) Vec<Decision>);

impl Decisions {
    /// Whether every check was allowed, and so charged.
    pub fn is_allowed(&self) -> bool {
        self.iter().all(Decision::is_allowed)
    }

    /// The decision that binds: on denial the longest wait, otherwise the least
    /// remaining. `None` if no checks were asked for.
    pub fn binding(&self) -> Option<&Decision> {
        self.iter().min_by_key(|decision| (decision.is_allowed(), decision.binding().slack()))
    }
}

impl Deref for Decisions {
    type Target = [Decision];

    fn deref(&self) -> &[Decision] {
        &self.0
    }
}

impl IntoIterator for Decisions {
    type Item = Decision;
    type IntoIter = std::vec::IntoIter<Decision>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
