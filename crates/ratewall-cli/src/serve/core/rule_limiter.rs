//! One policy of a rule in force, with all that deciding under it needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ratewall::http::Quota;
use ratewall::{AnyLimiter, Policy};

use super::metrics::{Metrics, RuleCounters};
use super::recent::Recent;
use super::secrets::random;

pub struct RuleLimiter {
    pub(super) rule: Arc<RuleState>,
    pub(super) limiter: AnyLimiter,
    /// The policy as HTTP clients are told of it.
    pub(super) quota: Quota,
    /// The policy as its receipts name it.
    pub(super) policy_text: Box<[u8]>,
}

/// What the limiters of one rule share.
pub struct RuleState {
    pub name: Box<str>,
    pub is_shadow: bool,
    pub(super) counters: RuleCounters,
    receipt_prefix: [u8; 4],
    receipt_number: AtomicU64,
}

impl RuleState {
    pub fn new(name: &str, is_shadow: bool, metrics: &Metrics) -> Self {
        let start = u128::from_le_bytes(random());
        Self {
            name: name.into(),
            is_shadow,
            counters: metrics.counters(name, is_shadow),
            receipt_prefix: ((start >> 64) as u32).to_be_bytes(),
            receipt_number: AtomicU64::new(start as u64),
        }
    }

    pub fn recent(&self) -> &Recent {
        &self.counters.recent
    }

    /// Ids count up from a random start, so no two servers' meet, and the store keeps a spent one in a bit.
    #[inline]
    pub fn next_receipt_id(&self) -> [u8; 12] {
        let mut id = [0; 12];
        id[..4].copy_from_slice(&self.receipt_prefix);
        id[4..].copy_from_slice(&self.receipt_number.fetch_add(1, Relaxed).to_be_bytes());
        id
    }
}

impl RuleLimiter {
    pub(super) fn new(rule: Arc<RuleState>, limiter: AnyLimiter) -> Self {
        let (quota, text) = (Quota::new(&rule.name, limiter.policy()), limiter.policy().to_string());
        Self { rule, limiter, quota, policy_text: text.into_bytes().into() }
    }

    /// A limiter with the same rule and keys.
    pub fn with_policy(&self, policy: Policy) -> Self {
        Self::new(self.rule.clone(), self.limiter.with_policy(policy))
    }
}
