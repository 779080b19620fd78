//! What the shards share for one algorithm and window: its number, and the cap on its keys.

use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use foldhash::fast::SeedableRandomState;

use crate::clock::{Clock, Micros};
use crate::policy::TrackId;

/// Hashes the words of a store's keys. It is seeded because keys come from
/// strangers, who must not be able to aim them at one bucket.
///
/// Under about one seed in sixty, runs of consecutive integers miss some shards, whose expired keys then
/// stay a little longer. A hash that mixes more would add about 4% to every check.
#[derive(Clone)]
pub(super) struct KeyHasher(pub(super) SeedableRandomState);

impl KeyHasher {
    #[inline]
    pub(super) fn hash(&self, words: [u64; 2]) -> u64 {
        let mut hasher = self.0.build_hasher();
        hasher.write_u128(u128::from(words[1]) << 64 | u128::from(words[0]));
        hasher.finish()
    }
}

/// It lasts while a limiter uses it or a table holds a key of it.
pub(super) struct Track {
    pub(super) id: TrackId,
    /// Where each shard keeps its table.
    pub(super) number: usize,
    pub(super) hasher: KeyHasher,
    pub(super) clock: Clock,
    pub(super) max_keys: usize,
    pub(super) occupancy: Occupancy,
}

/// What adding and dropping keys writes, in a cache line apart from what every check reads.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Occupancy {
    held: AtomicUsize,
    /// While the track is full, no key expires before this.
    pub(super) full_until: AtomicU64,
}

impl Track {
    /// The time that its states keep, when the store's clock says `now`.
    #[inline]
    pub(super) fn time(&self, now: Micros) -> Micros {
        if matches!(self.id, TrackId::Calendar(_)) { self.clock.date_at(now) } else { now }
    }

    pub(super) fn held(&self) -> usize {
        self.occupancy.held.load(Relaxed)
    }

    pub(super) fn has_room(&self, keys: usize) -> bool {
        self.held() + keys <= self.max_keys
    }

    /// Claims room for one more key, unless the track is full.
    #[inline]
    pub(super) fn reserve(&self) -> bool {
        let one_more = |held: usize| (held < self.max_keys).then_some(held + 1);
        self.occupancy.held.fetch_update(Relaxed, Relaxed, one_more).is_ok()
    }

    /// Counts one more key, even if the track is full.
    #[cfg(feature = "journal")]
    pub(super) fn overfill(&self) {
        self.occupancy.held.fetch_add(1, Relaxed);
    }

    #[inline]
    pub(super) fn release(&self, keys: usize) {
        if keys > 0 {
            self.occupancy.held.fetch_sub(keys, Relaxed);
        }
    }

    /// To be called when a key may expire sooner than it was going to.
    pub(super) fn expect_room(&self) {
        if self.occupancy.full_until.load(Relaxed) != 0 {
            self.occupancy.full_until.store(0, Relaxed);
        }
    }
}

/// Claims room for one more key in each of `tracks`, or in none if any is full.
#[inline]
pub(super) fn reserve_all<'a>(tracks: impl Iterator<Item = &'a Track> + Clone) -> bool {
    let Some(reserved) = tracks.clone().position(|track| !track.reserve()) else { return true };
    tracks.take(reserved).for_each(|track| track.release(1));
    false
}
