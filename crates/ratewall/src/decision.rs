//! A limiter's answer.

use std::cell::Cell;
use std::ops::Deref;
use std::time::Duration;

use arrayvec::ArrayVec;

use crate::clock::Micros;
use crate::policy::MAX_LIMITS;
use crate::{Receipt, Standing};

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
    binding: Standing,
    several: Standings,
    detail: Detail,
    verdict: Verdict,
    is_degraded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Allowed,
    Limited,
    StoreFull,
    /// The step's id had been spent.
    Spent,
}

/// What a decision says besides its figures. No decision needs both kinds, so they share their bytes.
#[derive(Debug)]
pub(crate) enum Detail {
    Charged(Receipt),
    Uncharged { given_back: u64, blocked_for: Micros },
}

impl Detail {
    pub(crate) const NONE: Self = Self::Uncharged { given_back: 0, blocked_for: 0 };
}

type StandingList = Box<ArrayVec<Standing, MAX_LIMITS>>;

/// The standings of several limits, or nothing for one. Each thread reuses its last list, so that a check need not allocate.
#[derive(Debug)]
struct Standings(Option<StandingList>);

thread_local!(static SPARE_LIST: Cell<Option<StandingList>> = const { Cell::new(None) });

impl Standings {
    #[inline]
    fn spare_list() -> StandingList {
        let mut list = SPARE_LIST.try_with(Cell::take).ok().flatten().unwrap_or_default();
        list.clear();
        list
    }

    #[inline]
    fn get(&self) -> Option<&[Standing]> {
        self.0.as_deref().map(ArrayVec::as_slice)
    }
}

impl Drop for Standings {
    #[inline]
    fn drop(&mut self) {
        if let Some(list) = self.0.take() {
            // On a thread that is ending, the list is simply freed.
            let _ = SPARE_LIST.try_with(|spare| spare.set(Some(list)));
        }
    }
}

/// Why a request was denied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// With no other traffic the same request passes after this long, and no sooner.
    /// Under a concurrent limit it is only a hint of when to ask again.
    Wait(Duration),
    /// The cost is more than a limit ever admits at once.
    NeverFits,
    /// The key is new, and the store is full of keys that are still in use. Or the limiter's journal has failed.
    StoreFull,
}

impl Decision {
    /// There is a standing for each limit of the policy. It is allowed if they all had room.
    pub(crate) fn new(mut standings: impl ExactSizeIterator<Item = Standing>, detail: Detail) -> Self {
        Self::from_fn(standings.len(), |_| standings.next().expect("they were counted"), detail)
    }

    /// As [`new`](Self::new), from the standing at each position of a policy of so many `limits`.
    #[inline(always)]
    pub(crate) fn from_fn(
        limits: usize,
        mut standing_at: impl FnMut(usize) -> Standing,
        detail: Detail,
    ) -> Self {
        if limits == 1 {
            return Self::single(standing_at(0), detail);
        }
        let mut list = Standings::spare_list();
        for position in 0..limits {
            list.push(standing_at(position));
        }
        let binding = *list.iter().min_by_key(|standing| standing.slack()).expect("a policy has a limit");
        Self { several: Standings(Some(list)), ..Self::single(binding, detail) }
    }

    #[inline]
    pub(crate) fn single(binding: Standing, detail: Detail) -> Self {
        let verdict = if binding.has_room() { Verdict::Allowed } else { Verdict::Limited };
        Self { binding, several: Standings(None), detail, verdict, is_degraded: false }
    }

    /// A decision that is denied for a reason that its figures do not show.
    pub(crate) fn refused(standings: impl ExactSizeIterator<Item = Standing>, verdict: Verdict) -> Self {
        Self { verdict, ..Self::new(standings, Detail::NONE) }
    }

    /// The same figures, for a key that the store has no room for.
    #[cold]
    pub(crate) fn unstored(self) -> Self {
        Self::refused(self.standings().iter().map(|standing| standing.unstored()), Verdict::StoreFull)
    }

    /// With nothing to be had from any limit for `wait`.
    #[cold]
    pub(crate) fn withheld_for(mut self, wait: Micros) -> Self {
        let detail = std::mem::replace(&mut self.detail, Detail::NONE);
        Self::new(self.standings().iter().map(|standing| standing.withheld_for(wait)), detail)
    }

