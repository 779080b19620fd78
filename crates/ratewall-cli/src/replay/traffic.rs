//! The requests of a log, held compactly, in shares that can be decided apart.
//!
//! Two requests affect each other only through a key that they have in common.
//! So if every rule is keyed by one thing, such as the address, the requests are
//! dealt into shares by that. Shares run on all cores, and each fits in a core's
//! cache. Rules that have nothing in common make one share.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Mutex;

use anyhow::Context;
use foldhash::fast::{FixedState, RandomState};
use itertools::Itertools;
use rayon::prelude::*;
use smallvec::SmallVec;

use super::keys::Keys;
use crate::rules::{Hit, KeyPart, RuleKey, Rules};
use crate::simulate::Micros;

const MAX_SHARES: usize = 64;
/// Each share needs a limiter for each rule, so many rules get fewer shares.
const MAX_LIMITERS: usize = 1024;

pub struct Traffic {
    pub shares: Vec<Share>,
}

pub struct Share {
    /// In time order, ties in file order.
    pub requests: Vec<Record>,
    matches: Vec<Match>,
    /// For each rule, the keys that it counts here.
    pub keys: Vec<Keys>,
}

pub struct Record {
    pub time: Micros,
    pub cost: u64,
    origin: Origin,
    /// Places in the share's `matches`.
    matches: Range<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub file: u32,
    pub line: u32,
}

/// A rule that applies to a request, and the place of the request's key among that rule's.
#[derive(Clone, Copy)]
pub struct Match {
    pub rule: u32,
    pub key: u32,
}

impl Record {
    /// Its place among all requests.
    pub fn order(&self) -> (Micros, Origin) {
        (self.time, self.origin)
    }
}

impl Share {
    pub fn matches(&self, request: &Record) -> &[Match] {
        &self.matches[request.matches.start as usize..request.matches.end as usize]
    }

    pub fn key(&self, Match { rule, key }: Match) -> &RuleKey<'static> {
        &self.keys[rule as usize].list[key as usize]
    }
}

impl Traffic {
    pub fn request_count(&self) -> usize {
        self.shares.iter().map(|share| share.requests.len()).sum()
    }

    /// A key that several rules count is one key, and a global rule beside others adds none.
    pub fn key_count(&self) -> usize {
        let count = |share: &Share| match share.keys.as_slice() {
            [keys] => keys.list.len(),
            several => {
                let keys: foldhash::HashSet<_> = several.iter().flat_map(|keys| &keys.list).collect();
                keys.len() - usize::from(keys.len() > 1 && keys.contains(&RuleKey::default()))
            }
        };
        self.shares.par_iter().map(count).sum()
    }
}

/// Gathers requests from several threads.
pub struct Collector {
    shares: Vec<Mutex<Share>>,
    /// For each rule, the part of its key by which requests are dealt. Empty if there is one share.
    dealt_by: Vec<usize>,
    hasher: RandomState,
}

impl Collector {
    pub fn new(rules: &Rules) -> Self {
        let keys = || rules.list.iter().map(|rule| rule.key.as_ref());
        let place_in_each = |source| -> Option<Vec<usize>> {
            keys().map(|key| key.map_or(Some(0), |key| key.iter().position(|own| own == source))).collect()
        };
        let dealt_by =
            keys().flatten().next().into_iter().flatten().find_map(place_in_each).unwrap_or_default();
        let count =
            if dealt_by.is_empty() { 1 } else { (MAX_LIMITERS / rules.list.len()).clamp(1, MAX_SHARES) };
        let share = |_| Share {
            requests: Vec::new(),
            matches: Vec::new(),
            keys: vec![Keys::default(); rules.list.len()],
        };
        Self {
            shares: (0..count).map(share).map(Mutex::new).collect(),
            dealt_by,
            hasher: RandomState::default(),
        }
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { collector: self, shares: self.shares.iter().map(|_| Pending::default()).collect() }
    }

    /// `files` lists the files' numbers in the order that settles ties in time.
    pub fn finish(self, files: &[usize]) -> Traffic {
        let ranks: Vec<_> = (0..files.len() as u32).sorted_by_key(|&rank| files[rank as usize]).collect();
        let sort = |share: Mutex<Share>| {
            let mut share = share.into_inner().expect("no reader panicked");
            share
                .requests
                .iter_mut()
                .for_each(|request| request.origin.file = ranks[request.origin.file as usize]);
            share.requests.par_sort_unstable_by_key(Record::order);
            share
        };
        Traffic { shares: self.shares.into_par_iter().map(sort).collect() }
    }
}

/// One thread's latest requests, which are handed over together to take few locks.
pub struct Batch<'a> {
    collector: &'a Collector,
    shares: Vec<Pending>,
}

#[derive(Default)]
struct Pending {
    requests: Vec<Record>,
    matches: Vec<PendingMatch>,
}

struct PendingMatch {
    rule: usize,
    key: RuleKey<'static>,
    hash: u64,
}

impl Batch<'_> {
    #[inline]
    pub fn add(&mut self, time: Micros, cost: u64, origin: Origin, hits: &[Hit<RuleKey<'_>>]) {
        let Collector { dealt_by, hasher, .. } = self.collector;
        let part = hits.first().and_then(|hit| Some(&hit.key.0[*dealt_by.get(hit.rule)?]));
        // A fixed seed keeps reports repeatable. Keys aimed at one share only lose the other cores.
        let share = (FixedState::default().hash_one(part) >> 32) as u32 % self.shares.len() as u32;
        let pending = &mut self.shares[share as usize];
        let start = pending.matches.len() as u32;
        for hit in hits {
            let key = match hit.key.0.as_slice() {
                [part] => SmallVec::from_buf([part.clone().into_owned()]),
                parts => parts.iter().cloned().map(KeyPart::into_owned).collect(),
            };
            pending.matches.push(PendingMatch {
                rule: hit.rule,
                key: RuleKey(key),
                hash: hasher.hash_one(&hit.key),
            });
        }
        pending.requests.push(Record { time, cost, origin, matches: start..pending.matches.len() as u32 });
    }

    pub fn flush(&mut self) -> anyhow::Result<()> {
        for (pending, share) in self.shares.iter_mut().zip(&self.collector.shares) {
            let Share { requests, matches, keys } = &mut *share.lock().expect("no reader panicked");
            u32::try_from(matches.len() + pending.matches.len())
                .context("too many requests for one replay")?;
            let offset = matches.len() as u32;
            requests.extend(pending.requests.drain(..).map(|request| Record {
                matches: offset + request.matches.start..offset + request.matches.end,
                ..request
            }));
            pending.matches.iter().for_each(|found| keys[found.rule].warm(found.hash));
            matches.extend(pending.matches.drain(..).map(|PendingMatch { rule, key, hash }| Match {
                rule: rule as u32,
                key: keys[rule].number(key, hash, &self.collector.hasher),
            }));
        }
        Ok(())
    }
}
