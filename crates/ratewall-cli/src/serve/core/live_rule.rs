//! One rule in force: which of its limiters a call goes to.

use std::sync::Arc;

use ratewall::program::Verb;
use ratewall::{AnyLimiter, Limit, Policy};

use super::error::DecideError;
use super::options::policy_of;
use super::rule_limiter::{RuleLimiter, RuleState};
use crate::rules::Rule;

/// The limiters of a rule share their keys.
pub(super) struct LiveRule {
    /// One for each of the rule's policies, in their order.
    pub limiters: Box<[RuleLimiter]>,
}

impl LiveRule {
    pub fn new(rule: &Rule, state: RuleState, store: AnyLimiter) -> Self {
        let state = Arc::new(state);
        Self {
            limiters: rule.limiters(store).map(|limiter| RuleLimiter::new(state.clone(), limiter)).collect(),
        }
    }

    #[inline]
    pub fn plan(&self, rule: &Rule, name: &[u8]) -> Result<&RuleLimiter, DecideError> {
        match rule.plans.binary_search_by(|plan| plan.as_bytes().cmp(name)) {
            Ok(position) => Ok(&self.limiters[1 + position]),
            Err(_) if rule.plans.is_empty() => {
                Err(DecideError::bad_input(format_args!("the rule \"{}\" has no plans", rule.name)))
            }
            Err(_) => Err(DecideError::unknown("plan", Some(name), rule.plans.iter().map(String::as_str))),
        }
    }

    /// A limiter for a policy that a caller sent. It may bring no new window, since each window takes a table.
    pub fn sent(&self, rule: &Rule, text: &[u8]) -> Result<RuleLimiter, DecideError> {
        let policy = policy_of("limit", text)?;
        let shape = policy.shape();
        if rule.policies[..=rule.plans.len()].iter().all(|own| own.shape() != shape) {
            return Err(DecideError::bad_input(format_args!(
                "\"limit\" may differ only in counts and bursts from the rule's \"{}\" or from one of its plans",
                rule.policies[0]
            )));
        }
        Ok(self.limiters[0].with_policy(policy))
    }

    /// The verb that forgets only the block or the limit that `only` names, and a limiter that has that limit.
    pub fn partial_reset(&self, only: &[u8]) -> Result<(&RuleLimiter, Verb), DecideError> {
        if only.trim_ascii().eq_ignore_ascii_case(b"block") {
            return Ok((&self.limiters[0], Verb::Unblock));
        }
        let shape = policy_of("only", only)?.shape();
        let is_named = |limit: &Limit| Policy::from(*limit).shape() == shape;
        let found = self.limiters.iter().find_map(|own| {
            own.limiter
                .policy()
                .limits()
                .iter()
                .position(is_named)
                .map(|position| (own, Verb::ResetLimit(position)))
        });
        found.ok_or_else(|| {
            let example = self.limiters[0].limiter.policy().limits()[0];
            DecideError::bad_input(format_args!(
                r#""only" is "block" or one of the rule's limits, such as "{example}""#
            ))
        })
    }
}
