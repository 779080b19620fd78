//! Scenes that spend receipts, for costs and for slots, and try to spend them again.

use super::{CLOCK_ERROR, Client, Slot, exchange};
use crate::call::{Call, Verb};
use crate::promise::{Span, now};
use crate::rules::LEASE;

const MOST_RECEIPTS: usize = 200;

impl Client<'_> {
    /// Checks at one cost and refunds or settles to another, twice at once.
    pub(super) fn estimate_and_correct(&mut self) {
        let rule = self.random.choice(["tokens", "tokens", "tokens", "log", "fixed", "counter"]).unwrap();
        let estimate = self.random.u64(1..if rule == "tokens" { 12 } else { 4 });
        let check = self.send(&Call::on_key(Verb::Check, rule, 0).with(estimate));
        let Some(receipt) = check.receipt() else { return };
        let cost = self.random.u64(..estimate + if rule == "tokens" { 4 } else { 1 });
        let is_settled = if cost < estimate && self.random.bool() {
            self.spend_twice(&Call::on_receipt(Verb::Refund, receipt, Some(estimate - cost)))
        } else {
            self.spend_twice(&Call::on_receipt(Verb::Settle, receipt, Some(cost)))
        };
        self.record(rule, 0, check.span, cost.min(estimate), true);
        if is_settled && cost > estimate {
            self.record(rule, 0, Span { end: now() + CLOCK_ERROR, ..check.span }, cost - estimate, false);
        }
    }

    /// Takes a slot, or renews, frees or abandons the one that it has.
    pub(super) fn use_slot(&mut self) {
        let Some(Slot { receipt, mut held }) = self.slot.take() else {
            let answer = self.send(&Call::on_key(Verb::Check, "slots", 0));
            let held = Span { start: answer.span.end, end: answer.span.start + LEASE };
            self.slot = answer.receipt().map(|receipt| Slot { receipt: receipt.into(), held });
            return;
        };
        match self.random.u8(..20) {
            0 => {}
            1..10 => {
                let answer = self.send(&Call::on_receipt(Verb::Renew, &receipt, None));
                if let Some(renewed) = answer.receipt().filter(|_| answer.is_granted()) {
                    held.end = answer.span.start + LEASE;
                    self.slot = Some(Slot { receipt: renewed.into(), held });
                    return self.keep_spent(receipt);
                }
            }
            _ => {
                held.end = held.end.min(now());
                let verb = self.random.choice([Verb::Settle, Verb::Refund]).unwrap();
                self.spend_twice(&Call::on_receipt(verb, &receipt, None));
            }
        }
        if held.start < held.end {
            self.record("slots", 0, held, 1, true);
        }
    }

    /// Sends the call on both connections at once, and says whether it worked.
    fn spend_twice(&mut self, call: &Call) -> bool {
        let (ledger, protocols) = (self.ledger, [self.any_protocol(), self.any_protocol()]);
        let [first, second] = &mut self.connections[..] else { unreachable!() };
        let answers = std::thread::scope(|scope| {
            let rival = scope.spawn(|| exchange(first, protocols[0], call, ledger));
            [exchange(second, protocols[1], call, ledger), rival.join().unwrap()]
        });
        self.calls_since_rest += 2;
        let uses = answers.iter().filter(|answer| answer.is_granted()).count() as u64;
        self.ledger().record_retry(uses);
        if uses > 0 {
            self.keep_spent(call.receipt.clone().unwrap());
        }
        uses > 0
    }

    /// Keeps a sample in which a few receipts grow old.
    fn keep_spent(&mut self, receipt: String) {
        if self.spent_receipts.len() == MOST_RECEIPTS {
            self.spent_receipts.swap_remove(self.random.usize(..MOST_RECEIPTS));
        }
        self.spent_receipts.push(receipt);
    }

    pub(super) fn retry_old_receipt(&mut self) {
        let Some(receipt) = self.random.choice(&self.spent_receipts) else { return };
        let verb = self.random.choice([Verb::Settle, Verb::Refund]).unwrap();
        let answer = self.send(&Call::on_receipt(verb, receipt, None));
        self.ledger().record_retry(1 + u64::from(answer.is_granted()));
    }
}
