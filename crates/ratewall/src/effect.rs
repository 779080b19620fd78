//! What a store can do to a key. Every verb is made of these.

use crate::clock::Micros;

/// What a step that goes ahead does to one limit's state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Keep,
    Record(u64),
    /// Nothing, if the key has been reset since the receipt was given.
    Refund {
        charged_at: Micros,
        amount: u64,
    },
    /// A refund of no charge in particular. A log gives up its oldest usage, which frees room for the least time.
    Refill(u64),
    /// Refunds a slot and, if there was one to refund, records it again.
    Renew {
        leased_at: Micros,
    },
    /// Forgets the usage, and voids the key's receipts for all but the slots that they still hold.
    Clear,
}

/// What a step does to its key's block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BlockEffect {
    Keep,
    /// Starts one of this length if the step lacks room that waiting could give it, and none is running.
    StartIfDenied(Micros),
    /// Of this end and a running block's, the later wins.
    Impose(Micros),
    Lift,
}
