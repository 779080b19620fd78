//! The figures of one limit.

use std::cmp::Reverse;
use std::time::Duration;

use crate::Limit;
use crate::clock::Micros;
use crate::policy::span::SECOND;

/// The wait for a cost that no amount of waiting makes room for.
pub(crate) const NEVER: Micros = Micros::MAX;
/// A slot may come free at any moment, so nobody is told to wait longer than this for one.
const LONGEST_SLOT_WAIT: Micros = SECOND;

/// Where a key stands against one limit.
///
/// ```
/// let limiter = ratewall::Limiter::new("10/min, 100/hour".parse()?);
/// let decision = limiter.check_n("alice", 3);
/// let hourly = decision.standings()[1];
/// assert_eq!((hourly.limit(), hourly.used(), hourly.remaining()), (100, 3, 97));
/// # Ok::<(), ratewall::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    limit: u64,
    window: Micros,
    used: u64,
    remaining: u64,
    pub(crate) retry: Micros,
    refill: Micros,
    reset: Micros,
}

impl Standing {
    #[inline]
    pub(crate) fn new(
        limit: &Limit,
        used: u64,
        mut retry: Micros,
        mut refill: Micros,
        reset: Micros,
    ) -> Self {
        if limit.is_concurrent() && retry != NEVER {
            (retry, refill) = (retry.min(LONGEST_SLOT_WAIT), refill.min(LONGEST_SLOT_WAIT));
        }
        let remaining = limit.capacity.saturating_sub(used);
        Self { limit: limit.capacity, window: limit.window, used, remaining, retry, refill, reset }
    }

    /// That of a key that has used nothing.
    pub(crate) fn unused(limit: &Limit) -> Self {
        Self::of_new_key(limit, 0)
    }

    /// That of a key with no state, for a request that needs room for `need`.
    #[inline]
    pub(crate) fn of_new_key(limit: &Limit, need: u64) -> Self {
        Self::new(limit, 0, if need > limit.capacity { NEVER } else { 0 }, 0, 0)
    }

    /// That of a log within its limit, from the ages of its oldest and newest runs.
    /// A request that had no room is short of a single unit.
    #[inline]
    pub(crate) fn of_log(limit: &Limit, used: u64, oldest: Micros, newest: Micros, had_room: bool) -> Self {
        let (window, refill) = (limit.window, limit.window - oldest);
        let retry = if had_room { 0 } else { refill };
        Self {
            limit: limit.capacity,
            window,
            used,
            remaining: limit.capacity - used,
            retry,
            refill,
            reset: window - newest,
        }
    }

    /// The same figures, with a concurrent limit's waits cut short. They are read one by one and not copied as a block.
    #[inline(always)]
    pub(crate) fn restated(&self, limit: &Limit) -> Self {
        Self::new(limit, self.used, self.retry, self.refill, self.reset)
    }

    /// With nothing to be had for `wait`, whatever the usage.
    pub(crate) fn withheld_for(self, wait: Micros) -> Self {
        let refill = if self.remaining > 0 { wait } else { self.refill.max(wait) };
        Self { remaining: 0, retry: self.retry.max(wait), refill, reset: self.reset.max(wait), ..self }
    }

    /// With its waits as they are `elapsed` later.
    #[cfg(feature = "redis")]
    pub(crate) fn aged(self, elapsed: Micros) -> Self {
        let aged = |wait: Micros| if wait == NEVER { wait } else { wait.saturating_sub(elapsed) };
        Self { retry: aged(self.retry), refill: aged(self.refill), reset: aged(self.reset), ..self }
    }

    /// With nothing remaining, because the store has no room for the key.
    pub(crate) fn unstored(self) -> Self {
        Self { remaining: 0, ..self }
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

    /// The limit's [window](Limit::window).
    #[inline]
    pub fn window(&self) -> Duration {
        Duration::from_micros(self.window)
    }

    /// How much is in use. After a `charge` or a change of plan it may be above the limit.
    #[inline]
    pub fn used(&self) -> u64 {
        self.used
    }

    /// How much more it would admit now, which is nothing while the key is blocked.
    #[inline]
    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// How long until it has room for the request: zero if it had, `None` if it never will.
    /// For a concurrent limit this is a hint, of at most a second.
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

    /// Sorts the limit that binds first: the longest wait, then the least remaining, then the latest reset.
    #[inline]
    pub(crate) fn slack(&self) -> impl Ord + use<> {
        (Reverse(self.retry), self.remaining, Reverse(self.reset))
    }
}
