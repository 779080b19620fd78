//! Real servers on loopback, for the tests and the benchmarks.

mod process;
mod redis;

pub use process::{Process, eventually, free_port};
pub use redis::{Redis, RedisCluster, RedisSentinel};
