//! The store that lives in this process.
//!
//! A [`Limiter`] is a policy bound to a `Store`. The store's keys are spread over locked shards. A shard
//! has a `Table` for each `Track` (an algorithm and window) in use, and a table has a slot for each key.
//! A `transaction` applies steps to them; the `shortcut` decides a plain check of one key sooner.
//!
//! A limiter that a journal gave is `recorded`: it tells a `Recorder` of each `Change` that it makes.

mod binding;
mod births;
mod change;
mod expiry;
mod index;
mod limiter;
mod lock;
mod prefetch;
mod record;
mod recorded;
mod refund;
#[cfg(feature = "journal")]
mod saved;
mod shard;
mod shortcut;
mod spent;
mod store;
mod table;
mod track;
mod transaction;
mod visit;

pub use limiter::{Limiter, LimiterBuilder};
#[cfg(feature = "journal")]
pub(crate) use {
    change::{Change, Recorder},
    limiter::DEFAULT_MAX_KEYS,
    lock::Lock,
    saved::{Restorer, SavedStore},
};
