//! Sends any bytes as the body of a call.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::HeaderMap;
use prost::Message;
use tokio::io::AsyncWriteExt;

use super::status::Status;
use super::stream::receive;
use crate::rules::Rules;
use crate::serve::core::Server;
use crate::serve::envoy::message::{RateLimitRequest, RateLimitResponse};
use crate::serve::envoy::should_rate_limit;
use crate::serve::fuzz::{ARGS, RUNTIME, server};

/// The largest that HTTP/2 allows unless the server says otherwise.
const MAX_FRAME: usize = 16 << 10;

/// However `body` is cut in three, it is read if it is one whole message. Each descriptor then gets a status.
///
/// All calls go to one server, which has the first one's `config`.
pub fn call(config: &Path, body: &[u8], cuts: [usize; 2]) {
    static SERVER: OnceLock<Arc<Server>> = OnceLock::new();
    let body = &body[..body.len().min(MAX_FRAME)];
    let expected =
        body.split_first_chunk().and_then(|(&[compressed, length @ ..], message): (&[u8; 5], _)| {
            let is_whole = compressed == 0 && u32::from_be_bytes(length) as usize == message.len();
            RateLimitRequest::decode(message).ok().filter(|_| is_whole)
        });
    let outcome = RUNTIME.block_on(async {
        let server = SERVER.get_or_init(|| {
            let server = server(Rules::default());
            server.replace_domains(crate::envoy::read(config).unwrap(), ARGS.domain_settings());
            server
        });
        let received = receive_from(&connection_with(body, cuts)).await;
        assert_eq!(
            received.as_ref().ok().map(Message::encode_to_vec),
            expected.map(|own| own.encode_to_vec())
        );
        let request = received?;
        let response = RateLimitResponse::from(should_rate_limit(server, &request).await?);
        assert_eq!(response.statuses.len(), request.descriptors.len());
        Ok(())
    });
    outcome.unwrap_or_else(|status: Status| status.write(&mut HeaderMap::new()));
}

/// All that a client sends on a connection with one call.
fn connection_with(body: &[u8], cuts: [usize; 2]) -> Vec<u8> {
    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    };
    let ((data, headers, settings), (end_stream, end_headers)) = ((0, 1, 4), (1, 4));
    let (first, rest) = body.split_at(cuts[0].min(body.len()));
    let (second, third) = rest.split_at(cuts[1].min(rest.len()));
    [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
        frame(settings, 0, 0, &[]),
        // POST, http and /, from the static table.
        frame(headers, end_headers, 1, &[0x83, 0x86, 0x84]),
        frame(data, 0, 1, first),
        frame(data, 0, 1, second),
        frame(data, end_stream, 1, third),
    ]
    .concat()
}

async fn receive_from(sent: &[u8]) -> Result<RateLimitRequest, Status> {
    let (mut client, socket) = tokio::io::duplex(2 * MAX_FRAME);
    client.write_all(sent).await.unwrap();
    let mut http2 = h2::server::handshake(socket).await.unwrap();
    let (mut request, _respond) = http2.accept().await.unwrap().unwrap();
    tokio::select! {
        biased;
        received = receive(request.body_mut(), Duration::MAX) => received,
        _ = http2.accept() => unreachable!("the connection stays open, and has no other call"),
    }
}
