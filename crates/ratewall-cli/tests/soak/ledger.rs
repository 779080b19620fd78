//! What all the clients saw, and the judgement of it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::call::{Protocol, Verb, every_route};
use crate::promise::{Kind, Promise, Use};

/// A use that is reported later than this is judged without its neighbours.
const LATEST_REPORT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Violation {
    OverLimit,
    TooManyInFlight,
    BlockEndedEarly,
    ReceiptUsedTwice,
    ChargeLost,
    ChargeInvented,
    UnexpectedAnswer,
}

#[derive(Default)]
pub struct Calls {
    pub granted: BTreeMap<(Verb, Protocol), u64>,
    pub refused: u64,
    pub unanswered: u64,
}

/// The checks of one key whose limit is never reached, so that its usage is their number.
#[derive(Default)]
pub struct Tally {
    pub sent: u64,
    pub allowed: u64,
    /// The highest usage that an allowed check was told of. It includes unanswered checks that were charged.
    pub confirmed: u64,
}

impl Tally {
    pub fn at_least(&self) -> u64 {
        self.allowed.max(self.confirmed)
    }
}

#[derive(Default)]
pub struct Ledger {
    pub calls: Calls,
    pub tally: Tally,
    /// The first of each kind.
    pub violations: BTreeMap<Violation, String>,
    histories: BTreeMap<(Promise, u64), Vec<Use>>,
    most_in_use: BTreeMap<Promise, u64>,
    blocks_ended: u64,
    /// The least time from a block's end to an allowed check of its key.
    soonest_after_block: Option<Duration>,
    receipts_retried: u64,
    most_uses_of_a_receipt: u64,
    tally_readings: u64,
}

impl Ledger {
    pub fn new(promises: &[Promise]) -> Self {
        Self { most_in_use: promises.iter().map(|promise| (*promise, 0)).collect(), ..Self::default() }
    }

    pub fn violate(&mut self, violation: Violation, detail: String) {
        self.violations.entry(violation).or_insert_with(|| {
            println!("{violation:?} at {:?}: {detail}", crate::promise::now());
            detail
        });
    }

    /// Adds to a key's history under each promise of this name.
    pub fn record_use(&mut self, name: &str, key: u64, used: Use) {
        for promise in self.most_in_use.keys().filter(|promise| promise.name == name) {
            self.histories.entry((*promise, key)).or_default().push(used);
        }
    }

    /// A key that was blocked until `end` or later had a check allowed, at `allowed_by` or sooner.
    pub fn record_end_of_block(&mut self, end: Duration, allowed_by: Duration) {
        self.blocks_ended += 1;
        match allowed_by.checked_sub(end) {
            Some(gap) => self.soonest_after_block = Some(self.soonest_after_block.unwrap_or(gap).min(gap)),
            None => self.violate(Violation::BlockEndedEarly, format!("by {:?}", end - allowed_by)),
        }
    }

    /// A receipt was sent again, and has now worked this many times.
    pub fn record_retry(&mut self, uses: u64) {
        self.receipts_retried += 1;
        self.most_uses_of_a_receipt = self.most_uses_of_a_receipt.max(uses);
        if uses > 1 {
            self.violate(Violation::ReceiptUsedTwice, format!("it worked {uses} times"));
        }
    }

    pub fn record_tally(&mut self, used: u64, possible: RangeInclusive<u64>) {
        self.tally_readings += 1;
        if !possible.contains(&used) {
            let kind =
                if used < *possible.start() { Violation::ChargeLost } else { Violation::ChargeInvented };
            self.violate(kind, format!("the tally was {used}, not in {possible:?}"));
        }
    }

    /// Judges each key's history, and then forgets what is too old to matter.
    pub fn judge(&mut self, now: Duration) {
        for ((promise, key), mut uses) in std::mem::take(&mut self.histories) {
            uses.sort_by_key(|own| own.span.start);
            let most = promise.most_in_use(&uses);
            self.most_in_use.entry(promise).and_modify(|so_far| *so_far = most.max(*so_far));
            if most > promise.limit {
                let is_slots = promise.kind == Kind::InFlight;
                let kind = if is_slots { Violation::TooManyInFlight } else { Violation::OverLimit };
                self.violate(kind, format!("key {key} had {most} under {promise:?}"));
            }
            uses.retain(|own| own.span.end + promise.memory() + LATEST_REPORT > now);
            if !uses.is_empty() {
                self.histories.insert((promise, key), uses);
            }
        }
    }

    /// What has not been put to the test yet.
    pub fn gaps(&self) -> Vec<String> {
        let limits = self.most_in_use.iter().filter(|(promise, most)| **most < promise.limit);
        let routes = every_route().filter(|route| !self.calls.granted.contains_key(route));
        let counts = [
            (self.blocks_ended, "no block ended"),
            (self.most_uses_of_a_receipt, "no spent receipt was sent again"),
            (self.tally_readings, "the tally was never read"),
            (self.calls.unanswered, "no fault reached a client"),
        ];
        (limits.map(|(promise, most)| format!("{promise:?} only reached {most}")))
            .chain(routes.map(|route| format!("{route:?} was never granted")))
            .chain(counts.iter().filter(|(count, _)| *count == 0).map(|(_, gap)| gap.to_string()))
            .collect()
    }
}

