//! A million keys: the longest pause while they are compacted, and the time to start again.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use ratewall::{Journal, ManualClock};
use ratewall_bench::samples::percentile;
use tempfile::TempDir;

use crate::Server;

const KEYS: u32 = 1_000_000;
const LIMIT: &str = "1000/hour";
const COMPACTIONS: usize = 3;
/// Freeing the old file comes after the new one is renamed, and counts as part of the compaction.
const AFTERMATH: Duration = Duration::from_millis(100);

fn key(number: u32) -> String {
    format!("user-{number:011}")
}

struct Client(BufReader<TcpStream>);

impl Client {
    /// Starts a server, and gives it the keys.
    fn of_new_server(state: Option<&Path>) -> (Server, Self) {
        let server = Server::start(Command::new("ratewall"), LIMIT, state);
        let mut client = Self(BufReader::new(TcpStream::connect(("127.0.0.1", server.resp_port)).unwrap()));
        (0..KEYS).step_by(500).for_each(|first| _ = client.check(first..first + 500));
        (server, client)
    }

    /// Times one pipeline.
    fn check(&mut self, keys: impl ExactSizeIterator<Item = u32>) -> Duration {
        let (count, mut line) = (keys.len(), String::new());
        let command = |number| format!("*3\r\n$8\r\nRW.CHECK\r\n$7\r\ndefault\r\n$16\r\n{}\r\n", key(number));
        let (commands, started) = (keys.map(command).collect::<String>(), Instant::now());
        self.0.get_mut().write_all(commands.as_bytes()).unwrap();
        for index in 0..6 * count {
            line.clear();
            self.0.read_line(&mut line).unwrap();
            assert!(index % 6 != 1 || line == ":1\r\n", "a check was not allowed: {line}");
        }
        started.elapsed()
    }

    fn check_some(&mut self) -> Duration {
        self.check((0..32).map(|_| fastrand::u32(..KEYS)))
    }
}

fn print_pauses(name: &str, trips: Vec<Duration>) {
    let trips: Vec<_> = trips.iter().map(|trip| trip.as_secs_f64() * 1e3).collect();
    let millis = |share: f64| percentile(&trips, share);
    println!("| {name} | {} | {:.2} | {:.2} | {:.2} |", trips.len(), millis(0.5), millis(0.999), millis(1.0));
}

fn print_start(name: &str, folder: &Path) {
    let bytes: u64 = folder.read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    let started = Instant::now();
    let server = Server::start(Command::new("ratewall"), LIMIT, Some(folder));
    let elapsed = started.elapsed();
    assert_eq!(server.serve.metric(r#"ratewall_keys{rule="default"}"#), Some(KEYS.into()));
    println!("| {name} | {} | {:.2} |", bytes / 1_000_000, elapsed.as_secs_f64());
}

pub fn run() {
    let folder = TempDir::new().unwrap();
    let (server, mut client) = Client::of_new_server(Some(folder.path()));
    let (mut during, mut between, mut compactions, mut seen_at) = (Vec::new(), Vec::new(), 0, None);
    // It ends as one more compaction begins, which is when there is most to read.
    while compactions <= COMPACTIONS {
        let trip = client.check_some();
        let is_recent = seen_at.is_some_and(|time: Instant| time.elapsed() < AFTERMATH + trip);
        let is_compacting =
            ["journal.tmp", "journal.next"].iter().any(|name| folder.path().join(name).exists());
        if is_compacting {
            (compactions, seen_at) = (compactions + usize::from(!is_recent), Some(Instant::now()));
        }
        if is_recent || is_compacting { &mut during } else { &mut between }.push(trip);
    }
    drop(server);
    let (server, mut client) = Client::of_new_server(None);
    let without = between.iter().chain(&during).map(|_| client.check_some()).collect();
    drop(server);
    println!("| A pipeline of 32, ms | pipelines | median | 99.9% | longest |\n|---|--:|--:|--:|--:|");
    print_pauses("`--state none`", without);
    print_pauses("on disk, between compactions", between);
    print_pauses(&format!("on disk, during {COMPACTIONS} compactions"), during);

    println!("\n| Start to ready, with a million keys | files, MB | seconds |\n|---|--:|--:|");
    print_start("killed as a compaction began", folder.path());
    print_start("every key with 30 entries, just compacted", long_logs().path());
}

/// A folder in which each key has made a request every two minutes for the last hour.
fn long_logs() -> TempDir {
    let (folder, clock) = (TempDir::new().unwrap(), ManualClock::new());
    clock.set(SystemTime::UNIX_EPOCH.elapsed().unwrap() - Duration::from_secs(3600));
    let journal = Journal::builder(&folder).clock(clock.clone()).open().unwrap();
    let limiter = journal.limiter("default", LIMIT.parse().unwrap());
    let start = clock.now();
    for number in 0..KEYS {
        for request in 1..=30 {
            clock.set(start + Duration::from_secs(119) * request);
            assert!(limiter.check(number).is_allowed());
        }
    }
    journal.compact().unwrap();
    folder
}
