//! Child processes that end with the test that started them.

use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

/// A running program, killed when dropped.
#[derive(Debug)]
pub struct Process(pub Child);

impl Process {
    /// Starts `command`. A missing program fails the test.
    pub fn spawn(command: &mut Command) -> Self {
        let program = command.get_program().to_owned();
        Self(
            command
                .spawn()
                .unwrap_or_else(|error| panic!("cannot start {program:?} ({error}); run scripts/test")),
        )
    }

    /// Starts `command`, and waits until it accepts connections on a loopback `port`.
    pub fn listening(command: &mut Command, port: u16) -> Self {
        let mut process = Self::spawn(command);
        eventually("the server listens", || {
            let status = process.0.try_wait().expect("it is our child");
            assert!(status.is_none(), "{:?} ended with {status:?}", command.get_program());
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        process
    }

    /// Its resident memory. Linux only.
    pub fn resident_bytes(&self) -> u64 {
        resident_bytes(self.0.id())
    }

    /// Its resident heap and stacks, without the code that the system pages in and out. Linux only.
    pub fn anonymous_bytes(&self) -> u64 {
        status_bytes(self.0.id(), "RssAnon:")
    }

    /// Sends it `SIGKILL` if it still runs, and waits until it has ended.
    pub fn kill(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }

    /// Sends it a signal by name, such as `STOP` or `TERM`.
    pub fn signal(&self, name: &str) {
        let kill =
            Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.0.id().to_string()]).status();
        assert!(kill.is_ok_and(|status| status.success()), "cannot send {name}");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The resident memory of a process. Linux only.
pub fn resident_bytes(process: u32) -> u64 {
    status_bytes(process, "VmRSS:")
}

fn status_bytes(process: u32, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).expect("it is running");
    let line = status.lines().find_map(|line| line.strip_prefix(field)).expect(field);
    line.trim_end_matches("kB").trim().parse::<u64>().expect("a number") * 1024
}

/// A loopback port that is free now and that this process has not handed out before.
///
/// It lies below the ports that the system gives to outgoing connections, so
/// none of those can take it before the server does. It starts with 1 or 2, so that
/// a test which replaces an example's ports in turn never finds `3000` or `8000` in it.
pub fn free_port() -> u16 {
    static TAKEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(11_000..30_000)).take(1000);
    let is_free = |port: &u16| TAKEN.lock().unwrap().insert(*port) && probe(*port).is_ok();
    candidates.find(is_free).expect("a free port")
}

/// Binds without listening. A child that another test is just starting holds a copy of the
/// socket for a moment, and a listening copy would pass for the server or keep it from binding.
fn probe(port: u16) -> std::io::Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], port)).into())
}

/// Polls `holds` until it is true, and fails the test if a minute passes first.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
