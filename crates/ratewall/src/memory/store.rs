//! What the limiters made from one builder share.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use foldhash::SharedSeed;
use foldhash::fast::SeedableRandomState;
use parking_lot::Mutex;

use super::table::{self, HashedKey};
use super::track::{SHARDS, Track, shard_of};
use crate::clock::{Clock, Micros};
use crate::key::StoredKey;
use crate::policy::TrackId;
use crate::wait::Lines;
use crate::{Key, Limit, Policy, Receipt};

/// The rest between rounds of tidying.
const TIDY_PAUSE: Micros = 10_000_000;

pub(super) struct Store {
    pub(super) clock: Clock,
    /// Keys come from strangers, who must not be able to aim them at one bucket or one digest.
    seed: SeedableRandomState,
    secret: [u64; 2],
    /// Counts the resets, so that a receipt can be told from a key added after one.
    resets: AtomicU32,
    max_keys: usize,
    tracks: Mutex<Tracks>,
    tidy_at: AtomicU64,
    pub(super) lines: Lines,
}

#[derive(Default)]
struct Tracks {
    all: Vec<Arc<Track>>,
    /// Counts through every shard of every track.
    next_to_tidy: usize,
}

impl Tracks {
    /// A track outlives its policy for as long as it holds usage that the policy could come back to.
    fn drop_unused(&mut self, is_idle: impl Fn(&Track) -> bool) {
        self.all.retain(|track| Arc::strong_count(track) > 1 || !is_idle(track));
    }
}

impl Store {
    pub(super) fn new(clock: Clock, max_keys: usize) -> Self {
        let random = || RandomState::new().hash_one(());
        Self {
            clock,
            seed: SeedableRandomState::with_seed(random(), SharedSeed::global_random()),
            secret: [random(), random()],
            resets: AtomicU32::new(0),
            max_keys,
            tracks: Mutex::default(),
            tidy_at: AtomicU64::new(0),
            lines: Lines::default(),
        }
    }

    #[inline(always)]
    pub(super) fn key(&self, key: &(impl Key + ?Sized)) -> StoredKey {
        StoredKey::new(key, &self.secret)
    }

    #[inline(always)]
    pub(super) fn hashed(&self, key: StoredKey) -> HashedKey {
        HashedKey { key, hash: table::hash(&self.seed, key) }
    }

    /// To be read while holding the lock of a key's shard.
    #[inline(always)]
    pub(super) fn mark(&self) -> u32 {
        self.resets.load(Relaxed)
    }

    /// Names this store and the tracks that `policy` charges, in any order.
    pub(super) fn scope(&self, policy: &Policy) -> u64 {
        policy.limits().iter().fold(0, |scope, limit| scope ^ self.seed.hash_one(limit.track()))
    }

    pub(super) fn track(&self, id: TrackId) -> Arc<Track> {
        let mut tracks = self.tracks.lock();
        if let Some(track) = tracks.all.iter().find(|track| track.id == id) {
            return track.clone();
        }
        tracks.drop_unused(|track| track.is_idle(self.clock.now()));
        tracks.all.push_mut(Arc::new(Track::new(id, &self.seed, self.max_keys))).clone()
    }

    #[inline(always)]
    pub(super) fn wants_tidying(&self, now: Micros) -> bool {
        now >= self.tidy_at.load(Relaxed)
    }

    /// Drops a few expired keys now and then, so that they go even when no new
    /// key comes to take their place. The caller holds no lock.
    #[inline(always)]
    pub(super) fn tidy(&self, now: Micros) {
        if self.wants_tidying(now) {
            self.tidy_next_shard(now);
        }
    }

    #[cold]
    fn tidy_next_shard(&self, now: Micros) {
        let Some(mut tracks) = self.tracks.try_lock() else { return };
        if let Some(track) = tracks.all.get(tracks.next_to_tidy / SHARDS) {
            tracks.next_to_tidy += usize::from(track.tidy(tracks.next_to_tidy % SHARDS, now));
        } else {
            tracks.drop_unused(|track| track.held() == 0);
            tracks.next_to_tidy = 0;
            self.tidy_at.store(now + TIDY_PAUSE, Relaxed);
        }
    }

    pub(super) fn key_count(&self) -> usize {
        self.tracks.lock().all.iter().map(|track| track.held()).max().unwrap_or(0)
    }

    pub(super) fn state_bytes(&self) -> usize {
        self.tracks.lock().all.iter().map(|track| track.state_bytes(self.clock.now())).sum()
    }

    /// Forgets a key in every track, and says whether any held usage for it.
    pub(super) fn reset(&self, key: StoredKey) -> bool {
        let (hashed, mut was_live) = (self.hashed(key), false);
        for track in self.tracks.lock().all.iter() {
            let mut table = track.shard(shard_of(hashed.hash)).lock();
            if let Some(place) = table.find(&hashed) {
                was_live |= table.expires_at(place) > self.clock.now();
                table.remove(place);
                track.release(1);
                self.resets.fetch_add(1, Relaxed);
            }
        }
        self.lines.wake_first(key);
        was_live
    }

    /// Gives back up to `amount` in one track: of the receipt's charge, or with none, of any.
    pub(super) fn refund(
        &self,
        track: &Track,
        limit: &Limit,
        key: StoredKey,
        receipt: Option<&Receipt>,
        amount: u64,
    ) -> u64 {
        let hashed = self.hashed(key);
        let mut table = track.shard(shard_of(hashed.hash)).lock();
        let Some(place) = table.find(&hashed) else { return 0 };
        let now = table.time(Some(place), self.clock.now());
        if let Some(&Receipt { time, mark, .. }) = receipt {
            let resets_since_charge = self.mark().wrapping_sub(mark);
            let born_after_one = (1..=resets_since_charge).contains(&table.born(place).wrapping_sub(mark));
            if born_after_one || now.saturating_sub(time) >= limit.window {
                return 0;
            }
        }
        // The charge cannot be later than the key's time, whatever bytes the receipt came from.
        let charged_at = receipt.map_or(now, |receipt| receipt.time.min(now));
        track.expect_room();
        table.refund(place, limit, now, charged_at, amount)
    }
}
