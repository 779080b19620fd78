//! A rate limiter whose limit means what it says: `10/min` lets at most 10
//! through in *any* 60 seconds, in memory that does not grow with the limit.
//!
//! ```
//! use ratewall::Limiter;
//!
//! let limiter = Limiter::new("10/min, 100/hour".parse()?);
//! let decision = limiter.check("alice");
//! assert!(decision.is_allowed());
//! assert_eq!(decision.remaining(), 9);
//! # Ok::<(), ratewall::Error>(())
//! ```
//!
//! A [`Policy`] says how much may pass, a [`Key`] says who is asking, a
//! [`Limiter`] keeps the counts, and a [`Decision`] is its answer.

mod algorithm;
mod any;
mod clock;
mod decision;
mod effect;
mod error;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "journal")]
mod journal;
mod key;
mod memory;
mod policy;
mod receipt;
#[cfg(feature = "redis")]
mod redis;
mod reply;
mod scopes;
mod standing;
mod step;
mod usage;
mod verbs;
mod wait;

pub use any::{AnyLimiter, OnStoreError};
pub use clock::ManualClock;
pub use decision::{Decision, Decisions, Denial};
pub use error::{Error, ErrorKind};
#[cfg(feature = "tower")]
#[doc(no_inline)]
pub use http::RateLimitLayer;
#[cfg(feature = "actix")]
#[doc(no_inline)]
pub use http::RateLimitMiddleware;
#[cfg(feature = "journal")]
pub use journal::{Journal, JournalBuilder};
pub use key::{Key, KeyEncoder};
pub use memory::{Limiter, LimiterBuilder};
pub use policy::{Algorithm, Limit, Policy};
pub use receipt::Receipt;
#[cfg(feature = "redis")]
pub use redis::{RedisLimiter, RedisStore, RedisStoreBuilder};
pub use reply::Reply;
pub use standing::Standing;
pub use usage::Usage;

/// What the `ratewall` program builds its protocols on. It may change in any release.
#[doc(hidden)]
pub mod program {
    pub use crate::step::Step;
    pub use crate::verbs::Verb;
}
