//! `ratewall serve`: the rules behind a network protocol.
//!
//! `core` decides and knows no protocol. Each protocol has a folder of its own,
//! and is handed its connections by `listener`.

mod args;
mod core;
mod envoy;
mod expiry;
#[cfg(feature = "fuzzing")]
mod fuzz;
mod grpc;
mod http;
mod listener;
mod reload;
mod resp;
mod signals;
mod state;
mod status;

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::task::JoinSet;
use tracing::{info, warn};

use self::core::{Server, Store};
use crate::failure::Failure;
use crate::net;
use args::LogFormat;
pub use args::ServeArgs;
use listener::Listeners;
use reload::{Content, Source};
use signals::{Hangups, Stops};
use status::Status;
#[cfg(feature = "fuzzing")]
pub use {grpc::fuzz::call as fuzz_grpc, resp::fuzz::commands as fuzz_resp};

/// How long a stop waits for requests in progress; well inside the 10 s that Docker allows.
const GRACE: Duration = Duration::from_secs(5);

pub fn run(args: &ServeArgs) -> Result<(), Failure> {
    let logs = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
    let logs = logs.with_max_level(args.log_level);
    // Reporting a failed write would be another write, and one that panics.
    let logs = logs.log_internal_errors(false);
    match args.log_format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    let runtime = net::threads::runtime().map_err(Failure::System)?;
    let outcome = runtime.block_on(serve(args));
    runtime.shutdown_background();
    outcome
}

async fn serve(args: &ServeArgs) -> Result<(), Failure> {
    // Until this, SIGHUP ends the process.
    let hangups = Hangups::listen().context("cannot listen for signals").map_err(Failure::System)?;
    // Watching starts before reading, so that no change falls between the two.
    let paths =
        [(&args.rules.rules, Content::Rules), (&args.envoy_config, Content::Domains(args.domain_settings()))];
    let sources =
        paths.into_iter().filter_map(|(path, content)| Some(Source::watch(path.as_ref()?, content)));
    let sources = sources.collect();
    let rules = args.load_rules()?;
    let domains = args.envoy_config.as_deref().map(crate::envoy::read).transpose().map_err(Failure::Input)?;
    let token = args.token().map_err(Failure::Input)?;
    let store = Store::connect(args, &rules).await?;
    let server = Arc::new(Server::new(rules, store, token, args.max_connections));
    server.replace_domains(domains.unwrap_or_default(), args.domain_settings());

    let mut stops = Stops::listen().context("cannot listen for signals").map_err(Failure::System)?;
    let listeners = Listeners::start(server.clone(), args).map_err(Failure::System)?;
    let mut tasks = JoinSet::new();
    let status = Arc::new(Status::new(server.clone(), args));
    tasks.spawn(status.clone().keep_time());
    let routes = Arc::new(http::Routes {
        server: server.clone(),
        status,
        x_ratelimit: args.x_ratelimit.map(Into::into),
    });
    tasks.spawn(listeners.bind("http", args.http, net::http::TOO_BUSY, move |_, connection| {
        let routes = routes.clone();
        async move { net::http::serve(&*routes, connection).await }
    })?);
    if let Some(address) = args.resp {
        let service = Arc::new(resp::Service::new(server.clone(), args));
        let serve = move |_, connection| service.clone().serve(connection);
        tasks.spawn(listeners.bind("resp", address, resp::TOO_BUSY, serve)?);
    }
    if let Some(address) = args.grpc {
        tasks.spawn(listeners.bind("grpc", address, grpc::TOO_BUSY, grpc::serve)?);
    }
    tasks.spawn(reload::watch(server.clone(), sources, hangups));
    tasks.spawn(expiry::sweep(server.clone()));
    info!(rules = server.live().rules.list.len(), version = env!("CARGO_PKG_VERSION"), "ready");

    stops.next().await;
    server.begin_stop();
    info!("stopping");
    tasks.shutdown().await;
    tokio::select! {
        () = listeners.pool.drain() => {}
        () = tokio::time::sleep(GRACE) => warn!("some requests were still unfinished"),
        () = stops.next() => {}
    }
    server.store.flush();
    Ok(())
}
