//! Each algorithm's definition, as naively as it can be written: a list of charges, read whole each time.

use ratewall::{Algorithm, Limit};

pub const MAX_COUNT: u128 = 1_000_000_000_000;
pub const CENTURY: u128 = 36_525 * 86_400_000_000;

pub struct Charge {
    pub time: u128,
    /// Net of refunds.
    pub cost: u128,
}

pub struct Model {
    algorithm: Algorithm,
    pub window: u128,
    pub charges: Vec<Charge>,
    bucket: Bucket,
}

/// `level` is in tokens times the window.
#[derive(Default)]
struct Bucket {
    level: u128,
    time: u128,
    full_at: u128,
    last_full: u128,
}

impl Model {
    pub fn new(limit: &Limit) -> Self {
        let (algorithm, window) = (limit.algorithm(), limit.window().as_micros());
        Self { algorithm, window, charges: Vec::new(), bucket: Bucket::default() }
    }

    fn cost_where(&self, holds: impl Fn(u128) -> bool) -> u128 {
        self.charges.iter().filter(|charge| holds(charge.time)).map(|charge| charge.cost).sum()
    }

    /// The cost in `(now - span, now]`.
    pub fn cost_within(&self, span: u128, now: u128) -> u128 {
        self.cost_where(|time| time + span > now)
    }

    fn cost_of_window(&self, windows_ago: u128, now: u128) -> u128 {
        self.cost_where(|time| time / self.window + windows_ago == now / self.window)
    }

    /// Usage times the window, so that fractions are exact. A strict window is modelled as the exact log.
    fn level(&self, limit: &Limit, now: u128) -> u128 {
        let window = self.window;
        match self.algorithm {
            Algorithm::StrictWindow | Algorithm::SlidingLog => self.cost_within(window, now) * window,
            Algorithm::FixedWindow => self.cost_of_window(0, now) * window,
            Algorithm::SlidingCounter => {
                self.cost_of_window(1, now) * (window - now % window) + self.cost_of_window(0, now) * window
            }
            Algorithm::TokenBucket if now >= self.bucket.full_at => 0,
            Algorithm::TokenBucket => {
                self.bucket.level.saturating_sub((now - self.bucket.time) * u128::from(limit.count()))
            }
        }
    }

    pub fn fits(&self, limit: &Limit, now: u128, cost: u128) -> bool {
        self.level(limit, now) + cost * self.window <= u128::from(limit.burst()) * self.window
    }

    pub fn is_unused(&self, limit: &Limit, now: u128) -> bool {
        self.level(limit, now) == 0
    }

    pub fn remaining(&self, limit: &Limit, now: u128) -> u128 {
        (u128::from(limit.burst()) * self.window).saturating_sub(self.level(limit, now)) / self.window
    }

    /// Returns the charge's number.
    pub fn record(&mut self, limit: &Limit, now: u128, cost: u128) -> usize {
        let level = self.level(limit, now);
        let counted = match self.algorithm {
            Algorithm::TokenBucket => 0,
            Algorithm::SlidingCounter => self.cost_of_window(0, now),
            _ => level / self.window,
        };
        if level == 0 {
            self.bucket.last_full = now;
        }
        self.set_bucket(limit, now, level + cost * self.window);
        self.charges.push(Charge { time: now, cost: cost.min(MAX_COUNT.saturating_sub(counted)) });
        self.charges.len() - 1
    }

    pub fn refund(&mut self, limit: &Limit, now: u128, charge: usize, amount: u128) {
        let (Charge { time, cost }, level) = (&self.charges[charge], self.level(limit, now));
        let (time, amount) = (*time, amount.min(*cost));
        let next_window = self.algorithm == Algorithm::FixedWindow && time / self.window < now / self.window;
        if time + self.window <= now || next_window || amount == 0 {
            return;
        }
        self.charges[charge].cost -= amount;
        if time >= self.bucket.last_full && level > 0 {
            self.set_bucket(limit, now, level.saturating_sub(amount * self.window));
        }
    }

    fn set_bucket(&mut self, limit: &Limit, now: u128, level: u128) {
        let level = level.min(MAX_COUNT * self.window);
        let refill = if limit.count() == 0 { CENTURY } else { level.div_ceil(limit.count().into()) };
        self.bucket = Bucket { level, time: now, full_at: now + refill.min(CENTURY), ..self.bucket };
    }
}
