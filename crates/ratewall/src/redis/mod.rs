//! The shared store: Redis or Valkey.
//!
//! `apply` is the store's one operation. `one_call` turns its steps into a `call`, which the `transport` takes to
//! the right server in a `batch` with any others that are waiting. The Lua in `script/` updates the stored values
//! and answers with them, and `stored` reads those for the Rust algorithms to work out the figures.
//! Where one call will not do, as on a Cluster, `two_rounds` applies several keys' steps and `once` a receipt's.
//!
//! Nothing here lists the verbs. A new verb needs no change unless it has a new `Effect`, which `call` encodes.

mod answer;
mod apply;
mod batch;
mod binding;
mod call;
mod connect;
mod deny_cache;
mod limiter;
mod names;
mod once;
mod one_call;
mod secret;
mod store;
mod stored;
mod transport;
mod turn;
mod two_rounds;

pub use connect::RedisStoreBuilder;
pub use limiter::RedisLimiter;
pub use store::RedisStore;
