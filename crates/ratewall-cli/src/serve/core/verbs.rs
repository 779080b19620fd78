//! All that the server knows about particular verbs. One that is not named here goes to the store alone,
//! is not counted in the metrics, and applies to exempt keys too.

use std::time::Duration;

use ratewall::program::Verb;

use super::error::DecideError;

const MAX_BLOCK_MS: u64 = 366 * 24 * 3_600_000;

pub fn block_of(milliseconds: u64) -> Result<Verb, DecideError> {
    let block = (milliseconds <= MAX_BLOCK_MS).then_some(Verb::Block(Duration::from_millis(milliseconds)));
    block.ok_or_else(|| {
        DecideError::bad_input(format_args!("a block is at most {MAX_BLOCK_MS} ms, which is 366 days"))
    })
}

/// Whether a request passes or not by its answer. Such verbs of one request go to the store all or nothing.
#[inline]
pub(super) fn can_deny(verb: Verb) -> bool {
    matches!(verb, Verb::Check(_) | Verb::Peek(_))
}

/// Whether the metrics count it. A check at a cost of 0 is a peek.
#[inline]
pub(super) fn is_counted(verb: Verb) -> bool {
    matches!(verb, Verb::Check(1..))
}

/// Whether it does nothing to a key that its rule exempts. A block would seem to work there, so it is an error.
pub(super) fn skips_exempt_key(verb: Verb) -> Result<bool, DecideError> {
    match verb {
        Verb::Block(_) => Err(DecideError::bad_input(format_args!(
            "the rule exempts this address, so a block would not stop it; take it out of \"exempt\" first"
        ))),
        _ => Ok(matches!(verb, Verb::Check(_) | Verb::Peek(_) | Verb::Charge(_))),
    }
}

/// What takes its place, if anything does, in a request that another rule has denied.
pub(super) fn after_denial(verb: Verb) -> Option<Verb> {
    if let Verb::Check(cost) = verb { Some(Verb::Peek(cost)) } else { None }
}
