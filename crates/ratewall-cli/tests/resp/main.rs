//! `ratewall serve --resp`, over raw sockets and through real clients.

mod clients;
mod commands;
mod guards;
mod on_redis;
mod wire;

use std::process::Command;

use ratewall_testkit::{Serve, free_port};
use wire::Client;

const PROGRAM: &str = env!("CARGO_BIN_EXE_ratewall");
const TOKEN: &str = "open-sesame";

/// Hourly, so that nothing comes back while a test runs.
const RULES: &str = r#"
[[rule]]
name = "api"
limit = "10/hour"
overrides = { partner = "500/hour" }

[[rule]]
name = "bulk"
limit = "1000000/hour"

[[rule]]
name = "trial"
limit = "1/hour"
shadow = true
"#;

struct Server {
    serve: Serve,
    /// Of the Redis protocol.
    port: u16,
}

impl Server {
    fn start(args: &[&str]) -> Self {
        Self::spawn(&mut Command::new(PROGRAM), Some(RULES), args)
    }

    fn with_token(args: &[&str]) -> Self {
        Self::spawn(Command::new(PROGRAM).env("RATEWALL_TOKEN", TOKEN), Some(RULES), args)
    }

    fn without_rules(args: &[&str]) -> Self {
        Self::spawn(&mut Command::new(PROGRAM), None, args)
    }

    fn spawn(program: &mut Command, rules: Option<&str>, args: &[&str]) -> Self {
        let port = free_port();
        Self {
            serve: Serve::spawn(program.args(["serve", "--resp", &port.to_string()]).args(args), rules),
            port,
        }
    }

    fn connect(&self) -> Client {
        Client::connect(self.port)
    }
}
