//! Real clients at their default settings, with and without a token.

use std::process::Command;

use crate::{Server, TOKEN};

/// What `program` printed, after it succeeded without a warning.
fn run(program: &mut Command) -> String {
    let output = program.output().expect("it is installed; see scripts/test");
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && stderr.is_empty(), "{program:?}\n{stdout}{stderr}");
    stdout.into_owned()
}

/// Calls `test` with the URL of a fresh server of each kind.
fn with_each_server(test: impl Fn(&str)) {
    for (server, login) in
        [(Server::start(&[]), String::new()), (Server::with_token(&[]), format!("default:{TOKEN}@"))]
    {
        test(&format!("redis://{login}127.0.0.1:{}", server.port));
    }
}

fn run_script(interpreter: &str, script: &str, arguments: &[&str]) {
    let script = format!("{}/tests/resp/clients/{script}", env!("CARGO_MANIFEST_DIR"));
    with_each_server(|url| {
        assert_eq!(run(Command::new(interpreter).arg(&script).arg(url).args(arguments)), "ok\n")
    });
}

#[test]
#[ignore = "needs redis-cli"]
fn redis_cli() {
    with_each_server(|url| {
        let cli = |words: &str| {
            run(Command::new("redis-cli").args(["--no-auth-warning", "-u", url]).args(words.split(' ')))
        };
        assert_eq!(cli("CL.THROTTLE user123 15 30 60"), "0\n16\n15\n-1\n2\n");
        assert_eq!(cli("-3 RW.CHECK api alice"), "1\n10\n9\n0\n3600000\n");
    });
}

#[test]
#[ignore = "needs redis-py"]
fn redis_py() {
    run_script("python3", "redis_py.py", &[]);
}

#[test]
#[ignore = "needs node and its packages"]
fn node_redis() {
    run_script("node", "node.js", &["node-redis"]);
}

#[test]
#[ignore = "needs node and its packages"]
fn ioredis() {
    run_script("node", "node.js", &["ioredis"]);
}
