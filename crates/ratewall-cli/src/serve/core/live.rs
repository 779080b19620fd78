//! The rules in force, each with its limiters and counters.

use std::time::Instant;

use foldhash::HashMap;
use ratewall::http::Quota;

use super::metrics::{Metrics, RuleCounters};
use super::receipt::PolicyMark;
use super::retired::Retired;
use super::{Fault, Store};
use crate::rules::{DEFAULT_RULE, Limiters, Rule, Rules};

pub struct Live {
    pub rules: Rules,
    pub limiters: Limiters,
    /// One for each rule.
    pub(super) extras: Box<[Extras]>,
    places: HashMap<Box<[u8]>, usize>,
}

/// What the server keeps beside a rule.
pub(super) struct Extras {
    pub counters: RuleCounters,
    /// One for each of the rule's policies.
    pub policies: Box<[(Quota, PolicyMark)]>,
}

impl Live {
    /// A rule takes its limiter from `retired`, if one of its name is there.
    pub(super) fn new(rules: Rules, retired: &mut Retired, store: &Store, metrics: &Metrics) -> Self {
        let limiters = Limiters::new(&rules, |rule| {
            retired.take(&rule.name).unwrap_or_else(|| store.open(&rule.name, rule.policies[0].clone()))
        });
        let extras = |rule: &Rule| Extras {
            counters: metrics.counters(&rule.name, rule.is_shadow),
            policies: rule
                .policies
                .iter()
                .map(|policy| (Quota::new(&rule.name, policy), PolicyMark::of(policy)))
                .collect(),
        };
        Self {
            extras: rules.list.iter().map(extras).collect(),
            places: rules
                .list
                .iter()
                .enumerate()
                .map(|(place, rule)| (rule.name.as_bytes().into(), place))
                .collect(),
            rules,
            limiters,
        }
    }

    pub(super) fn retire(&self, retired: &mut Retired) {
        let now = Instant::now();
        for (place, rule) in self.rules.list.iter().enumerate() {
            retired.add(rule, self.limiters.get(place, 0).clone(), now);
        }
    }

    /// The place of the rule with this name. With none it is the only rule, or the one named `default`.
    #[inline]
    pub fn find(&self, name: Option<&[u8]>) -> Result<usize, Fault> {
        let place = match name {
            None if self.rules.list.len() == 1 => Some(&0),
            _ => self.places.get(name.unwrap_or(DEFAULT_RULE.as_bytes())),
        };
        place.copied().ok_or_else(|| self.no_such_rule(name))
    }

    #[cold]
    fn no_such_rule(&self, name: Option<&[u8]>) -> Fault {
        const LISTED: usize = 10;
        let problem = name.map_or_else(
            || "name a rule".to_owned(),
            |name| format!("unknown rule \"{}\"", name[..name.len().min(64)].escape_ascii()),
        );
        let names: Vec<_> = self.rules.list.iter().take(LISTED).map(|rule| &*rule.name).collect();
        Fault::Request(match self.rules.list.len() {
            0 => format!("{problem}; this server was started with no --limit or --rules"),
            1..=LISTED => format!("{problem}; the rules are: {}", names.join(", ")),
            count => format!("{problem}; the rules are: {} and {} more", names.join(", "), count - LISTED),
        })
    }

    #[inline]
    pub fn quota(&self, rule: usize, policy: usize) -> &Quota {
        &self.extras[rule].policies[policy].0
    }

    #[inline]
    pub fn counters(&self, rule: usize) -> &RuleCounters {
        &self.extras[rule].counters
    }

    pub(super) fn key_counts(&self) -> impl Iterator<Item = (&str, usize)> {
        self.rules
            .list
            .iter()
            .enumerate()
            .map(|(place, rule)| (&*rule.name, self.limiters.get(place, 0).key_count()))
    }
}
