//! A verb on a key, and what it asks of a store.
//!
//! A store has one operation: apply some steps, all or nothing. It knows no verbs. It asks each step
//! what room it [needs](Verb::need), what [`Effect`] it has on each limit and what it does to a block,
//! and hands back an [`Outcome`], from which the step makes its [`Decision`].

use std::hash::Hash;
use std::num::NonZeroU32;
use std::time::SystemTime;

use crate::algorithm::Charge;
use crate::clock::{Micros, micros};
use crate::decision::Detail;
use crate::effect::{BlockEffect, Effect};
use crate::key::{self, StoredKey};
use crate::policy::{Anchor, MAX_LIMITS};
use crate::receipt::{Claim, LEAST_RECEIPT_LIFE, Lifespan, MOST_RECEIPT_LIFE};
use crate::verbs::Verb;
use crate::{Decision, Key, Limit, Policy, Receipt, Standing};

/// A verb, for a key that one limiter has encoded.
#[derive(Clone, Copy)]
pub struct Step {
    pub(crate) key: StoredKey,
    pub(crate) verb: Verb,
    /// Whether a lack of room starts the policy's block.
    starts_block: bool,
    pub(crate) stagger: u64,
    pub(crate) anchor: Option<Anchor>,
    /// The charge that the verb is about, if it came from a receipt.
    pub(crate) claim: Option<Claim>,
    /// A bit for each limit that the charge was not made in, because another plan made it.
    uncharged: u8,
    pub(crate) once: Option<u128>,
    /// Who is making the check, if it takes turns with the waiters of other processes.
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    pub(crate) waiter: Option<Waiter>,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "redis"), expect(dead_code))]
pub(crate) struct Waiter {
    /// Random, so that it differs from process to process.
    pub(crate) id: NonZeroU32,
    pub(crate) waited_ms: u32,
}

/// The room that a step needs in each limit of its policy.
pub(crate) type Needs = [u64; MAX_LIMITS];

/// What each step needs when they are applied in order: its own room, and that of the earlier steps on the
/// same state. Each comes with a name for its store, and its limiter's policy.
pub(crate) fn needs<'a>(
    steps: impl ExactSizeIterator<Item = (impl Copy + Eq + Hash, &'a Policy, &'a Step)>,
) -> Vec<Needs> {
    let (mut sums, is_alone) = (foldhash::HashMap::<_, u64>::default(), steps.len() == 1);
    let needs = steps.map(|(store, policy, step)| {
        let mut needs = Needs::default();
        for (need, limit) in needs.iter_mut().zip(policy.limits()) {
            *need = step.verb.need(limit);
            if !is_alone {
                let sum = sums.entry((store, step.key, limit.track())).or_default();
                *need = sum.saturating_add(*need);
                // What costs nothing leaves the room that it asks for to the later steps.
                if step.verb != Verb::Peek(0) {
                    *sum = *need;
                }
            }
        }
        needs
    });
    needs.collect()
}

/// What became of a step, besides its limits' figures.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outcome {
    pub(crate) went_ahead: bool,
    /// The key's time.
    pub(crate) now: Micros,
    /// For a receipt's `scope` and `mark`.
    pub(crate) scope: u64,
    pub(crate) mark: u32,
    /// The most that any limit gave back, or above 0 if something was forgotten.
    pub(crate) given_back: u64,
    pub(crate) blocked_for: Micros,
}

impl Step {
    /// A cost of 0 is a peek, which asks whether one more would pass.
    #[inline]
    pub(crate) fn new(key: StoredKey, verb: Verb) -> Self {
        let verb = match verb {
            Verb::Check(0) | Verb::Charge(0) => Verb::Peek(0),
            verb => verb,
        };
        let starts_block = matches!(verb, Verb::Check(_));
        let (anchor, claim, once, waiter) = (None, None, None, None);
        Self { key, verb, starts_block, stagger: 0, anchor, claim, uncharged: 0, once, waiter }
    }

    /// With what the policy's staggered windows, if it has any, need to know of the key.
    #[inline]
    pub(crate) fn staggered_by(self, key: &(impl Key + ?Sized), is_staggered: bool) -> Self {
        Self { stagger: if is_staggered { key::stagger(key) } else { 0 }, ..self }
    }

    /// With the key's calendar months and years counted from `anchor`.
    #[must_use]
    pub fn anchored(self, anchor: SystemTime) -> Self {
        Self { anchor: Some(anchor.into()), ..self }
    }

    /// To be applied only if `id` has not been spent, and to spend it. Sequential ids cost about a bit each.
    /// A renewal that comes too late spends nothing.
    #[must_use]
    pub fn once(self, id: u128) -> Self {
        Self { once: Some(id), ..self }
    }

    /// A check that charges nothing, but is denied, and starts a block, as it would have.
    pub(crate) fn rehearsed(self) -> Self {
        match self.verb {
            Verb::Check(cost) => Self { verb: Verb::Peek(cost), ..self },
            _ => self,
        }
    }

    /// A check that a shared store denies while a waiter that began before `waiter` has claimed the turn.
    pub(crate) fn made_by(self, waiter: Waiter) -> Self {
        Self { waiter: Some(waiter), ..self }
    }

    /// A check whose denial starts no block.
    pub(crate) fn without_block(self) -> Self {
        Self { starts_block: false, ..self }
    }

