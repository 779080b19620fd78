//! Scenes on the tally: one key whose usage must be the number of its checks.

use super::Client;
use crate::call::{Answer, Call, Verb};
use crate::rules::TALLY_LIMIT;

impl Client<'_> {
    /// The answer must count this check, and all that any answer had counted before this one was sent.
    pub(super) fn add_to_tally(&mut self) {
        self.ledger().tally.sent += 1;
        let at_least = self.ledger().tally.at_least() + 1;
        let answer = self.send(&Call::on_key(Verb::Check, "tally", 0));
        if let Some(used) = self.record_tally(&answer, at_least) {
            let tally = &mut self.ledger().tally;
            (tally.allowed, tally.confirmed) = (tally.allowed + 1, tally.confirmed.max(used));
        }
    }

    /// These must charge nothing. They may read too little, from a primary that was just replaced.
    pub(super) fn read_tally(&mut self) {
        let verb = self.random.choice([Verb::Peek, Verb::Usage]).unwrap();
        let answer = self.send(&Call::on_key(verb, "tally", 0));
        if verb == Verb::Usage {
            self.record_tally(&answer, 0);
        }
    }

    fn record_tally(&self, answer: &Answer, at_least: u64) -> Option<u64> {
        let used = TALLY_LIMIT - answer.outcome.as_ref()?.remaining.unwrap();
        let mut ledger = self.ledger();
        let at_most = ledger.tally.sent;
        ledger.record_tally(used, at_least..=at_most);
        Some(used)
    }
}
