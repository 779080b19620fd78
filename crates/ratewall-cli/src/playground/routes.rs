//! The page's files, and the two questions that it asks.

use bytes::Bytes;
use http::header::{self, HeaderName};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Refusal, memory, scene};
use crate::web;

/// Far more than the largest scene.
const MAX_BODY: usize = 64 * 1024;

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const JS: &str = "text/javascript; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";

macro_rules! page_file {
    ($name:literal, $content_type:expr) => {
        (concat!("/playground/page/", $name), $content_type, include_str!(concat!("page/", $name)))
    };
}

/// Each file's path, type and text. Paths follow the source tree, so that imports resolve in both.
const FILES: &[(&str, &str, &str)] = &[
    ("/", HTML, include_str!("page/index.html")),
    ("/web/theme.css", CSS, web::THEME_CSS),
    ("/web/draw.js", JS, web::DRAW_JS),
    page_file!("icon.svg", "image/svg+xml"),
    page_file!("page.css", CSS),
    page_file!("board.css", CSS),
    page_file!("traffic.css", CSS),
    page_file!("bursts.js", JS),
    page_file!("engine.js", JS),
    page_file!("lanes.js", JS),
    page_file!("layout.js", JS),
    page_file!("main.js", JS),
    page_file!("memory.js", JS),
    page_file!("notes.js", JS),
    page_file!("presets.js", JS),
    page_file!("scene.js", JS),
    page_file!("time.js", JS),
    page_file!("widgets.js", JS),
    page_file!("words.js", JS),
];

const HEADERS: [(HeaderName, &str); 3] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-cache"),
];

type Reply = Response<Full<Bytes>>;

pub async fn answer(request: Request<Incoming>) -> Reply {
    let (head, body) = request.into_parts();
    let file = FILES.iter().find(|file| file.0 == head.uri.path());
    match (head.method, head.uri.path(), file) {
        (Method::GET | Method::HEAD, _, Some(&(_, content_type, text))) => {
            reply(StatusCode::OK, content_type, text)
        }
        (Method::POST, "/api/scene", _) => ask(body, scene::play).await,
        (Method::POST, "/api/memory", _) => ask(body, memory::measure).await,
        _ => reply(StatusCode::NOT_FOUND, TEXT, "Not found. The playground is at /\n"),
    }
}

async fn ask<Q: DeserializeOwned, A: Serialize>(body: Incoming, work: fn(Q) -> Result<A, Refusal>) -> Reply {
    match read(body).await.and_then(work) {
        Ok(answer) => json(StatusCode::OK, &answer),
        Err(refusal) => json(StatusCode::BAD_REQUEST, &refusal),
    }
}

async fn read<Q: DeserializeOwned>(body: Incoming) -> Result<Q, Refusal> {
    let refuse = |message| Refusal { field: "body", message };
    let body = Limited::new(body, MAX_BODY).collect().await;
    let body =
        body.map_err(|error| refuse(format!("cannot read a scene of up to {MAX_BODY} bytes: {error}")))?;
    serde_json::from_slice(&body.to_bytes())
        .map_err(|error| refuse(format!("cannot read the scene: {error}")))
}

fn json(status: StatusCode, value: &impl Serialize) -> Reply {
    reply(status, "application/json", serde_json::to_vec(value).expect("answers are plain data"))
}

fn reply(status: StatusCode, content_type: &str, body: impl Into<Bytes>) -> Reply {
    let mut response = Response::builder().status(status).header(header::CONTENT_TYPE, content_type);
    for (name, value) in HEADERS {
        response = response.header(name, value);
    }
    response.body(Full::new(body.into())).expect("the headers are constants")
}
