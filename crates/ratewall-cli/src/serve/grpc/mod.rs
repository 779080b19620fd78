//! gRPC, for Envoy's rate limit service and health checks.
//!
//! A connection's calls all run in its own task, so the answers to those that arrive together leave in one write.

#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod health;
mod methods;
mod status;
mod stream;

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout};

use super::core::Server;
use crate::net::connection::Connection;
use methods::{Method, refuse};
use status::{Code, Status};
use stream::MAX_MESSAGE;

/// An empty SETTINGS frame, and a GOAWAY frame which says that no call was begun.
pub const TOO_BUSY: &[u8] =
    b"\0\0\0\x04\0\0\0\0\0\0\0\x1c\x07\0\0\0\0\0\0\0\0\0\0\0\0\x0btoo many connections";

/// On one connection. Envoy opens another when it needs more.
const MAX_CALLS: usize = 1024;
const MAX_HEADER_BYTES: u32 = 64 << 10;
/// The most that all of a connection's calls hold of their messages.
const CONNECTION_WINDOW: u32 = 4 * MAX_MESSAGE as u32;
/// Above the largest message, so that a larger one is refused and does not stall.
const STREAM_WINDOW: u32 = 2 * MAX_MESSAGE as u32;

pub async fn serve(server: Arc<Server>, connection: Connection) {
    let (socket, mut ticks, seat) = connection.into_parts();
    let handshake = h2::server::Builder::new()
        .max_concurrent_streams(MAX_CALLS as u32)
        // After a pause here, every call that is waiting may have been reset by Envoy's timeout.
        .max_pending_accept_reset_streams(MAX_CALLS)
        .max_header_list_size(MAX_HEADER_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .initial_window_size(STREAM_WINDOW)
        .handshake(socket);
    let Ok(Ok(mut http2)) = timeout(seat.request_timeout(), handshake).await else { return };
    let (mut arrived, mut spare, mut calls) = (Vec::new(), None::<Pin<Box<_>>>, FuturesUnordered::new());
    let (mut was_used, mut last_used, mut closing_since) = (false, Instant::now(), None);
    poll_fn(|context| {
        while ticks.poll_tick(context).is_ready() {
            if std::mem::take(&mut was_used) || !calls.is_empty() {
                last_used = Instant::now();
            }
            match closing_since {
                None if seat.is_stopping() || last_used.elapsed() > seat.idle_timeout() => {
                    http2.graceful_shutdown();
                    closing_since = Some(Instant::now());
                }
                Some(since) if since.elapsed() > seat.request_timeout() => return Poll::Ready(()),
                _ => {}
            }
        }
        let is_closed = loop {
            let (request, mut respond) = match http2.poll_accept(context) {
                Poll::Ready(Some(Ok(accepted))) => accepted,
                other => break other.is_ready(),
            };
            was_used = true;
            match Method::of(&server, &request) {
                // Calls that have been reset may be waiting here for the store, beside those that HTTP/2 counts.
                Ok(_) if calls.len() + arrived.len() >= 2 * MAX_CALLS => {
                    let status = Status::new(Code::ResourceExhausted, "too many calls are in progress");
                    refuse(&server, &mut respond, &status);
                }
                Ok(method) => arrived.push((method, request.into_body(), respond)),
                Err(status) => refuse(&server, &mut respond, &status),
            }
        };
        // An answer wakes this task again, and the next poll of `http2` sends it.
        for (method, body, respond) in arrived.drain(..) {
            // A call's future is large, and most end at their first poll, so the next call takes over its box.
            let mut call = match spare.take() {
                Some(mut call) => {
                    Pin::set(&mut call, method.answer(&server, &seat, body, respond));
                    call
                }
                None => Box::pin(method.answer(&server, &seat, body, respond)),
            };
            match call.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(()) => spare = Some(call),
                Poll::Pending => calls.push(call),
            }
        }
        while let Poll::Ready(Some(())) = calls.poll_next_unpin(context) {}
        if is_closed { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    drop(http2);
    // A call may be reporting what has already been used, so it is recorded even if nobody hears the answer.
    while calls.next().await.is_some() {}
}
