//! What the benchmarks share.

pub mod servers;
