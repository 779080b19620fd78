//! The `ratewall` program: parses the command line and runs one command.
//!
//! This is a library only so that the fuzz targets can link to it. It is not an API.

mod envoy;
mod failure;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzz;
mod net;
mod playground;
mod printable;
mod replay;
mod rules;
mod serve;
mod simulate;
mod usage;
mod validate;
mod web;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser};

use failure::Failure;

/// A rate limiter whose limit means what it says: 10/min lets at most 10 through in any 60 seconds.
#[derive(Parser)]
#[command(name = "ratewall", version)]
enum Command {
    /// Limit live requests, for programs and for reverse proxies
    Serve(Box<serve::ServeArgs>),
    /// Show what a limit would have done to the requests in a log
    Replay(Box<replay::Args>),
    /// Check a rules file or Envoy's limits, and print how they were understood
    Validate {
        /// The rules file. A folder, or a name that ends in .yaml or .yml, is read as for --envoy-config
        file: PathBuf,
    },
    /// Serve a page on which you drag bursts of requests and watch each algorithm hold or break
    Playground(playground::Args),
    /// Print a completion script for a shell
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process's arguments name.
#[doc(hidden)]
pub fn run() -> ExitCode {
    let command =
        Command::try_parse().unwrap_or_else(|error| usage::explain(error, &Command::command()).exit());
    let outcome = match command {
        Command::Serve(args) => serve::run(&args),
        Command::Replay(args) => replay::run(&args),
        Command::Validate { file } => validate::run(&file),
        Command::Playground(args) => playground::run(args),
        Command::Completions { shell } => print_completions(shell),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn print_completions(shell: clap_complete::Shell) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "ratewall", &mut script);
    std::io::stdout().write_all(&script).context("cannot write to standard output").map_err(Failure::System)
}
