//! What the memory store keeps for one key and one limit, whatever the algorithm.

use super::fixed_window::FixedWindow;
use super::ledger::{Charge, Ledger, Meter};
use super::short_log::ShortLog;
use super::sliding_counter::SlidingCounter;
use super::sliding_log::SlidingLog;
use super::strict_window::StrictWindow;
use super::token_bucket::TokenBucket;
use crate::clock::Micros;
use crate::{Algorithm, Limit, Standing};

pub(crate) enum State {
    /// Either log, while it is short.
    ShortLog(ShortLog),
    StrictWindow(StrictWindow),
    SlidingLog(SlidingLog),
    FixedWindow(FixedWindow),
    SlidingCounter(SlidingCounter),
    TokenBucket(TokenBucket),
}

/// Evaluates `$body` with `$ledger` as the state's own type, or for a short log `$short`.
macro_rules! with_ledger {
    ($state:expr, |$ledger:ident| $body:expr, $short:expr) => {
        match $state {
            State::ShortLog($ledger) => $short,
            State::StrictWindow($ledger) => $body,
            State::SlidingLog($ledger) => $body,
            State::FixedWindow($ledger) => $body,
            State::SlidingCounter($ledger) => $body,
            State::TokenBucket($ledger) => $body,
        }
    };
    ($state:expr, |$ledger:ident| $body:expr) => {
        with_ledger!($state, |$ledger| $body, $body)
    };
}

impl State {
    /// That of a key never seen.
    #[inline]
    pub(crate) fn new(limit: &Limit) -> Self {
        match (limit.algorithm(), ShortLog::new(limit.window)) {
            (Algorithm::StrictWindow | Algorithm::SlidingLog, Some(log)) => Self::ShortLog(log),
            (Algorithm::StrictWindow, None) => Self::StrictWindow(StrictWindow::default()),
            (Algorithm::SlidingLog, None) => Self::SlidingLog(SlidingLog::default()),
            (Algorithm::FixedWindow, _) => Self::FixedWindow(FixedWindow::default()),
            (Algorithm::SlidingCounter, _) => Self::SlidingCounter(SlidingCounter::default()),
            (Algorithm::TokenBucket, _) => Self::TokenBucket(TokenBucket::default()),
        }
    }

    /// Decides and records a check in one pass. It declines, and changes nothing, if the state was written
    /// after `now` or would expire sooner than it was going to. `date` gives the time for a calendar limit.
    #[inline(always)]
    pub(crate) fn try_check(
        &mut self,
        limit: &Limit,
        now: Micros,
        cost: u64,
        date: impl FnOnce() -> Micros,
    ) -> Option<Standing> {
        let standing = match self {
            Self::ShortLog(log) => log.try_check(limit, now, cost),
            Self::StrictWindow(log) => log.try_check(limit, now, cost),
            _ => None,
        };
        if standing.is_some() {
            return standing;
        }
        let now = if limit.is_calendar() { date() } else { now };
        // Made again here, the standing of the logs above can stay in registers.
        self.try_check_further(limit, now, cost).map(|standing| standing.restated(limit))
    }

    #[inline(never)]
    fn try_check_further(&mut self, limit: &Limit, now: Micros, cost: u64) -> Option<Standing> {
        /// `record` says whether it could.
        #[inline(always)]
        fn check<L: Ledger>(
            ledger: &mut L,
            limit: &Limit,
            charge: Charge,
            record: impl FnOnce(&mut L) -> bool,
        ) -> Option<Standing> {
            let Charge { now, cost, .. } = charge;
            now.checked_sub(ledger.written_at())?;
            let has_room = ledger.used(limit, now).saturating_add(cost) <= limit.capacity;
            (!has_room || record(ledger))
                .then(|| ledger.standing(limit, now, if has_room { 0 } else { cost }))
        }

        #[inline(always)]
        fn check_counter(
            counter: &mut (impl Ledger + Clone),
            limit: &Limit,
            charge: Charge,
        ) -> Option<Standing> {
            check(counter, limit, charge, |counter| {
                let mut charged = counter.clone();
                charged.record(limit, charge);
                let keeps_expiry = charged.expires_at(limit.window) >= counter.expires_at(limit.window);
                if keeps_expiry {
                    *counter = charged;
                }
                keeps_expiry
            })
        }

        let charge = Charge { now, cost, stagger: 0, anchor: None };
        match self {
            Self::FixedWindow(counter) => check_counter(counter, limit, charge),
            Self::SlidingCounter(counter) => check_counter(counter, limit, charge),
            Self::TokenBucket(counter) => check_counter(counter, limit, charge),
            log => check(log, limit, charge, |log| {
                log.charge_further(limit, charge);
                true
            }),
        }
    }

