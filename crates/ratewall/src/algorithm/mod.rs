//! The algorithms. They are pure: the caller brings the time, the lock and the storage.
//!
//! Each is a [`State`] that records costs, and a [`Usage`] that reads them back.
//! Everything that a caller sees (allowed, remaining, the waits) follows from
//! the usage, here, in one way for every algorithm and store.

mod fixed_window;
mod log;
mod sliding_counter;
mod sliding_log;
mod strict_window;
mod token_bucket;

pub(crate) use fixed_window::FixedWindow;
pub(crate) use sliding_counter::SlidingCounter;
pub(crate) use sliding_log::SlidingLog;
pub(crate) use strict_window::StrictWindow;
pub(crate) use token_bucket::TokenBucket;

use crate::clock::Micros;
use crate::decision::NEVER;
use crate::policy::MAX_COUNT;
use crate::{Limit, Standing};

/// What a call asks of a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    /// Record the cost if every limit has room for it.
    Check,
    /// Record nothing.
    Peek,
    /// Record the cost whether or not it fits, then peek at a cost of 1.
    Charge,
}

impl Verb {
    /// A cost of 0 is a peek, which asks whether one more would pass.
    #[inline]
    pub(crate) fn with_cost(self, cost: u64) -> (Self, u64) {
        if cost == 0 { (Self::Peek, 1) } else { (self, cost) }
    }
}

/// A cost to record.
#[derive(Clone, Copy)]
pub(crate) struct Charge {
    pub(crate) now: Micros,
    /// At least 1.
    pub(crate) cost: u64,
    /// The key's stable hash if the limit is staggered, otherwise 0.
    pub(crate) stagger: u64,
}

/// How much of a limit a key has in use, and how that falls as time passes.
///
/// `now` is never earlier than the last write.
pub(crate) trait Usage {
    /// The cost in use, rounded up.
    fn used(&self, limit: &Limit, now: Micros) -> u64;

    /// How long until `used`, which is above `target`, has fallen to it.
    fn wait_until(&self, limit: &Limit, now: Micros, target: u64) -> Micros;

    #[inline(always)]
    fn has_room(&self, limit: &Limit, now: Micros, cost: u64) -> bool {
        self.used(limit, now).saturating_add(cost) <= limit.capacity
    }

    /// The figures for a request of `cost` that is yet to be recorded; 0 for one that has been.
    #[inline(always)]
    fn standing(&self, limit: &Limit, now: Micros, cost: u64) -> Standing {
        let used = self.used(limit, now);
        let taken = used.min(limit.capacity);
        let refill = if taken == 0 { 0 } else { self.wait_until(limit, now, taken - 1) };
        let retry = match limit.capacity.checked_sub(cost) {
            None => NEVER,
            Some(target) if used <= target => 0,
            Some(target) if target + 1 == taken => refill,
            Some(target) => self.wait_until(limit, now, target),
        };
        let reset = if used == 0 { 0 } else { self.wait_until(limit, now, 0) };
        Standing {
            limit: limit.capacity,
            window: limit.window,
            remaining: limit.capacity - taken,
            retry,
            refill,
            reset,
        }
    }
}

/// What an algorithm keeps for one key. The default is a key never seen.
pub(crate) trait State: Usage + Default + Send + 'static {
    /// The time of the last write. Callers never pass an earlier `now`.
    fn written_at(&self) -> Micros;

    /// From this time on, the state decides as the default does and may be dropped.
    fn expires_at(&self, window: Micros) -> Micros;

    fn record(&mut self, limit: &Limit, charge: Charge);

    /// Takes up to `amount` off the charge made at `charged_at`, which is still
    /// within one window of `now`. Returns how much that was.
    fn refund(&mut self, limit: &Limit, now: Micros, charged_at: Micros, amount: u64) -> u64;

    /// Bytes held outside the state itself.
    fn heap_bytes(&self) -> usize {
        0
    }
}

/// As much of `cost` as can be added to `used` before usage saturates.
#[inline(always)]
fn recordable(used: u64, cost: u64) -> u64 {
    cost.min(MAX_COUNT - used)
}

/// Takes up to `amount` from `counter`, and returns how much that was.
fn take(counter: &mut u64, amount: u64) -> u64 {
    let taken = amount.min(*counter);
    *counter -= taken;
    taken
}

fn product(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}

/// The quotient and remainder. A 64-bit division is several times faster, and nearly always enough.
#[inline(always)]
fn divide(dividend: u128, divisor: u64) -> (u128, u64) {
    match u64::try_from(dividend) {
        Ok(small) => ((small / divisor).into(), small % divisor),
        Err(_) => (dividend / u128::from(divisor), (dividend % u128::from(divisor)) as u64),
    }
}

#[inline(always)]
fn divide_up(dividend: u128, divisor: u64) -> u128 {
    let (quotient, remainder) = divide(dividend, divisor);
    quotient + u128::from(remainder > 0)
}

/// The low `width` bits of `value`.
#[inline(always)]
fn low_bits(value: u128, width: u32) -> u64 {
    value as u64 & ((1 << width) - 1)
}

/// A `u128` that needs only the alignment of a `u64`, so that a state and its key fill one cache line.
#[derive(Clone, Copy, Default)]
struct Wide([u64; 2]);

impl Wide {
    #[inline(always)]
    fn new(value: u128) -> Self {
        Self([value as u64, (value >> 64) as u64])
    }

    #[inline(always)]
    fn get(self) -> u128 {
        u128::from(self.0[1]) << 64 | u128::from(self.0[0])
    }
}
