//! Recent denials, so that a client that keeps retrying costs Redis nothing.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::clock::{Clock, Micros, micros};
use crate::key::StoredKey;
use crate::step::Step;
use crate::verbs::Verb;
use crate::{Decision, Decisions, Limit, Policy, Reply};

/// How long a refund, a reset or a block's lifting made by another process can go unnoticed.
const MAX_AGE: Micros = 1_000_000;
/// The cache is direct-mapped: a denial's hash picks its place, and it evicts the denial that is there.
const PLACES: usize = 8192;

pub(super) struct DenyCache {
    clock: Clock,
    seed: RandomState,
    denials: Box<[Mutex<Option<Denied>>]>,
    /// Counts the times that this process gave room back to the keys that share a place.
    give_backs: Box<[AtomicU32]>,
}

/// A check whose denial can be repeated.
pub(super) struct Asked {
    binding: u64,
    key: StoredKey,
    cost: u64,
    /// Whether a lack of room starts a block.
    may_block: bool,
    /// Where in the policy its concurrent limit is.
    slots: Option<usize>,
}

impl Asked {
    /// A waiter's check is left out, since it may be denied where a plain one would pass or start a block.
    pub(super) fn of(binding: u64, policy: &Policy, step: &Step) -> Option<Self> {
        let (Verb::Check(cost), None, None) = (step.verb, step.waiter, step.once) else { return None };
        let slots = policy.limits().iter().position(Limit::is_concurrent);
        let could_pass = policy.limits().iter().all(|limit| step.verb.need(limit) <= limit.capacity);
        could_pass.then_some(Self { binding, key: step.key, cost, may_block: policy.block.is_some(), slots })
    }
}

/// For how long Redis would deny the same checks again, without starting a block.
fn lasts(checks: &[Asked], decisions: &[Decision]) -> Micros {
    let (mut denied_for, mut idle_for) = (0, MAX_AGE);
    for (check, decision) in checks.iter().zip(decisions) {
        let blocked_for = micros(decision.blocked_for());
        // A slot may come free at any moment.
        let limits =
            decision.standings().iter().enumerate().filter(|&(position, _)| Some(position) != check.slots);
        denied_for =
            limits.map(|(_, standing)| standing.retry).fold(denied_for.max(blocked_for), Micros::max);
        // Unless its key is blocked, a repeat may be the check that starts a block.
        if check.may_block {
            idle_for = idle_for.min(blocked_for);
        }
    }
    denied_for.min(idle_for)
}

struct Denied {
    checks: Vec<Asked>,
    decisions: Vec<Decision>,
    give_backs: u32,
    answered_at: Micros,
    expires_at: Micros,
}

impl DenyCache {
    pub(super) fn new(clock: Clock) -> Self {
        let denials = std::iter::repeat_with(Mutex::default).take(PLACES).collect();
        let give_backs = std::iter::repeat_with(AtomicU32::default).take(PLACES).collect();
        Self { clock, seed: RandomState::new(), denials, give_backs }
    }

    /// Forgets the denials that involve a key, including any on their way.
    pub(super) fn forget(&self, key: StoredKey) {
        self.give_backs_of(key).fetch_add(1, SeqCst);
    }

    fn give_backs_of(&self, key: StoredKey) -> &AtomicU32 {
        &self.give_backs[self.seed.hash_one(key) as usize % PLACES]
    }

    /// Repeats a denial if one still stands, and otherwise has Redis `decide`.
    pub(super) fn decide(
        self: Arc<Self>,
        asked: Vec<Asked>,
        decide: impl FnOnce() -> Reply<Decisions>,
    ) -> Reply<Decisions> {
        let hash = asked.iter().fold(0, |hash, check| self.seed.hash_one((hash, check.binding, check.key)));
        let place = hash as usize % PLACES;
        let counts = asked.iter().map(|check| self.give_backs_of(check.key).load(SeqCst));
        let (give_backs, asked_at) = (counts.fold(0, u32::wrapping_add), self.clock.now());
        if let Some(denied) = &*self.denials[place].lock()
            && denied.give_backs == give_backs
            && denied.covers(&asked, asked_at)
        {
            return Reply::ready(Ok(denied.repeat(asked_at)));
        }
        let reply = decide();
        Reply::pending(async move {
            let decided = reply.await?;
            if let lasts @ 1.. = lasts(&asked, &decided) {
                let (answered_at, expires_at) = (self.clock.now(), asked_at + lasts);
                let denied = Denied {
                    checks: asked,
                    decisions: decided.to_vec(),
                    give_backs,
                    answered_at,
                    expires_at,
                };
                *self.denials[place].lock() = Some(denied);
            }
            Ok(decided)
        })
    }
}

impl Denied {
    fn covers(&self, asked: &[Asked], now: Micros) -> bool {
        (self.answered_at..self.expires_at).contains(&now)
            && self.checks.len() == asked.len()
            && self
                .checks
                .iter()
                .zip(asked)
                .all(|(was, is)| (was.binding, was.key) == (is.binding, is.key) && was.cost <= is.cost)
    }

    fn repeat(&self, now: Micros) -> Decisions {
        Decisions(self.decisions.iter().map(|decision| decision.aged(now - self.answered_at)).collect())
    }
}
