//! A limiter under the name that clients see.

use std::sync::Arc;

use crate::AnyLimiter;
use crate::http::Quota;

/// A named limiter that [`RateLimitLayer::plan`](super::RateLimitLayer::plan) can choose for a request.
///
/// Clones are cheap, so make each plan once. Derive its limiter by `with_policy`,
/// and a customer who changes plans keeps their usage.
///
/// ```
/// use ratewall::http::Plan;
/// use ratewall::{Limit, Limiter};
///
/// let free = Limiter::new(Limit::per_minute(10).into());
/// let paid = Plan::new("paid", free.with_policy(Limit::per_minute(1000).into()));
/// ```
#[derive(Clone, Debug)]
pub struct Plan(Arc<(AnyLimiter, Quota)>);

impl Plan {
    /// `limiter`, called `name` in the `RateLimit` fields.
    pub fn new(name: &str, limiter: impl Into<AnyLimiter>) -> Self {
        let limiter = limiter.into();
        let quota = Quota::new(name, limiter.policy());
        Self(Arc::new((limiter, quota)))
    }

    #[inline]
    pub(super) fn limiter(&self) -> &AnyLimiter {
        &self.0.0
    }

    #[inline]
    pub(super) fn quota(&self) -> &Quota {
        &self.0.1
    }
}
