//! tower's requests and responses, as admission and the layer's closures see them.

use std::net::{IpAddr, SocketAddr};

use axum::extract::ConnectInfo;
use axum::extract::connect_info::MockConnectInfo;
use bytes::Bytes;
use http::{
    Extensions, HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, response,
};

use crate::http::admission::{Framework, Incoming};
use crate::{Error, ErrorKind};

#[derive(Clone)]
pub(super) enum Tower {}

impl Framework for Tower {
    type Request<'a> = RequestHead<'a>;
    type ResponseHead = response::Parts;
    type Refusal = Response<Bytes>;
    type Headers = HeaderMap;

    fn refusal(status: StatusCode, body: Bytes) -> Response<Bytes> {
        let mut refusal = Response::new(body);
        *refusal.status_mut() = status;
        refusal
    }

    fn refusal_headers(refusal: &mut Response<Bytes>) -> &mut HeaderMap {
        refusal.headers_mut()
    }

    fn response_headers(response: &mut response::Parts) -> &mut HeaderMap {
        &mut response.headers
    }
}

/// A request without its body, so that one layer fits services of any body type.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RequestHead<'a> {
    /// The method.
    pub method: &'a Method,
    /// The path and query.
    pub uri: &'a Uri,
    /// The headers.
    pub headers: &'a HeaderMap,
    /// What the server and the outer layers have added, such as the signed-in user.
    pub extensions: &'a Extensions,
}

impl<'a, B> From<&'a Request<B>> for RequestHead<'a> {
    #[inline]
    fn from(request: &'a Request<B>) -> Self {
        Self {
            method: request.method(),
            uri: request.uri(),
            headers: request.headers(),
            extensions: request.extensions(),
        }
    }
}

impl Incoming for RequestHead<'_> {
    #[inline]
    fn peer(&self) -> Result<IpAddr, Error> {
        Ok(peer_in(self.extensions).ok_or_else(no_peer)?.ip())
    }

    #[inline]
    fn method_name(&self) -> &str {
        self.method.as_str()
    }

    #[inline]
    fn header_lines(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()))
    }

    #[inline]
    fn values_of(&self, name: &HeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.headers.get_all(name).into_iter().map(HeaderValue::as_bytes)
    }
}

/// Each server leaves the peer's address under a type of its own.
#[inline]
fn peer_in(extensions: &Extensions) -> Option<&SocketAddr> {
    if let Some(ConnectInfo(peer)) = extensions.get() {
        return Some(peer);
    }
    #[cfg(feature = "tonic")]
    if let Some(tonic::transport::server::TcpConnectInfo { remote_addr: Some(peer), .. }) = extensions.get() {
        return Some(peer);
    }
    extensions.get().or_else(|| extensions.get().map(|MockConnectInfo(peer)| peer))
}

#[cold]
fn no_peer() -> Error {
    Error::new(
        ErrorKind::NoPeerAddress,
        "the rate limiter was given no peer address; \
         in axum, serve app.into_make_service_with_connect_info::<SocketAddr>(); \
         in tonic, turn on ratewall's tonic feature; \
         elsewhere, insert the peer's SocketAddr in the request's extensions",
    )
}
