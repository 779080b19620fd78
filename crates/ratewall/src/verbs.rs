//! The verbs: what each asks of a store, and its method on the three kinds of limiter.

use std::time::Duration;

use crate::clock::micros;
use crate::effect::{BlockEffect, Effect};
use crate::policy::span::MAX_WAIT;
use crate::receipt::Claim;
use crate::{Algorithm, Limit};

/// What a caller asks of a limiter. The limiters' methods of the same names say what each does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Verb {
    Check(u64),
    Peek(u64),
    /// A peek that takes a slot in a concurrent limit, for a request that costs nothing.
    TakeSlot,
    Charge(u64),
    Usage,
    Refill(u64),
    /// Takes this much off the key's oldest usage in its strict and fixed windows, with no receipt.
    RefundOldest(u64),
    Reset,
    /// By its position in the policy.
    ResetLimit(usize),
    Block(Duration),
    Unblock,
    Refund(u64),
    /// Refunds the whole charge, but leaves its slot in a concurrent limit to be settled later.
    RefundKeepingSlot,
    Settle(Option<u64>),
    Renew,
}

impl Verb {
    /// Whether it is about a request's cost, so that `on_store_error` may answer for the store.
    #[inline]
    pub(crate) fn is_request(self) -> bool {
        self.needs_room() || matches!(self, Self::Charge(_))
    }

    /// Whether it forgets the key under every policy, and not only in the limits of its own.
    #[inline]
    pub(crate) fn forgets_key(self) -> bool {
        self == Self::Reset
    }

    /// Whether it goes ahead only if there is room and no block.
    #[inline]
    pub(crate) fn needs_room(self) -> bool {
        matches!(self, Self::Check(_) | Self::Peek(_) | Self::TakeSlot)
    }

    /// Whether those who wait for the key should look again, because room may come sooner or the key is blocked.
    #[inline]
    pub(crate) fn outdates_waits(self) -> bool {
        !self.is_request() && self != Self::Usage
    }

    /// The cost in the receipt that it gives if it goes ahead, or `None` if it gives no new one.
    #[inline]
    pub(crate) fn receipt_cost(self) -> Option<u64> {
        match self {
            Self::Check(cost) => Some(cost),
            Self::TakeSlot => Some(0),
            _ => None,
        }
    }

    /// The room that there must be in `limit`; 0 for none.
    #[inline]
    pub(crate) fn need(self, limit: &Limit) -> u64 {
        match self {
            Self::Check(cost) => limit.need(cost),
            Self::Peek(cost) => limit.need(cost.max(1)),
            Self::TakeSlot => 1,
            _ => 0,
        }
    }

    /// What it does to the limit at `position` in the policy. `claim` is its receipt's.
    #[inline(always)]
    pub(crate) fn effect(self, position: usize, limit: &Limit, claim: Claim) -> Effect {
        let Claim { time, leased_at, cost: charged, .. } = claim;
        let refund = |charged_at, amount| {
            if amount > 0 { Effect::Refund { charged_at, amount } } else { Effect::Keep }
        };
        match (self, limit.is_concurrent()) {
            (Self::Check(_), _) | (Self::TakeSlot, true) => Effect::Record(self.need(limit)),
            (Self::Charge(cost), false) => Effect::Record(cost),
            (Self::Refund(amount), false) => refund(time, amount.min(charged)),
            (Self::Refund(amount), true) => refund(leased_at, (amount >= charged).into()),
            (Self::RefundKeepingSlot, false) => refund(time, charged),
            (Self::Settle(Some(cost)), false) if cost > charged => Effect::Record(cost - charged),
            (Self::Settle(Some(cost)), false) => refund(time, charged - cost),
            (Self::Settle(_), true) => refund(leased_at, 1),
            (Self::Renew, true) => Effect::Renew { leased_at },
            // The promise of any other algorithm depends on which charge is taken back.
            (Self::Refill(amount @ 1..), _) if limit.algorithm() == Algorithm::TokenBucket => {
                Effect::Refill(amount)
            }
            (Self::RefundOldest(amount @ 1..), _)
                if matches!(limit.algorithm(), Algorithm::StrictWindow | Algorithm::FixedWindow) =>
            {
                Effect::Refill(amount)
            }
            (Self::ResetLimit(only), _) if only == position => Effect::Clear,
            _ => Effect::Keep,
        }
    }

    #[inline]
    pub(crate) fn block_effect(self) -> BlockEffect {
        match self {
            Self::Block(length) if !length.is_zero() => {
                BlockEffect::Impose(micros(length).clamp(1, MAX_WAIT))
            }
            Self::Unblock | Self::Reset => BlockEffect::Lift,
            _ => BlockEffect::Keep,
        }
    }
}

