//! One limit: a count, a window and the algorithm that enforces them.

use std::fmt;
use std::time::Duration;

use super::MAX_COUNT;
use crate::Error;
use crate::clock::{Micros, micros};

const MILLISECOND: Micros = 1000;
const SECOND: Micros = 1000 * MILLISECOND;
const MINUTE: Micros = 60 * SECOND;
const HOUR: Micros = 60 * MINUTE;
const DAY: Micros = 24 * HOUR;
const MAX_WINDOW: Micros = 366 * DAY;

/// Each unit's length and spellings, shortest unit first. The first spelling is the one printed.
pub(super) const UNITS: [(Micros, &[&str]); 6] = [
    (MILLISECOND, &["ms", "msec", "msecs", "milli", "millis", "millisecond", "milliseconds"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (MINUTE, &["min", "m", "mins", "minute", "minutes"]),
    (HOUR, &["hour", "h", "hr", "hrs", "hours"]),
    (DAY, &["day", "d", "days"]),
    (7 * DAY, &["week", "w", "wk", "wks", "weeks"]),
];

/// How a [`Limit`] counts. Only the first two hold the limit in every window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Algorithm {
    /// A sliding log whose neighbouring entries merge, so it keeps about 33 whatever the limit.
    /// Room comes back late by at most 1/32 of the window, and never early.
    #[default]
    StrictWindow,
    /// A time for each request. Exact, in memory that grows with the limit.
    SlidingLog,
    /// One counter, cleared at each multiple of the window since the Unix epoch.
    /// Lets twice the limit through around the turn.
    FixedWindow,
    /// Two counters, the earlier one weighted by how much of it is still in the window.
    /// Lets up to twice the limit through.
    SlidingCounter,
    /// A bucket that starts full and refills continuously.
    /// Lets the burst plus the limit through.
    TokenBucket,
}

impl Algorithm {
    /// Every algorithm, the default first.
    pub const ALL: [Self; 5] =
        [Self::StrictWindow, Self::SlidingLog, Self::FixedWindow, Self::SlidingCounter, Self::TokenBucket];

    /// Its name in a policy, such as `strict-window`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::StrictWindow => "strict-window",
            Self::SlidingLog => "sliding-log",
            Self::FixedWindow => "fixed-window",
            Self::SlidingCounter => "sliding-counter",
            Self::TokenBucket => "token-bucket",
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A count per window, and the algorithm that enforces it.
///
/// ```
/// use ratewall::{Algorithm, Limit};
/// use std::time::Duration;
///
/// assert_eq!(Limit::per_minute(10).to_string(), "10/min");
/// assert_eq!(Limit::new(100, Duration::from_secs(900))?.to_string(), "100/15min");
/// assert_eq!(Limit::per_day(5).with_algorithm(Algorithm::SlidingLog).to_string(), "5/day sliding-log");
/// assert_eq!(Limit::per_second(100).with_burst(500)?.to_string(), "100/s token-bucket burst 500");
/// # Ok::<(), ratewall::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limit {
    pub(crate) count: u64,
    /// The most that a key may have in use: a bucket's burst, otherwise the count.
    pub(crate) capacity: u64,
    pub(crate) window: Micros,
    pub(crate) algorithm: Algorithm,
    pub(crate) staggered: bool,
    across_windows: bool,
}

/// Names the state that a limit reads and writes. Limits with the same track
/// share a key's usage, whatever their counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TrackId {
    pub(crate) algorithm: Algorithm,
    /// 0 for a bucket that is shared across windows.
    pub(crate) window: Micros,
}

impl Limit {
    /// `count` per `window`, by [`Algorithm::StrictWindow`].
    ///
    /// # Errors
    ///
    /// If the count is over 10^12, or the window is not whole milliseconds from 1 ms to 366 days.
    pub fn new(count: u64, window: Duration) -> Result<Self, Error> {
        if count > MAX_COUNT {
            return Err(Error::policy("the count is over 1,000,000,000,000"));
        }
        if !(MILLISECOND..=MAX_WINDOW).contains(&micros(window)) {
            return Err(Error::policy("the window must be from 1 ms to 366 days"));
        }
        if !window.subsec_nanos().is_multiple_of(1_000_000) {
            return Err(Error::policy("the window must be a whole number of milliseconds"));
        }
        Ok(Self::strict(count, micros(window)))
    }

    const fn strict(count: u64, window: Micros) -> Self {
        let algorithm = Algorithm::StrictWindow;
        Self { count, capacity: count, window, algorithm, staggered: false, across_windows: false }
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

    /// The same count and window by another algorithm. The options of the
    /// present one (a burst, staggering) stay only if it is the same.
    #[must_use]
    pub fn with_algorithm(self, algorithm: Algorithm) -> Self {
        if algorithm == self.algorithm {
            self
        } else {
            Self { algorithm, ..Self::strict(self.count, self.window) }
        }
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
        Self { staggered: true, ..self.with_algorithm(Algorithm::FixedWindow) }
    }

    /// A token bucket whose usage is shared with every other limit made this
    /// way, whatever its window. It suits callers that send a rate with each
    /// call, and has no spelling in the policy grammar.
    #[must_use]
    pub fn bucket_across_windows(self) -> Self {
        Self { across_windows: true, ..self.with_algorithm(Algorithm::TokenBucket) }
    }

    /// How much may pass per window.
    pub const fn count(&self) -> u64 {
        self.count
    }

    /// The most that may pass at once: a bucket's burst, otherwise the count.
    pub const fn burst(&self) -> u64 {
        self.capacity
    }

    /// The length of the window.
    pub const fn window(&self) -> Duration {
        Duration::from_micros(self.window)
    }

    /// The algorithm that enforces it.
    pub const fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// Whether this is a [staggered](Self::staggered) fixed window.
    pub const fn is_staggered(&self) -> bool {
        self.staggered
    }

    pub(crate) fn track(&self) -> TrackId {
        TrackId { algorithm: self.algorithm, window: if self.across_windows { 0 } else { self.window } }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, names) =
            UNITS.into_iter().rfind(|(unit, _)| self.window.is_multiple_of(*unit)).unwrap_or(UNITS[0]);
        match self.window / unit {
            1 => write!(f, "{}/{}", self.count, names[0])?,
            units => write!(f, "{}/{units}{}", self.count, names[0])?,
        }
        if self.algorithm != Algorithm::default() {
            write!(f, " {}", self.algorithm)?;
        }
        if self.staggered {
            f.write_str(" staggered")?;
        }
        if self.capacity != self.count {
            write!(f, " burst {}", self.capacity)?;
        }
        Ok(())
    }
}
