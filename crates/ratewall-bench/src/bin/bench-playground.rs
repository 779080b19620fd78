//! How soon the playground's lanes follow a drag, in Chromium.

use std::process::{Command, Stdio};

use ratewall_testkit::{Process, free_port};

fn main() {
    let port = free_port();
    let address = format!("127.0.0.1:{port}");
    let mut playground = Command::new("ratewall");
    let _server =
        Process::listening(playground.args(["playground", "--http", &address]).stdout(Stdio::null()), port);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/playground/redraw.js");
    let status = Command::new("node").args([script, &format!("http://{address}/")]).status();
    assert!(status.expect("node runs").success(), "the browser's run failed");
}
