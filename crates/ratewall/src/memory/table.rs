//! One shard's keys and their states.
//!
//! Slots lie side by side, a cache line each, and a small hash index points into
//! them. Empty buckets therefore cost 3 bytes and not 64, and a slot keeps its
//! place for life, which is what lets the expiry tree refer to it.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::SeedableRandomState;

use super::expiry::ExpiryTree;
use super::index::{Index, Place};
use crate::algorithm::{Charge, State};
use crate::clock::Micros;
use crate::key::StoredKey;
use crate::{Limit, Standing};

/// Slots that are swept together. Fewer would waste less reading, for a larger tree.
const BLOCK: usize = 16;
/// Blocks swept per call. Above 1, sweeping outpaces new keys.
const BLOCKS_PER_SWEEP: usize = 2;
/// A table grows fourfold until that would add more than this, and twofold from then on.
const MOST_SPARE_SLOTS: usize = 1 << 16;
/// An emptied table with room for more slots than this gives its memory back.
const SLOTS_WORTH_FREEING: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct HashedKey {
    pub(super) key: StoredKey,
    pub(super) hash: u64,
}

#[inline(always)]
pub(super) fn hash(seed: &SeedableRandomState, key: StoredKey) -> u64 {
    let mut hasher = seed.build_hasher();
    hasher.write_u128(u128::from(key.words[1]) << 64 | u128::from(key.words[0]));
    hasher.write_u32(key.shape);
    hasher.finish()
}

#[derive(Default)]
#[repr(align(64))]
struct Slot<S> {
    words: [u64; 2],
    /// 0 in a vacant slot.
    shape: u32,
    /// How many resets the store had seen when this key was added.
    born: u32,
    state: S,
}

impl<S> Slot<S> {
    #[inline(always)]
    fn key(&self) -> StoredKey {
        StoredKey { words: self.words, shape: self.shape }
    }

    fn is_held(&self) -> bool {
        self.shape != 0
    }
}

#[repr(C)]
pub(super) struct Table<S> {
    // These two are all that a check of a known key reads. They share the lock's cache line.
    slots: Vec<Slot<S>>,
    index: Index,
    vacant: Vec<Place>,
    expiry: ExpiryTree,
    seed: SeedableRandomState,
    window: Micros,
}

/// A table of any algorithm.
pub(super) trait AnyTable: Send {
    fn find(&self, key: &HashedKey) -> Option<Place>;

    /// Adds a key that the table does not hold, with its first charge.
    fn insert(&mut self, key: &HashedKey, born: u32, limit: &Limit, charge: Charge) -> Place;

    fn remove(&mut self, place: Place);

    /// The time for this key, which never runs backwards.
    fn time(&self, place: Option<Place>, clock: Micros) -> Micros;

    fn has_room(&self, place: Option<Place>, limit: &Limit, now: Micros, cost: u64) -> bool;

    /// Writes the standing where it will stay, since copying it costs as much as working it out.
    fn describe(&self, place: Option<Place>, limit: &Limit, now: Micros, cost: u64, standing: &mut Standing);

    fn record(&mut self, place: Place, limit: &Limit, charge: Charge);

    fn born(&self, place: Place) -> u32;

    fn expires_at(&self, place: Place) -> Micros;

    fn refund(&mut self, place: Place, limit: &Limit, now: Micros, charged_at: Micros, amount: u64) -> u64;

    /// Drops a few keys that have expired, and returns how many.
    fn sweep(&mut self, now: Micros) -> usize;

    /// A sweep finds nothing before this time.
    fn next_expiry(&self) -> Micros;

    fn state_bytes(&self, now: Micros) -> usize;
}

impl<S: State> Table<S> {
    pub(super) fn new(seed: SeedableRandomState, window: Micros) -> Self {
        const { assert!(size_of::<Slot<S>>() == 64) };
        Self {
            index: Index::default(),
            slots: Vec::new(),
            vacant: Vec::new(),
            expiry: ExpiryTree::default(),
            seed,
            window,
        }
    }

    #[inline(always)]
    pub(super) fn state(&self, place: Place) -> &S {
        &self.slots[place as usize].state
    }

    #[inline(always)]
    pub(super) fn find_state(&mut self, key: &HashedKey) -> Option<(Place, &mut S)> {
        let place = self.find(key)?;
        Some((place, &mut self.slots[place as usize].state))
    }

