//! A log of runs, which is what `sliding-log` and `strict-window` both are.
//!
//! A run is one or more requests that leave the window together, at the time of
//! the newest. The log keeps its newest run, its total and the time of its
//! oldest run inline, so that most decisions read nothing else. The two
//! algorithms differ in when runs merge and in how they store the older ones.

use super::{Charge, State, Usage, Wide, low_bits, recordable};
use crate::clock::Micros;
use crate::{Limit, Standing};

#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub(super) time: Micros,
    /// At least 1.
    pub(super) cost: u64,
}

/// Every run of a log but the newest, oldest first. The log passes in the time of the `oldest`.
pub(crate) trait OlderRuns: Default + Send + 'static {
    /// Whether a request joins the newest run, whose first request came `age` ago.
    fn merges(limit: &Limit, used: u64, age: Micros) -> bool;

    /// Whether there is no room for another run.
    fn is_full(&self) -> bool;

    fn total(&self) -> u64;

    fn last_time(&self) -> Option<Micros>;

    /// The cost of the runs at or before `time`.
    fn cost_through(&self, oldest: Micros, time: Micros) -> u64;

    /// The time of the first run that brings the cost so far to `cost` or more.
    fn time_reaching(&self, oldest: Micros, cost: u64) -> Option<Micros>;

    fn push(&mut self, oldest: Micros, run: Run);

    fn pop(&mut self, oldest: Micros) -> Option<Run>;

    /// Drops the runs at or before `time`. Returns the time of the oldest left.
    fn drop_through(&mut self, oldest: Micros, time: Micros) -> Option<Micros>;

    /// Takes up to `amount` off the first run at or after `time`, and drops the
    /// run if that empties it. Returns the time of the oldest left.
    fn reduce(&mut self, oldest: Micros, time: Micros, amount: u64) -> Option<Micros>;

    fn heap_bytes(&self) -> usize;
}

#[derive(Default)]
pub(crate) struct Log<R> {
    newest: Micros,
    /// The rest of the [`Head`].
    packed: Wide,
    pub(super) older: R,
}

/// What a log keeps inline.
#[derive(Clone, Copy)]
struct Head {
    /// The cost of every run held, 0 if there is none.
    total: u64,
    oldest: Micros,
    newest: Micros,
    /// From the first request of the newest run to its last, or `CLOSED`.
    run_length: Micros,
}

/// Holds 10^12, and 1/32 of 366 days.
const FIELD_BITS: u32 = 40;
/// The length of a run that takes no more requests.
const CLOSED: Micros = (1 << FIELD_BITS) - 1;

impl Head {
    /// With a request added to the newest run.
    #[inline(always)]
    fn joined(self, now: Micros, cost: u64) -> Self {
        Self {
            total: self.total + cost,
            oldest: if self.oldest == self.newest { now } else { self.oldest },
            newest: now,
            run_length: (now - self.newest + self.run_length).min(CLOSED),
        }
    }
}

impl<R: OlderRuns> Log<R> {
    /// Decides and records a check, if that needs nothing but the head: no run
    /// has expired, and it joins the newest run or is denied by a single unit.
    #[inline(always)]
    pub(crate) fn check_inline(&mut self, limit: &Limit, now: Micros, cost: u64) -> Option<Standing> {
        let mut head = self.head();
        let mut remaining = limit.capacity.checked_sub(head.total)?;
        let mut retry = 0;
        if head.total == 0 || now >= head.oldest + limit.window {
            return None;
        } else if cost <= remaining && Self::joins_newest_run(head, limit, now) {
            head = head.joined(now, cost);
            remaining -= cost;
            self.set_head(head);
        } else if cost == remaining + 1 && cost <= limit.capacity {
            retry = head.oldest + limit.window - now;
        } else {
            return None;
        }
        let (refill, reset) = (head.oldest + limit.window - now, head.newest + limit.window - now);
        Some(Standing { limit: limit.capacity, window: limit.window, remaining, retry, refill, reset })
    }

