//! Deciding checks, all or nothing: in one script call if one server can, otherwise in two steps.

use std::collections::HashMap;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::wire::{self, Digest, Operation, Part};
use super::{RedisLimiter, RedisStore};
use crate::algorithm::Verb;
use crate::key::{self, StoredKey};
use crate::{Decision, Decisions, Error, ErrorKind, Key, Receipt, Reply};

/// Lua can pass about 8,000 keys to a command, and a batch holds other calls too.
const MAX_CHECKS: usize = 4096;

/// One verb, for one key of one limiter.
#[derive(Clone)]
pub(crate) struct Check {
    pub(super) limiter: RedisLimiter,
    pub(super) verb: Verb,
    pub(super) cost: u64,
    pub(crate) digest: Digest,
    stagger: u64,
}

impl Check {
    pub(crate) fn new(limiter: &RedisLimiter, verb: Verb, key: &(impl Key + ?Sized), cost: u64) -> Self {
        let (verb, cost) = verb.with_cost(cost);
        let is_staggered = limiter.policy().limits().iter().any(|limit| limit.staggered);
        let stagger = if is_staggered { key::stagger(key) } else { 0 };
        Self { limiter: limiter.clone(), verb, cost, digest: wire::digest(key), stagger }
    }

    pub(super) fn with_verb(&self, verb: Verb) -> Self {
        Self { verb: if self.verb == Verb::Peek { Verb::Peek } else { verb }, ..self.clone() }
    }

    pub(crate) fn decide(self) -> Reply<Decision> {
        let reply = decide_all(vec![self]);
        Reply::pending(async move { Ok(reply.await?.0.swap_remove(0)) })
    }

    fn store(&self) -> &RedisStore {
        &self.limiter.0.store
    }

    /// Checks with the same place can be made in one script call.
    fn place(&self) -> (usize, Option<(&str, Digest)>) {
        let store = self.store();
        (store.id(), store.0.router.is_cluster().then_some((&self.limiter.0.prefix, self.digest)))
    }

    fn receipt(&self, time: u64, mark: u32) -> Receipt {
        let key = StoredKey::digest([0, 1].map(|word| u64::from_le_bytes(self.digest.as_chunks().0[word])));
        Receipt { scope: self.limiter.0.scope, key, time, cost: self.cost, mark }
    }
}

/// The digest of the key that a receipt is for.
pub(super) fn digest_in(receipt: &Receipt) -> Digest {
    let [low, high] = receipt.key.words.map(u128::from);
    (high << 64 | low).to_le_bytes()
}

pub(crate) fn decide_all(checks: Vec<Check>) -> Reply<Decisions> {
    let Some(first) = checks.first() else { return Reply::ready(Ok(Decisions(Vec::new()))) };
    if checks.len() > MAX_CHECKS {
        let message = format!("one call to Redis holds at most {MAX_CHECKS} checks, not {}", checks.len());
        return Reply::ready(Err(Error::new(ErrorKind::InvalidRequest, message)));
    }
    let is_one_store = checks.iter().all(|check| check.store().id() == first.store().id());
    let is_one_place = checks.iter().all(|check| check.place() == first.place());
    let decide = if is_one_place { decide_together } else { decide_apart };
    match first.store().0.deny_cache.clone() {
        Some(cache) if is_one_store => cache.decide(checks, decide),
        _ => decide(checks),
    }
}

