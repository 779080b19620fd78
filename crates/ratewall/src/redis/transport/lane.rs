//! The queue of calls for one server, and the task that sends them in order.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc};
use tokio::task::unconstrained;
use tokio::time::Instant;

use super::connection::{Connection, Connector};
use super::target::Address;
use super::{Call, Router, fail_all, round, unavailable};
use crate::Error;

/// The most calls in a round. Redis serves nobody else during a script, which this keeps under a millisecond.
pub(super) const MAX_ROUND: usize = 128;
/// While a round is out, calls gather until it returns or one comes this long after it. Less would make
/// smaller batches under load; more would add to the wait for a distant server.
const ROUND_GAP: Duration = Duration::from_micros(250);
const MAX_ROUNDS_OUT: usize = 16;
/// After a failed attempt to connect, calls fail at once for this long.
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

/// One server.
pub(super) struct Node {
    pub(super) address: Address,
    pub(super) connector: Connector,
    pub(super) max_queued: usize,
    pub(super) is_cluster: bool,
    pub(super) router: Weak<Router>,
    pub(super) in_doubt: Arc<Notify>,
}

impl Node {
    /// A connection to a server that has the script.
    pub(super) async fn open(&self) -> Result<Connection, Error> {
        let opening = async {
            let connection = self.connector.open(&self.address).await?;
            let loaded = round::prepare(&connection).await;
            loaded.map(|()| connection).map_err(|error| self.connector.explain(&self.address, &error))
        };
        self.connector.in_time(&self.address, opening).await
    }
}

#[derive(Clone)]
pub(super) struct Lane {
    queue: mpsc::Sender<Call>,
    node: Arc<Node>,
}

impl Lane {
    /// Its task ends when every clone is gone and every call answered.
    pub(super) fn start(node: Node, connection: Option<Connection>, runtime: &Handle) -> Self {
        let (queue, calls) = mpsc::channel(node.max_queued);
        let node = Arc::new(node);
        runtime.spawn(run(node.clone(), calls, connection.map(Arc::new)));
        Self { queue, node }
    }

    pub(super) fn push(&self, call: Call) {
        // A call refused because the task is gone is dropped, which tells its caller so.
        if let Err(mpsc::error::TrySendError::Full(call)) = self.queue.try_send(call) {
            let Node { max_queued, address, .. } = &*self.node;
            call.finish(Err(unavailable(format!(
                "{max_queued} calls are already waiting for Redis at {address}"
            ))));
        }
    }
}

async fn run(node: Arc<Node>, mut queue: mpsc::Receiver<Call>, mut connection: Option<Arc<Connection>>) {
    let (mut waiting, mut rounds) = (Vec::new(), FuturesUnordered::new());
    let (mut sent_at, mut is_open) = (Instant::now(), true);
    let mut last_failure: Option<(Instant, Error)> = None;
    loop {
        let is_due = rounds.is_empty()
            || rounds.len() < MAX_ROUNDS_OUT
                && (waiting.len() == MAX_ROUND || sent_at.elapsed() >= ROUND_GAP);
        if waiting.is_empty() || !is_due {
            let room = MAX_ROUND - waiting.len();
            tokio::select! {
                biased;
                Some(()) = rounds.next() => {}
                count = queue.recv_many(&mut waiting, room), if is_open && room > 0 => is_open = count > 0,
                else => return,
            }
            continue;
        }
        if !connection.as_ref().is_some_and(|connection| connection.is_usable()) {
            connection = None;
            if last_failure.as_ref().is_none_or(|(time, _)| time.elapsed() >= RECONNECT_PAUSE) {
                node.in_doubt.notify_one();
                match node.open().await {
                    Ok(opened) => connection = Some(Arc::new(opened)),
                    Err(error) => last_failure = Some((Instant::now(), error)),
                }
            }
        }
        let room = MAX_ROUND - waiting.len();
        waiting.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(room));
        // A call whose caller has been told that it timed out is not charged after all.
        let now = Instant::now();
        waiting.retain(|call| call.deadline > now);
        match (&connection, &last_failure) {
            (Some(connection), _) if !waiting.is_empty() => {
                // Were a round made to yield before it is written, a later one could overtake it.
                rounds.push(unconstrained(round::send(
                    &node,
                    connection.clone(),
                    std::mem::take(&mut waiting),
                )));
                sent_at = now;
            }
            (None, Some((_, error))) => fail_all(waiting.drain(..), error),
            _ => {}
        }
    }
}