    /// Records a charge, and says whether the state now expires sooner than it was going to.
    /// Only a counter can, when a call gives its bucket a faster rate.
    #[inline(always)]
    pub(crate) fn charge(&mut self, limit: &Limit, charge: Charge) -> bool {
        if let Self::ShortLog(log) = self
            && log.try_record(limit, charge.now, charge.cost)
        {
            return false;
        }
        self.charge_further(limit, charge)
    }

    #[inline(never)]
    fn charge_further(&mut self, limit: &Limit, charge: Charge) -> bool {
        let expired_at = self.expires_at(limit.window);
        self.record(limit, charge);
        self.expires_at(limit.window) < expired_at
    }

    /// Takes up to `amount` off the runs of a log that are in the window, oldest first. Returns how much that was.
    pub(crate) fn refund_oldest_runs(&mut self, limit: &Limit, now: Micros, amount: u64) -> u64 {
        let used = self.used(limit, now);
        // Expired runs go too. If one became the newest, the key would expire before its receipts do.
        let (expired, refunded) = (self.used(limit, self.written_at()) - used, amount.min(used));
        let mut left = if refunded > 0 { expired + refunded } else { 0 };
        while left > 0 {
            left -= self.refund(limit, now, 0, left);
        }
        refunded
    }

    #[cold]
    fn lengthened(log: &ShortLog, limit: &Limit) -> Self {
        match limit.algorithm() {
            Algorithm::StrictWindow => Self::StrictWindow(log.to_log(limit.window)),
            _ => Self::SlidingLog(log.to_log(limit.window)),
        }
    }
}

impl Meter for State {
    #[inline(always)]
    fn used(&self, limit: &Limit, now: Micros) -> u64 {
        with_ledger!(self, |ledger| ledger.used(limit, now))
    }

    fn wait_until(&self, limit: &Limit, now: Micros, target: u64) -> Micros {
        with_ledger!(self, |ledger| ledger.wait_until(limit, now, target))
    }

    #[inline(always)]
    fn standing(&self, limit: &Limit, now: Micros, need: u64) -> Standing {
        with_ledger!(self, |ledger| ledger.standing(limit, now, need))
    }
}

impl Ledger for State {
    #[inline]
    fn written_at(&self) -> Micros {
        with_ledger!(self, |ledger| ledger.written_at(), ledger.newest())
    }

    #[inline]
    fn expires_at(&self, window: Micros) -> Micros {
        with_ledger!(self, |ledger| ledger.expires_at(window), ledger.newest() + window)
    }

    #[inline(always)]
    fn record(&mut self, limit: &Limit, charge: Charge) {
        // A long log that has emptied takes the short form again.
        if matches!(self, Self::StrictWindow(_) | Self::SlidingLog(_))
            && charge.now >= self.expires_at(limit.window)
        {
            *self = Self::new(limit);
        }
        if let Self::ShortLog(log) = self {
            if log.try_record(limit, charge.now, charge.cost) {
                return;
            }
            *self = Self::lengthened(log, limit);
        }
        with_ledger!(
            self,
            |_ledger| _ledger.record(limit, charge),
            unreachable!("it has just been lengthened")
        );
    }

    fn refund(&mut self, limit: &Limit, now: Micros, charged_at: Micros, amount: u64) -> u64 {
        with_ledger!(
            self,
            |ledger| ledger.refund(limit, now, charged_at, amount),
            ledger.refund(limit.window, charged_at, amount)
        )
    }

    fn heap_bytes(&self) -> usize {
        with_ledger!(self, |_ledger| _ledger.heap_bytes(), 0)
    }
}