impl fmt::Display for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let granted: u64 = self.granted.values().sum();
        write!(f, "{granted} granted, {} refused, {} unanswered", self.refused, self.unanswered)
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "granted: {:?}", self.calls.granted)?;
        for (Promise { name, limit, kind }, most) in &self.most_in_use {
            writeln!(f, "{name}, {kind:?}: at most {most} of {limit}")?;
        }
        let soonest = self.soonest_after_block.unwrap_or_default();
        writeln!(f, "{} blocks ended; the soonest check passed {soonest:?} after", self.blocks_ended)?;
        let most = self.most_uses_of_a_receipt;
        writeln!(f, "{} receipts sent again; the most uses of one: {most}", self.receipts_retried)?;
        let Tally { sent, allowed, .. } = self.tally;
        write!(f, "tally: {sent} sent, {allowed} allowed, read {} times", self.tally_readings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::promise::Span;

    const fn at(second: u64) -> Duration {
        Duration::from_secs(second)
    }

    const WINDOW: Promise = Promise { name: "window", limit: 2, kind: Kind::Sliding(at(60)) };
    const SLOTS: Promise = Promise { name: "slots", limit: 2, kind: Kind::InFlight };

    fn use_at(ledger: &mut Ledger, name: &str, key: u64, second: u64) {
        let span = Span { start: at(second), end: at(second + 5) };
        ledger.record_use(name, key, Use { span, cost: 1, is_checked: true });
        ledger.judge(span.end);
    }

    /// The violations after a history that only just keeps its promise, and then after one more event.
    fn assert_caught(violation: Violation, kept: impl Fn(&mut Ledger), broken: impl Fn(&mut Ledger)) {
        let mut ledger = Ledger::new(&[WINDOW, SLOTS]);
        kept(&mut ledger);
        assert!(ledger.violations.is_empty(), "{:?}", ledger.violations);
        broken(&mut ledger);
        assert_eq!(ledger.violations.into_keys().collect::<Vec<_>>(), [violation]);
    }

    #[test]
    fn each_key_is_held_to_its_limits_from_one_judgement_to_the_next() {
        for (violation, name, last) in
            [(Violation::OverLimit, "window", 54), (Violation::TooManyInFlight, "slots", 4)]
        {
            assert_caught(
                violation,
                |ledger| {
                    [(1, 0), (2, 0), (1, 1), (2, last)]
                        .iter()
                        .for_each(|&(key, second)| use_at(ledger, name, key, second))
                },
                |ledger| use_at(ledger, name, 1, last),
            );
        }
    }

    #[test]
    fn a_block_may_not_end_early() {
        assert_caught(
            Violation::BlockEndedEarly,
            |ledger| ledger.record_end_of_block(at(9), at(9)),
            |ledger| ledger.record_end_of_block(at(9), at(8)),
        );
    }

    #[test]
    fn a_receipt_may_work_once() {
        assert_caught(
            Violation::ReceiptUsedTwice,
            |ledger| ledger.record_retry(1),
            |ledger| ledger.record_retry(2),
        );
    }

    #[test]
    fn the_tally_lies_between_the_checks_allowed_and_those_sent() {
        for (violation, kept, broken) in [(Violation::ChargeLost, 5, 4), (Violation::ChargeInvented, 7, 8)] {
            assert_caught(
                violation,
                |ledger| ledger.record_tally(kept, 5..=7),
                |ledger| ledger.record_tally(broken, 5..=7),
            );
        }
    }

    #[test]
    fn whatever_was_not_put_to_the_test_is_a_gap() {
        let steps: [fn(&mut Ledger); 7] = [
            |ledger| (0..2).for_each(|second| use_at(ledger, "window", 1, second)),
            |ledger| ledger.calls.granted.extend(every_route().skip(1).map(|route| (route, 1))),
            |ledger| ledger.calls.granted.extend(every_route().take(1).map(|route| (route, 1))),
            |ledger| ledger.record_end_of_block(at(1), at(2)),
            |ledger| ledger.record_retry(1),
            |ledger| ledger.record_tally(1, 1..=1),
            |ledger| ledger.calls.unanswered += 1,
        ];
        for left_out in 0..steps.len() {
            let mut ledger = Ledger::new(&[WINDOW]);
            use_at(&mut ledger, "window", 2, 0);
            (0..steps.len()).filter(|step| *step != left_out).for_each(|step| steps[step](&mut ledger));
            assert!(!ledger.gaps().is_empty(), "step {left_out}");
            steps[left_out](&mut ledger);
            assert_eq!(ledger.gaps(), [""; 0]);
        }
    }

    #[test]
    fn old_uses_are_forgotten() {
        let mut ledger = Ledger::new(&[WINDOW]);
        (0..3600).for_each(|second| use_at(&mut ledger, "window", second, second));
        assert_eq!(ledger.histories.len(), 90);
    }
}
