//! The smallest limits that would have left most clients untouched, found by trying them on the engine.

use std::collections::HashMap;
use std::time::Duration;

use ratewall::{Limit, ManualClock};
use rayon::prelude::*;
use serde::Serialize;

use super::traffic::{Share, Traffic};
use crate::rules::{Rule, RuleKey};
use crate::simulate::{self, Request, WindowMeter};

const UNTOUCHED_PER_THOUSAND: [usize; 3] = [990, 999, 1000];

#[derive(Serialize)]
pub struct Suggestion {
    pub untouched_percent: f64,
    pub count: u64,
    pub limit: String,
    pub keys_denied: usize,
}

/// Suggestions for the window and algorithm of each limit of a rule, as if that limit stood alone.
/// Keys that have an override are left out.
pub fn suggest(traffic: &Traffic, place: usize, rule: &Rule) -> Vec<Vec<Suggestion>> {
    let requests: Vec<_> = traffic.shares.par_iter().map(|share| requests_by_key(share, place)).collect();
    let for_limit = |&limit: &Limit| {
        let clients = traffic.shares.par_iter().zip(&requests).flat_map_iter(|(share, requests)| {
            let of_keys = requests.chunk_by(|one, next| one.key == next.key);
            let keyed =
                of_keys.map(move |requests| (&share.keys[place].list[requests[0].key as usize], requests));
            keyed
                .filter(|(key, _)| rule.policy_of(key) == 0)
                .map(move |(key, requests)| Client::new(key, requests, limit))
        });
        let mut search = Search { clients: clients.collect(), like: limit, denied_by_count: HashMap::new() };
        search.clients.par_sort_unstable_by_key(|client| client.peak);
        UNTOUCHED_PER_THOUSAND.into_iter().filter_map(|share| search.smallest(share)).collect()
    };
    rule.policies[0].limits().iter().map(for_limit).collect()
}

/// A rule's requests, key by key, each key's in time order.
fn requests_by_key(share: &Share, rule: usize) -> Vec<Request> {
    let of_rule = share.requests.iter().filter_map(|request| {
        let found = share.matches(request).iter().find(|found| found.rule as usize == rule)?;
        Some(Request { time: request.time, key: found.key, cost: request.cost })
    });
    let mut requests: Vec<_> = of_rule.collect();
    requests.sort_by_key(|request| request.key);
    requests
}

struct Client<'a> {
    key: &'a RuleKey<'static>,
    requests: &'a [Request],
    /// The most that it asked for in any span of the window.
    peak: u64,
}

impl<'a> Client<'a> {
    fn new(key: &'a RuleKey<'static>, requests: &'a [Request], limit: Limit) -> Self {
        let mut meter = WindowMeter::new(&limit.into());
        requests.iter().for_each(|&request| meter.admit(Request { key: 0, ..request }));
        Self { key, requests, peak: meter.worst().map(|worst| worst.cost).sum() }
    }
}

struct Search<'a> {
    /// Lowest peak first.
    clients: Vec<Client<'a>>,
    like: Limit,
    denied_by_count: HashMap<u64, usize>,
}

impl Search<'_> {
    /// `None` if there is no client, or no count is large enough.
    fn smallest(&mut self, untouched_per_thousand: usize) -> Option<Suggestion> {
        let untouched = (self.clients.len() * untouched_per_thousand).div_ceil(1000);
        let peak = self.clients.get(untouched.checked_sub(1)?)?.peak;
        let may_deny = self.clients.len() - untouched;
        // The answer is within a factor of two of the peak, and for an exact algorithm is the peak.
        let (mut low, mut high) = (peak / 2, peak.saturating_mul(2).saturating_add(1));
        let mut guesses = [peak, peak.saturating_sub(1)].into_iter();
        while low < high {
            let count = guesses.find(|guess| (low..high).contains(guess)).unwrap_or(low.midpoint(high));
            if self.denied(count).is_none_or(|denied| denied <= may_deny) {
                high = count;
            } else {
                low = count + 1;
            }
        }
        Some(Suggestion {
            untouched_percent: untouched_per_thousand as f64 / 10.0,
            count: high,
            limit: self.limit(high)?.to_string(),
            keys_denied: self.denied(high)?,
        })
    }

    /// A bucket's burst follows the count.
    fn limit(&self, count: u64) -> Option<Limit> {
        let limit = Limit::new(count, self.like.window()).ok()?.with_algorithm(self.like.algorithm());
        Some(if self.like.is_staggered() { limit.staggered() } else { limit })
    }

    /// How many clients would be denied at least once. `None` if no limit has so large a count.
    fn denied(&mut self, count: u64) -> Option<usize> {
        let limit = self.limit(count)?;
        // No algorithm counts more than two windows' cost against a key, so the quieter need no trial.
        let at_risk = &self.clients[self.clients.partition_point(|client| client.peak < count.div_ceil(2))..];
        let start = || {
            let clock = ManualClock::new();
            (simulate::limiter(limit.into(), &clock), clock)
        };
        let trials = at_risk.par_iter().map_init(start, |(limiter, clock), client| {
            let is_denied = client.requests.iter().any(|request| {
                clock.set(Duration::from_micros(request.time));
                !limiter.check_n(client.key, request.cost).is_allowed()
            });
            limiter.reset(client.key);
            usize::from(is_denied)
        });
        Some(*self.denied_by_count.entry(count).or_insert_with(|| trials.sum()))
    }
}
