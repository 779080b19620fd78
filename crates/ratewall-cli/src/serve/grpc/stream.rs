//! The messages of one call, on its HTTP/2 stream.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::FutureExt;
use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use prost::Message;

use super::status::{Code, Status};

/// Room for Envoy's 60 KiB of a client's headers in each of many descriptors.
pub const MAX_MESSAGE: usize = 1 << 20;
/// Whether the message is compressed (1 byte), and its length (4 bytes).
const PREFIX: usize = 5;

/// The call's one message.
///
/// The connection's window is not given back until `body` is dropped, so it bounds what all its calls hold.
#[inline]
pub async fn receive<M: Message + Default>(body: &mut RecvStream, timeout: Duration) -> Result<M, Status> {
    let mut whole = std::pin::pin!(read_whole(body));
    // A message nearly always comes with its headers, and then no timer is set.
    let mut bytes = match (&mut whole).now_or_never() {
        Some(bytes) => bytes?,
        None => tokio::time::timeout(timeout, whole)
            .await
            .map_err(|_| Status::new(Code::DeadlineExceeded, "the message came too slowly"))??,
    };
    if bytes.try_get_u8().is_ok_and(|compressed| compressed != 0) {
        return Err(Status::new(Code::Unimplemented, "send the message without compression"));
    }
    if bytes.try_get_u32() != Ok(bytes.len() as u32) {
        return Err(Status::new(Code::InvalidArgument, "a call has exactly one whole message"));
    }
    M::decode(bytes).map_err(|error| Status::new(Code::InvalidArgument, error.to_string()))
}

#[inline]
async fn read_whole(body: &mut RecvStream) -> Result<Bytes, Status> {
    let mut bytes = Bytes::new();
    while !body.is_end_stream() {
        // Envoy resets a call that it has stopped waiting for, and by default lets its request through.
        // So a message that arrived whole is still decided.
        let Some(Ok(piece)) = body.data().await else { break };
        if bytes.len() + piece.len() > PREFIX + MAX_MESSAGE {
            let message = format!("a message is at most {} MiB", MAX_MESSAGE >> 20);
            return Err(Status::new(Code::ResourceExhausted, message));
        }
        if bytes.is_empty() {
            bytes = piece;
        } else {
            let mut joined = BytesMut::from(bytes);
            joined.put(piece);
            bytes = joined.freeze();
        }
    }
    Ok(bytes)
}

/// The answer to a call that succeeds. Sending fails only if the caller has gone, so failures are ignored.
pub struct Replies(pub SendStream<Bytes>);

impl Replies {
    #[inline]
    pub fn start(respond: &mut SendResponse<Bytes>) -> Option<Self> {
        respond.send_response(head(), false).ok().map(Self)
    }

    #[inline]
    pub fn send(&mut self, message: &impl Message) {
        let length = message.encoded_len();
        let mut bytes = Vec::with_capacity(PREFIX + length);
        bytes.put_u8(0);
        bytes.put_u32(length as u32);
        message.encode(&mut bytes).expect("a Vec grows");
        let _ = self.0.send_data(bytes.into(), false);
    }

    #[inline]
    pub fn finish(mut self) {
        const STATUS: HeaderName = HeaderName::from_static("grpc-status");
        let mut trailers = HeaderMap::with_capacity(1);
        trailers.insert(STATUS, const { HeaderValue::from_static("0") });
        let _ = self.0.send_trailers(trailers);
    }
}

#[inline]
pub fn reply(respond: &mut SendResponse<Bytes>, message: &impl Message) {
    if let Some(mut replies) = Replies::start(respond) {
        replies.send(message);
        replies.finish();
    }
}

#[cold]
pub fn fail(respond: &mut SendResponse<Bytes>, status: &Status) {
    let mut head = head();
    status.write(head.headers_mut());
    let _ = respond.send_response(head, true);
}

#[inline]
fn head() -> Response<()> {
    let mut head = Response::new(());
    *head.headers_mut() = HeaderMap::with_capacity(1);
    head.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("application/grpc") });
    head
}
