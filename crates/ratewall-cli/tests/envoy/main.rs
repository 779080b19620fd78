//! Envoy's rate limit service, through `POST /json`, gRPC and a real Envoy.

mod costs;
mod files;
mod grpc;
mod json;
mod matching;
mod real_envoy;
mod service;
mod upkeep;

const PROGRAM: &str = env!("CARGO_BIN_EXE_ratewall");
