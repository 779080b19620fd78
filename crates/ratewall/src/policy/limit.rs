//! One limit: a count, a period, and the way that it is enforced.

use std::fmt;
use std::time::{Duration, SystemTime};

use super::algorithm::Algorithm;
use super::calendar::{Anchor, Calendar, CalendarUnit, Zone};
use super::span::{self, DAY, HOUR, MAX_WAIT, MINUTE, SECOND, Span};
use super::track::TrackId;
use crate::Error;
use crate::clock::{Micros, micros};

/// The largest count, burst and recorded usage.
pub(crate) const MAX_COUNT: u64 = 1_000_000_000_000;
pub(super) const DEFAULT_LEASE: Micros = MINUTE;

/// A count per window or calendar period, or of requests in flight.
///
/// ```
/// use ratewall::{Algorithm, Limit};
/// use std::time::Duration;
///
/// assert_eq!(Limit::per_minute(10).to_string(), "10/min");
/// assert_eq!(Limit::new(100, Duration::from_secs(900))?.to_string(), "100/15min");
/// assert_eq!(Limit::per_day(5).with_algorithm(Algorithm::SlidingLog).to_string(), "5/day sliding-log");
/// assert_eq!(Limit::per_second(100).with_burst(500)?.to_string(), "100/s token-bucket burst 500");
/// assert_eq!(Limit::per_day(100).calendar("Asia/Tokyo")?.to_string(), "100/day calendar Asia/Tokyo");
/// assert_eq!(Limit::concurrent(5, Duration::from_secs(600))?.to_string(), "5 concurrent lease 10min");
/// # Ok::<(), ratewall::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limit {
    pub(crate) count: u64,
    /// The most that a key may have in use: a bucket's burst, otherwise the count.
    pub(crate) capacity: u64,
    /// For a calendar limit the length of its unit, and for a concurrent one its lease.
    pub(crate) window: Micros,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Window(Algorithm),
    /// A fixed window that turns at each key's own moment.
    Staggered,
    /// A token bucket whose state does not depend on its window.
    BucketAcrossWindows,
    /// A fixed window that turns when a calendar says.
    Calendar(Calendar),
    /// A sliding log of slots, each of which leaves when it is freed or its lease ends.
    Concurrent,
}

impl Limit {
    /// `count` per `window`, by [`Algorithm::StrictWindow`].
    ///
    /// # Errors
    ///
    /// If the count is over 10^12, or the window is not whole milliseconds from 1 ms to 366 days.
    pub fn new(count: u64, window: Duration) -> Result<Self, Error> {
        Self::strict(0, span::checked("window", window)?).with_count(count)
    }

    /// At most `count` requests in flight. Each holds a slot until it is settled, or for `lease` unless renewed.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new), with the lease for the window.
    pub fn concurrent(count: u64, lease: Duration) -> Result<Self, Error> {
        Self::strict(0, span::checked("lease", lease)?).with_kind(Kind::Concurrent).with_count(count)
    }

    const fn strict(count: u64, window: Micros) -> Self {
        Self { count, capacity: count, window, kind: Kind::Window(Algorithm::StrictWindow) }
    }

    const fn with_kind(self, kind: Kind) -> Self {
        Self { capacity: self.count, kind, ..self }
    }

    /// At most `count` in any second.
    pub const fn per_second(count: u32) -> Self {
        Self::strict(count as u64, SECOND)
    }

    /// At most `count` in any 60 seconds.
    pub const fn per_minute(count: u32) -> Self {
        Self::strict(count as u64, MINUTE)
    }

    /// At most `count` in any 60 minutes.
    pub const fn per_hour(count: u32) -> Self {
        Self::strict(count as u64, HOUR)
    }

    /// At most `count` in any 24 hours.
    pub const fn per_day(count: u32) -> Self {
        Self::strict(count as u64, DAY)
    }

    /// At most `count` in each calendar month, in UTC.
    pub fn per_month(count: u32) -> Self {
        Self::per_period(count, CalendarUnit::Month)
    }

    /// At most `count` in each calendar year, in UTC.
    pub fn per_year(count: u32) -> Self {
        Self::per_period(count, CalendarUnit::Year)
    }

