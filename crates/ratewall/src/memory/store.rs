//! What the limiters made from one builder share, and its upkeep.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use foldhash::SharedSeed;
use foldhash::fast::SeedableRandomState;
use parking_lot::Mutex;
use siphasher::sip::SipHasher13;
use smallvec::SmallVec;

use super::lock::Lock;
use super::shard::{SHARDS, Shard, shard_of};
use super::spent::SpentIds;
use super::table::HashedKey;
use super::track::{KeyHasher, Track};
use crate::clock::{Clock, Micros};
use crate::key::StoredKey;
use crate::policy::TrackId;
use crate::policy::span::{MILLISECOND, SECOND};
use crate::scopes::Scopes;
use crate::wait::Lines;
use crate::{Key, Policy};

/// A round of tidying takes a check for each shard. The rest after it is this many times as long as the round
/// took, so that few checks tidy even when traffic is sparse.
const REST_RATIO: u64 = 16;
const LEAST_REST: Micros = 10 * SECOND;
const MOST_REST: Micros = 600 * SECOND;
/// How long a search that found no expired key is trusted at most.
const FULL_PAUSE: Micros = MILLISECOND;

#[derive(Default)]
#[repr(align(64))]
struct LockedShard(Lock<Shard>);

pub(super) struct Store {
    pub(super) clock: Clock,
    hasher: KeyHasher,
    /// Keys the digests of long keys, so that nobody can search for two keys that share one.
    secret: [u64; 2],
    /// Made when they are first used, so that an idle limiter costs little.
    shards: OnceLock<Box<[LockedShard; SHARDS]>>,
    /// The count of resets that the shards start with.
    first_resets: AtomicU32,
    tidy_at: AtomicU64,
    next_to_tidy: AtomicUsize,
    max_keys: usize,
    /// By their numbers. That of a track which is gone is given to the next new one.
    tracks: Mutex<Vec<Weak<Track>>>,
    blocks: OnceLock<Arc<Track>>,
    /// Whoever needs both takes this lock before a shard's.
    pub(super) spent: Mutex<SpentIds>,
    pub(super) lines: Lines,
    pub(super) scopes: Scopes,
}

pub(super) fn random() -> u64 {
    RandomState::new().hash_one(())
}

impl Store {
    pub(super) fn new(clock: Clock, max_keys: usize, secret: [u64; 2]) -> Self {
        Self {
            clock,
            hasher: KeyHasher(SeedableRandomState::with_seed(random(), SharedSeed::global_random())),
            secret,
            shards: OnceLock::new(),
            first_resets: AtomicU32::new(0),
            tidy_at: AtomicU64::new(0),
            next_to_tidy: AtomicUsize::new(0),
            max_keys: max_keys.min(u32::MAX as usize),
            tracks: Mutex::default(),
            blocks: OnceLock::new(),
            spent: Mutex::default(),
            lines: Lines::default(),
            scopes: Scopes::default(),
        }
    }

    #[inline]
    pub(super) fn key(&self, key: &(impl Key + ?Sized)) -> StoredKey {
        StoredKey::new(key, &self.secret)
    }

    /// The key's shard, and what to look for there.
    #[inline(always)]
    pub(super) fn locate(&self, key: StoredKey) -> (&Lock<Shard>, HashedKey) {
        let (shards, hash) = (self.made_shards(), self.hasher.hash(key.words));
        (&shards[shard_of(key, hash)].0, HashedKey { words: key.words, hash })
    }

    #[inline(always)]
    fn made_shards(&self) -> &[LockedShard; SHARDS] {
        self.shards.get_or_init(|| {
            let shards: Box<[_; SHARDS]> = Box::new(std::array::from_fn(|_| LockedShard::default()));
            shards.iter().for_each(|shard| shard.0.lock().resets = self.first_resets.load(Relaxed));
            shards
        })
    }

    /// Sets every shard's count of resets.
    #[cfg(feature = "journal")]
    pub(super) fn set_resets(&self, resets: u32) {
        self.first_resets.store(resets, Relaxed);
        self.shards().for_each(|shard| shard.lock().resets = resets);
    }

    /// The highest count of resets in any shard.
    #[cfg(feature = "journal")]
    pub(super) fn resets(&self) -> u32 {
        self.shards().map(|shard| shard.lock().resets).fold(self.first_resets.load(Relaxed), u32::max)
    }

