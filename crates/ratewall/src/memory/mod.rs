//! The store that lives in this process.
//!
//! A [`Limiter`] is a policy and a `Store`. The store has a `Track` for each
//! algorithm and window in use, a track has a locked `Table` for each shard of
//! the keys, and a table has a slot for each key.

mod call;
mod expiry;
mod index;
mod limiter;
mod lock;
mod store;
mod table;
mod track;
mod transaction;

pub use limiter::{Limiter, LimiterBuilder};
