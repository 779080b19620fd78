//! What one rule did to the traffic: counted in each share, then added up.

use std::cmp::Reverse;

use itertools::Itertools;
use ratewall::Decision;

use super::traffic::Record;
use crate::rules::{Rule, RuleKey};
use crate::simulate::{Micros, Request, WindowMeter};

const MOST_DENIED: usize = 10;
const MAX_STEPS: u64 = 72;

/// The log's span, cut into steps of a round length.
#[derive(Clone, Copy)]
pub struct Timeline {
    pub start: Micros,
    pub step: Micros,
    pub steps: usize,
}

impl Timeline {
    pub fn covering(start: Micros, end: Micros) -> Self {
        let millis = [1, 2, 5, 10, 20, 50, 100, 200, 500].map(|millis| millis * 1000);
        let seconds = [1, 2, 5, 10, 15, 30].map(|seconds| seconds * 1_000_000);
        let minutes = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map(|minutes| minutes * 60_000_000);
        let days = (0..).map(|doublings| 86_400_000_000 << doublings);
        let steps = |step: Micros| end / step - start / step + 1;
        let mut lengths = millis.into_iter().chain(seconds).chain(minutes).chain(days);
        let step = lengths.find(|&step| steps(step) <= MAX_STEPS).expect("the lengths grow without end");
        Self { start: start - start % step, step, steps: steps(step) as usize }
    }
}

/// The most that a key got through in a span of a limit's window, and when the span ended.
#[derive(Clone, Copy)]
pub struct Worst<'a> {
    pub cost: u64,
    pub key: &'a RuleKey<'static>,
    pub end: Micros,
}

/// Ordered with the most denied first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeniedKey<'a> {
    pub denied: Reverse<u32>,
    pub requests: Reverse<u32>,
    pub key: &'a RuleKey<'static>,
}

#[derive(Default)]
pub struct RuleTally<'a> {
    /// By step of the timeline.
    pub allowed: Vec<u64>,
    pub denied: Vec<u64>,
    /// This rule had room, but another did not.
    pub denied_by_others: u64,
    pub keys: usize,
    pub keys_denied: usize,
    pub most_denied: Vec<DeniedKey<'a>>,
    /// For each limit of each policy. `None` if nothing got through.
    pub worst: Vec<Option<Worst<'a>>>,
    /// At each reading.
    pub state_bytes: Vec<u64>,
}

impl RuleTally<'_> {
    pub fn merge(self, other: Self) -> Self {
        let add = |one: Vec<u64>, other: Vec<u64>| {
            one.into_iter().zip(other).map(|(one, other)| one + other).collect()
        };
        let worst = self.worst.into_iter().zip(other.worst).map(|(one, other)| {
            one.into_iter().chain(other).min_by_key(|worst| (Reverse(worst.cost), worst.end))
        });
        Self {
            allowed: add(self.allowed, other.allowed),
            denied: add(self.denied, other.denied),
            denied_by_others: self.denied_by_others + other.denied_by_others,
            keys: self.keys + other.keys,
            keys_denied: self.keys_denied + other.keys_denied,
            most_denied: self.most_denied.into_iter().merge(other.most_denied).take(MOST_DENIED).collect(),
            worst: worst.collect(),
            state_bytes: add(self.state_bytes, other.state_bytes),
        }
    }
}

/// Counts one rule's decisions in one share.
pub struct RuleCounter<'a> {
    tally: RuleTally<'a>,
    timeline: Timeline,
    keys: &'a [RuleKey<'static>],
    by_key: Vec<KeyCount>,
    /// One for each policy.
    meters: Vec<WindowMeter>,
}

#[derive(Clone, Copy, Default)]
struct KeyCount {
    requests: u32,
    denied: u32,
}

impl<'a> RuleCounter<'a> {
    pub fn new(rule: &Rule, keys: &'a [RuleKey<'static>], timeline: Timeline) -> Self {
        let zeros = vec![0; timeline.steps];
        Self {
            tally: RuleTally {
                allowed: zeros.clone(),
                denied: zeros,
                keys: keys.len(),
                ..RuleTally::default()
            },
            timeline,
            keys,
            by_key: vec![KeyCount::default(); keys.len()],
            meters: rule.policies.iter().map(WindowMeter::new).collect(),
        }
    }

    #[inline]
    pub fn count(
        &mut self,
        request: &Record,
        key: u32,
        policy: usize,
        decision: &Decision,
        was_charged: bool,
    ) {
        let step = ((request.time - self.timeline.start) / self.timeline.step) as usize;
        self.by_key[key as usize].requests += 1;
        if was_charged {
            self.tally.allowed[step] += 1;
            self.meters[policy].admit(Request { time: request.time, key, cost: request.cost });
        } else if decision.is_allowed() {
            self.tally.denied_by_others += 1;
        } else {
            self.tally.denied[step] += 1;
            self.by_key[key as usize].denied += 1;
        }
    }

    pub fn note_state(&mut self, bytes: usize) {
        self.tally.state_bytes.push(bytes as u64);
    }

    pub fn finish(self) -> RuleTally<'a> {
        let denied =
            self.keys.iter().zip(&self.by_key).filter(|(_, count)| count.denied > 0).map(|(key, count)| {
                DeniedKey { denied: Reverse(count.denied), requests: Reverse(count.requests), key }
            });
        let worst = self.meters.iter().flat_map(WindowMeter::worst).map(|worst| {
            (worst.cost > 0).then(|| Worst {
                cost: worst.cost,
                key: &self.keys[worst.key as usize],
                end: worst.end,
            })
        });
        RuleTally {
            keys_denied: denied.clone().count(),
            most_denied: denied.k_smallest(MOST_DENIED).collect(),
            worst: worst.collect(),
            ..self.tally
        }
    }
}
