//! The HTTP front. `openapi.json` describes its routes.

mod auth;
mod guard;
mod request;
mod response;
mod verbs;

use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::sync::Arc;

use http::StatusCode;
use ratewall::http::XRateLimit;

use super::connection::{Connection, Ended};
use super::core::Server;
use request::{MAX_HEADERS, Parsed, Request, Unfinished};
use response::{JSON, Problem, Responder};
use verbs::Route;

pub const TOO_BUSY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\
    content-type: text/plain\r\ncontent-length: 21\r\n\r\ntoo many connections\n";

/// Answers to pipelined requests are sent once they reach this size.
const FLUSH_AT: usize = 64 << 10;

pub async fn serve(server: Arc<Server>, mut connection: Connection, x_ratelimit: Option<XRateLimit>) {
    let mut responder = Responder::new(x_ratelimit);
    let ended = answer_requests(&server, &mut connection, &mut responder).await;
    if ended == Err(Ended::TooSlow) && responder.output.is_empty() {
        responder.begin_last();
        responder.problem(&server, &Problem::new(StatusCode::REQUEST_TIMEOUT, "the request came too slowly"));
    } else if ended.is_err() {
        return;
    }
    if connection.write(&mut responder.output).await.is_ok() {
        connection.linger().await;
    }
}

/// Returns `Ok` when `responder` holds the connection's last answer.
async fn answer_requests(
    server: &Server,
    connection: &mut Connection,
    responder: &mut Responder,
) -> Result<(), Ended> {
    let (mut input, mut unfinished) = (Vec::new(), Unfinished::default());
    loop {
        connection.read(&mut input).await?;
        let mut start = 0;
        while start < input.len() {
            let mut headers = [MaybeUninit::uninit(); MAX_HEADERS];
            let request = match unfinished.parse(&input[start..], &mut headers) {
                Ok(Parsed::Whole(request)) => request,
                Ok(Parsed::Part) => break,
                Ok(Parsed::AwaitsContinue) => {
                    responder.output.extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
                    break;
                }
                Err(problem) => {
                    responder.begin_last();
                    responder.problem(server, &problem);
                    return Ok(());
                }
            };
            start += request.length;
            let is_last = !request.keeps_alive || (connection.is_stopping() && start == input.len());
            responder.begin(&request, is_last);
            if let Err(problem) = route(server, connection.peer, &request, responder).await {
                responder.problem(server, &problem);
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

async fn route(
    server: &Server,
    peer: IpAddr,
    request: &Request<'_>,
    responder: &mut Responder,
) -> Result<(), Problem> {
    let verb = match request.path() {
        "/v1/auth" => {
            return auth::answer(server, peer, request, StatusCode::TOO_MANY_REQUESTS, responder).await;
        }
        "/v1/auth/nginx" => {
            return auth::answer(server, peer, request, StatusCode::FORBIDDEN, responder).await;
        }
        "/v1/check" => Route::Check,
        "/v1/peek" => Route::Peek,
        "/v1/charge" => Route::Charge,
        "/v1/refund" => Route::Refund,
        "/v1/reset" => Route::Reset,
        _ => return page(server, request, responder),
    };
    guard::method(request, &["POST"])?;
    guard::origin(request)?;
    guard::token(server, request)?;
    verbs::answer(server, verb, &request.body, responder).await
}

fn page(server: &Server, request: &Request<'_>, responder: &mut Responder) -> Result<(), Problem> {
    let is_read = guard::method(request, &["GET", "HEAD"]);
    match request.path() {
        "/healthz" => is_read.map(|()| responder.text("text/plain", "ok\n")),
        "/openapi.json" => is_read.map(|()| responder.text(JSON, include_str!("openapi.json"))),
        "/metrics" => is_read
            .and(guard::token(server, request))
            .map(|()| responder.text(prometheus::TEXT_FORMAT, &server.scrape())),
        _ => Err(Problem::new(
            StatusCode::NOT_FOUND,
            r#"there is no such route; POST {"key":"alice"} to /v1/check, or see /openapi.json"#,
        )),
    }
}
