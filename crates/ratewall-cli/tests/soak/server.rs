//! A server that listens on all three protocols.

use ratewall_testkit::{Serve, free_port};
use tempfile::TempDir;

use crate::rules::{ENVOY_LIMITS, rules};

#[derive(Clone, Copy)]
pub struct Ports {
    pub http: u16,
    pub resp: u16,
    pub grpc: u16,
}

pub struct Server {
    pub serve: Serve,
    pub ports: Ports,
    reloads: u64,
    _envoy_folder: TempDir,
}

impl Server {
    /// `store` is the flags that say where the counts are kept.
    /// `RATEWALL_SOAK_PROGRAM` names another build than Cargo's, which a rebuild would replace mid-run.
    pub fn start(store: &[&str]) -> Self {
        let program = std::env::var("RATEWALL_SOAK_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_ratewall").into());
        let (envoy_folder, resp, grpc) = (TempDir::new().unwrap(), free_port(), free_port());
        std::fs::write(envoy_folder.path().join("shop.yaml"), ENVOY_LIMITS).unwrap();
        let (resp_port, grpc_port) = (resp.to_string(), grpc.to_string());
        let envoy_config = envoy_folder.path().to_str().unwrap();
        let listeners = ["--resp", &resp_port, "--grpc", &grpc_port, "--envoy-config", envoy_config];
        let serve = Serve::with_rules(&program, &rules(0), &[store, &listeners].concat());
        Self { ports: Ports { http: serve.port, resp, grpc }, serve, reloads: 0, _envoy_folder: envoy_folder }
    }

    pub fn change_rules(&mut self) {
        self.reloads += 1;
        let staged = self.serve.rules_file().with_extension("new");
        std::fs::write(&staged, rules(self.reloads)).unwrap();
        std::fs::rename(staged, self.serve.rules_file()).unwrap();
    }
}
