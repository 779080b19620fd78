//! An axum app behind a layer, called in process.

use std::net::SocketAddr;

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Path};
use axum::routing::any;
use http::request::Builder;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use ratewall::RateLimitLayer;
use tower::ServiceExt;

/// Answers `/` with "hello", and `/401` and the like with that status.
pub fn app(layer: RateLimitLayer) -> Router {
    let status = async |Path(status)| StatusCode::from_u16(status).unwrap();
    Router::new().route("/", any(async || "hello")).route("/{status}", any(status)).layer(layer)
}

pub fn from(peer: &str) -> Builder {
    Request::builder().extension(ConnectInfo(SocketAddr::new(peer.parse().unwrap(), 4711)))
}

pub fn get(path: &str) -> Builder {
    from("192.0.2.1").uri(path)
}

pub async fn send(app: &Router, request: Builder) -> Response<String> {
    let (head, body) = app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap().into_parts();
    Response::from_parts(head, String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap())
}

pub async fn statuses(app: &Router, requests: impl IntoIterator<Item = Builder>) -> Vec<u16> {
    let mut statuses = Vec::new();
    for request in requests {
        statuses.push(send(app, request).await.status().as_u16());
    }
    statuses
}
