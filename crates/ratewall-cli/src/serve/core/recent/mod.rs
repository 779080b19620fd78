//! What a rule has done lately on this server: its checks minute by minute, and whom it denied.
//!
//! An allowed check does nothing here. The minutes are read off the metrics' counters.

mod most_denied;

use std::collections::VecDeque;
use std::sync::{Mutex, OnceLock};

use prometheus::IntCounter;
use serde::Serialize;

use crate::rules::RuleKey;
use most_denied::MostDenied;
pub use most_denied::{DENIED_MINUTES, DeniedKey};

/// How many minutes are kept, with the one in progress.
const MINUTES: u32 = 60;

pub struct Recent {
    /// In the order of a [`Minute`]'s counts.
    counters: [IntCounter; 4],
    history: Mutex<History>,
    most_denied: OnceLock<Box<MostDenied>>,
}

struct History {
    /// The counters when this minute began.
    start: [u64; 4],
    /// The past minutes that had checks, newest first.
    past: VecDeque<Minute>,
}

/// One minute's checks, by how they ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Minute {
    /// 0 for the minute in progress.
    ago: u32,
    allowed: u64,
    denied: u64,
    undecided: u64,
    /// Those of the allowed and denied that `on_store_error` decided.
    degraded: u64,
}

impl Recent {
    /// Takes the counters of allowed, denied, undecided and degraded checks.
    pub fn new(counters: [IntCounter; 4]) -> Self {
        let history = History { start: counters.each_ref().map(IntCounter::get), past: VecDeque::new() };
        Self { counters, history: history.into(), most_denied: OnceLock::new() }
    }

    #[inline(never)]
    pub fn count_denial(&self, key: &RuleKey<'_>) {
        self.most_denied.get_or_init(Box::default).count(key);
    }

    /// Ends the minute in progress.
    pub fn next_minute(&self) {
        let mut history = self.history.lock().expect("no holder panics");
        let totals = self.totals();
        if let Some(minute) = history.minute_until(totals) {
            history.past.push_front(minute);
        }
        history.start = totals;
        history.past.iter_mut().for_each(|minute| minute.ago += 1);
        history.past.retain(|minute| minute.ago < MINUTES);
        self.most_denied.get().inspect(|keys| keys.next_minute());
    }

    /// The minutes of the last hour that had checks, newest first.
    pub fn minutes(&self) -> Vec<Minute> {
        let history = self.history.lock().expect("no holder panics");
        history.minute_until(self.totals()).into_iter().chain(history.past.iter().copied()).collect()
    }

    /// The most denied first.
    pub fn most_denied(&self) -> Vec<DeniedKey> {
        self.most_denied.get().map(|keys| keys.top()).unwrap_or_default()
    }

    fn totals(&self) -> [u64; 4] {
        self.counters.each_ref().map(IntCounter::get)
    }
}

impl History {
    fn minute_until(&self, totals: [u64; 4]) -> Option<Minute> {
        let [allowed, denied, undecided, degraded] = std::array::from_fn(|at| totals[at] - self.start[at]);
        (totals != self.start).then_some(Minute { ago: 0, allowed, denied, undecided, degraded })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minute_is_kept_for_an_hour_and_an_idle_one_not_at_all() {
        let counters = ["a", "b", "c", "d"].map(|name| IntCounter::new(name, name).unwrap());
        counters[0].inc_by(100);
        let recent = Recent::new(counters.clone());
        counters.iter().zip([4, 3, 2, 1]).for_each(|(counter, count)| counter.inc_by(count));
        (0..59).for_each(|_| recent.next_minute());
        counters[1].inc();
        let denial = |ago| Minute { ago, allowed: 0, denied: 1, undecided: 0, degraded: 0 };
        assert_eq!(
            recent.minutes(),
            [denial(0), Minute { ago: 59, allowed: 4, denied: 3, undecided: 2, degraded: 1 }]
        );
        recent.next_minute();
        assert_eq!(recent.minutes(), [denial(1)]);
    }
}
