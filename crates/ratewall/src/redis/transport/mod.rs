//! Getting calls to the server that holds their keys, and never twice.
//!
//! The `router` picks a server's `lane`, which sends what is waiting as one `round`. The redis
//! crate speaks the protocol. Its Cluster client is not used, because after a lost connection
//! that sends a call again, which could charge it twice.

mod connection;
mod lane;
mod round;
mod router;
mod target;
mod topology;

use std::time::Duration;

pub(super) use router::Router;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::{Error, ErrorKind};

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) timeout: Duration,
    pub(super) max_queued: usize,
}

/// One request to the script, and the way back to its caller.
struct Call {
    /// On a Cluster they are all the same.
    keys: Vec<String>,
    request: Vec<u8>,
    deadline: Instant,
    redirects: u8,
    /// Whether it is for a node that is still taking the slot over.
    is_asking: bool,
    answer: oneshot::Sender<Result<redis::Value, Error>>,
}

impl Call {
    fn finish(self, answer: Result<redis::Value, Error>) {
        // The caller may have stopped waiting.
        let _ = self.answer.send(answer);
    }
}

fn fail_all(calls: impl IntoIterator<Item = Call>, error: &Error) {
    calls.into_iter().for_each(|call| call.finish(Err(error.clone())));
}

fn invalid(message: impl Into<Box<str>>) -> Error {
    Error::new(ErrorKind::InvalidStore, message)
}

fn unavailable(message: impl Into<Box<str>>) -> Error {
    Error::new(ErrorKind::StoreUnavailable, message)
}
