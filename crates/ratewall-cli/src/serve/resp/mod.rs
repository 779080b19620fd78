//! The Redis protocol, so that any Redis client is a ratewall client.
//!
//! `frame` cuts the input into words, and `session` runs each command. Those for the store are the rows
//! of `verbs`: `reader` turns them into actions, which gather in a `batch`. `command` reads the others.
//! `throttle` is redis-cell's `CL.THROTTLE`.

mod arguments;
mod batch;
mod command;
mod frame;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod reader;
mod replies;
mod session;
mod throttle;
mod transaction;
mod verbs;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::args::ServeArgs;
use super::core::Server;
use crate::net::connection::{Connection, Ended};
pub use session::Service;
use session::{Next, Session};

/// Redis's own words, which clients recognise.
pub const TOO_BUSY: &[u8] = b"-ERR max number of clients reached\r\n";

/// The usual size of a connection's input, and so of the batch that goes to the store together.
const BATCH_SIZE: usize = 16 << 10;

impl Service {
    pub fn new(server: Arc<Server>, args: &ServeArgs) -> Self {
        let on_store_error = args.on_store_error.unwrap_or_default();
        Self {
            buckets: server.open_built_in(throttle::NAME, throttle::any_policy(), on_store_error),
            timeout: Duration::from_secs(args.request_timeout.into()),
            transaction_room: Semaphore::new(transaction::MAX_BYTES_IN_ALL),
            server,
        }
    }

    /// Answers a connection's commands in order, until it ends.
    pub async fn serve(self: Arc<Self>, mut connection: Connection) {
        // Clients keep pools of connections, and expect them to stay open as Redis's do.
        connection.may_idle = true;
        if self.converse(&mut connection).await.is_ok() {
            connection.linger().await;
        }
    }

    /// Returns `Ok` when the server has sent its last reply, though the client may still be sending.
    async fn converse(&self, connection: &mut Connection) -> Result<(), Ended> {
        let (mut session, mut input) = (Session::new(self), Vec::with_capacity(BATCH_SIZE));
        loop {
            match session.deadline().map(|deadline| deadline.checked_duration_since(Instant::now())) {
                None => connection.read(&mut input).await?,
                Some(Some(left)) => timeout(left, connection.read(&mut input)).await.unwrap_or(Ok(()))?,
                Some(None) if session.miss_deadline() => continue,
                Some(None) => return Err(Ended::TooSlow),
            }
            let is_flooding = input.len() >= BATCH_SIZE / 2;
            loop {
                let next = session.answer(&mut input, connection).await;
                // Nothing more is read until this is sent, so a client that never reads stops itself.
                connection.write(&mut session.replies.bytes).await?;
                match next {
                    Next::Answer => {}
                    Next::Read => break,
                    Next::Close => return Ok(()),
                }
            }
            if input.is_empty() {
                if connection.is_stopping() {
                    return Ok(());
                }
                input.shrink_to(BATCH_SIZE);
            }
            if is_flooding {
                // Its socket may never run dry, and the thread has other connections.
                tokio::task::yield_now().await;
            }
        }
    }
}
