//! Policies: how much may pass, and by which algorithm.

mod limit;
mod parse;

use std::fmt;
use std::str::FromStr;

use crate::Error;
pub(crate) use limit::TrackId;
pub use limit::{Algorithm, Limit};

pub(crate) const MAX_LIMITS: usize = 8;
/// The largest count, burst and recorded usage.
pub(crate) const MAX_COUNT: u64 = 1_000_000_000_000;

/// One to eight limits, charged all or nothing.
///
/// Parse one from text, or build it from [`Limit`]s. Letter case and spaces do not matter.
///
/// | text | meaning |
/// |---|---|
/// | `10/min`, `10 per minute` | at most 10 in any 60 seconds |
/// | `100/15min`, `1,000 per hour` | units are `ms`, `s`, `min`, `hour`, `day` and `week` |
/// | `10/min, 100/hour` | both limits |
/// | `1000/day fixed-window staggered` | another [`Algorithm`] |
/// | `100/s token-bucket burst 500` | a bucket of 500 that refills at 100 a second |
/// | `0/min` | denies everything |
///
/// ```
/// use ratewall::{Limit, Policy};
///
/// let policy: Policy = "10 per minute, 1,000/HOUR".parse()?;
/// assert_eq!(policy, Policy::new([Limit::per_minute(10), Limit::per_hour(1000)])?);
/// assert_eq!(policy.to_string(), "10/min, 1000/hour");
/// # Ok::<(), ratewall::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Policy {
    limits: Box<[Limit]>,
}

impl Policy {
    /// A policy of these limits.
    ///
    /// # Errors
    ///
    /// If there are none or more than eight, or two have the same algorithm and window.
    pub fn new(limits: impl IntoIterator<Item = Limit>) -> Result<Self, Error> {
        let limits: Box<[Limit]> = limits.into_iter().take(MAX_LIMITS + 1).collect();
        if limits.is_empty() || limits.len() > MAX_LIMITS {
            return Err(Error::policy(format!(
                "a policy holds 1 to {MAX_LIMITS} limits, as in \"10/min, 100/hour\""
            )));
        }
        for (index, limit) in limits.iter().enumerate() {
            if let Some(twin) = limits[..index].iter().find(|earlier| earlier.track() == limit.track()) {
                return Err(Error::policy(format!(
                    "\"{twin}\" and \"{limit}\" have the same algorithm and window; \
                     keep one, or vary the window as in \"10/min, 100/hour\""
                )));
            }
        }
        Ok(Self { limits })
    }

    /// The limits, in the order given.
    #[inline]
    pub fn limits(&self) -> &[Limit] {
        &self.limits
    }
}

impl From<Limit> for Policy {
    fn from(limit: Limit) -> Self {
        Self { limits: Box::new([limit]) }
    }
}

impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::new(parse::limits(text)?)
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, limit) in self.limits.iter().enumerate() {
            write!(f, "{}{limit}", if index == 0 { "" } else { ", " })?;
        }
        Ok(())
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Policy({self})")
    }
}
