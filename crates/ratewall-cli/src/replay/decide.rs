//! Runs the traffic through the rules' limiters, as the server would have.

use std::time::Duration;

use indicatif::ProgressBar;
use itertools::Itertools;
use ratewall::{Algorithm, Decision, Key, KeyEncoder, Limiter, ManualClock};
use rayon::prelude::*;

use super::tally::{RuleCounter, RuleTally, Timeline};
use super::traffic::{Match, Record, Share, Traffic};
use crate::rules::{Hit, Limiters, RuleKey, Rules};
use crate::simulate::{self, Micros};

/// About how often the size of the state is read. Each reading visits every key.
const STATE_READINGS: usize = 256;
const PROGRESS_STEP: usize = 1 << 16;

/// One pass over the traffic.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub traffic: &'a Traffic,
    pub rules: &'a Rules,
    pub timeline: Timeline,
    /// Replaces the algorithm of every limit, and has the state measured.
    pub algorithm: Option<Algorithm>,
    pub progress: &'a ProgressBar,
}

pub struct Tally<'a> {
    pub allowed: u64,
    pub rules: Vec<RuleTally<'a>>,
}

impl<'a> Pass<'a> {
    pub fn run(self) -> Tally<'a> {
        let mut recast = self.rules.clone();
        let mut readings = Vec::new();
        if let Some(algorithm) = self.algorithm {
            let policies = recast.list.iter_mut().flat_map(|rule| &mut rule.policies);
            policies.for_each(|policy| *policy = simulate::recast(policy, algorithm));
            readings = reading_times(self.traffic);
        }
        let tallies = self.traffic.shares.par_iter().map(|share| self.run_share(share, &recast, &readings));
        let merge = |one: Tally<'a>, other: Tally<'a>| Tally {
            allowed: one.allowed + other.allowed,
            rules: one.rules.into_iter().zip(other.rules).map(|(one, other)| one.merge(other)).collect(),
        };
        tallies.reduce_with(merge).expect("there is a share")
    }

    fn run_share(&self, share: &'a Share, recast: &Rules, readings: &[Micros]) -> Tally<'a> {
        let mut decider = Decider::new(share, recast);
        let rules = self.rules.list.iter().zip(&share.keys);
        let mut counters: Vec<_> =
            rules.map(|(rule, keys)| RuleCounter::new(rule, &keys.list, self.timeline)).collect();
        let (mut allowed, mut rest) = (0, share.requests.as_slice());
        for reading in readings.iter().copied().map(Some).chain([None]) {
            let due = rest
                .split_off(..rest.partition_point(|request| reading.is_none_or(|time| request.time <= time)));
            for requests in due.unwrap_or_default().chunks(PROGRESS_STEP) {
                for request in requests {
                    allowed += u64::from(decider.decide(request, |hit, decision, was_charged| {
                        counters[hit.rule].count(request, hit.key.number, hit.policy, decision, was_charged);
                    }));
                }
                self.progress.inc(requests.len() as u64);
            }
            if let Some(time) = reading {
                decider.clock.set(Duration::from_micros(time));
                for (counter, store) in counters.iter_mut().zip(&decider.stores) {
                    counter.note_state(store.state_bytes());
                }
            }
        }
        Tally { allowed, rules: counters.into_iter().map(RuleCounter::finish).collect() }
    }
}

/// The times of evenly spaced requests, so that most readings fall where the traffic is.
fn reading_times(traffic: &Traffic) -> Vec<Micros> {
    let step = traffic.request_count().div_ceil(STATE_READINGS);
    let spaced = traffic.shares.iter().enumerate().flat_map(|(place, share)| {
        share.requests.iter().rev().skip(step * place / traffic.shares.len()).step_by(step)
    });
    spaced.map(|request| request.time).sorted().dedup().collect()
}

/// A key, and its place among its rule's keys in a share.
pub struct NumberedKey<'a> {
    pub key: &'a RuleKey<'static>,
    pub number: u32,
}

impl Key for NumberedKey<'_> {
    #[inline]
    fn encode(&self, encoder: &mut KeyEncoder<'_>) {
        self.key.encode(encoder);
    }
}

/// Decides the requests of one share, which must be given in order.
pub struct Decider<'a> {
    share: &'a Share,
    rules: &'a Rules,
    clock: ManualClock,
    limiters: Limiters,
    /// One for each rule.
    stores: Vec<Limiter>,
    /// Those of the request being decided.
    hits: Vec<Hit<NumberedKey<'a>>>,
}

impl<'a> Decider<'a> {
    pub fn new(share: &'a Share, rules: &'a Rules) -> Self {
        let (clock, mut stores) = (ManualClock::new(), Vec::new());
        let limiters = Limiters::new(rules, |rule| {
            stores.push_mut(simulate::limiter(rule.policies[0].clone(), &clock)).clone().into()
        });
        Self { share, rules, clock, limiters, stores, hits: Vec::new() }
    }

    /// Says whether the request passed. `report` gets each rule's own decision, and whether it was charged.
    #[inline]
    pub fn decide(
        &mut self,
        request: &Record,
        report: impl FnMut(&Hit<NumberedKey<'a>>, &Decision, bool),
    ) -> bool {
        let hit = |&found: &Match| {
            let (rule, key) = (&self.rules.list[found.rule as usize], self.share.key(found));
            let (policy, is_shadow) = (rule.policy_of(key), rule.is_shadow);
            Hit { rule: found.rule as usize, policy, is_shadow, key: NumberedKey { key, number: found.key } }
        };
        self.hits.clear();
        self.hits.extend(self.share.matches(request).iter().map(hit));
        self.clock.set(Duration::from_micros(request.time));
        self.limiters
            .decide_in_memory(&self.hits, request.cost, report)
            .expect("a store with no cap is never full")
    }
}
