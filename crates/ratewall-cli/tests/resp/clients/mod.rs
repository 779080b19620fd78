//! Real clients at their default settings, with and without a token.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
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

/// Each Python and Node example of the manual, as a command that connects to `port`.
fn examples(port: u16) -> Vec<Command> {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/redis-protocol.md");
    let manual = std::fs::read_to_string(manual).unwrap().replace("6380", &port.to_string());
    let example = |block: &str| {
        let (program, options, code) = match block.split_once('\n')? {
            ("python", code) => ("python3", &["-c"][..], code),
            ("js", code) => ("node", &["--input-type=module", "-e"][..], code),
            _ => return None,
        };
        let mut command = Command::new(program);
        command.args(options).arg(code);
        Some(command)
    };
    manual.split("```").filter_map(example).collect()
}

#[test]
#[ignore = "needs redis-py, and node and its packages"]
fn the_manuals_examples_work() {
    let server = Server::without_rules(&["--limit", "10/hour"]);
    let printed: Vec<_> = examples(server.port).iter_mut().map(run).collect();
    assert_eq!(printed, ["9 left\n", "8 left\n", "7 left\n"]);
}

#[test]
#[ignore = "needs redis-py, and node and its packages"]
fn the_manuals_examples_do_not_resend_a_check_whose_reply_is_lost() {
    for index in 0..3 {
        let server = Server::without_rules(&["--limit", "10/hour"]);
        let output = examples(lose_first_decision(server.port))[index].output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        server.connect().expect(&[("RW.PEEK default alice", "[1 10 9 *")]);
    }
}

/// The port of a relay to `port`, which cuts the connection in place of the first decision.
fn lose_first_decision(port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (index, mut client) in listener.incoming().flatten().enumerate() {
            let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = server.read(&mut bytes) {
                let is_lost = index == 0 && bytes[..length].windows(4).any(|start| start == b"*5\r\n");
                if is_lost || client.write_all(&bytes[..length]).is_err() {
                    break;
                }
            }
            let _ = client.shutdown(Shutdown::Both);
        }
    });
    own_port
}
