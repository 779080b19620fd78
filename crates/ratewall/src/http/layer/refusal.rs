//! The responses that the layer gives in place of the inner service, in HTTP's terms or gRPC's.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Response, StatusCode};

use super::RequestHead;
use crate::http::{PROBLEM_JSON, Quota, Report};
use crate::{Decision, Error, ErrorKind};

const INVALID_ARGUMENT: u16 = 3;
const RESOURCE_EXHAUSTED: u16 = 8;
const INTERNAL: u16 = 13;
const UNAVAILABLE: u16 = 14;

/// The answer to a request that is over its limit, without the `RateLimit` fields.
pub(super) fn denied(request: &RequestHead<'_>, quota: &Quota, decision: &Decision) -> Response<Bytes> {
    if let Some(mut response) = grpc(request, RESOURCE_EXHAUSTED, "rate limit exceeded") {
        // A client with a retry policy waits this long, or gives up if it is negative.
        let pushback = decision.retry_after().map_or(-1, |wait| wait.as_micros().div_ceil(1000) as i64);
        response.headers_mut().insert("grpc-retry-pushback-ms", pushback.into());
        return response;
    }
    let mut body = Vec::with_capacity(192);
    Report::new([(quota, decision)]).write_problem(&mut body);
    problem(StatusCode::TOO_MANY_REQUESTS, body.into())
}

/// The answer to a request that could not be decided.
#[cold]
pub(super) fn undecided(request: &RequestHead<'_>, error: &Error) -> Response<Bytes> {
    let (status, code, detail) = match error.kind() {
        ErrorKind::InvalidRequest => (StatusCode::BAD_REQUEST, INVALID_ARGUMENT, error.to_string()),
        ErrorKind::NoPeerAddress => (StatusCode::INTERNAL_SERVER_ERROR, INTERNAL, error.to_string()),
        ErrorKind::StoreFull => {
            (StatusCode::SERVICE_UNAVAILABLE, UNAVAILABLE, "the rate limiter's store is full".into())
        }
        // The store's own words may name hosts, which are no business of a client's.
        _ => (StatusCode::SERVICE_UNAVAILABLE, UNAVAILABLE, "the rate limiter's store is unavailable".into()),
    };
    // Each detail is our own text around at most a header's name, so JSON needs no escapes.
    grpc(request, code, &detail).unwrap_or_else(|| {
        let (number, title) = (status.as_u16(), status.canonical_reason().unwrap_or_default());
        problem(status, format!(r#"{{"title":"{title}","status":{number},"detail":"{detail}"}}"#).into())
    })
}

fn problem(status: StatusCode, body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static(PROBLEM_JSON) });
    response
}

/// A trailers-only answer, if the request is gRPC. Its HTTP status is 200, so
/// a GET that only claims to be gRPC must not get one, for a cache to keep.
fn grpc(request: &RequestHead<'_>, code: u16, message: &str) -> Option<Response<Bytes>> {
    let content_type = request.headers.get(CONTENT_TYPE)?;
    if request.method != Method::POST || !content_type.as_bytes().starts_with(b"application/grpc") {
        return None;
    }
    let response = Response::builder()
        .header(CONTENT_TYPE, content_type)
        .header("grpc-status", code)
        .header("grpc-message", message.replace('%', "%25"));
    Some(response.body(Bytes::new()).expect("the message is printable ASCII"))
}