    pub(super) fn shards(&self) -> impl Iterator<Item = &Lock<Shard>> + Clone {
        self.shards.get().into_iter().flat_map(|shards| shards.iter().map(|shard| &shard.0))
    }

    /// Names, in a receipt, this store and the tracks that `policy` charges, in any order.
    /// Receipts outlast the process where there is a journal, so no release may change this.
    pub(super) fn scope(&self, policy: &Policy) -> u64 {
        let hasher = SipHasher13::new_with_keys(self.secret[1], self.secret[0]);
        policy
            .limits()
            .iter()
            .fold(0, |scope, limit| scope ^ hasher.hash(&limit.track().code().to_le_bytes()))
    }

    pub(super) fn track(&self, id: TrackId) -> Arc<Track> {
        let mut tracks = self.tracks.lock();
        if let Some(track) = tracks.iter().filter_map(Weak::upgrade).find(|track| track.id == id) {
            return track;
        }
        let number = tracks.iter().position(|track| track.strong_count() == 0).unwrap_or(tracks.len());
        let (hasher, clock, max_keys) = (self.hasher.clone(), self.clock.clone(), self.max_keys);
        let track = Arc::new(Track { id, number, hasher, clock, max_keys, occupancy: Default::default() });
        match tracks.get_mut(number) {
            Some(gone) => *gone = Arc::downgrade(&track),
            None => tracks.push(Arc::downgrade(&track)),
        }
        track
    }

    pub(super) fn blocks(&self) -> &Arc<Track> {
        self.blocks.get_or_init(|| self.track(TrackId::Block))
    }

    /// Drops a few expired keys now and then, so that they go even when no new
    /// key comes to take their place. The caller holds no shard's lock.
    #[inline]
    pub(super) fn tidy(&self, now: Micros) {
        if now >= self.tidy_at.load(Relaxed) {
            self.tidy_next_shard(now);
        }
    }

    #[cold]
    fn tidy_next_shard(&self, now: Micros) {
        let next = self.next_to_tidy.load(Relaxed);
        if next == 0 {
            // The round is timed from here, however long ago it fell due.
            self.tidy_at.store(now, Relaxed);
        }
        let Some(shard) = self.shards.get().and_then(|shards| shards.get(next)) else {
            self.spent.try_lock().iter_mut().for_each(|spent| spent.sweep(now));
            self.next_to_tidy.store(0, Relaxed);
            let took = now.saturating_sub(self.tidy_at.load(Relaxed));
            return self.tidy_at.store(now + (REST_RATIO * took).clamp(LEAST_REST, MOST_REST), Relaxed);
        };
        if shard.0.try_lock().is_some_and(|mut shard| shard.sweep(now)) {
            self.next_to_tidy.store(next + 1, Relaxed);
        }
    }

    /// Drops every expired key. No lock is held for more than a few of them.
    pub(super) fn drop_expired(&self) {
        let now = self.clock.now();
        self.shards().for_each(|shard| while !shard.lock().sweep(now) {});
        self.spent.lock().sweep(now);
    }

    /// Drops expired keys until `track` has room for `wanted` more, and says whether it has.
    /// The caller holds no shard's lock.
    #[cold]
    pub(super) fn make_room(&self, track: &Track, wanted: usize, hash: u64, now: Micros) -> bool {
        // Under a flood of new keys, this spares each of them a visit to every shard.
        if now < track.occupancy.full_until.load(Relaxed) {
            return track.has_room(wanted);
        }
        let mut full_for = FULL_PAUSE;
        for shard in self.shards().cycle().skip(hash as usize % SHARDS).take(SHARDS) {
            if let Some(table) = shard.lock().table_mut(track.number) {
                while !track.has_room(wanted) && table.is_due(now) {
                    table.sweep(now);
                }
                full_for = full_for.min(table.due_in(now));
            }
            if track.has_room(wanted) {
                return true;
            }
        }
        track.occupancy.full_until.store(now + full_for, Relaxed);
        false
    }

    /// How many keys each track holds.
    pub(super) fn key_counts(&self) -> SmallVec<[usize; 8]> {
        self.tracks.lock().iter().filter_map(Weak::upgrade).map(|track| track.held()).collect()
    }

    pub(super) fn state_bytes(&self) -> usize {
        let now = self.clock.now();
        self.shards()
            .map(|shard| shard.lock().tables().map(|table| table.state_bytes(now)).sum::<usize>())
            .sum()
    }
}
