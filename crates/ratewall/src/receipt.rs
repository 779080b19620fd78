//! Proof of one charge, for giving it back.

use std::fmt;
use std::num::NonZeroU8;

use crate::clock::{END_OF_TIME, Micros};
use crate::key::StoredKey;
use crate::policy::MAX_COUNT;
use crate::policy::span::HOUR;

/// However short the windows, a receipt can be settled for this long, since a response may be slow to end.
pub(crate) const LEAST_RECEIPT_LIFE: Micros = HOUR;
/// However long the windows, a receipt lasts no longer than this or twice its lease, since its id must be kept as long.
pub(crate) const MOST_RECEIPT_LIFE: Micros = 7 * 24 * HOUR;

/// Enough bits for the largest count. Only a concurrent limit allows a greater cost, and there the cost does not matter.
const COST_BITS: u32 = 40;

/// Proof that an allowed check was charged. Refunding or settling consumes it, so it counts at most once.
///
/// It is honoured by the limiter that gave it, and by the plans that `with_policy` makes on the same
/// store. Under another plan it gives back only to the limits that both have.
///
/// ```
/// use ratewall::{Limit, Limiter};
///
/// let limiter = Limiter::new(Limit::per_minute(1000).into());
/// let receipt = limiter.check_n("alice", 600).into_receipt().expect("it fits");
/// assert_eq!(limiter.refund(receipt, 250), 250);
/// assert_eq!(limiter.peek("alice").remaining(), 650);
/// ```
pub struct Receipt {
    // A key and a claim, field by field, since the padding in each would make a decision too large.
    words: [u64; 2],
    shape: NonZeroU8,
    scope: u64,
    mark: u32,
    time: Micros,
    leased_at: Micros,
    cost: u64,
}

/// What a receipt says was charged.
#[derive(Clone, Copy, Default)]
pub(crate) struct Claim {
    /// Identifies the store and the tracks that were charged.
    pub(crate) scope: u64,
    /// Lets the store tell whether the key was reset since.
    pub(crate) mark: u32,
    pub(crate) time: Micros,
    /// When the lease of a slot last began.
    pub(crate) leased_at: Micros,
    pub(crate) cost: u64,
}

/// When a receipt was issued, and when it is too old to use. For several receipts, the latest of each.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lifespan {
    pub(crate) issued_at: Micros,
    pub(crate) expires_at: Micros,
}

impl Lifespan {
    pub(crate) fn include(&mut self, other: Self) {
        self.issued_at = self.issued_at.max(other.issued_at);
        self.expires_at = self.expires_at.max(other.expires_at);
    }
}

impl Receipt {
    #[inline]
    pub(crate) fn new(key: StoredKey, Claim { scope, mark, time, leased_at, cost }: Claim) -> Self {
        Self { words: key.words, shape: key.shape, scope, mark, time, leased_at, cost }
    }

    #[inline]
    pub(crate) fn into_parts(self) -> (StoredKey, Claim) {
        let Self { words, shape, scope, mark, time, leased_at, cost } = self;
        (StoredKey { words, shape }, Claim { scope, mark, time, leased_at, cost })
    }

    /// A second copy. The caller sees to it that nothing is given back twice.
    pub(crate) fn duplicate(&self) -> Self {
        Self { ..*self }
    }

    /// What the check was charged.
    pub fn cost(&self) -> u64 {
        self.cost
    }

    /// The receipt as bytes, for a service that hands it to its own clients.
    ///
    /// Bytes can be copied, so the service must then see to it that each is
    /// refunded at most once. They may hold a short key in the clear.
    pub fn into_bytes(self) -> [u8; 48] {
        // How long after the charge the lease began is split over the spare bits of two words.
        let lease_delay = self.leased_at.saturating_sub(self.time);
        let cost = lease_delay << COST_BITS | self.cost.min(MAX_COUNT);
        let tags = !(lease_delay >> 24) << 40 | u64::from(self.shape.get()) << 32 | u64::from(self.mark);
        let words = [self.scope, self.words[0], self.words[1], self.time, cost, tags];
        let mut bytes = [0; 48];
        bytes.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        bytes
    }

    /// The reverse of [`into_bytes`](Self::into_bytes).
    pub fn from_bytes(bytes: [u8; 48]) -> Self {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let (time, cost) = (word(3).min(END_OF_TIME), word(4) & ((1 << COST_BITS) - 1));
        let leased_at = time + (!word(5) >> 40 << 24 | word(4) >> COST_BITS);
        let key = StoredKey::from_parts([word(1), word(2)], (word(5) >> 32) as u8);
        Self::new(key, Claim { scope: word(0), mark: word(5) as u32, time, leased_at, cost })
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("cost", &self.cost).finish_non_exhaustive()
    }
}
