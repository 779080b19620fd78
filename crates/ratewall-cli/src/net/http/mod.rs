//! An HTTP/1 server for small requests. It borrows each request from the connection's
//! buffer and allocates nothing for a usual one, which a general server such as hyper cannot do.

mod problem;
mod request;
mod response;

use std::mem::MaybeUninit;

use http::StatusCode;

use super::connection::{Connection, Ended};
pub use problem::Problem;
pub use request::Request;
#[cfg(feature = "fuzzing")]
pub use request::fuzz;
use request::{MAX_HEADERS, Parsed, Unfinished};
pub use response::{JSON, Responder};

pub const TOO_BUSY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\
    content-type: text/plain\r\ncontent-length: 21\r\n\r\ntoo many connections\n";

/// Room for these is part of every connection's task. A request that may have more takes its room from the heap.
const FEW_HEADERS: usize = 16;
/// Answers to pipelined requests are sent once they reach this size.
const FLUSH_AT: usize = 64 << 10;
/// The most CRs and LFs before a request. More would let a client stay for ever without sending one.
const MAX_LINE_ENDS: u32 = 4;

pub trait Handler: Sync {
    /// Writes one whole response, or returns the problem to answer with, having written nothing.
    /// It may send what `responder` holds before it returns.
    fn answer(
        &self,
        connection: &mut Connection,
        request: &Request<'_>,
        responder: &mut Responder,
    ) -> impl Future<Output = Result<(), Problem>> + Send;

    /// Told of each problem that is sent, whether its own or a malformed request's.
    fn note_problem(&self, _status: StatusCode) {}
}

/// Answers a connection's requests in turn, until it ends.
pub async fn serve(handler: &impl Handler, mut connection: Connection) {
    let mut responder = Responder::default();
    let ended = answer_requests(handler, &mut connection, &mut responder).await;
    if ended == Err(Ended::TooSlow) && responder.output.is_empty() {
        responder.begin_last();
        refuse(
            handler,
            &mut responder,
            &Problem::new(StatusCode::REQUEST_TIMEOUT, "the request came too slowly"),
        );
    } else if ended.is_err() {
        return;
    }
    if connection.write(&mut responder.output).await.is_ok() {
        connection.linger().await;
    }
}

/// Longer input is not counted, since a pipeline would be counted again for each of its requests.
#[inline]
fn has_few_lines(input: &[u8]) -> bool {
    input.len() <= 1024 && memchr::memchr_iter(b'\n', input).count() <= FEW_HEADERS
}

#[cold]
fn refuse(handler: &impl Handler, responder: &mut Responder, problem: &Problem) {
    handler.note_problem(problem.status);
    responder.problem(problem);
}

/// Returns `Ok` when `responder` holds the connection's last answer.
async fn answer_requests(
    handler: &impl Handler,
    connection: &mut Connection,
    responder: &mut Responder,
) -> Result<(), Ended> {
    let (mut input, mut unfinished, mut line_ends) = (Vec::new(), Unfinished::default(), 0);
    loop {
        connection.read(&mut input).await?;
        let mut start = 0;
        while start < input.len() {
            // Some clients send a line end after a body.
            if matches!(input[start], b'\r' | b'\n') {
                (start, line_ends) = (start + 1, line_ends + 1);
                if line_ends > MAX_LINE_ENDS {
                    return Err(Ended::Closed);
                }
                continue;
            }
            line_ends = 0;
            let (mut few, mut many) = ([MaybeUninit::uninit(); FEW_HEADERS], None);
            let headers: &mut [_] = if has_few_lines(&input[start..]) {
                &mut few
            } else {
                many.insert(Box::new_uninit_slice(MAX_HEADERS))
            };
            let request = match unfinished.parse(&input[start..], headers) {
                Ok(Parsed::Whole(request)) => request,
                Ok(Parsed::Part) => break,
                Ok(Parsed::AwaitsContinue) => {
                    responder.output.extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
                    break;
                }
                Err(problem) => {
                    responder.begin_last();
                    refuse(handler, responder, &problem);
                    return Ok(());
                }
            };
            start += request.length;
            let is_last = !request.keeps_alive || (connection.is_stopping() && start == input.len());
            responder.begin(&request, is_last);
            if let Err(problem) = handler.answer(connection, &request, responder).await {
                refuse(handler, responder, &problem);
            }
            if is_last {
                return Ok(());
            } else if responder.output.len() >= FLUSH_AT {
                connection.write(&mut responder.output).await?;
            }
        }
        input.drain(..start);
        connection.write(&mut responder.output).await?;
    }
}
