//! What a protocol asks of the server.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use ratewall::program::{Step, Verb};
use ratewall::{AnyLimiter, Decision, Key, Receipt};

use super::rule_limiter::RuleLimiter;
use super::verbs;
use crate::rules::{KeyPart, RuleKey};

/// The most actions in one request's list.
pub const MAX_LIST: usize = 64;

/// One verb on one key, under one policy of a rule.
///
/// It is some 300 bytes, so what makes one is inlined. Each move of it costs a pipelined check about 2%.
pub struct Action<'a> {
    pub(super) terms: Terms<'a>,
    /// Empty if the action came from a receipt.
    pub(super) key: RuleKey<'a>,
    pub(super) step: Step,
    role: Role,
}

/// What a check or a peek means for its request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A check is counted, and a peek is only a question.
    Plain,
    /// Even a peek is counted, since a request passes or not by its answer.
    Gate,
    /// It is counted, and charged if it has room and the request passes, but it cannot deny the request.
    Spare,
}

/// All of an action but its key.
pub(super) struct Terms<'a> {
    pub under: LimiterRef<'a>,
    pub verb: Verb,
    pub anchor: Option<SystemTime>,
    pub is_on_receipt: bool,
}

pub(super) enum LimiterRef<'a> {
    /// The policy is in the rules.
    Listed(&'a RuleLimiter),
    /// The caller sent the policy.
    Sent(Arc<RuleLimiter>),
}

impl Deref for LimiterRef<'_> {
    type Target = RuleLimiter;

    #[inline]
    fn deref(&self) -> &RuleLimiter {
        match self {
            Self::Listed(limiter) => limiter,
            Self::Sent(limiter) => limiter,
        }
    }
}

impl<'a> Terms<'a> {
    #[inline]
    pub fn new(under: LimiterRef<'a>, verb: Verb) -> Self {
        Self { under, verb, anchor: None, is_on_receipt: false }
    }

    #[inline(always)]
    fn step(&self, key: &(impl Key + ?Sized), verb: Verb) -> Step {
        // Two calls, so that the usual step is made where it is to stay.
        match self.anchor {
            None => self.under.limiter.step(key, verb),
            Some(anchor) => self.under.limiter.step(key, verb).anchored(anchor),
        }
    }
}

impl<'a> Action<'a> {
    #[inline(always)]
    pub(super) fn on_key(terms: Terms<'a>, key: RuleKey<'a>) -> Self {
        Self { step: terms.step(&key, terms.verb), terms, key, role: Role::Plain }
    }

    #[inline]
    pub(super) fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// An action on the charge that `receipt` names. It does nothing if `id` has been spent.
    pub(super) fn on_receipt(terms: Terms<'a>, receipt: Receipt, id: u128) -> Self {
        let step = Step::of_receipt(receipt, terms.verb).once(id);
        Self {
            step: terms.anchor.map_or(step, |anchor| step.anchored(anchor)),
            terms,
            key: RuleKey::default(),
            role: Role::Plain,
        }
    }

    /// An action on a `CL.THROTTLE` bucket. As in Redis, each database has keys of its own.
    #[inline]
    pub fn on_bucket(limiter: Arc<RuleLimiter>, database: u64, name: &'a [u8], verb: Verb) -> Self {
        let terms = Terms::new(LimiterRef::Sent(limiter), verb);
        let step = if database == 0 { terms.step(name, verb) } else { terms.step(&(database, name), verb) };
        let key = RuleKey([KeyPart::Text(Cow::Borrowed(name))].into());
        Self { terms, step, key, role: Role::Plain }
    }

    pub fn is_on_receipt(&self) -> bool {
        self.terms.is_on_receipt
    }

    /// Overlaps the cache misses of actions that will soon be decided in memory.
    pub fn prefetch(actions: &[Self]) {
        if actions.len() > 1 {
            AnyLimiter::prefetch(actions.iter().map(|action| (&action.terms.under.limiter, &action.step)));
        }
    }

    /// Whether it can deny the request: it is a check or a peek, and neither a spare nor a shadow.
    #[inline]
    pub fn can_deny(&self) -> bool {
        verbs::can_deny(self.terms.verb) && !self.terms.under.rule.is_shadow && self.role != Role::Spare
    }

    /// Its step for a request that another rule has denied, and that is therefore charged nothing.
    pub(super) fn step_after_denial(&self) -> Step {
        verbs::after_denial(self.terms.verb).map_or(self.step, |verb| self.terms.step(&self.key, verb))
    }

    /// Counts a check, which has no decision if the store failed.
    #[inline]
    pub(super) fn count(&self, decision: Option<&Decision>, is_request_allowed: bool) {
        if verbs::is_counted(self.terms.verb) || self.role != Role::Plain {
            self.terms.under.rule.counters.count(&self.key, decision, is_request_allowed);
        }
    }
}
