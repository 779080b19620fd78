//! Proof of one charge, for giving it back.

use std::fmt;

use crate::clock::Micros;
use crate::key::StoredKey;

/// Proof that an allowed check was charged. A refund consumes it, so it counts at most once.
///
/// It is honoured by a limiter that has the same store, algorithms and windows
/// as the one that gave it. Counts may differ.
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
    /// Identifies the store and the tracks that were charged.
    pub(crate) scope: u64,
    pub(crate) key: StoredKey,
    pub(crate) time: Micros,
    pub(crate) cost: u64,
    /// Lets the store tell whether the key was reset since.
    pub(crate) mark: u32,
}

impl Receipt {
    /// What the check was charged.
    pub fn cost(&self) -> u64 {
        self.cost
    }

    /// The receipt as bytes, for a service that hands it to its own clients.
    ///
    /// Bytes can be copied, so the service must then see to it that each is
    /// refunded at most once. They may hold a short key in the clear.
    pub fn into_bytes(self) -> [u8; 48] {
        let tags = u64::from(self.key.shape) << 32 | u64::from(self.mark);
        let words = [self.scope, self.key.words[0], self.key.words[1], self.time, self.cost, tags];
        let mut bytes = [0; 48];
        bytes.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        bytes
    }

    /// The reverse of [`into_bytes`](Self::into_bytes).
    pub fn from_bytes(bytes: [u8; 48]) -> Self {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let key = StoredKey { words: [word(1), word(2)], shape: (word(5) >> 32) as u32 };
        Self { scope: word(0), key, time: word(3), cost: word(4), mark: word(5) as u32 }
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("cost", &self.cost).finish_non_exhaustive()
    }
}
