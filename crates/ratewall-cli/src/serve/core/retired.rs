//! The limiters of rules that were removed. A rule that is cut and then pasted back hands out no fresh quota.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use ratewall::{AnyLimiter, Limit};

use crate::rules::Rule;

/// By name, each with when it was removed and how long its usage can last.
#[derive(Default)]
pub struct Retired(HashMap<String, (AnyLimiter, Instant, Duration)>);

impl Retired {
    pub fn add(&mut self, rule: &Rule, limiter: AnyLimiter, now: Instant) {
        let limits = rule.policies.iter().flat_map(|policy| policy.limits());
        self.0.insert(rule.name.clone(), (limiter, now, limits.map(memory).max().unwrap_or_default()));
    }

    pub fn take(&mut self, name: &str) -> Option<AnyLimiter> {
        self.0.remove(name).map(|(limiter, ..)| limiter)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Removes the limiters whose usage has expired.
    pub fn take_expired(&mut self, now: Instant) -> Vec<AnyLimiter> {
        let expired = self.0.extract_if(|_, (_, since, lasts)| now.duration_since(*since) > *lasts);
        expired.map(|(_, (limiter, ..))| limiter).collect()
    }
}

/// A sliding counter remembers two windows, and a bucket as many as it takes to fill.
fn memory(limit: &Limit) -> Duration {
    let windows = limit.burst().div_ceil(limit.count().max(1)).max(2);
    limit.window().saturating_mul(windows.try_into().unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use ratewall::{Limiter, Policy};

    use super::*;
    use crate::rules::Rules;

    #[test]
    fn a_removed_rule_is_kept_for_as_long_as_its_usage_can_last() {
        for (policy, seconds) in [("10/min, 5/s", 120), ("1/s token-bucket burst 500", 500)] {
            let (policy, start): (Policy, _) = (policy.parse().unwrap(), Instant::now());
            let mut retired = Retired::default();
            retired.add(&Rules::of_limit(policy.clone()).list[0], Limiter::new(policy).into(), start);
            let freed = [seconds, seconds + 1]
                .map(|age| retired.take_expired(start + Duration::from_secs(age)).len());
            assert_eq!(freed, [0, 1]);
            assert!(retired.take("default").is_none());
        }
    }
}
