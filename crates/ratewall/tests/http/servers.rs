//! The layer in axum, hyper and tonic, over real connections.

use std::convert::Infallible;
use std::net::SocketAddr;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Empty, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use ratewall::RateLimitLayer;
use tokio::net::TcpListener;
use tonic::Code;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::{Layer, ServiceBuilder};

use crate::app::app;
use crate::limiter;

fn two_a_minute() -> RateLimitLayer {
    RateLimitLayer::per_ip(limiter("2/min"))
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// Each request has a connection, and so a port, of its own.
async fn assert_two_pass_then_429(url: &str) {
    for (status, ratelimit) in [(200, "r=1"), (200, "r=0"), (429, "r=0")] {
        let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
        let (head, body) = client.get(url.parse().unwrap()).await.unwrap().into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        assert_eq!(head.status, status);
        assert_eq!(head.headers["ratelimit"], format!(r#""default";{ratelimit};t=60"#));
        assert_eq!(head.headers["content-length"], body.len().to_string());
        assert_eq!(head.headers.contains_key("retry-after"), status == 429);
        assert!(body.starts_with(if status == 200 { b"hello" } else { br#"{"typ"# }), "{body:?}");
    }
}

async fn assert_two_pass_then_resource_exhausted(url: String) {
    let mut client = HealthClient::new(Endpoint::try_from(url).unwrap().connect().await.unwrap());
    let first = client.check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(first.metadata().get("ratelimit").unwrap(), r#""default";r=1;t=60"#);
    let mut stream = client.watch(HealthCheckRequest::default()).await.unwrap().into_inner();
    assert!(stream.message().await.unwrap().is_some());

    let denied = client.check(HealthCheckRequest::default()).await.unwrap_err();
    assert_eq!((denied.code(), denied.message()), (Code::ResourceExhausted, "rate limit exceeded"));
    assert_eq!(denied.metadata().get("retry-after").unwrap(), "60");
    assert_eq!(denied.metadata().get("grpc-retry-pushback-ms").unwrap(), "60000");
    assert_eq!(
        client.watch(HealthCheckRequest::default()).await.unwrap_err().code(),
        Code::ResourceExhausted
    );
}

#[tokio::test]
async fn axum_is_limited() {
    let (listener, url) = listen().await;
    let service = app(two_a_minute()).into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, service).into_future());
    assert_two_pass_then_429(&url).await;
}

#[tokio::test]
async fn hyper_is_limited() {
    let ((listener, url), layer) = (listen().await, two_a_minute());
    tokio::spawn(async move {
        while let Ok((stream, peer)) = listener.accept().await {
            let service = ServiceBuilder::new()
                .map_request(move |mut request: Request<Incoming>| {
                    request.extensions_mut().insert(peer);
                    request
                })
                .layer(layer.clone())
                .service_fn(async |_| Ok::<_, Infallible>(Response::new(Full::<Bytes>::from("hello"))));
            let server = hyper::server::conn::http1::Builder::new();
            tokio::spawn(server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)));
        }
    });
    assert_two_pass_then_429(&url).await;
}

#[tokio::test]
async fn a_tonic_server_is_limited() {
    let ((listener, url), (_reporter, health)) = (listen().await, tonic_health::server::health_reporter());
    let server = Server::builder().layer(two_a_minute()).add_service(health);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
    assert_two_pass_then_resource_exhausted(url).await;
}

#[tokio::test]
async fn one_tonic_service_is_limited() {
    let ((listener, url), (_reporter, health)) = (listen().await, tonic_health::server::health_reporter());
    let server = Server::builder().add_service(two_a_minute().layer(health));
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
    assert_two_pass_then_resource_exhausted(url).await;
}
