//! One Redis server.

use std::process::{Command, Stdio};
use std::time::Duration;

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::{Process, eventually, free_port};

/// A server on a loopback port, killed when dropped.
#[derive(Debug)]
pub struct Redis {
    /// The server itself, for signals.
    pub process: Process,
    /// Where it listens.
    pub port: u16,
    arguments: Vec<String>,
    directory: TempDir,
}

impl Redis {
    /// A server that saves nothing.
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// A server with these further lines in its configuration file.
    pub fn with_config(config: &str) -> Self {
        Self::launch(config, &[])
    }

    pub(super) fn launch(config: &str, arguments: &[&str]) -> Self {
        let (port, directory) = (free_port(), tempfile::tempdir().expect("a temporary directory"));
        let config = format!("bind 127.0.0.1\nport {port}\n{config}\n");
        let config = if arguments.is_empty() {
            format!("save \"\"\nrepl-diskless-sync-delay 0\n{config}")
        } else {
            config
        };
        std::fs::write(directory.path().join("redis.conf"), config).expect("it is writable");
        let arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
        Self { process: spawn(&directory, &arguments, port), port, arguments, directory }
    }

    /// Its URL, with no password.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Kills it, with no chance to save.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills it if it still runs, and starts it again on the same port and files.
    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn(&self.directory, &self.arguments, self.port);
    }

    /// A plain client's connection.
    pub fn connection(&self) -> RedisResult<redis::Connection> {
        let connection = redis::Client::open(self.url())?.get_connection()?;
        connection.set_read_timeout(Some(Duration::from_secs(60)))?;
        Ok(connection)
    }

    /// Runs a command whose words are separated by spaces. An error fails the test.
    pub fn run<T: FromRedisValue>(&self, command: &str) -> T {
        self.try_run(command).unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    /// Runs a command whose words are separated by spaces.
    pub fn try_run<T: FromRedisValue>(&self, command: &str) -> RedisResult<T> {
        redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).query(&mut self.connection()?)
    }

    /// The value of a field of `INFO everything`, or nothing if it has none.
    pub fn info(&self, field: &str) -> String {
        let mut info = String::new();
        // A Sentinel has a server drop its clients when it changes the server's role.
        eventually("it answers INFO", || self.try_run("INFO everything").map(|text| info = text).is_ok());
        info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap_or_default().into()
    }

    /// Starts a replica of it, and waits until that is in step.
    pub fn start_replica(&self) -> Self {
        let replica = Self::with_config(&format!("replicaof 127.0.0.1 {}", self.port));
        replica.await_replication();
        self.await_replica(&replica);
        replica
    }

    /// A primary sends a new replica its writes only from the replica's first periodic acknowledgement.
    fn await_replica(&self, replica: &Self) {
        let offset = |server: &Self| server.info("master_repl_offset").parse::<u64>().expect("a number");
        self.run::<()>("PUBLISH anything moves-the-offset");
        let written = offset(self);
        eventually("the replica takes writes", || offset(replica) >= written);
    }

    pub(super) fn await_replication(&self) {
        eventually("the replica is in step", || self.info("master_link_status") == "up");
    }
}

fn spawn(directory: &TempDir, arguments: &[String], port: u16) -> Process {
    let mut command = Command::new(std::env::var_os("RATEWALL_TEST_REDIS").unwrap_or("redis-server".into()));
    command.current_dir(directory).arg("redis.conf").args(arguments).stdout(Stdio::null());
    Process::listening(&mut command, port)
}
