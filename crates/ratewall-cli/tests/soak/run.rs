//! A run: clients keep calling while a setting causes faults, and the ledger is judged as it goes.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{JoinHandle, sleep};
use std::time::{Duration, Instant};

use crate::client::Client;
use crate::ledger::Ledger;
use crate::levels::Level;
use crate::promise::now;
use crate::rules::{PROMISES, TALLY_LIMIT};
use crate::server::Server;

const CLIENTS: u64 = 8;
/// How long a busy machine may take over anything that must happen.
pub const PATIENCE: Duration = Duration::from_secs(180);
const PROGRESS_EVERY: Duration = Duration::from_secs(60);

pub struct Run {
    name: &'static str,
    ledger: Arc<Mutex<Ledger>>,
    stop: Arc<AtomicBool>,
    clients: Vec<JoinHandle<()>>,
    /// How often each fault was caused.
    faults: BTreeMap<&'static str, u64>,
    started: Instant,
    length: Duration,
    last_progress: Instant,
}

impl Run {
    /// Starts the clients. The run is not over until it has had each of `faults`.
    pub fn start(name: &'static str, servers: &[Server], faults: &[&'static str]) -> Self {
        let seconds = std::env::var("RATEWALL_SOAK_SECONDS").map_or(8, |text| text.parse().expect("seconds"));
        let (ledger, stop) = (Arc::new(Mutex::new(Ledger::new(&PROMISES))), Arc::<AtomicBool>::default());
        let start_client = |seed| {
            let ports: Vec<_> = servers.iter().map(|server| server.ports).collect();
            let (ledger, stop) = (ledger.clone(), stop.clone());
            std::thread::spawn(move || Client::new(seed, &ports, &ledger).run(&stop))
        };
        Self {
            name,
            clients: (0..CLIENTS).map(start_client).collect(),
            ledger,
            stop,
            faults: faults.iter().map(|fault| (*fault, 0)).collect(),
            started: Instant::now(),
            length: Duration::from_secs(seconds),
            last_progress: Instant::now(),
        }
    }

    /// The ledger, judged up to now.
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        let mut ledger = self.ledger.lock().unwrap();
        ledger.judge(now());
        ledger
    }

    /// Counts a fault, and waits until checks pass again.
    pub fn recover_from(&mut self, fault: &'static str) {
        *self.faults.get_mut(fault).expect("a fault that the run expects") += 1;
        let allowed = || self.ledger.lock().unwrap().tally.allowed;
        let before = allowed();
        patiently("checks pass again", || allowed() > before + CLIENTS);
    }

    /// A run goes on past its length until everything has been put to the test.
    pub fn is_over(&mut self, levels: &[Level]) -> bool {
        assert!(!self.clients.iter().any(JoinHandle::is_finished), "a client panicked");
        let mut gaps = self.ledger().gaps();
        gaps.extend(
            self.faults.iter().filter(|(_, count)| **count == 0).map(|(fault, _)| format!("no {fault}")),
        );
        if self.last_progress.elapsed() >= PROGRESS_EVERY {
            self.last_progress = Instant::now();
            println!("{}", self.progress(levels));
            gaps.iter().for_each(|gap| println!("  so far, {gap}"));
        }
        assert!(gaps.is_empty() || self.started.elapsed() < self.length + PATIENCE, "{gaps:#?}");
        gaps.is_empty() && self.started.elapsed() >= self.length
    }

    /// Stops the clients, and fails if they saw anything wrong or a level has grown.
    pub fn finish(mut self, server: &Server, levels: &[Level]) {
        self.stop.store(true, Relaxed);
        self.clients.drain(..).for_each(|client| client.join().unwrap());
        let mut remaining = None;
        patiently("the tally is read", || {
            let usage = server.serve.post("/v1/usage", r#"{"rule":"tally","key":"0"}"#).json();
            remaining = usage["limits"][0]["remaining"].as_u64();
            remaining.is_some()
        });
        let (progress, used) = (self.progress(levels), TALLY_LIMIT - remaining.unwrap());
        let mut ledger = self.ledger();
        let possible = ledger.tally.at_least()..=ledger.tally.sent;
        ledger.record_tally(used, possible);
        println!("{progress}\n{ledger}, {used} charged");
        assert!(ledger.violations.is_empty(), "{:#?}", ledger.violations);
        levels.iter().for_each(|level| assert!(!level.has_grown(), "{level}"));
    }

    fn progress(&self, levels: &[Level]) -> String {
        let (ledger, seconds) = (self.ledger(), self.started.elapsed().as_secs());
        let levels: String = levels.iter().map(|level| format!("\n  {level}")).collect();
        let (calls, violations) = (&ledger.calls, ledger.violations.keys());
        format!(
            "{} after {seconds} s: {calls}; {:?}; violations {violations:?}{levels}",
            self.name, self.faults
        )
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}

/// Polls seldom and for long, since a failover takes seconds.
pub fn patiently(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_millis(200));
    }
}
