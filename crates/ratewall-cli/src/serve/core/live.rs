//! The rules in force, and the actions that a request's words name under them.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use ratewall::program::Verb;
use ratewall::{AnyLimiter, Limiter};

use super::action::{Action, LimiterRef, Terms};
use super::error::DecideError;
use super::key_text::KeyText;
use super::live_rule::LiveRule;
use super::metrics::Metrics;
use super::options::{Options, anchor_of};
use super::receipt::Opened;
use super::rule_limiter::{RuleLimiter, RuleState};
use super::sent_limiters::SentLimiters;
use super::verbs;
use crate::rules::{DEFAULT_RULE, Hit, Rule, RuleKey, Rules};

pub struct Live {
    pub rules: Rules,
    /// In the order of `rules.list`.
    list: Box<[LiveRule]>,
    /// From a rule's name to its position.
    positions: HashMap<Box<[u8]>, usize>,
    /// The limiters of callers' own policies, by the rule's position and the policy's text.
    sent: SentLimiters<Vec<u8>>,
}

impl Live {
    /// `open` gives a limiter, of any policy, on the keys that a rule is to use.
    pub(super) fn new(rules: Rules, metrics: &Metrics, mut open: impl FnMut(&Rule) -> AnyLimiter) -> Self {
        let live_rule = |rule: &Rule| {
            LiveRule::new(rule, RuleState::new(&rule.name, rule.is_shadow, metrics), open(rule))
        };
        let names = rules.list.iter().map(|rule| rule.name.as_bytes().into());
        Self {
            list: rules.list.iter().map(live_rule).collect(),
            positions: names.zip(0..).collect(),
            sent: SentLimiters::new(),
            rules,
        }
    }

    /// One limiter of each rule. A rule's limiters share their keys, so any one of them reaches all.
    pub(super) fn first_limiters(&self) -> impl Iterator<Item = &RuleLimiter> {
        self.list.iter().map(|rule| &rule.limiters[0])
    }

    /// In the order of `rules.list`.
    pub fn states(&self) -> impl Iterator<Item = &RuleState> {
        self.first_limiters().map(|limiter| &*limiter.rule)
    }

    /// Adds a verb on a rule that is called by name. The key meets the state that a forwarded request would.
    pub fn add_action<'a>(
        &'a self,
        rule: Option<&[u8]>,
        key: KeyText<'a>,
        verb: Verb,
        options: &Options<'_>,
        actions: &mut Vec<Action<'a>>,
    ) -> Result<(), DecideError> {
        let position = self.find(rule)?;
        let (rule, live_rule) = (&self.rules.list[position], &self.list[position]);
        let (key, is_exempt) = key.key_for(rule, &self.rules.clients)?;
        let listed = &live_rule.limiters[rule.policy_of(&key)];
        let terms = match options {
            Options { plan: None, limit: None, anchor: None, only: None } => {
                Terms::new(LimiterRef::Listed(listed), verb)
            }
            _ => self.terms(position, listed, verb, options)?,
        };
        if is_exempt && verbs::skips_exempt_key(verb)? {
            actions.push(nothing());
        } else {
            // Unlike `push`, this makes room first, so the action is not made on the stack and copied.
            actions.extend(std::iter::once_with(|| Action::on_key(terms, key)));
        }
        Ok(())
    }

    /// `listed` is the limiter that the key has unless an option says otherwise.
    fn terms<'a>(
        &'a self,
        position: usize,
        listed: &'a RuleLimiter,
        verb: Verb,
        options: &Options<'_>,
    ) -> Result<Terms<'a>, DecideError> {
        let (rule, live_rule) = (&self.rules.list[position], &self.list[position]);
        let listed = options.plan.map_or(Ok(listed), |plan| live_rule.plan(rule, plan))?;
        let (under, verb) = match (options.only, options.limit) {
            (Some(only), _) => {
                live_rule.partial_reset(only).map(|(own, verb)| (LimiterRef::Listed(own), verb))?
            }
            (None, Some(text)) => (LimiterRef::Sent(self.sent(position, text)?), verb),
            (None, None) => (LimiterRef::Listed(listed), verb),
        };
        Ok(Terms { anchor: options.anchor.map(anchor_of).transpose()?, ..Terms::new(under, verb) })
    }

    /// The check for a rule that a forwarded request matched. It takes no plan or other option, since
    /// the client that is being limited writes the request.
    #[inline]
    pub fn check_of<'a>(&'a self, hit: Hit<RuleKey<'a>>) -> Action<'a> {
        let under = LimiterRef::Listed(&self.list[hit.rule].limiters[hit.policy]);
        Action::on_key(Terms::new(under, Verb::Check(1)), hit.key)
    }

    /// A verb on the charge that a receipt names. It does nothing if this server has no such rule.
    pub(super) fn action_on(&self, receipt: Opened<'_>, verb: Verb) -> Action<'_> {
        let position = self.positions.get(receipt.rule);
        let under = position.and_then(|&position| self.limiter_that_charged(position, &receipt.policy_text));
        let terms = under.map(|under| Terms { under, verb, anchor: receipt.anchor, is_on_receipt: true });
        terms.map_or_else(nothing, |terms| Action::on_receipt(terms, receipt.charge, receipt.id))
    }

    /// The limiter for a receipt's policy, which is the rule's, a caller's, or one that the rule once had.
    fn limiter_that_charged(&self, position: usize, text: &[u8]) -> Option<LimiterRef<'_>> {
        let limiters = &self.list[position].limiters;
        if let Some(listed) = limiters.iter().find(|own| *own.policy_text == *text) {
            return Some(LimiterRef::Listed(listed));
        }
        // Only a server can seal a receipt, so its windows need no check.
        let former = || Some(limiters[0].with_policy(str::from_utf8(text).ok()?.parse().ok()?).into());
        self.sent(position, text).ok().or_else(former).map(LimiterRef::Sent)
    }

    /// With no name, the rule is the only one, or the one named `default`.
    #[inline]
    fn find(&self, name: Option<&[u8]>) -> Result<usize, DecideError> {
        let position = match name {
            None if self.list.len() == 1 => Some(&0),
            _ => self.positions.get(name.unwrap_or(DEFAULT_RULE.as_bytes())),
        };
        let names = self.rules.list.iter().map(|rule| rule.name.as_str());
        position.copied().ok_or_else(|| DecideError::unknown("rule", name, names))
    }

    fn sent(&self, position: usize, text: &[u8]) -> Result<Arc<RuleLimiter>, DecideError> {
        let name = [&position.to_le_bytes(), text].concat();
        match self.sent.get(&name) {
            Some(known) => Ok(known),
            None => Ok(self.sent.keep(name, self.list[position].sent(&self.rules.list[position], text)?)),
        }
    }
}

/// An action that is allowed, changes nothing and is not reported: a peek under a shadow rule with no real limit.
#[cold]
fn nothing<'a>() -> Action<'a> {
    static UNLIMITED: LazyLock<RuleLimiter> = LazyLock::new(|| {
        let limiter = Limiter::new("1000000000000/s".parse().expect("it is a policy"));
        RuleLimiter::new(RuleState::new("", true, &Metrics::new(false)).into(), limiter.into())
    });
    let terms = Terms::new(LimiterRef::Listed(&UNLIMITED), Verb::Peek(1));
    Action::on_key(terms, RuleKey::default())
}