    /// Requests at one instant always share a run, which changes no decision.
    #[inline(always)]
    fn joins_newest_run(head: Head, limit: &Limit, now: Micros) -> bool {
        R::merges(limit, head.total, now - head.newest + head.run_length) || now == head.newest
    }

    #[inline(always)]
    fn head(&self) -> Head {
        let packed = self.packed.get();
        Head {
            total: low_bits(packed, FIELD_BITS),
            run_length: low_bits(packed >> FIELD_BITS, FIELD_BITS),
            oldest: self.newest - (packed >> (2 * FIELD_BITS)) as Micros,
            newest: self.newest,
        }
    }

    #[inline(always)]
    fn set_head(&mut self, Head { total, oldest, newest, run_length }: Head) {
        let ages = u128::from(newest - oldest) << FIELD_BITS | u128::from(run_length);
        self.packed = Wide::new(ages << FIELD_BITS | u128::from(total));
        self.newest = newest;
    }

    /// Drops the runs at or before `time`.
    fn drop_through(&mut self, time: Micros) {
        let mut head = self.head();
        let newest_cost = if head.newest > time { head.total - self.older.total() } else { 0 };
        head.oldest = self.older.drop_through(head.oldest, time).unwrap_or(head.newest);
        head.total = self.older.total() + newest_cost;
        self.set_head(head);
    }

    fn start_run(&mut self, now: Micros, cost: u64) {
        let Head { total, oldest, newest, .. } = self.head();
        if total > 0 {
            self.older.push(oldest, Run { time: newest, cost: total - self.older.total() });
        }
        let oldest = if total > 0 { oldest } else { now };
        self.set_head(Head { total: total + cost, oldest, newest: now, run_length: 0 });
    }
}

impl<R: OlderRuns> Usage for Log<R> {
    #[inline(always)]
    fn used(&self, limit: &Limit, now: Micros) -> u64 {
        let head = self.head();
        if now < head.oldest + limit.window {
            head.total
        } else if now < head.newest + limit.window {
            head.total - self.older.cost_through(head.oldest, now - limit.window)
        } else {
            0
        }
    }

    #[inline(always)]
    fn wait_until(&self, limit: &Limit, now: Micros, target: u64) -> Micros {
        let head = self.head();
        let last_to_leave = match head.total - target {
            _ if target == 0 => head.newest,
            1 => head.oldest,
            cost => self.older.time_reaching(head.oldest, cost).unwrap_or(head.newest),
        };
        last_to_leave + limit.window - now
    }
}

impl<R: OlderRuns> State for Log<R> {
    #[inline(always)]
    fn written_at(&self) -> Micros {
        self.newest
    }

    #[inline(always)]
    fn expires_at(&self, window: Micros) -> Micros {
        self.newest + window
    }

    #[inline(always)]
    fn record(&mut self, limit: &Limit, Charge { now, cost, .. }: Charge) {
        if now >= self.head().oldest + limit.window {
            self.drop_through(now - limit.window);
        }
        let head = self.head();
        let cost = recordable(head.total, cost);
        if cost == 0 {
            return;
        }
        if head.total > 0 && (Self::joins_newest_run(head, limit, now) || self.older.is_full()) {
            self.set_head(head.joined(now, cost));
        } else {
            self.start_run(now, cost);
        }
    }

    fn refund(&mut self, _: &Limit, _: Micros, charged_at: Micros, amount: u64) -> u64 {
        let before = self.head();
        let mut head = before;
        let mut newest_cost = head.total - self.older.total();
        if self.older.last_time().is_some_and(|last| charged_at <= last) {
            head.oldest = self.older.reduce(head.oldest, charged_at, amount).unwrap_or(head.newest);
        } else if amount < newest_cost {
            newest_cost -= amount;
        } else {
            let run = self.older.pop(head.oldest).unwrap_or(Run { time: head.newest, cost: 0 });
            // When that run began is no longer known, so nothing more may join it.
            (head.newest, head.run_length, newest_cost) = (run.time, CLOSED, run.cost);
        }
        head.total = self.older.total() + newest_cost;
        self.set_head(head);
        before.total - head.total
    }

    fn heap_bytes(&self) -> usize {
        self.older.heap_bytes()
    }
}