fn decide_together(checks: Vec<Check>) -> Reply<Decisions> {
    let needs = needs(&checks);
    let limits = checks.iter().enumerate().flat_map(|(key, check)| {
        check.limiter.policy().limits().iter().map(move |limit| (key, check, limit))
    });
    let parts = limits.zip(&needs).map(|((key, check, limit), &need)| {
        let cost = if check.verb == Verb::Peek { 0 } else { check.cost };
        Part { key, limit, cost, need, stagger: check.stagger }
    });
    let is_charge = checks[0].verb == Verb::Charge;
    let keys = checks.iter().map(|check| wire::key_name(&check.limiter.0.prefix, &check.digest)).collect();
    let answer =
        checks[0].store().call(if is_charge { Operation::Charge } else { Operation::Check }, keys, parts);
    Reply::pending(async move {
        let answer: Vec<u8> = answer.await?;
        let mut reports = wire::reports(&answer).zip(needs);
        let decision = |check: &Check| {
            let mut receipt = None;
            let limits = check.limiter.policy().limits().iter();
            let decision = Decision::new(limits.zip(&mut reports).map(|(limit, (report, need))| {
                let charged = report.mark.filter(|_| check.verb == Verb::Check);
                receipt = charged.map(|mark| check.receipt(report.charged_at, mark));
                report.standing(limit, if report.mark.is_some() { is_charge.into() } else { need })
            }));
            Decision { receipt, ..decision }
        };
        Ok(Decisions(checks.iter().map(decision).collect()))
    })
}

/// For each limit of each check, its cost and those of the earlier checks on the same state.
fn needs(checks: &[Check]) -> Vec<u64> {
    if let [check] = checks {
        return vec![check.cost; check.limiter.policy().limits().len()];
    }
    let (mut sums, mut needs) = (HashMap::new(), Vec::new());
    for check in checks {
        for limit in check.limiter.policy().limits() {
            let sum: &mut u64 =
                sums.entry((&check.limiter.0.prefix, check.digest, limit.track())).or_default();
            *sum = sum.saturating_add(check.cost);
            needs.push(*sum);
        }
    }
    needs
}

/// Peeks in every place at once, and only then charges them, so that a stream of requests which
/// one key denies never holds room in another. A race lost between the steps is refunded.
fn decide_apart(checks: Vec<Check>) -> Reply<Decisions> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<usize>>::new());
    for (index, check) in checks.iter().enumerate() {
        let group = *places.entry(check.place()).or_insert(groups.len());
        if group == groups.len() {
            groups.push(Vec::new());
        }
        groups[group].push(index);
    }
    let store = checks[0].store().clone();
    let peeks = start_groups(&checks, &groups, Verb::Peek);
    // A task of its own, so that the refunds are made even if the caller stops waiting.
    let deadline = store.0.router.deadline();
    store.0.router.detach(deadline, async move {
        let (mut decisions, mut error) = gather(&groups, peeks).await;
        let all_allowed = |decisions: &[(usize, Decision)]| decisions.iter().all(|(_, one)| one.is_allowed());
        if Instant::now() >= deadline {
            return Err(checks[0].store().0.router.timed_out());
        }
        if error.is_none() && all_allowed(&decisions) {
            (decisions, error) = gather(&groups, start_groups(&checks, &groups, Verb::Check)).await;
            if error.is_some() || !all_allowed(&decisions) {
                let refunds = decisions.iter_mut().filter_map(|(index, decision)| {
                    Some(checks[*index].limiter.refund(decision.take_back()?, u64::MAX))
                });
                // One that fails leaves a charge to run out, which is the safe side.
                join_all(refunds).await;
            }
        }
        decisions.sort_unstable_by_key(|(index, _)| *index);
        error.map_or_else(|| Ok(Decisions(decisions.into_iter().map(|(_, one)| one).collect())), Err)
    })
}

fn start_groups(checks: &[Check], groups: &[Vec<usize>], verb: Verb) -> Vec<Reply<Decisions>> {
    let start = |group: &Vec<usize>| {
        decide_together(group.iter().map(|&index| checks[index].with_verb(verb)).collect())
    };
    groups.iter().map(start).collect()
}

/// The decisions that came, each with its check's index, and an error if any did not.
async fn gather(
    groups: &[Vec<usize>],
    replies: Vec<Reply<Decisions>>,
) -> (Vec<(usize, Decision)>, Option<Error>) {
    let (mut decisions, mut failure) = (Vec::new(), None);
    for (group, reply) in groups.iter().zip(replies) {
        match reply.await {
            Ok(decided) => decisions.extend(group.iter().copied().zip(decided)),
            Err(error) => failure = Some(error),
        }
    }
    (decisions, failure)
}
