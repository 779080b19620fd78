//! What waiting asks of a limiter.

use super::line::Lines;
use crate::clock::{Clock, Micros};
use crate::step::Step;
use crate::{Decisions, Policy, Reply};

/// A limiter that can be waited on.
pub(crate) trait Waitable: Clone + Send + Sync + 'static {
    fn waiting_room(&self) -> WaitingRoom<'_>;

    /// Applies the steps, all or nothing.
    fn attempt(steps: &[(&Self, Step)]) -> Reply<Decisions>;

    /// The runtime on which its store answers, unless that answers at once.
    #[cfg(feature = "redis")]
    fn store_runtime(&self) -> Option<&tokio::runtime::Handle> {
        None
    }

    /// On a shared store, claims the next turn for the waiter of `check`, which is to
    /// sleep for `sleep`, or with none gives its claim up.
    fn claim_turn(&self, _check: &Step, _sleep: Option<Micros>) {}
}

pub(crate) struct WaitingRoom<'a> {
    pub(crate) policy: &'a Policy,
    /// Tells apart the limiters of one store that do not share their counts.
    pub(crate) scope: u64,
    pub(crate) lines: &'a Lines,
    pub(crate) clock: &'a Clock,
    /// Whether other processes use the store, and may make room unseen.
    pub(crate) is_shared: bool,
}