    /// The key under which a middleware tallies the failures of this step's key, for a lockout.
    /// Keys in Redis derive from this text, so no release may change it.
    pub(crate) fn tally_key(&self) -> impl Key + use<> {
        let ([low, high], shape) = (self.key.words, u64::from(self.key.shape.get()));
        (("ratewall:counted", shape), (low, high))
    }

    /// The cost, if it is a check with no options, which [`new`](Self::new) can make again.
    #[inline]
    pub(crate) fn as_plain_check(&self) -> Option<u64> {
        let is_plain = self.stagger == 0 && self.starts_block && self.anchor.is_none() && self.once.is_none();
        if let (Verb::Check(cost), true) = (self.verb, is_plain) { Some(cost) } else { None }
    }

    /// Whether its receipt, if it has one, came from a limiter with this scope.
    #[inline]
    pub(crate) fn is_for(&self, scope: u64) -> bool {
        self.claim.is_none_or(|claim| claim.scope == scope)
    }

    /// For a receipt of another plan, which has nothing to get back from the limits at these bits.
    pub(crate) fn uncharged_in(self, uncharged: u8) -> Self {
        Self { uncharged, ..self }
    }

    /// For a receipt of another limiter, which changes nothing.
    pub(crate) fn void(self) -> Self {
        Self { verb: Verb::Usage, ..self }
    }

    /// What it does to the limit at `position` in the policy.
    #[inline(always)]
    pub(crate) fn effect(&self, position: usize, limit: &Limit) -> Effect {
        match self.verb.effect(position, limit, self.claim.unwrap_or_default()) {
            Effect::Refund { .. } | Effect::Renew { .. } if self.uncharged >> position & 1 == 1 => {
                Effect::Keep
            }
            effect => effect,
        }
    }

    #[inline]
    pub(crate) fn block_effect(&self, policy: &Policy) -> BlockEffect {
        match policy.block {
            Some(length) if self.starts_block => BlockEffect::StartIfDenied(length),
            _ => self.verb.block_effect(),
        }
    }

    /// What it has a state record for [`Effect::Record`].
    #[inline]
    pub(crate) fn charge(&self, now: Micros, cost: u64) -> Charge {
        Charge { now, cost, stagger: self.stagger, anchor: self.anchor }
    }

    /// The lifespan of its receipt. Its id must be remembered until that ends.
    pub(crate) fn lifespan(&self, policy: &Policy) -> Lifespan {
        let issued_at = self.claim.map_or(0, |claim| claim.time.max(claim.leased_at));
        let life = micros(policy.lifetime()).clamp(LEAST_RECEIPT_LIFE, MOST_RECEIPT_LIFE);
        // A request whose lease has lapsed still has a cost to settle.
        let leases =
            policy.limits().iter().filter(|limit| limit.is_concurrent()).map(|limit| 2 * limit.window);
        Lifespan { issued_at, expires_at: issued_at + leases.fold(life, Micros::max) }
    }

    /// Whether it is a renewal whose lease had lapsed. `gave_back` says whether any limit gave something back.
    #[inline]
    pub(crate) fn is_late_renewal(&self, policy: &Policy, gave_back: bool) -> bool {
        self.verb == Verb::Renew && !gave_back && policy.limits().iter().any(Limit::is_concurrent)
    }

    /// The room that a limit's figures afterwards are to be about. `need` is what the step
    /// needed there, with the needs of earlier steps on the same state.
    #[inline]
    pub(crate) fn need_after(&self, need: u64, went_ahead: bool) -> u64 {
        match (self.verb.needs_room(), went_ahead) {
            (true, true) => 0,
            (true, false) => need,
            // The figures of any other verb are those of the next check.
            (false, _) => 1,
        }
    }

    /// The decision, from the standing at each position of the policy for [`need_after`](Self::need_after).
    #[inline(always)]
    pub(crate) fn decision(
        &self,
        policy: &Policy,
        standing_at: impl FnMut(usize) -> Standing,
        Outcome { went_ahead, now, scope, mark, given_back, blocked_for }: Outcome,
    ) -> Decision {
        let claim = match self.verb {
            Verb::Renew if !self.is_late_renewal(policy, given_back > 0) => {
                self.claim.map(|claim| Claim { leased_at: now, ..claim })
            }
            verb if went_ahead => {
                verb.receipt_cost().map(|cost| Claim { scope, mark, time: now, leased_at: now, cost })
            }
            _ => None,
        };
        let detail = claim.map_or(Detail::Uncharged { given_back, blocked_for }, |claim| {
            Detail::Charged(Receipt::new(self.key, claim))
        });
        let shows_block = blocked_for > 0 && !matches!(self.verb, Verb::Usage | Verb::Block(_));
        let decision = Decision::from_fn(policy.limits().len(), standing_at, detail);
        if shows_block { decision.withheld_for(blocked_for) } else { decision }
    }

    /// The refund of a check that was charged although another beside it was denied. It takes the receipt.
    #[cfg(feature = "redis")]
    pub(crate) fn undoing(decision: &mut Decision) -> Option<Self> {
        Some(Self::of_receipt(decision.take_receipt()?, Verb::Refund(u64::MAX)))
    }

    /// The step for one of the verbs that are about a charge: a refund, a settlement or a renewal.
    pub fn of_receipt(receipt: Receipt, verb: Verb) -> Self {
        let (key, claim) = receipt.into_parts();
        Self { claim: Some(claim), ..Self::new(key, verb) }
    }
}
