//! Threads that each run their own tasks. Requests are too short to gain from moving between threads.

use anyhow::Context;
use tokio::runtime::{Handle, Runtime};

pub fn runtime() -> anyhow::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start a thread")
}

/// Starts a thread that runs until the process ends.
pub fn start(name: &str) -> anyhow::Result<Handle> {
    let runtime = runtime()?;
    let handle = runtime.handle().clone();
    let run = move || runtime.block_on(std::future::pending::<()>());
    std::thread::Builder::new().name(name.to_owned()).spawn(run).context("cannot start a thread")?;
    Ok(handle)
}
