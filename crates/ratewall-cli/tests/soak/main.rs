//! Servers take every verb under every kind of limit while rules reload and processes are killed,
//! and are judged by what their clients saw. `scripts/soak` runs these for longer.
//!
//! A setting (`lone`, `failover`) causes faults during a `run`. In the run, each `client` sends
//! calls through its `connections` and writes what it saw in the `ledger`, which judges it.

mod call;
mod client;
mod connections;
mod failover;
mod ledger;
mod levels;
mod lone;
mod promise;
mod replicated;
mod rules;
mod run;
mod server;