    pub(super) fn add(&mut self, &HashedKey { key, hash: hashed }: &HashedKey, born: u32, state: S) -> Place {
        let slot = Slot { words: key.words, shape: key.shape, born, state };
        let place = match self.vacant.pop() {
            Some(place) => {
                self.slots[place as usize] = slot;
                place
            }
            None => {
                if self.slots.len() == self.slots.capacity() {
                    // Room that is never touched takes no memory, whereas each move touches every slot again.
                    self.slots.reserve((3 * self.slots.len()).min(MOST_SPARE_SLOTS));
                }
                self.slots.push(slot);
                (self.slots.len() - 1) as Place
            }
        };
        self.index.insert(hashed, place, self.slots.len(), |place| {
            let slot = &self.slots[place as usize];
            slot.is_held().then(|| hash(&self.seed, slot.key()))
        });
        self.schedule(place);
        place
    }

    #[inline(always)]
    pub(super) fn update<T>(&mut self, place: Place, change: impl FnOnce(&mut S) -> T) -> T {
        let state = &mut self.slots[place as usize].state;
        let expiry = state.expires_at(self.window);
        let result = change(state);
        // A refund can do this, and so can a call that brings a bucket a faster rate.
        if state.expires_at(self.window) < expiry {
            self.schedule(place);
        }
        result
    }

    fn schedule(&mut self, place: Place) {
        self.expiry.include(place as usize / BLOCK, self.expires_at(place));
    }

    fn sweep_block(&mut self, block: usize, now: Micros) {
        let mut earliest = Micros::MAX;
        for place in block * BLOCK..self.slots.len().min((block + 1) * BLOCK) {
            let slot = &self.slots[place];
            match slot.state.expires_at(self.window) {
                _ if !slot.is_held() => {}
                expiry if expiry <= now => self.remove(place as Place),
                expiry => earliest = earliest.min(expiry),
            }
        }
        self.expiry.set(block, earliest);
    }
}

impl<S: State> AnyTable for Table<S> {
    #[inline(always)]
    fn find(&self, key: &HashedKey) -> Option<Place> {
        self.index.find(key.hash, |place| self.slots[place as usize].key() == key.key)
    }

    fn insert(&mut self, key: &HashedKey, born: u32, limit: &Limit, charge: Charge) -> Place {
        let mut state = S::default();
        state.record(limit, charge);
        self.add(key, born, state)
    }

    fn remove(&mut self, place: Place) {
        let slot = std::mem::take(&mut self.slots[place as usize]);
        self.index.remove(hash(&self.seed, slot.key()), place);
        self.vacant.push(place);
    }

    #[inline(always)]
    fn time(&self, place: Option<Place>, clock: Micros) -> Micros {
        place.map_or(clock, |place| clock.max(self.state(place).written_at()))
    }

    #[inline(always)]
    fn has_room(&self, place: Option<Place>, limit: &Limit, now: Micros, cost: u64) -> bool {
        match place {
            Some(place) => self.state(place).has_room(limit, now, cost),
            None => S::default().has_room(limit, now, cost),
        }
    }

    #[inline(always)]
    fn describe(&self, place: Option<Place>, limit: &Limit, now: Micros, cost: u64, standing: &mut Standing) {
        *standing = match place {
            Some(place) => self.state(place).standing(limit, self.time(Some(place), now), cost),
            None => S::default().standing(limit, now, cost),
        };
    }

    #[inline(always)]
    fn record(&mut self, place: Place, limit: &Limit, charge: Charge) {
        self.update(place, |state| state.record(limit, charge));
    }

    fn born(&self, place: Place) -> u32 {
        self.slots[place as usize].born
    }

    fn expires_at(&self, place: Place) -> Micros {
        self.state(place).expires_at(self.window)
    }

    fn refund(&mut self, place: Place, limit: &Limit, now: Micros, charged_at: Micros, amount: u64) -> u64 {
        self.update(place, |state| state.refund(limit, now, charged_at, amount))
    }

    fn sweep(&mut self, now: Micros) -> usize {
        let held = self.index.len();
        for _ in 0..BLOCKS_PER_SWEEP {
            let Some(block) = self.expiry.due(now) else { break };
            self.sweep_block(block, now);
        }
        if self.index.len() == 0 && self.slots.len() > SLOTS_WORTH_FREEING {
            *self = Self::new(self.seed.clone(), self.window);
        }
        held - self.index.len()
    }

    fn next_expiry(&self) -> Micros {
        self.expiry.earliest()
    }

    fn state_bytes(&self, now: Micros) -> usize {
        let live =
            self.slots.iter().filter(|slot| slot.is_held() && slot.state.expires_at(self.window) > now);
        live.map(|slot| size_of::<Slot<S>>() + slot.state.heap_bytes()).sum()
    }
}