    /// The same denial, as it is `elapsed` later.
    #[cfg(feature = "redis")]
    pub(crate) fn aged(&self, elapsed: Micros) -> Self {
        let blocked_for = crate::clock::micros(self.blocked_for()).saturating_sub(elapsed);
        let standings = self.standings().iter().map(|standing| standing.aged(elapsed));
        Self::new(standings, Detail::Uncharged { given_back: 0, blocked_for })
    }

    pub(crate) fn degraded(self) -> Self {
        Self { is_degraded: true, ..self }
    }

    #[inline]
    pub(crate) fn is_store_full(&self) -> bool {
        self.verdict == Verdict::StoreFull
    }

    pub(crate) fn has_receipt(&self) -> bool {
        matches!(self.detail, Detail::Charged(_))
    }

    /// Takes the receipt, and leaves the figures.
    #[doc(hidden)]
    #[inline]
    pub fn take_receipt(&mut self) -> Option<Receipt> {
        match std::mem::replace(&mut self.detail, Detail::NONE) {
            Detail::Charged(receipt) => Some(receipt),
            uncharged => {
                self.detail = uncharged;
                None
            }
        }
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
            Verdict::Limited => Some(self.binding.retry_after().map_or(Denial::NeverFits, Denial::Wait)),
            Verdict::StoreFull => Some(Denial::StoreFull),
            Verdict::Spent => Some(Denial::NeverFits),
        }
    }

    /// The most that the binding limit admits at once: its count, or a bucket's burst.
    #[inline]
    pub fn limit(&self) -> u64 {
        self.binding.limit()
    }

    /// How much more the binding limit would admit now.
    #[inline]
    pub fn remaining(&self) -> u64 {
        self.binding.remaining()
    }

    /// How long until the same request passes: zero if it did, and `None` if it
    /// can never fit or the store is full.
    #[inline]
    pub fn retry_after(&self) -> Option<Duration> {
        self.binding.retry_after().filter(|_| self.verdict != Verdict::StoreFull)
    }

    /// How long until the binding limit's whole quota is back.
    #[inline]
    pub fn reset_after(&self) -> Duration {
        self.binding.reset_after()
    }

    /// Whether [`OnStoreError`](crate::OnStoreError) made this decision because the store could not.
    #[inline]
    pub fn is_degraded(&self) -> bool {
        self.is_degraded
    }

    /// Each limit's own figures, in the policy's order.
    #[inline]
    pub fn standings(&self) -> &[Standing] {
        self.several.get().unwrap_or(std::slice::from_ref(&self.binding))
    }

    /// The receipt for a refund, if this was a check that was allowed and charged.
    #[inline]
    pub fn into_receipt(mut self) -> Option<Receipt> {
        self.take_receipt()
    }

    /// How much longer the key is blocked; zero if it is not.
    #[inline]
    pub fn blocked_for(&self) -> Duration {
        match self.detail {
            Detail::Uncharged { blocked_for, .. } => Duration::from_micros(blocked_for),
            Detail::Charged(_) => Duration::ZERO,
        }
    }

    /// How much a refund gave back. After a reset it is above 0 if there was anything to forget.
    #[doc(hidden)]
    #[inline]
    pub fn given_back(&self) -> u64 {
        match self.detail {
            Detail::Uncharged { given_back, .. } => given_back,
            Detail::Charged(_) => 0,
        }
    }

    /// Whether a step that was to be applied once did nothing, because its id was spent or its receipt too old.
    #[doc(hidden)]
    #[inline]
    pub fn was_spent(&self) -> bool {
        self.verdict == Verdict::Spent
    }
}

impl Clone for Decision {
    fn clone(&self) -> Self {
        let detail = match self.detail {
            Detail::Uncharged { given_back, blocked_for } => Detail::Uncharged { given_back, blocked_for },
            Detail::Charged(_) => Detail::NONE,
        };
        Self { several: Standings(self.several.0.clone()), detail, ..*self }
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
        self.iter().min_by_key(|decision| (decision.is_allowed(), decision.binding.slack()))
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
