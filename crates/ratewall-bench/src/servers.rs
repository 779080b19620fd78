//! Servers under load, and the CPU time that they use. Linux only.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use ratewall_testkit::Process;

/// The release of throttlecrab-server to compare with.
pub const THROTTLECRAB_VERSION: &str = "0.4.40";

/// The CPU time, user and kernel, that a process and its children have used on their live threads.
pub fn cpu_time(process: u32) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).expect("the process is running");
    let of_thread = |thread: PathBuf| {
        let read = |file| std::fs::read_to_string(thread.join(file)).unwrap_or_default();
        let own = read("schedstat").split(' ').next().and_then(|nanos| nanos.parse().ok()).unwrap_or(0);
        let children: Duration = read("children").split_whitespace().flat_map(str::parse).map(cpu_time).sum();
        Duration::from_nanos(own) + children
    };
    threads.flatten().map(|thread| of_thread(thread.path())).sum()
}

/// A command that runs `program` on one core. A server there sizes its threads to
/// match, and a load on another core neither slows it nor is charged to it.
pub fn on_core(core: usize, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", &core.to_string()]).arg(program.as_ref());
    command
}

/// The throttlecrab-server program, which the first call builds under `target/peers`.
pub fn throttlecrab_server() -> PathBuf {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let root = workspace.join("target/peers");
    let program = root.join("bin/throttlecrab-server");
    if !program.exists() {
        let run = |command: &mut Command| {
            let status = command.stdout(std::io::stderr()).status();
            assert!(status.is_ok_and(|status| status.success()), "cannot install throttlecrab-server");
        };
        run(Command::new(workspace.join("scripts/install-tools")).arg("protoc:protobuf-compiler"));
        let release = format!("throttlecrab-server@{THROTTLECRAB_VERSION}");
        run(Command::new("cargo").args(["install", "--locked", &release, "--root"]).arg(&root));
    }
    program
}

/// Starts `command`, which runs [`throttlecrab_server`], serving `http` or `redis` on a loopback port.
pub fn start_throttlecrab(command: &mut Command, protocol: &str, port: u16) -> Process {
    command.args([
        format!("--{protocol}"),
        format!("--{protocol}-host=127.0.0.1"),
        format!("--{protocol}-port={port}"),
        "--log-level=error".to_owned(),
        // Its list of the most denied keys costs it time, and its best set-up keeps none.
        "--max-denied-keys=0".to_owned(),
    ]);
    Process::listening(command.stdout(Stdio::null()), port)
}
