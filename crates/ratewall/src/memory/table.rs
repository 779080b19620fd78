//! The keys of one track in one shard, and their states.
//!
//! Slots lie side by side with no gaps, a cache line each, and a small hash index points
//! into them. An empty bucket therefore costs 3 bytes and not 64.

use std::sync::Arc;

use super::births::Births;
use super::change::Change;
use super::expiry::ExpiryTree;
use super::index::{Index, Place};
use super::track::Track;
use crate::algorithm::{Ledger, State};
use crate::clock::Micros;
use crate::key::StoredKey;
use crate::policy::span::MILLISECOND;

/// Slots that are swept together. Fewer would waste less reading, for a larger tree.
const GROUP: usize = 16;
/// Groups swept per call. Above 1, sweeping outpaces new keys.
const GROUPS_PER_SWEEP: usize = 2;
/// A table grows fourfold until that would add more than this, and twofold from then on.
const MOST_SPARE_SLOTS: usize = 1 << 16;
/// A table gives memory back once it has this many times the room that it needs.
const SHRINK_RATIO: usize = 8;
/// A new key sweeps no table of up to this many slots.
const SMALL: usize = 8;
/// A new key sweeps only those that expired at least this long ago.
const LINGER: Micros = 250 * MILLISECOND;

/// A key within its shard, where no other key has the same words.
#[derive(Clone, Copy)]
pub(super) struct HashedKey {
    pub(super) words: [u64; 2],
    pub(super) hash: u64,
}

#[repr(C, align(64))]
struct Slot {
    words: [u64; 2],
    state: State,
}

const _: () = assert!(size_of::<Slot>() == 64);

#[repr(C)]
pub(super) struct Table {
    // These two are all that a check of a known key reads.
    slots: Vec<Slot>,
    index: Index,
    pub(super) births: Births,
    expiry: ExpiryTree,
    pub(super) track: Arc<Track>,
}

