//! Real servers on loopback, for the tests and the benchmarks.

mod envoy;
pub mod grpc;
#[cfg(doctest)]
mod manual;
mod process;
mod redis;
mod serve;

pub use envoy::envoy;
pub use process::{Process, eventually, free_port, resident_bytes};
pub use redis::{Redis, RedisCluster, RedisFront, RedisSentinel, Twemproxy};
pub use serve::{HttpClient, HttpResponse, Serve};
