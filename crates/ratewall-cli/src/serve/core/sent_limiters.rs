//! The limiters of policies that callers sent, which are kept since making one costs more than a check.

use std::hash::Hash;
use std::sync::{Arc, RwLock};

use foldhash::HashMap;

use super::rule_limiter::RuleLimiter;

const MAX_KEPT: usize = 4096;

pub(super) struct SentLimiters<N>(RwLock<HashMap<N, Arc<RuleLimiter>>>);

impl<N: Hash + Eq> SentLimiters<N> {
    pub fn new() -> Self {
        Self(RwLock::default())
    }

    pub fn get(&self, name: &N) -> Option<Arc<RuleLimiter>> {
        self.0.read().expect("no holder panics").get(name).cloned()
    }

    pub fn keep(&self, name: N, limiter: RuleLimiter) -> Arc<RuleLimiter> {
        let (limiter, mut kept) = (Arc::new(limiter), self.0.write().expect("no holder panics"));
        if kept.len() >= MAX_KEPT {
            // Evicts one at random. Emptying the map would make one call pay for freeing them all.
            kept.extract_if(|_, _| true).next();
        }
        kept.insert(name, limiter.clone());
        limiter
    }
}