/// Gives a limiter its verbs. `$answer<T>` is what they return.
///
/// The limiter has `policy()`, `step(key, verb)`, and `answer(step, read)`, which applies
/// a step and has `read` pick the result out of its decision.
macro_rules! verbs {
    ($limiter:ty, $answer:ident) => {
        impl $limiter {
            /// Decides a request that costs 1, and charges it if it is allowed.
            #[inline]
            pub fn check(&self, key: impl $crate::Key) -> $answer<$crate::Decision> {
                self.check_n(key, 1)
            }

            /// Decides a request that costs `cost`, and charges it if it is allowed.
            /// A cost of 0 is a [`peek`](Self::peek).
            #[inline]
            pub fn check_n(&self, key: impl $crate::Key, cost: u64) -> $answer<$crate::Decision> {
                self.apply(self.step(&key, $crate::verbs::Verb::Check(cost)))
            }

            /// Checks several keys, of any limiters, and charges all of them or none.
            /// Each check is a limiter, a key and a cost.
            ///
            /// ```
            /// use ratewall::{Limit, Limiter};
            ///
            /// let site = Limiter::new(Limit::per_minute(100).into());
            /// let users = Limiter::new(Limit::per_minute(1).into());
            /// let check = || Limiter::check_all(&[(&site, &(), 1), (&users, &"alice", 1)]);
            /// assert!(check().is_allowed());
            /// assert!(!check().is_allowed());
            /// assert_eq!(site.peek(()).remaining(), 99);
            /// ```
            pub fn check_all(checks: &[(&Self, &dyn $crate::Key, u64)]) -> $answer<$crate::Decisions> {
                let mut steps = smallvec::SmallVec::<[_; 4]>::new();
                for &(limiter, key, cost) in checks {
                    steps.push((limiter, limiter.step(key, $crate::verbs::Verb::Check(cost))));
                }
                Self::apply_all(&steps)
            }

            /// Says whether a [`check`](Self::check) would pass. It charges nothing, adds no key and starts no block.
            pub fn peek(&self, key: impl $crate::Key) -> $answer<$crate::Decision> {
                self.peek_n(key, 1)
            }

            /// Says whether a [`check_n`](Self::check_n) would pass, as [`peek`](Self::peek) does.
            pub fn peek_n(&self, key: impl $crate::Key, cost: u64) -> $answer<$crate::Decision> {
                self.apply(self.step(&key, $crate::verbs::Verb::Peek(cost)))
            }

            /// Records a cost that is known only afterwards, even past the limit. Later checks wait it out.
            ///
            /// It returns what a [`peek`](Self::peek) would say next. The cost went
            /// unrecorded only if that is [`Denial::StoreFull`](crate::Denial::StoreFull).
            ///
            /// ```
            /// use ratewall::{Limit, Limiter};
            ///
            /// let tokens = Limiter::new(Limit::per_minute(1000).into());
            /// assert!(!tokens.charge("alice", 1500).is_allowed());
            /// assert!(!tokens.check("alice").is_allowed());
            /// ```
            pub fn charge(&self, key: impl $crate::Key, cost: u64) -> $answer<$crate::Decision> {
                self.apply(self.step(&key, $crate::verbs::Verb::Charge(cost)))
            }

            /// What the key has used of each limit, and whether it is blocked.
            pub fn usage(&self, key: impl $crate::Key) -> $answer<$crate::Usage> {
                self.answer(self.step(&key, $crate::verbs::Verb::Usage), $crate::Usage)
            }

            /// Gives back up to `amount` of the charge that `receipt` is for, and returns how much
            /// that was. A refund of the whole charge also frees its slot in a concurrent limit.
            ///
            /// A limit gives nothing back once the charge has left its window, the key
            /// has been reset, or its bucket has been full since.
            pub fn refund(&self, receipt: $crate::Receipt, amount: u64) -> $answer<u64> {
                let step = $crate::step::Step::of_receipt(receipt, $crate::verbs::Verb::Refund(amount));
                self.answer(step, |decision| decision.given_back())
            }

            /// Ends the request that `receipt` is for: frees its slot in a concurrent limit and, given the
            /// true `cost`, refunds or charges the difference. It returns what a [`peek`](Self::peek) would say next.
            ///
            /// ```
            /// let tokens = ratewall::Limiter::new("40,000/min, 5 concurrent".parse()?);
            /// let receipt = tokens.check_n("alice", 4000).into_receipt().expect("the estimate fits");
            /// let _ = tokens.settle(receipt, Some(2500));
            /// let used: Vec<_> = tokens.usage("alice").limits().iter().map(|limit| limit.used()).collect();
            /// assert_eq!(used, [2500, 0]);
            /// # Ok::<(), ratewall::Error>(())
            /// ```
            pub fn settle(&self, receipt: $crate::Receipt, cost: Option<u64>) -> $answer<$crate::Decision> {
                self.apply($crate::step::Step::of_receipt(receipt, $crate::verbs::Verb::Settle(cost)))
            }

            /// Starts the lease of the receipt's slot again, and returns the receipt to use from then on.
            /// If the lease has lapsed, the slot may be another request's. The old receipt then comes
            /// back as `Err`, and can still settle the cost.
            ///
            /// ```
            /// let streams = ratewall::Limiter::new("1 concurrent lease 10s".parse()?);
            /// let receipt = streams.check("alice").into_receipt().expect("the slot is free");
            /// let receipt = streams.renew(receipt).expect("the lease is still running");
            /// assert!(streams.settle(receipt, None).is_allowed());
            /// # Ok::<(), ratewall::Error>(())
            /// ```
            pub fn renew(
                &self,
                receipt: $crate::Receipt,
            ) -> $answer<Result<$crate::Receipt, $crate::Receipt>> {
                let step = $crate::step::Step::of_receipt(receipt.duplicate(), $crate::verbs::Verb::Renew);
                self.answer(step, move |decision| decision.into_receipt().ok_or(receipt))
            }

            /// Puts up to `amount` tokens back in the key's token buckets, with no
            /// receipt, and returns how many that was. Other algorithms are left alone:
            /// their promise depends on *which* charge is taken back.
            pub fn refill(&self, key: impl $crate::Key, amount: u64) -> $answer<u64> {
                self.answer(self.step(&key, $crate::verbs::Verb::Refill(amount)), |decision| {
                    decision.given_back()
                })
            }

            /// Forgets a key, and lifts its block, under every policy that shares this store.
            /// Says whether there was anything to forget.
            pub fn reset(&self, key: impl $crate::Key) -> $answer<bool> {
                self.forget_usage(&key, $crate::verbs::Verb::Reset)
            }

            /// Forgets what a key has used of the policy's limit that has the algorithm and window of
            /// `limit`, and says whether it had used any. The key's earlier receipts then give nothing
            /// back to that limit, and still work in the others. Redis honours them for 64 such resets.
            ///
            /// ```
            /// use ratewall::{Limit, Limiter};
            ///
            /// let limiter = Limiter::new("1/min, 1000/month".parse()?);
            /// let _ = limiter.check("alice");
            /// assert!(limiter.reset_limit("alice", &Limit::per_minute(1)));
            /// assert_eq!(limiter.check("alice").standings()[1].used(), 2);
            /// # Ok::<(), ratewall::Error>(())
            /// ```
            pub fn reset_limit(&self, key: impl $crate::Key, limit: &$crate::Limit) -> $answer<bool> {
                let position = self.policy().limits().iter().position(|own| own.track() == limit.track());
                let verb = position.map_or($crate::verbs::Verb::Usage, $crate::verbs::Verb::ResetLimit);
                self.forget_usage(&key, verb)
            }

            /// Denies the key's checks for `length`, under every policy that shares this store, as for
            /// a ban or an upstream's `Retry-After`. If it is blocked already, the later end wins.
            ///
            /// ```
            /// use std::time::Duration;
            ///
            /// let limiter = ratewall::Limiter::new("100/s".parse()?);
            /// limiter.block("upstream", Duration::from_secs(30));
            /// assert!(!limiter.check("upstream").is_allowed());
            /// assert!(limiter.unblock("upstream") && limiter.check("upstream").is_allowed());
            /// # Ok::<(), ratewall::Error>(())
            /// ```
            pub fn block(
                &self,
                key: impl $crate::Key,
                length: std::time::Duration,
            ) -> $answer<$crate::Usage> {
                self.answer(self.step(&key, $crate::verbs::Verb::Block(length)), $crate::Usage)
            }

            /// Lifts the key's block and keeps its usage. Says whether it was blocked.
            pub fn unblock(&self, key: impl $crate::Key) -> $answer<bool> {
                self.forget(&key, $crate::verbs::Verb::Unblock)
            }

            /// Under a lockout, a middleware's tally of the key's failures goes with its usage.
            fn forget_usage(&self, key: &impl $crate::Key, verb: $crate::verbs::Verb) -> $answer<bool> {
                if self.policy().block.is_some() {
                    let _started = self.forget(&self.step(key, verb).tally_key(), verb);
                }
                self.forget(key, verb)
            }

            fn forget(&self, key: &impl $crate::Key, verb: $crate::verbs::Verb) -> $answer<bool> {
                self.answer(self.step(key, verb), |decision| decision.given_back() > 0)
            }
        }
    };
}
pub(crate) use verbs;
