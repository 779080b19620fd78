//! A proxy with ratewall and a backend behind it, and a visitor in front.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use http::{Method, StatusCode, Uri};
use ratewall_testkit::{HttpResponse, Process, Serve, free_port};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// Starts a proxy in a folder, given a function that reads a shipped file with the test's ports in it.
pub type Proxy = fn(&Path, &dyn Fn(&str) -> String) -> Command;

pub struct Site {
    // Fields drop in order, so the proxy stops before its folder goes.
    _proxy: Process,
    _backend: Runtime,
    pub ratewall: Serve,
    pub folder: TempDir,
    port: u16,
    served: Arc<AtomicUsize>,
}

impl Site {
    /// One rule, `site`, that counts every request by address.
    pub fn limited_to(proxy: Proxy, limit: &str) -> Self {
        Self::with_rules(proxy, &format!("[[rule]]\nname = 'site'\nkey = 'ip'\nlimit = '{limit}'"))
    }

    /// Only 127.0.0.1 is trusted, and visitors come from other loopback addresses.
    pub fn with_rules(proxy: Proxy, rules: &str) -> Self {
        Self::with_rules_file(proxy, &format!("trusted_proxies = ['127.0.0.1']\n{rules}"), &[])
    }

    pub fn with_rules_file(proxy: Proxy, file: &str, args: &[&str]) -> Self {
        let ratewall = Serve::with_rules(env!("CARGO_BIN_EXE_ratewall"), file, args);
        let (folder, port, served) = (TempDir::new().unwrap(), free_port(), Arc::default());
        let (backend, backend_port) = backend(Arc::clone(&served));
        let shipped = |name: &str| {
            let text = std::fs::read_to_string(
                Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name),
            );
            [(":8000", port), (":8080", ratewall.port), (":3000", backend_port)]
                .iter()
                .fold(text.unwrap(), |text, (shipped, port)| text.replace(shipped, &format!(":{port}")))
        };
        let proxy = Process::listening(&mut proxy(folder.path(), &shipped), port);
        Self { _proxy: proxy, _backend: backend, ratewall, folder, port, served }
    }

    /// How many requests have reached the backend.
    pub fn served(&self) -> usize {
        self.served.load(Ordering::SeqCst)
    }

    /// A request from 127.0.0.2, unless `options` for curl say otherwise.
    pub fn curl(&self, path: &str, options: &[&str]) -> HttpResponse {
        let output = Command::new("curl")
            .args(["-q", "-sSi", "--noproxy", "*", "--path-as-is", "--max-time", "60", "-H", "Expect:"])
            .args(["--interface", "127.0.0.2"])
            .args(options)
            .arg(format!("http://127.0.0.1:{}{path}", self.port))
            .output()
            .expect("curl is installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        HttpResponse::parse(&output.stdout).expect("a whole response").0
    }

    pub fn statuses<const N: usize>(&self, paths: [&str; N], options: &[&str]) -> [u16; N] {
        paths.map(|path| self.curl(path, options).status)
    }
}

/// Answers with the request's method, target and body length, and `/forbidden` with a 403 of its own.
fn backend(served: Arc<AtomicUsize>) -> (Runtime, u16) {
    let echo = async move |method: Method, uri: Uri, body: axum::body::Bytes| {
        served.fetch_add(1, Ordering::SeqCst);
        format!("{method} {uri} {}", body.len())
    };
    let app = axum::Router::new()
        .route("/forbidden", get((StatusCode::FORBIDDEN, "not yours")))
        .route("/own-limit", get([("ratelimit", "\"backend\";r=7")]))
        .fallback(echo)
        .layer(DefaultBodyLimit::disable());
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    runtime.spawn(axum::serve(listener, app).into_future());
    (runtime, port)
}
