//! What the benchmarks share.

pub mod samples;
pub mod servers;
pub mod wrk;
