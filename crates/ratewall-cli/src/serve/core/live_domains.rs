//! Envoy's limits in force.
//!
//! A domain has one set of keys, so a descriptor keeps its usage whichever of the domain's limits it is under.
//! To the rest of the server a limit's name is a rule's.

use std::sync::Arc;

use foldhash::HashMap;
use ratewall::program::Verb;
use ratewall::{AnyLimiter, OnStoreError, Policy};

use super::action::{Action, LimiterRef, Role, Terms};
use super::metrics::Metrics;
use super::rule_limiter::{RuleLimiter, RuleState};
use super::sent_limiters::SentLimiters;
use crate::envoy::{Algorithm, DescriptorLimit, Domain, Rate, Unit};
use crate::rules::{RuleKey, on_store_error_of};

/// What the files leave to the server's flags.
#[derive(Clone, Copy)]
pub struct DomainSettings {
    pub algorithm: Algorithm,
    pub on_store_error: OnStoreError,
}

#[derive(Default)]
pub struct LiveDomains(HashMap<Box<[u8]>, LiveDomain>);

pub struct LiveDomain {
    pub file: Domain,
    algorithm: Algorithm,
    /// The domain's own limiter, whose rule counts the checks under limits that descriptors bring with them.
    first: RuleLimiter,
    /// In the order of `file.limits`. An unlimited one has none.
    listed: Box<[Option<RuleLimiter>]>,
    sent: Arc<SentLimiters<(usize, Rate)>>,
    /// Tells this domain's entries in `sent` from the others'.
    number: usize,
}

impl LiveDomains {
    /// `open` gives a limiter, of any policy, on the keys of a name.
    pub(super) fn new(
        files: Vec<Domain>,
        DomainSettings { algorithm, on_store_error }: DomainSettings,
        metrics: &Metrics,
        mut open: impl FnMut(&str, Policy) -> AnyLimiter,
    ) -> Self {
        let sent = Arc::new(SentLimiters::new());
        let live_domain = |(number, file): (usize, Domain)| {
            let (name, mut rules) = (Domain::rule_of(&file.name), HashMap::default());
            let usual = file.limits.iter().find_map(|limit| limit.rate);
            let keys = open(&name, usual.unwrap_or(Rate { count: 0, unit: Unit::Minute }).policy(algorithm));
            let mut limiter = |name: &str, is_shadow, keys: AnyLimiter| {
                let rule = rules.entry((name.to_owned(), is_shadow));
                let rule = rule.or_insert_with(|| Arc::new(RuleState::new(name, is_shadow, metrics)));
                RuleLimiter::new(
                    rule.clone(),
                    keys.on_store_error(on_store_error_of(is_shadow, on_store_error)),
                )
            };
            let listed = |limit: &DescriptorLimit| {
                Some(limiter(&limit.rule, limit.is_shadow, keys.with_policy(limit.rate?.policy(algorithm))))
            };
            let (listed, first) = (file.limits.iter().map(listed).collect(), limiter(&name, false, keys));
            (
                file.name.as_bytes().into(),
                LiveDomain { file, algorithm, first, listed, sent: sent.clone(), number },
            )
        };
        Self(files.into_iter().enumerate().map(live_domain).collect())
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&LiveDomain> {
        self.0.get(name)
    }

    /// One limiter of each domain. A domain's limiters share their keys, so any one of them reaches all.
    pub(super) fn first_limiters(&self) -> impl Iterator<Item = &RuleLimiter> {
        self.0.values().map(|domain| &domain.first)
    }

    /// The rule of each domain and of each limit. Limits may share one, so it may come more than once.
    pub fn rules(&self) -> impl Iterator<Item = &Arc<RuleState>> {
        let listed = self.0.values().flat_map(|domain| domain.listed.iter().flatten());
        self.first_limiters().chain(listed).map(|limiter| &limiter.rule)
    }
}

impl LiveDomain {
    /// An action under the limit at position `listed` in the file's, or else under a descriptor's own `rate`.
    #[inline]
    pub fn action<'a>(
        &'a self,
        listed: Option<usize>,
        rate: Rate,
        key: RuleKey<'a>,
        verb: Verb,
        role: Role,
    ) -> Action<'a> {
        let under = match listed.and_then(|position| self.listed[position].as_ref()) {
            Some(limiter) => LimiterRef::Listed(limiter),
            None => LimiterRef::Sent(self.sent(rate)),
        };
        Action::on_key(Terms::new(under, verb), key).with_role(role)
    }

    /// There are seven units, so callers can give a domain no more windows than that.
    fn sent(&self, rate: Rate) -> Arc<RuleLimiter> {
        let name = (self.number, rate);
        let make = || self.sent.keep(name, self.first.with_policy(rate.policy(self.algorithm)));
        self.sent.get(&name).unwrap_or_else(make)
    }
}
