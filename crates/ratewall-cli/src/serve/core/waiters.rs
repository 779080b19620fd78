//! The checks that are waiting for room.
//!
//! A line moves one waiter at a time, each waking the next. In memory it moves on a thread of its own, so
//! that no waiter waits for the answer of the one before to be sent. A strict window would add that delay up.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use ratewall::program::Step;
use ratewall::{AnyLimiter, Decisions, Error};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SetOnce, oneshot};

use crate::net::threads;

pub struct Waiters {
    most: usize,
    permits: Semaphore,
    released: Arc<SetOnce<()>>,
    /// Started by the first check that has to wait. It holds `None` on a shared store, or if it could not start.
    thread: OnceLock<Option<Handle>>,
}

impl Waiters {
    /// Each waiter holds a connection, so a tenth of them are kept for callers that do not wait.
    pub fn new(max_connections: u32, is_store_shared: bool) -> Self {
        let most = (max_connections - max_connections / 10) as usize;
        let thread = if is_store_shared { OnceLock::from(None) } else { OnceLock::new() };
        Self { most, permits: Semaphore::new(most), released: Arc::default(), thread }
    }

    pub(super) fn count(&self) -> usize {
        self.most - self.permits.available_permits()
    }

    /// Has every waiter, from now on, answered at once.
    pub(super) fn release(&self) {
        let _ = self.released.set(());
    }

    pub(super) fn are_released(&self) -> bool {
        self.released.initialized()
    }

    /// A caller that drops this future leaves the line.
    pub(super) async fn wait(
        &self,
        steps: Vec<(AnyLimiter, Step)>,
        timeout: Duration,
    ) -> Result<Decisions, Error> {
        let permit = self.permits.try_acquire();
        let timeout = if permit.is_ok() { timeout } else { Duration::ZERO };
        let mut waiting = Box::pin(in_line(steps, timeout, self.released.clone()));
        if let Some(decisions) = waiting.as_mut().now_or_never() {
            return decisions;
        }
        let Some(thread) = self.thread.get_or_init(|| threads::start("waiters").ok()) else {
            return waiting.await;
        };
        let (mut caller, decisions) = oneshot::channel();
        thread.spawn(async move {
            tokio::select! {
                biased;
                () = caller.closed() => {}
                decisions = waiting => drop(caller.send(decisions)),
            }
        });
        decisions.await.expect("the task ends only once it has answered")
    }
}

async fn in_line(
    steps: Vec<(AnyLimiter, Step)>,
    timeout: Duration,
    released: Arc<SetOnce<()>>,
) -> Result<Decisions, Error> {
    let steps: Vec<_> = steps.iter().map(|(limiter, step)| (limiter, *step)).collect();
    tokio::select! {
        biased;
        _ = released.wait() => {}
        decisions = AnyLimiter::wait_all(&steps, timeout) => return decisions,
    }
    // Unlike a plain check, this takes no room that is being saved for those in line.
    AnyLimiter::wait_all(&steps, Duration::ZERO).await
}
