//! Every key's state for one algorithm and window: the shards, the cap on keys, and their upkeep.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use foldhash::fast::SeedableRandomState;

use super::lock::Lock;
use super::table::{AnyTable, Table};
use crate::Algorithm;
use crate::algorithm::{FixedWindow, SlidingCounter, SlidingLog, State, StrictWindow, TokenBucket};
use crate::clock::Micros;
use crate::policy::TrackId;

/// More shards mean less contention and shorter pauses when one grows, for 192 bytes each.
pub(super) const SHARDS: usize = 128;
/// How long a search that found no expired key is trusted at most.
const FULL_PAUSE: Micros = 1000;

#[repr(align(64))]
pub(super) struct Shard<S>(pub(super) Lock<Table<S>>);

pub(super) enum Shards {
    StrictWindow(Box<[Shard<StrictWindow>; SHARDS]>),
    SlidingLog(Box<[Shard<SlidingLog>; SHARDS]>),
    FixedWindow(Box<[Shard<FixedWindow>; SHARDS]>),
    SlidingCounter(Box<[Shard<SlidingCounter>; SHARDS]>),
    TokenBucket(Box<[Shard<TokenBucket>; SHARDS]>),
}

/// Evaluates `$body` with `$table` as a shard's lock, compiled once for each algorithm.
macro_rules! with_shard {
    ($track:expr, $shard:expr, |$table:ident| $body:expr) => {
        with_shard!($track, $shard, $table, $body, StrictWindow SlidingLog FixedWindow SlidingCounter TokenBucket)
    };
    ($track:expr, $shard:expr, $table:ident, $body:expr, $($algorithm:ident)*) => {
        match &$track.shards {
            $($crate::memory::track::Shards::$algorithm(shards) => {
                let $table = &shards[$shard].0;
                $body
            })*
        }
    };
}
pub(super) use with_shard;

/// The index uses a hash's lowest and highest bits, so the shard comes from the middle.
#[inline(always)]
pub(super) fn shard_of(hash: u64) -> usize {
    (hash >> 40) as usize % SHARDS
}

pub(super) struct Track {
    pub(super) id: TrackId,
    pub(super) shards: Shards,
    max_keys: usize,
    upkeep: Upkeep,
}

/// What adding and dropping keys writes, apart from what every check reads.
#[derive(Default)]
#[repr(align(64))]
struct Upkeep {
    held: AtomicUsize,
    /// While the track is full, no key expires before this.
    full_until: AtomicU64,
}

impl Track {
    pub(super) fn new(id: TrackId, seed: &SeedableRandomState, max_keys: usize) -> Self {
        fn shards<S: State>(seed: &SeedableRandomState, window: Micros) -> Box<[Shard<S>; SHARDS]> {
            Box::new(std::array::from_fn(|_| Shard(Lock::new(Table::new(seed.clone(), window)))))
        }
        let shards = match id.algorithm {
            Algorithm::StrictWindow => Shards::StrictWindow(shards(seed, id.window)),
            Algorithm::SlidingLog => Shards::SlidingLog(shards(seed, id.window)),
            Algorithm::FixedWindow => Shards::FixedWindow(shards(seed, id.window)),
            Algorithm::SlidingCounter => Shards::SlidingCounter(shards(seed, id.window)),
            Algorithm::TokenBucket => Shards::TokenBucket(shards(seed, id.window)),
        };
        Self { id, shards, max_keys, upkeep: Upkeep::default() }
    }

    #[inline]
    pub(super) fn shard(&self, shard: usize) -> &Lock<dyn AnyTable> {
        with_shard!(self, shard, |table| table)
    }

    pub(super) fn held(&self) -> usize {
        self.upkeep.held.load(Relaxed)
    }

    pub(super) fn state_bytes(&self, now: Micros) -> usize {
        (0..SHARDS).map(|shard| self.shard(shard).lock().state_bytes(now)).sum()
    }

    pub(super) fn has_room(&self, keys: usize) -> bool {
        self.max_keys - self.held() >= keys
    }

    /// Claims room for one more key, unless the track is full.
    #[inline]
    pub(super) fn reserve(&self) -> bool {
        let one_more = |held: usize| (held < self.max_keys).then_some(held + 1);
        self.upkeep.held.fetch_update(Relaxed, Relaxed, one_more).is_ok()
    }

    #[inline]
    pub(super) fn release(&self, keys: usize) {
        if keys > 0 {
            self.upkeep.held.fetch_sub(keys, Relaxed);
        }
    }

    /// To be called when a key may expire sooner than it was going to.
    pub(super) fn expect_room(&self) {
        if self.upkeep.full_until.load(Relaxed) != 0 {
            self.upkeep.full_until.store(0, Relaxed);
        }
    }

    /// Drops expired keys until there is room for `wanted` more, and says whether there is.
    /// The caller holds no lock.
    #[cold]
    pub(super) fn make_room(&self, first_shard: usize, now: Micros, wanted: usize) -> bool {
        let has_room = || self.has_room(wanted);
        // Under a flood of new keys, this spares each of them a visit to every shard.
        if now < self.upkeep.full_until.load(Relaxed) {
            return has_room();
        }
        let mut full_until = now + FULL_PAUSE;
        for shard in (first_shard..SHARDS).chain(0..first_shard) {
            let mut table = self.shard(shard).lock();
            while !has_room() && table.next_expiry() <= now {
                self.release(table.sweep(now));
            }
            if has_room() {
                return true;
            }
            full_until = full_until.min(table.next_expiry());
        }
        self.upkeep.full_until.store(full_until, Relaxed);
        false
    }

    /// Drops a few of a shard's expired keys, and says whether that was the last of them.
    pub(super) fn tidy(&self, shard: usize, now: Micros) -> bool {
        self.shard(shard).try_lock().is_some_and(|mut table| {
            self.release(table.sweep(now));
            table.next_expiry() > now
        })
    }

    /// Whether every key has expired. It may drop them to find out.
    pub(super) fn is_idle(&self, now: Micros) -> bool {
        self.make_room(0, now, self.max_keys)
    }
}