    fn per_period(count: u32, unit: CalendarUnit) -> Self {
        let calendar = Calendar { unit, zone: Zone::UTC, anchor: None };
        Self::strict(count.into(), unit.length()).with_kind(Kind::Calendar(calendar))
    }

    /// The same limit with another count. A bucket keeps a burst that was set for it.
    ///
    /// # Errors
    ///
    /// If the count is over 10^12, or is 0 beside a burst.
    pub fn with_count(self, count: u64) -> Result<Self, Error> {
        if count > MAX_COUNT {
            return Err(Error::policy("the count is over 1,000,000,000,000"));
        }
        let limit = Self { count, capacity: count, ..self };
        if self.capacity == self.count { Ok(limit) } else { limit.with_burst(self.capacity) }
    }

    /// The same count and window by another algorithm. The options of the
    /// present one (a burst, staggering, a calendar) stay only if it is the same.
    #[must_use]
    pub fn with_algorithm(self, algorithm: Algorithm) -> Self {
        if algorithm == self.algorithm() { self } else { self.with_kind(Kind::Window(algorithm)) }
    }

    /// A token bucket that holds `burst` and refills at this limit's rate.
    ///
    /// # Errors
    ///
    /// If the burst is over 10^12, or the count is 0, so that the bucket would never refill.
    pub fn with_burst(self, burst: u64) -> Result<Self, Error> {
        if burst > MAX_COUNT {
            return Err(Error::policy("the burst is over 1,000,000,000,000"));
        }
        if self.count == 0 && burst > 0 {
            return Err(Error::policy("a bucket with a burst needs a count above 0 to refill it"));
        }
        Ok(Self { capacity: burst, ..self.with_algorithm(Algorithm::TokenBucket) })
    }

    /// A fixed window that turns at a different moment for each key, so that
    /// blocked clients do not all return at once. A key's moment is the same in
    /// every process and release.
    #[must_use]
    pub fn staggered(self) -> Self {
        self.with_kind(Kind::Staggered)
    }

    /// A token bucket whose usage is shared with every other limit made this
    /// way, whatever its window. It suits callers that send a rate with each
    /// call, and has no spelling in the policy grammar.
    #[doc(hidden)]
    #[must_use]
    pub fn bucket_across_windows(self) -> Self {
        Self { kind: Kind::BucketAcrossWindows, ..self }
    }

    /// The same count for each hour, day, week (from Monday), month or year of a time zone's calendar.
    ///
    /// # Errors
    ///
    /// If `zone` is not an IANA name, such as `UTC` or `Asia/Tokyo`, or the window is not one of those periods.
    pub fn calendar(self, zone: &str) -> Result<Self, Error> {
        let zone = Zone::named(zone)?;
        let is_window = |unit: &CalendarUnit| !unit.takes_anchor() && unit.length() == self.window;
        let calendar = match (self.kind, CalendarUnit::ALL.into_iter().find(is_window)) {
            (Kind::Calendar(calendar), _) => Calendar { zone, ..calendar },
            (_, Some(unit)) => Calendar { unit, zone, anchor: None },
            (_, None) => {
                return Err(Error::policy("a calendar period is one hour, day, week, month or year"));
            }
        };
        Ok(self.with_kind(Kind::Calendar(calendar)))
    }

    /// With its months or years, if it counts by those, counted from `anchor`.
    pub(super) fn anchored(self, anchor: Anchor) -> Self {
        match self.kind {
            Kind::Calendar(calendar) => self.with_kind(Kind::Calendar(calendar.anchored(Some(anchor)))),
            _ => self,
        }
    }

    /// How much may pass per window.
    pub const fn count(&self) -> u64 {
        self.count
    }

    /// The most that may pass at once: a bucket's burst, otherwise the count.
    pub const fn burst(&self) -> u64 {
        self.capacity
    }

    /// The length of the window, or of a slot's lease. A month is given as 31 days, and a year as 366.
    pub const fn window(&self) -> Duration {
        Duration::from_micros(self.window)
    }

