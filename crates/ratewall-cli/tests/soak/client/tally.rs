//! Scenes on the tally: one key whose usage must be the number of its checks.

use super::Client;
use crate::call::{Answer, Call, Verb};
use crate::rules::TALLY_LIMIT;

impl Client<'_> {
    /// The answer must count every check that was allowed before this one was sent.
    pub(super) fn add_to_tally(&mut self) {
        self.ledger().tally.sent += 1;
        let allowed_before = self.ledger().tally.allowed;
        let answer = self.send(&Call::on_key(Verb::Check, "tally", 0));
        self.ledger().tally.allowed += u64::from(answer.is_granted());
        self.record_tally(&answer, allowed_before + 1);
    }

    /// These must charge nothing. They may read too little, from a primary that was just replaced.
    pub(super) fn read_tally(&mut self) {
        let verb = self.random.choice([Verb::Peek, Verb::Usage]).unwrap();
        let answer = self.send(&Call::on_key(verb, "tally", 0));
        if verb == Verb::Usage {
            self.record_tally(&answer, 0);
        }
    }

    fn record_tally(&self, answer: &Answer, at_least: u64) {
        if let Some(outcome) = &answer.outcome {
            let mut ledger = self.ledger();
            let at_most = ledger.tally.sent;
            ledger.record_tally(TALLY_LIMIT - outcome.remaining.unwrap(), at_least..=at_most);
        }
    }
}
