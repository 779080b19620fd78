//! What a request asks of the limiter.

use crate::key::StoredKey;
use crate::step::Step;
use crate::verbs::Verb;
use crate::{AnyLimiter, Key};

/// A request's key, as one limiter has encoded it. It has one small type whatever the key's own.
#[derive(Clone, Copy)]
pub(in crate::http) struct EncodedKey {
    stored: StoredKey,
    stagger: u64,
}

impl EncodedKey {
    #[inline]
    pub fn new(limiter: &AnyLimiter, key: &(impl Key + ?Sized)) -> Self {
        let step = limiter.step(key, Verb::Usage);
        Self { stored: step.key, stagger: step.stagger }
    }

    #[inline]
    pub(super) fn step(self, verb: Verb) -> Step {
        let mut step = Step::new(self.stored, verb);
        step.stagger = self.stagger;
        step
    }
}

#[derive(Clone, Copy)]
pub(super) struct Check {
    pub(super) key: EncodedKey,
    pub(super) verb: Verb,
}

impl Check {
    #[inline]
    pub(super) fn step(self) -> Step {
        self.key.step(self.verb)
    }
}