impl Table {
    /// `resets` is how many its shard has seen.
    pub(super) fn new(track: Arc<Track>, resets: u32) -> Self {
        Self {
            slots: Vec::new(),
            index: Index::default(),
            births: Births::new(resets),
            expiry: ExpiryTree::default(),
            track,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    #[cfg(feature = "journal")]
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    #[cfg(feature = "journal")]
    pub(super) fn key(&self, place: Place) -> HashedKey {
        let words = self.slots[place as usize].words;
        HashedKey { words, hash: self.track.hasher.hash(words) }
    }

    /// The change that gives `key`, which is in `place`, all that it has here.
    #[inline]
    pub(super) fn change(&self, place: Place, key: StoredKey) -> Change<&State> {
        Change::State {
            key,
            track: self.track.id,
            birth: Some(self.births.get(place)),
            state: self.state(place),
        }
    }

    /// A place stays good until a key is removed from the table.
    #[inline(always)]
    pub(super) fn find(&self, key: &HashedKey) -> Option<Place> {
        self.index.find(key.hash, |place| self.slots[place as usize].words == key.words)
    }

    /// As [`find`](Self::find) and then [`state_mut`](Self::state_mut).
    #[inline(always)]
    pub(super) fn find_state(&mut self, key: &HashedKey) -> Option<&mut State> {
        let place = self.find(key)?;
        Some(self.state_mut(place))
    }

    #[inline]
    pub(super) fn prefetch_index(&self, key: &HashedKey) {
        self.index.prefetch(key.hash);
    }

    /// Starts to bring the slot that is likeliest to be the key's into the CPU's cache.
    #[inline]
    pub(super) fn prefetch_slot(&self, key: &HashedKey) {
        if let Some(place) = self.index.find(key.hash, |_| true) {
            std::hint::black_box(self.slots[place as usize].words[0]);
        }
    }

    #[inline]
    pub(super) fn state(&self, place: Place) -> &State {
        &self.slots[place as usize].state
    }

    /// For a change that cannot make the state expire sooner. After any other, call [`schedule`](Self::schedule).
    #[inline]
    pub(super) fn state_mut(&mut self, place: Place) -> &mut State {
        &mut self.slots[place as usize].state
    }

    #[inline]
    pub(super) fn expires_at(&self, place: Place) -> Micros {
        self.state(place).expires_at(self.track.id.window())
    }

    /// Adds a key that the table does not hold, and for which its track has reserved room.
    /// The caller then [schedules](Self::schedule) or removes it.
    #[inline]
    pub(super) fn add(&mut self, key: &HashedKey, birth: u32, state: State) -> Place {
        let place = self.slots.len();
        if place == self.slots.capacity() {
            // Room that is never touched takes no memory, whereas each move touches every slot again.
            self.slots.reserve_exact((3 * place).clamp(1, MOST_SPARE_SLOTS.max(place)));
        }
        self.slots.push(Slot { words: key.words, state });
        self.births.set(place as Place, birth);
        self.index.push(key.hash, |place| self.track.hasher.hash(self.slots[place as usize].words));
        place as Place
    }

    /// Has the slot swept once it expires.
    #[inline]
    pub(super) fn schedule(&mut self, place: Place) {
        self.expiry.include(place as usize / GROUP, self.expires_at(place));
    }

    /// Removes a key, and leaves it to the caller to release its room in the track. The last slot takes its place.
    pub(super) fn remove(&mut self, place: Place) {
        let last = self.slots.len() - 1;
        self.index.swap_remove(place, |place| self.track.hasher.hash(self.slots[place as usize].words));
        self.slots.swap_remove(place as usize);
        self.births.swap_remove(place, last as Place);
        if (place as usize) < last {
            self.schedule(place);
        }
        if last.is_multiple_of(GROUP) {
            self.expiry.clear(last / GROUP);
        }
    }

    /// Whether a sweep may find anything when the store's clock says `now`.
    #[inline]
    pub(super) fn is_due(&self, now: Micros) -> bool {
        self.expiry.earliest() <= self.track.time(now)
    }

    /// How long from `now` until a sweep may find anything.
    pub(super) fn due_in(&self, now: Micros) -> Micros {
        self.expiry.earliest().saturating_sub(self.track.time(now))
    }

    /// Sweeps so that the table grows only with the keys in use. It spares the keys of a small
    /// table, and those that have only just expired, since their clients are likely to be back.
    #[inline]
    pub(super) fn sweep_behind_new_key(&mut self, now: Micros) {
        // Waiting for a share of the window lets one sweep of a group drop several keys.
        let overdue = LINGER.max(self.track.id.window() / 8);
        if self.slots.len() > SMALL && self.is_due(now.saturating_sub(overdue)) {
            self.sweep(now.saturating_sub(LINGER));
        }
    }

    /// Drops a few keys that have expired.
    pub(super) fn sweep(&mut self, now: Micros) {
        let (now, held) = (self.track.time(now), self.slots.len());
        for _ in 0..GROUPS_PER_SWEEP {
            let Some(group) = self.expiry.due(now) else { break };
            self.expiry.clear(group);
            // Going backwards, a slot that moves into a gap is scheduled but not met again.
            for place in (group * GROUP..self.slots.len().min((group + 1) * GROUP)).rev() {
                match self.expires_at(place as Place) {
                    expiry if expiry <= now => self.remove(place as Place),
                    expiry => self.expiry.include(group, expiry),
                }
            }
        }
        self.track.release(held - self.slots.len());
        if self.slots.capacity() > SHRINK_RATIO * self.slots.len().max(GROUP) {
            self.shrink();
        }
    }

    #[cold]
    fn shrink(&mut self) {
        self.slots.shrink_to(2 * self.slots.len());
        self.births.shrink_to(2 * self.slots.len());
        self.index
            .rebuild(self.slots.len(), |place| self.track.hasher.hash(self.slots[place as usize].words));
        self.expiry.resize(self.slots.len().div_ceil(GROUP));
    }

    pub(super) fn state_bytes(&self, now: Micros) -> usize {
        let (now, window) = (self.track.time(now), self.track.id.window());
        let live = self.slots.iter().filter(|slot| slot.state.expires_at(window) > now);
        live.map(|slot| size_of::<Slot>() + slot.state.heap_bytes()).sum()
    }
}
