//! `ratewall playground`: a page on which every request is decided by the real engine.

mod lane;
mod memory;
mod routes;
mod scene;

use std::convert::Infallible;
use std::io::Write;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Args {
    /// The address to serve the page on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081")]
    http: SocketAddr,
}

pub fn run(Args { http }: Args) -> Result<(), Failure> {
    let runtime = tokio::runtime::Runtime::new().context("cannot start").map_err(Failure::System)?;
    runtime.block_on(serve(http)).map_err(Failure::System)
}

async fn serve(address: SocketAddr) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address} (choose another address with --http)"))?;
    writeln!(std::io::stdout(), "The playground is at http://{}/ (Ctrl-C stops it)", listener.local_addr()?)?;
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, which come back as connections end.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let service = service_fn(async |request| Ok::<_, Infallible>(routes::answer(request).await));
        tokio::spawn(
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
        );
    }
}

/// Why a question was not answered, and which of its fields to show that beside.
#[derive(Debug, serde::Serialize)]
struct Refusal {
    field: &'static str,
    message: String,
}

impl From<ratewall::Error> for Refusal {
    fn from(error: ratewall::Error) -> Self {
        Self { field: "policy", message: error.to_string() }
    }
}
