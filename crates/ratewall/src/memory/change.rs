//! What a store tells a journal, and is told again after a restart.

#![cfg_attr(not(feature = "journal"), allow(dead_code))]

use crate::Error;
use crate::algorithm::{Ledger, State};
use crate::clock::Micros;
use crate::key::StoredKey;
use crate::policy::TrackId;
use crate::receipt::Lifespan;

/// One change to a store. `S` is a state, or a reference to one.
///
/// A new key is recorded with its whole state, and so is each later change, except that a log, which may
/// be long, gets only the charge or refund. Nothing is recorded when a key expires.
pub(crate) enum Change<S> {
    /// `birth` is how many resets the key's shard had seen when this usage began; `None` if unchanged.
    State {
        key: StoredKey,
        track: TrackId,
        birth: Option<u32>,
        state: S,
    },
    /// A log took a cost, under a limit of `count`.
    Charge {
        key: StoredKey,
        track: TrackId,
        time: Micros,
        cost: u64,
        count: u64,
    },
    /// A log gave some of a charge back.
    Refund {
        key: StoredKey,
        track: TrackId,
        charged_at: Micros,
        amount: u64,
    },
    Remove {
        key: StoredKey,
        track: TrackId,
    },
    /// The key left every track, and its shard has now seen this many resets.
    Reset {
        key: StoredKey,
        resets: u32,
    },
    /// Some shard has seen this many resets.
    Resets(u32),
    /// The id `64 * group + n` is spent, for each bit `n`.
    Spent {
        group: u128,
        bits: u64,
        lifespan: Lifespan,
    },
    /// Spent ids were dropped early, so every receipt that was issued no later than theirs counts as spent.
    DroppedIds(Lifespan),
}

impl Change<State> {
    /// A time that the store's clock had reached; 0 if it shows none.
    pub(crate) fn time(&self) -> Micros {
        match self {
            Self::State { track: TrackId::Calendar(_), .. } => 0,
            Self::State { state, .. } => state.written_at(),
            Self::Charge { time, .. } => *time,
            _ => 0,
        }
    }
}

/// Keeps a store's changes where they outlast the process.
pub(crate) trait Recorder: Send + Sync {
    /// Keeps all of them or none. The caller still holds the lock under which they were made.
    fn record(&self, changes: &[Change<&State>]);

    /// Whether changes are being lost. After [`record`](Self::record), this says whether those were.
    fn has_failed(&self) -> bool;

    fn failure(&self) -> Option<Error>;
}
