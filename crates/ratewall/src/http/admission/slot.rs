//! The slots that requests hold in a concurrent limit, and the renewal of their leases.
//!
//! A request's own future cannot renew its lease: nothing polls a body while
//! its client is slow to read, and a handler may block its thread.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use slab::Slab;

use super::timer;
use crate::step::Step;
use crate::verbs::Verb;
use crate::{AnyLimiter, Decision, Error, Receipt, Reply};

/// With four renewals in each lease, a slot outlasts two that fail.
const RENEWALS_PER_LEASE: u32 = 4;
/// Slots are renewed in this many groups, in turn, so that many streams do not flood the store at once.
const GROUPS: usize = 16;

/// A request's slot. It is renewed for as long as this lives, and freed when this is dropped.
pub(in crate::http) struct Slot {
    leases: Arc<Leases>,
    index: usize,
}

/// The slots that are held through one limiter.
pub(super) struct Leases {
    limiter: AnyLimiter,
    between_groups: Duration,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    leases: Slab<Lease>,
    is_timer_set: bool,
}

enum Lease {
    Running(Receipt),
    /// The store has yet to send the receipt that frees the slot.
    Renewing,
    /// As `Renewing`, and the request is over.
    Abandoned,
    Lapsed,
}

impl Leases {
    /// `None` unless the limiter's policy has a concurrent limit.
    pub(super) fn of(limiter: &AnyLimiter) -> Option<Arc<Self>> {
        let lease = limiter.policy().limits().iter().find(|limit| limit.is_concurrent())?.window();
        let between_groups = lease / RENEWALS_PER_LEASE / GROUPS as u32;
        Some(Arc::new(Self { limiter: limiter.clone(), between_groups, held: Mutex::default() }))
    }

    /// Holds the slot that a check took.
    pub(super) fn hold(self: &Arc<Self>, receipt: Receipt) -> Slot {
        let mut held = self.held.lock();
        let index = held.leases.insert(Lease::Running(receipt));
        if !std::mem::replace(&mut held.is_timer_set, true) {
            // The first slots are in the first groups. Those come last, so most requests end unrenewed.
            self.set_timer(GROUPS - 1);
        }
        Slot { leases: self.clone(), index }
    }

    /// For a check that the store has yet to answer: frees its slot, if it turns out to have taken one.
    pub(super) fn free_when_taken(self: &Arc<Self>, check: Reply<Decision>) {
        let leases = self.clone();
        self.limiter.when_answered(check, move |outcome| {
            outcome
                .ok()
                .and_then(Decision::into_receipt)
                .into_iter()
                .for_each(|receipt| leases.free(receipt));
        });
    }

    /// If the store fails, the slot lapses with its lease.
    fn free(&self, receipt: Receipt) {
        drop(self.limiter.apply(Step::of_receipt(receipt, Verb::Settle(None))));
    }

    fn set_timer(self: &Arc<Self>, group: usize) {
        let leases = Arc::downgrade(self);
        timer::after(self.between_groups, move || {
            leases.upgrade().into_iter().for_each(|own| own.renew(group))
        });
    }

    fn renew(self: &Arc<Self>, group: usize) {
        let mut held = self.held.lock();
        held.is_timer_set = !held.leases.is_empty();
        if held.is_timer_set {
            self.set_timer(group.checked_sub(1).unwrap_or(GROUPS - 1));
        }
        let mut due = Vec::new();
        for (index, lease) in held.leases.iter_mut().filter(|(index, _)| index % GROUPS == group) {
            match std::mem::replace(lease, Lease::Renewing) {
                Lease::Running(receipt) => due.push((index, receipt)),
                other => *lease = other,
            }
        }
        drop(held);
        for (index, receipt) in due {
            let (leases, reply) = (self.clone(), self.limiter.renew(receipt.duplicate()));
            // After a failure the old receipt may still be good.
            let on_answer = move |renewed: Result<_, Error>| {
                leases.renewed(index, renewed.map_or(Some(receipt), Result::ok))
            };
            self.limiter.when_answered(reply, on_answer);
        }
    }

    fn renewed(&self, index: usize, receipt: Option<Receipt>) {
        let mut held = self.held.lock();
        if matches!(held.leases[index], Lease::Abandoned) {
            held.leases.remove(index);
            drop(held);
            receipt.into_iter().for_each(|receipt| self.free(receipt));
        } else {
            held.leases[index] = receipt.map_or(Lease::Lapsed, Lease::Running);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut held = self.leases.held.lock();
        if matches!(held.leases[self.index], Lease::Renewing) {
            held.leases[self.index] = Lease::Abandoned;
        } else if let Lease::Running(receipt) = held.leases.remove(self.index) {
            drop(held);
            self.leases.free(receipt);
        }
    }
}

impl fmt::Debug for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot").finish_non_exhaustive()
    }
}
