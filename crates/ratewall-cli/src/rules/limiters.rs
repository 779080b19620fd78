//! The limiters behind a set of rules, and how the rules that match a request are charged together.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use ratewall::{AnyLimiter, Decision, Error, Key, OnStoreError, Reply};
use smallvec::SmallVec;

use super::{Hit, Rule, Rules};

/// A limiter for each policy of each rule. The policies of one rule share its store.
pub struct Limiters(Box<[Box<[AnyLimiter]>]>);

/// A decision for each hit that is not a shadow, in order.
pub type Enforced = SmallVec<[Decision; 1]>;

impl Limiters {
    /// `store` gives a limiter, of any policy, on the store that a rule is to use.
    pub fn new(rules: &Rules, mut store: impl FnMut(&Rule) -> AnyLimiter) -> Self {
        let of_rule = |rule: &Rule| {
            // A shadow never denies, and an error would be a denial.
            let would_deny = rule.is_shadow && rule.on_store_error == OnStoreError::Deny;
            let store = store(rule).on_store_error(if would_deny {
                OnStoreError::Allow
            } else {
                rule.on_store_error
            });
            rule.policies.iter().map(|policy| store.with_policy(policy.clone())).collect()
        };
        Self(rules.list.iter().map(of_rule).collect())
    }

    #[inline]
    pub fn get(&self, rule: usize, policy: usize) -> &AnyLimiter {
        &self.0[rule][policy]
    }

    /// Charges the hits that are not shadows, all or nothing.
    #[inline]
    pub async fn enforce<K: Key>(&self, hits: &[Hit<K>], cost: u64) -> Result<Enforced, Error> {
        let enforced = || hits.iter().filter(|hit| !hit.is_shadow);
        let mut decisions = Enforced::new();
        if enforced().count() > 1 {
            let reply = {
                let checks =
                    enforced().map(|hit| (self.get(hit.rule, hit.policy), &hit.key as &dyn Key, cost));
                AnyLimiter::check_all(&checks.collect::<SmallVec<[_; 4]>>())
            };
            decisions.extend(reply.await?);
        } else if let Some(hit) = enforced().next() {
            decisions.push(self.get(hit.rule, hit.policy).check_n(&hit.key, cost).await?);
        }
        Ok(decisions)
    }

    /// What each shadow hit would have decided, had it alone been enforced too.
    /// So it is charged only for a request that the enforced rules allowed.
    #[inline]
    pub fn shadow<'h, K: Key>(
        &self,
        hits: &'h [Hit<K>],
        cost: u64,
        was_allowed: bool,
    ) -> impl Iterator<Item = (&'h Hit<K>, Reply<Decision>)> {
        hits.iter().filter(|hit| hit.is_shadow).map(move |hit| {
            let limiter = self.get(hit.rule, hit.policy);
            (hit, if was_allowed { limiter.check_n(&hit.key, cost) } else { limiter.peek_n(&hit.key, cost) })
        })
    }

    /// Both steps at once, for limiters in memory, and whether the request passed.
    ///
    /// `report` gets each hit, its rule's own decision, and whether that rule was charged.
    #[inline]
    pub fn decide_in_memory<K: Key>(
        &self,
        hits: &[Hit<K>],
        cost: u64,
        mut report: impl FnMut(&Hit<K>, &Decision, bool),
    ) -> Result<bool, Error> {
        let decisions = at_once(self.enforce(hits, cost))?;
        let is_allowed = decisions.iter().all(Decision::is_allowed);
        for (hit, decision) in hits.iter().filter(|hit| !hit.is_shadow).zip(&decisions) {
            report(hit, decision, is_allowed);
        }
        for (hit, reply) in self.shadow(hits, cost, is_allowed) {
            let decision = at_once(reply)?;
            report(hit, &decision, is_allowed && decision.is_allowed());
        }
        Ok(is_allowed)
    }
}

#[inline]
fn at_once<T>(answer: impl Future<Output = T>) -> T {
    match pin!(answer).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(answer) => answer,
        Poll::Pending => unreachable!("the memory store answers at once"),
    }
}
