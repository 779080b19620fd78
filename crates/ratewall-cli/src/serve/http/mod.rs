//! The HTTP routes, which `openapi.json` describes.

mod auth;
mod body;
mod call;
mod envoy_json;
mod forwarded;
mod guard;
mod json;
mod large;
mod status;
mod verbs;

use std::sync::Arc;

use http::StatusCode;
use ratewall::http::XRateLimit;

use super::core::{DecideError, Server};
use super::status::Status;
use crate::net::connection::Connection;
use crate::net::http::{Handler, JSON, Problem, Request, Responder};
use forwarded::Form;
use verbs::Route;

pub struct Routes {
    pub server: Arc<Server>,
    pub status: Arc<Status>,
    pub x_ratelimit: Option<XRateLimit>,
}

impl Handler for Routes {
    async fn answer(
        &self,
        connection: &mut Connection,
        request: &Request<'_>,
        responder: &mut Responder,
    ) -> Result<(), Problem> {
        let Self { server, x_ratelimit, .. } = self;
        let peer = connection.peer;
        let auth = |form, responder| auth::answer(server, peer, request, form, *x_ratelimit, responder);
        let route = match request.path() {
            "/v1/auth" => return auth(Form::Headers, responder).await,
            "/v1/auth/nginx" => return auth(Form::Nginx, responder).await,
            "/json" => {
                guard::caller(server, request)?;
                return Box::pin(envoy_json::answer(server, &request.body, responder)).await;
            }
            path if Form::is_envoys(path) => return auth(Form::Envoy, responder).await,
            path => Route::at(path),
        };
        let Some(route) = route else { return page(self, connection, request, responder).await };
        guard::caller(server, request)?;
        call::answer(server, route, &request.body, *x_ratelimit, connection, responder).await
    }

    fn note_problem(&self, status: StatusCode) {
        self.server.metrics.http_errors.with_label_values(&[status.as_str()]).inc();
    }
}

async fn page(
    Routes { server, status, .. }: &Routes,
    connection: &mut Connection,
    request: &Request<'_>,
    responder: &mut Responder,
) -> Result<(), Problem> {
    let is_read = guard::method(request, &["GET", "HEAD"]);
    match request.path() {
        "/healthz" => is_read.map(|()| responder.text("text/plain", "ok\n")),
        "/healthcheck" => is_read.map(|()| responder.text("text/plain", "OK")),
        "/openapi.json" => is_read.map(|()| responder.text(JSON, include_str!("openapi.json"))),
        "/readyz" => is_read.and_then(|()| status::readiness(status, responder)),
        "/status" => is_read.map(|()| status::page(server, request, responder)),
        "/v1/status" => {
            is_read.and(guard::reader(server, request))?;
            status::json(status, Status::report, connection, responder).await
        }
        "/v1/denied" => {
            is_read.and(guard::reader(server, request))?;
            status::json(status, Status::denied, connection, responder).await
        }
        "/metrics" => {
            is_read.and(guard::token(server, request))?;
            let server = server.clone();
            large::send(move || server.scrape(), prometheus::TEXT_FORMAT, b"", connection, responder).await
        }
        _ => Err(Problem::new(
            StatusCode::NOT_FOUND,
            r#"there is no such route; POST {"key":"alice"} to /v1/check, or see /openapi.json"#,
        )),
    }
}

impl From<DecideError> for Problem {
    fn from(error: DecideError) -> Self {
        match error {
            DecideError::BadInput(detail) | DecideError::UnknownReceipt(detail) => Self::bad_request(detail),
            DecideError::Store(error) => Self::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
        }
    }
}
