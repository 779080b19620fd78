//! Scenes that try to get past a rate.

use super::Client;
use crate::call::{Answer, Call, Protocol, Verb};
use crate::promise::now;
use crate::rules::PRO;

impl Client<'_> {
    pub(super) fn burst(&mut self) {
        // Each rule is listed about as often as it takes to fill it.
        let rules = [
            &["log"; 5][..],
            &["tokens"; 3],
            &["small"; 2],
            &["fixed", "counter", "bucket", "hourly", "calendar"],
        ];
        let rule = self.random.choice(rules.concat()).unwrap();
        let key = match rule {
            "small" => self.random.u64(..2),
            // Once an unanswered check is charged, clients cannot see that key fill within the hour.
            "hourly" | "calendar" if self.random.bool() => now().as_secs() / 15,
            _ => 0,
        };
        self.repeat(|client| client.check(rule, key));
    }

    pub(super) fn pass_by(&mut self) {
        let key = self.random.u64(..);
        self.check("passing", key);
    }

    pub(super) fn charge(&mut self) {
        let cost = self.random.u64(1..8);
        let answer = self.send(&Call::on_key(Verb::Charge, "tokens", 0).with(cost));
        if answer.is_granted() {
            self.record("tokens", 0, answer.span, cost, false);
        }
    }

    /// A key keeps its usage from plan to plan, so what `pro` allows takes room from calls with no plan.
    pub(super) fn change_plans(&mut self) {
        let option = self.random.choice([None, None, Some(("plan", "pro")), Some(("limit", PRO))]).unwrap();
        let key = if option.is_none() { self.random.u64(..2) } else { 0 };
        self.repeat(|client| {
            let answer = client.send(&Call { option, ..Call::on_key(Verb::Check, "plans", key) });
            if answer.is_granted() {
                client.record("pro plan", key, answer.span, 1, true);
                client.record("no plan", key, answer.span, 1, option.is_none());
            }
            answer
        });
    }

    /// Some lists have a second member, which may be the first one again.
    pub(super) fn check_list(&mut self) {
        let entries = [("member", self.random.u64(..4)), ("team", 0), ("member", self.random.u64(..4))];
        let call = Call::on_keys(Verb::CheckList, &entries[..self.random.usize(2..=3)]);
        let protocol = self.any_protocol();
        self.burst_over(protocol, &call);
    }

    pub(super) fn forward(&mut self) {
        let call = Call::on_keys(Verb::Check, &[("user", self.random.u64(..4)), ("site", 0)]);
        self.burst_over(Protocol::ForwardAuth, &call);
    }

    pub(super) fn ask_as_envoy(&mut self) {
        let (name, user) = self.random.choice([("envoy second", 0), ("envoy minute", 1)]).unwrap();
        self.burst_over(Protocol::Grpc, &Call::on_key(Verb::Check, name, user));
    }

    fn burst_over(&mut self, protocol: Protocol, call: &Call) {
        self.repeat(|client| {
            let answer = client.send_over(protocol, call);
            client.record_if_allowed(call, &answer);
            answer
        });
    }

    /// Checks a few times. Now and then it goes on until it is denied, so that even a slow machine fills each limit.
    fn repeat(&mut self, check: impl Fn(&mut Self) -> Answer) {
        for _ in 0..self.random.u8(1..8) {
            check(self);
        }
        if self.random.u8(..3) == 0 {
            (0..100).all(|_| check(self).is_granted());
        }
    }

    pub(super) fn wait(&mut self) {
        if (0..4).any(|_| self.check("queue", 0).is_refused()) {
            let call = Call::on_key(Verb::Wait, "queue", 0).with(1000);
            let answer = self.send(&call);
            self.record_if_allowed(&call, &answer);
        }
    }

    /// Fills a new key, resets it and fills it again. The ledger takes the second filling for another key's.
    pub(super) fn reset(&mut self) {
        let key = self.random.u64(..);
        for _ in 0..3 {
            self.check("resettable", key);
        }
        if self.send(&Call::on_key(Verb::Reset, "resettable", key)).is_granted() {
            for _ in 0..3 {
                let answer = self.send(&Call::on_key(Verb::Check, "resettable", key));
                if answer.is_granted() {
                    self.record("resettable", !key, answer.span, 1, true);
                }
            }
        }
    }
}
