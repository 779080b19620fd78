//! One client. It plays short scenes at random, and sends each call to any server over any protocol.

mod blocks;
mod rates;
mod receipts;
mod tally;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use crate::call::{Answer, Call, Protocol, Verb};
use crate::connections::{Connections, Failure};
use crate::ledger::{Ledger, Violation};
use crate::promise::{Span, Use, now};
use crate::server::Ports;

/// The rest after a scene, for each of its calls.
const REST: Duration = Duration::from_millis(16);
/// Widens each span, since a server rounds its times and sets its own clock by the system's.
const CLOCK_ERROR: Duration = Duration::from_millis(1);

type Scene<'a> = fn(&mut Client<'a>);

struct Slot {
    receipt: String,
    /// Until the end of its lease.
    held: Span,
}

pub struct Client<'a> {
    ledger: &'a Mutex<Ledger>,
    random: fastrand::Rng,
    /// At least two, so that two calls can race.
    connections: Vec<Connections>,
    calls_since_rest: u32,
    slot: Option<Slot>,
    /// Keys that only this client knows, each with the soonest that its block may end.
    blocks: Vec<(u64, Duration)>,
    spent_receipts: Vec<String>,
}

impl<'a> Client<'a> {
    pub fn new(seed: u64, servers: &[Ports], ledger: &'a Mutex<Ledger>) -> Self {
        Self {
            ledger,
            random: fastrand::Rng::with_seed(seed),
            connections: servers.iter().cycle().take(2).copied().map(Connections::new).collect(),
            calls_since_rest: 0,
            slot: None,
            blocks: Vec::new(),
            spent_receipts: Vec::new(),
        }
    }

    pub fn run(mut self, stop: &AtomicBool) {
        let shares: [(Scene<'a>, usize); _] = [
            (Self::burst, 20),
            (Self::pass_by, 9),
            (Self::estimate_and_correct, 6),
            (Self::charge, 3),
            (Self::change_plans, 3),
            (Self::check_list, 3),
            (Self::forward, 3),
            (Self::ask_as_envoy, 3),
            (Self::wait, 2),
            (Self::reset, 2),
            (Self::start_block, 3),
            (Self::try_blocked_key, 10),
            (Self::use_slot, 14),
            (Self::retry_old_receipt, 5),
            (Self::add_to_tally, 10),
            (Self::read_tally, 4),
        ];
        let scenes: Vec<_> = shares.iter().flat_map(|(scene, share)| vec![scene; *share]).collect();
        while !stop.load(Relaxed) {
            self.random.choice(&scenes).unwrap()(&mut self);
            std::thread::sleep(REST * std::mem::take(&mut self.calls_since_rest));
        }
    }

    fn check(&mut self, rule: &'static str, key: u64) -> Answer {
        let call = Call::on_key(Verb::Check, rule, key);
        let answer = self.send(&call);
        self.record_if_allowed(&call, &answer);
        answer
    }

    fn record_if_allowed(&self, call: &Call, answer: &Answer) {
        if answer.is_granted() {
            call.entries.iter().for_each(|(name, key)| self.record(name, *key, answer.span, 1, true));
        }
    }

    fn record(&self, name: &str, key: u64, span: Span, cost: u64, is_checked: bool) {
        self.ledger().record_use(name, key, Use { span, cost, is_checked });
    }

    fn send(&mut self, call: &Call) -> Answer {
        let protocol = self.any_protocol();
        self.send_over(protocol, call)
    }

    fn send_over(&mut self, protocol: Protocol, call: &Call) -> Answer {
        self.calls_since_rest += 1;
        exchange(&mut self.connections[self.random.usize(..2)], protocol, call, self.ledger)
    }

    fn any_protocol(&mut self) -> Protocol {
        if self.random.bool() { Protocol::Http } else { Protocol::Resp }
    }

    fn ledger(&self) -> MutexGuard<'a, Ledger> {
        self.ledger.lock().unwrap()
    }
}

fn exchange(
    connections: &mut Connections,
    protocol: Protocol,
    call: &Call,
    ledger: &Mutex<Ledger>,
) -> Answer {
    let start = now() - CLOCK_ERROR;
    let result = connections.send(call, protocol);
    let span = Span { start, end: now() + CLOCK_ERROR };
    let mut ledger = ledger.lock().unwrap();
    match &result {
        Ok(outcome) if outcome.is_granted => {
            *ledger.calls.granted.entry((call.verb, protocol)).or_default() += 1
        }
        Ok(_) => ledger.calls.refused += 1,
        Err(Failure::Undecided | Failure::Disconnected) => ledger.calls.unanswered += 1,
        Err(Failure::Unexpected(answer)) => {
            ledger.violate(Violation::UnexpectedAnswer, format!("{call:?} over {protocol:?}: {answer}"));
        }
    }
    Answer { span, outcome: result.ok() }
}
