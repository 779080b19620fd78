//! One counter, cleared when its window ends.

use super::{Charge, State, Usage, recordable, take};
use crate::Limit;
use crate::clock::Micros;

#[derive(Default)]
pub(crate) struct FixedWindow {
    used: u64,
    /// The first charge in this window.
    opened_at: Micros,
    written_at: Micros,
    ends_at: Micros,
}

impl FixedWindow {
    /// Enough of a state kept elsewhere to read its [`Usage`].
    #[cfg(feature = "redis")]
    pub(crate) fn reported(used: u64, ends_at: Micros) -> Self {
        Self { used, ends_at, ..Self::default() }
    }
}

impl Usage for FixedWindow {
    #[inline]
    fn used(&self, _: &Limit, now: Micros) -> u64 {
        if now < self.ends_at { self.used } else { 0 }
    }

    #[inline]
    fn wait_until(&self, _: &Limit, now: Micros, _: u64) -> Micros {
        self.ends_at - now
    }
}

impl State for FixedWindow {
    #[inline]
    fn written_at(&self) -> Micros {
        self.written_at
    }

    #[inline]
    fn expires_at(&self, _: Micros) -> Micros {
        self.ends_at
    }

    #[inline]
    fn record(&mut self, limit: &Limit, Charge { now, cost, stagger }: Charge) {
        if now >= self.ends_at {
            let elapsed = (now + stagger % limit.window) % limit.window;
            *self = Self { used: 0, opened_at: now, written_at: now, ends_at: now + limit.window - elapsed };
        }
        self.used += recordable(self.used, cost);
        self.written_at = now;
    }

    fn refund(&mut self, _: &Limit, now: Micros, charged_at: Micros, amount: u64) -> u64 {
        if charged_at >= self.opened_at && now < self.ends_at { take(&mut self.used, amount) } else { 0 }
    }
}
