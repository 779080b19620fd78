//! The stores behind an [`AnyLimiter`](crate::AnyLimiter), and what stands in when one cannot decide.

use std::borrow::Borrow;

use crate::decision::Detail;
use crate::step::Step;
use crate::{Decision, Decisions, Error, ErrorKind, Limiter, Standing};

/// What an [`AnyLimiter`](crate::AnyLimiter) does when its store fails, is too slow or is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnStoreError {
    /// Return the error, which HTTP answers with 503. Only this keeps the limit exactly.
    #[default]
    Deny,
    /// Enforce the policy in this process alone, so up to the limit more can
    /// pass through each instance. With a journal, carry on in memory. On a full memory store this is `Deny`.
    Local,
    /// Let the request through uncounted.
    Allow,
}

#[derive(Clone, Debug)]
pub(super) struct Stores {
    /// The store or, beside Redis, what [`OnStoreError::Local`] falls back on. It then knows keys by their digests.
    pub(super) memory: Limiter,
    #[cfg(feature = "redis")]
    pub(super) redis: Option<crate::RedisLimiter>,
    pub(super) on_store_error: OnStoreError,
}

impl Stores {
    /// What `on_store_error` makes of a step that no store can apply. Only a request can be let
    /// through: the caller of any other verb must learn that it was not carried out.
    #[cold]
    pub(super) fn without_store(&self, step: &Step, error: Error) -> Result<Decision, Error> {
        if self.on_store_error != OnStoreError::Allow || !step.verb.is_request() {
            return Err(error);
        }
        Ok(Decision::new(self.memory.policy().limits().iter().map(Standing::unused), Detail::NONE).degraded())
    }

    /// Why the memory store refused a step.
    #[cold]
    pub(super) fn refusal(&self) -> Error {
        let full =
            "the store is full of keys that are still in use; raise max_keys, or the server's --max-keys";
        self.memory.refusing_for().unwrap_or_else(|| Error::new(ErrorKind::StoreFull, full))
    }

    #[inline(always)]
    pub(super) fn apply_in_memory(&self, step: Step) -> Result<Decision, Error> {
        let decision = self.memory.apply(step);
        if decision.is_store_full() { self.without_store(&step, self.refusal()) } else { Ok(decision) }
    }
}

pub(super) fn apply_all_in_memory(steps: &[(&Stores, impl Borrow<Step> + Copy)]) -> Result<Decisions, Error> {
    let decisions = Limiter::apply_each(steps.iter().map(|(stores, step)| (&stores.memory, step.borrow())));
    let Some(full) = decisions.iter().position(Decision::is_store_full) else { return Ok(decisions) };
    // Nothing was charged. The other steps are still enforced, without this one.
    let mut others = steps.to_vec();
    let (stores, step) = others.remove(full);
    let stand_in = stores.without_store(step.borrow(), stores.refusal())?;
    let mut decisions = apply_all_in_memory(&others)?;
    decisions.0.insert(full, stand_in);
    Ok(decisions)
}
