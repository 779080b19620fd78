//! A server in memory that listens on nothing, for the fuzzers of its protocols.

use std::sync::{Arc, LazyLock};

use clap::Parser;
use tokio::runtime::{Builder, Runtime};

use super::args::ServeArgs;
use super::core::{Server, Store};
use crate::rules::Rules;

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    args: ServeArgs,
}

pub static ARGS: LazyLock<ServeArgs> =
    LazyLock::new(|| CommandLine::parse_from(["serve", "--resp", "0"]).args);
pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

pub fn server(rules: Rules) -> Arc<Server> {
    Arc::new(Server::new(rules, Store::Memory { max_keys: 1000 }, None, 100))
}