    /// The algorithm that enforces it: a fixed window for a calendar limit, and a sliding log for a concurrent one.
    #[inline]
    pub const fn algorithm(&self) -> Algorithm {
        match self.kind {
            Kind::Window(algorithm) => algorithm,
            Kind::Staggered | Kind::Calendar(_) => Algorithm::FixedWindow,
            Kind::BucketAcrossWindows => Algorithm::TokenBucket,
            Kind::Concurrent => Algorithm::SlidingLog,
        }
    }

    /// Whether this is a [staggered](Self::staggered) fixed window.
    pub const fn is_staggered(&self) -> bool {
        matches!(self.kind, Kind::Staggered)
    }

    /// Whether this counts by [calendar](Self::calendar) periods.
    #[inline]
    pub const fn is_calendar(&self) -> bool {
        matches!(self.kind, Kind::Calendar(_))
    }

    /// Whether this counts [requests in flight](Self::concurrent).
    #[inline]
    pub const fn is_concurrent(&self) -> bool {
        matches!(self.kind, Kind::Concurrent)
    }

    /// When the calendar period that holds `time` ends; `None` for any other kind of limit.
    ///
    /// ```
    /// use ratewall::Limit;
    /// use std::time::{Duration, SystemTime};
    ///
    /// let february = SystemTime::UNIX_EPOCH + Duration::from_secs(31 * 86_400);
    /// assert_eq!(Limit::per_month(10).next_turn(SystemTime::UNIX_EPOCH), Some(february));
    /// ```
    pub fn next_turn(&self, time: SystemTime) -> Option<SystemTime> {
        let Kind::Calendar(calendar) = self.kind else { return None };
        let time = time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, micros);
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(calendar.next_turn(time)))
    }

    #[inline]
    pub(crate) fn track(&self) -> TrackId {
        match self.kind {
            Kind::Window(_) | Kind::Staggered => TrackId::Window(self.algorithm(), self.window),
            Kind::BucketAcrossWindows => TrackId::BucketAcrossWindows,
            Kind::Calendar(calendar) => TrackId::Calendar(calendar.unit),
            Kind::Concurrent => TrackId::Slots(self.window),
        }
    }

    /// A limit of `count` whose state is `track`, which is a log's.
    #[cfg(feature = "journal")]
    pub(crate) fn of_log(track: TrackId, count: u64) -> Self {
        Self::strict(count, track.window()).with_kind(Kind::Window(track.algorithm()))
    }

    /// The room that a check of `cost` needs: one slot of a concurrent limit, whatever it costs.
    #[inline]
    pub(crate) fn need(&self, cost: u64) -> u64 {
        if self.is_concurrent() { 1 } else { cost }
    }

    /// Whether a charge of this age can still be refunded. A calendar period's own state knows when it ends.
    #[inline]
    pub(crate) fn remembers(&self, age: Micros) -> bool {
        age < self.window || self.is_calendar()
    }

    /// How long the usage of allowed checks can last.
    pub(super) fn lifetime(&self) -> Micros {
        let windows = match self.algorithm() {
            Algorithm::TokenBucket => self.capacity.div_ceil(self.count.max(1)).max(1),
            Algorithm::SlidingCounter => 2,
            // A change of the clocks lengthens a period, but never doubles it.
            _ if self.is_calendar() => 2,
            _ => 1,
        };
        self.window.saturating_mul(windows).min(MAX_WAIT)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, span) = (self.count, Span(self.window));
        match self.kind {
            Kind::Window(Algorithm::StrictWindow) => write!(f, "{count}/{span:#}"),
            Kind::Staggered => write!(f, "{count}/{span:#} fixed-window staggered"),
            Kind::Calendar(calendar) => write!(f, "{count}/{calendar}"),
            Kind::Concurrent if self.window == DEFAULT_LEASE => write!(f, "{count} concurrent"),
            Kind::Concurrent => write!(f, "{count} concurrent lease {span}"),
            _ if self.capacity != count => write!(f, "{count}/{span:#} token-bucket burst {}", self.capacity),
            _ => write!(f, "{count}/{span:#} {}", self.algorithm()),
        }
    }
}
