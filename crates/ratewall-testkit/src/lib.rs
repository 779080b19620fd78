//! Real servers on loopback, for the tests and the benchmarks.

mod process;

pub use process::{Process, eventually, free_port};
