//! An action's decision, as its caller is to hear it.

use std::cmp::Reverse;
use std::time::Duration;

use ratewall::http::Quota;
use ratewall::program::Verb;
use ratewall::{Decision, Limit, Standing};
use smallvec::SmallVec;

use super::action::Terms;

/// In the order of the actions.
pub type Answers<'a> = SmallVec<[Answer<'a>; 1]>;

pub struct Answer<'a> {
    pub(super) terms: &'a Terms<'a>,
    pub decision: Decision,
}

impl Answer<'_> {
    /// The answer that speaks for a list: on denial the longest wait, otherwise the least remaining.
    pub fn binding(answers: &[Self]) -> &Self {
        let slack = |answer: &&Self| {
            let wait = Reverse(answer.retry_after_ms().unwrap_or(u64::MAX));
            (answer.is_shadow(), answer.is_allowed(), wait, answer.decision.remaining())
        };
        answers.iter().min_by_key(slack).expect("no list is empty")
    }

    /// Unlike the decision's own verdict, this is always true under a shadow rule.
    #[inline]
    pub fn is_allowed(&self) -> bool {
        self.decision.is_allowed() || self.is_shadow()
    }

    #[inline]
    fn is_shadow(&self) -> bool {
        self.terms.under.rule.is_shadow
    }

    /// 0 if it is allowed, and `None` if it can never fit.
    #[inline]
    pub fn retry_after_ms(&self) -> Option<u64> {
        if self.is_allowed() { Some(0) } else { self.decision.retry_after().map(milliseconds) }
    }

    #[inline]
    pub fn verb(&self) -> Verb {
        self.terms.verb
    }

    /// Whether this call, and no earlier one, has used its receipt.
    pub fn has_spent_receipt(&self) -> bool {
        self.terms.is_on_receipt && !self.decision.was_spent()
    }

    /// Each limit of the policy, with the key's figures under it.
    pub fn limits(&self) -> impl ExactSizeIterator<Item = (&Limit, &Standing)> {
        self.terms.under.limiter.policy().limits().iter().zip(self.decision.standings())
    }

    /// What the `RateLimit` fields report. Clients are not told of a shadow rule.
    #[inline]
    pub fn reported(&self) -> Option<(&Quota, &Decision)> {
        (!self.is_shadow()).then_some((&self.terms.under.quota, &self.decision))
    }
}

/// Rounded up, so that a client that waits this long is not early.
#[inline]
pub fn milliseconds(wait: Duration) -> u64 {
    wait.as_secs() * 1000 + u64::from(wait.subsec_micros().div_ceil(1000))
}
