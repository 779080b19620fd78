//! Redis servers: alone, as a Cluster, and behind Sentinels.
//!
//! The environment variable `RATEWALL_TEST_REDIS` names another program than `redis-server`, such as Valkey's.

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

    fn launch(config: &str, arguments: &[&str]) -> Self {
        let (port, directory) = (free_port(), tempfile::tempdir().expect("a temporary directory"));
        let config = format!("bind 127.0.0.1\nport {port}\n{config}\n");
        let config = if arguments.is_empty() { format!("save \"\"\n{config}") } else { config };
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
        let _ = self.process.0.kill();
        let _ = self.process.0.wait();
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

    fn await_replication(&self) {
        eventually("the replica is in step", || self.info("master_link_status") == "up");
    }
}

fn spawn(directory: &TempDir, arguments: &[String], port: u16) -> Process {
    let mut command = Command::new(std::env::var_os("RATEWALL_TEST_REDIS").unwrap_or("redis-server".into()));
    command.current_dir(directory).arg("redis.conf").args(arguments).stdout(Stdio::null());
    Process::listening(&mut command, port)
}

const REPLICATE_AT_ONCE: &str = "repl-diskless-sync-delay 0";

/// A Cluster whose primaries share the slots evenly.
#[derive(Debug)]
pub struct RedisCluster {
    /// The primaries in the order of their slots, then any replicas.
    pub nodes: Vec<Redis>,
}

impl RedisCluster {
    /// Starts it, and waits until every node serves.
    pub fn start(primaries: usize) -> Self {
        let mut cluster = Self { nodes: Vec::new() };
        for index in 0..primaries {
            let (first, end) = (index * 16_384 / primaries, (index + 1) * 16_384 / primaries);
            cluster.add_node(&[
                &format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1),
                &format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1),
            ]);
        }
        for node in &cluster.nodes {
            eventually("the cluster is up", || {
                node.run::<String>("CLUSTER INFO").contains("cluster_state:ok")
            });
        }
        cluster
    }

    fn add_node(&mut self, commands: &[&str]) -> &Redis {
        let bus = free_port();
        let config = format!(
            "cluster-enabled yes\ncluster-port {bus}\ncluster-node-timeout 3000\n{REPLICATE_AT_ONCE}"
        );
        let node = Redis::with_config(&config);
        commands.iter().for_each(|command| node.run::<()>(command));
        for other in &self.nodes {
            other.run::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", node.port));
        }
        self.nodes.push_mut(node)
    }

    /// Gives a primary a replica, and waits until it could take over.
    pub fn add_replica(&mut self, primary: usize) {
        let id: String = self.nodes[primary].run("CLUSTER MYID");
        let replica = self.add_node(&[]);
        eventually("the replica knows its primary", || {
            replica.try_run::<()>(&format!("CLUSTER REPLICATE {id}")).is_ok()
        });
        replica.await_replication();
        for node in &self.nodes {
            let knows = || node.run::<String>("CLUSTER NODES").contains(&format!("slave {id}"));
            eventually("every node knows the replica", knows);
        }
    }

    /// A URL that names only the first node.
    pub fn url(&self) -> String {
        format!("redis+cluster://127.0.0.1:{}", self.nodes[0].port)
    }
}

/// A primary and its replica, watched by a Sentinel that calls them `main`.
#[derive(Debug)]
pub struct RedisSentinel {
    /// The primary at the start.
    pub primary: Redis,
    /// The replica at the start.
    pub replica: Redis,
    /// It decides alone.
    pub sentinel: Redis,
}

impl RedisSentinel {
    /// Starts them, and waits until the replica could take over.
    pub fn start() -> Self {
        let primary = Redis::with_config(REPLICATE_AT_ONCE);
        let replica = Redis::with_config(&format!("replicaof 127.0.0.1 {}", primary.port));
        replica.await_replication();
        let config = format!(
            "sentinel monitor main 127.0.0.1 {} 1\nsentinel down-after-milliseconds main 2000\n\
             sentinel failover-timeout main 5000",
            primary.port
        );
        let sentinel = Redis::launch(&config, &["--sentinel"]);
        eventually("the sentinel knows the replica", || {
            let replicas: Vec<Vec<String>> = sentinel.run("SENTINEL REPLICAS main");
            replicas.concat().windows(2).any(|pair| pair == ["master-link-status", "ok"])
        });
        Self { primary, replica, sentinel }
    }

    /// The URL of whichever is the primary.
    pub fn url(&self) -> String {
        format!("redis+sentinel://127.0.0.1:{}/main", self.sentinel.port)
    }
}
