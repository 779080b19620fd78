//! What the scopes in receipts stand for, so that one plan can honour another's receipt.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::policy::TrackId;
use crate::step::Step;
use crate::verbs::Verb;
use crate::{Limit, Policy};

/// Plans that differ only in their counts have one scope, so only a program that keeps making up windows has more.
const MAX_SCOPES: usize = 256;

/// The tracks behind each scope of one limiter's plans, the least recently used first.
#[derive(Default)]
pub(crate) struct Scopes(Mutex<VecDeque<(u64, Box<[TrackId]>)>>);

impl Scopes {
    pub(crate) fn add(&self, scope: u64, policy: &Policy) {
        let mut scopes = self.0.lock();
        let known = scopes.iter().rposition(|(own, _)| *own == scope).and_then(|index| scopes.remove(index));
        if scopes.len() == MAX_SCOPES {
            scopes.pop_front();
        }
        scopes
            .push_back(known.unwrap_or_else(|| (scope, policy.limits().iter().map(Limit::track).collect())));
    }

    /// The step as the plan with this scope and policy applies it, unless it has another limiter's receipt.
    pub(crate) fn honour(&self, step: Step, scope: u64, policy: &Policy) -> Option<Step> {
        if step.is_for(scope) {
            return Some(step);
        }
        let scopes = self.0.lock();
        let (_, charged) = scopes.iter().find(|(other, _)| step.is_for(*other))?;
        let tracks = || policy.limits().iter().map(Limit::track);
        let is_out_of_reach = |track: &TrackId| tracks().all(|own| own != *track);
        // The new receipt would name a lease that never began.
        if step.verb == Verb::Renew
            && charged.iter().any(|track| matches!(track, TrackId::Slots(_)) && is_out_of_reach(track))
        {
            return None;
        }
        let bits =
            tracks().enumerate().map(|(position, track)| u8::from(!charged.contains(&track)) << position);
        Some(step.uncharged_in(bits.sum()))
    }
}
