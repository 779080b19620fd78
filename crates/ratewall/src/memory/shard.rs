//! A share of a store's keys. One lock covers all of a key's limits, and its block.

use std::sync::Arc;

use super::index::Place;
use super::table::{HashedKey, Table};
use super::track::Track;
use crate::algorithm::{FixedWindow, State};
use crate::clock::Micros;
use crate::key::StoredKey;

/// More shards mean less contention and shorter pauses when one grows, for 192 bytes each.
pub(super) const SHARDS: usize = 128;

/// No two shapes are equal modulo [`SHARDS`]. Keys with the same words and different shapes
/// therefore never share a shard, and a slot need not hold the shape.
/// The index uses a hash's lowest and highest bits, so the rest comes from the middle.
#[inline]
pub(super) fn shard_of(key: StoredKey, hash: u64) -> usize {
    ((hash >> 40) as usize + usize::from(key.shape.get())) % SHARDS
}

/// The reverse of [`shard_of`]. It gives the shape modulo [`SHARDS`], which finds the key as well.
#[cfg(feature = "journal")]
pub(super) fn key_in(shard: usize, HashedKey { words, hash }: HashedKey) -> StoredKey {
    let shape = shard.wrapping_sub((hash >> 40) as usize) % SHARDS;
    StoredKey::from_parts(words, if shape == 0 { SHARDS } else { shape } as u8)
}

/// It has its tables by the numbers of their tracks, and drops each when a sweep finds it empty.
#[derive(Default)]
#[repr(C)]
pub(super) struct Shard {
    /// That of track 0, which most checks want, in the cache line of the shard's lock.
    first: Option<Table>,
    others: Vec<Option<Table>>,
    /// The number of the track of blocks, while this shard has a table of them.
    blocks: Option<usize>,
    /// Counts the resets, so that a receipt can be told from usage that began after one.
    pub(super) resets: u32,
}

impl Shard {
    #[inline]
    pub(super) fn table(&self, number: usize) -> Option<&Table> {
        if number == 0 { &self.first } else { self.others.get(number - 1)? }.as_ref()
    }

    #[inline]
    pub(super) fn table_mut(&mut self, number: usize) -> Option<&mut Table> {
        self.entry(number)?.as_mut()
    }

    /// The key's slot in one track, and its state there.
    #[inline(always)]
    pub(super) fn find(&self, number: usize, key: &HashedKey) -> Option<(Place, &State)> {
        let table = self.table(number)?;
        let place = table.find(key)?;
        Some((place, table.state(place)))
    }

    #[inline]
    fn entry(&mut self, number: usize) -> Option<&mut Option<Table>> {
        if number == 0 { Some(&mut self.first) } else { self.others.get_mut(number - 1) }
    }

    fn entries(&mut self) -> impl Iterator<Item = &mut Option<Table>> {
        [&mut self.first].into_iter().chain(&mut self.others)
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = &Table> {
        [&self.first].into_iter().chain(&self.others).flatten()
    }

    /// Adds a key to a track, unless that is full. The caller then schedules or removes it.
    #[inline]
    pub(super) fn add(
        &mut self,
        track: &Arc<Track>,
        key: &HashedKey,
        state: State,
    ) -> Option<(&mut Table, Place)> {
        track.reserve().then(|| self.add_counted(track, key, state))
    }

    /// [`add`](Self::add) for a key that its track has counted.
    #[inline]
    pub(super) fn add_counted(
        &mut self,
        track: &Arc<Track>,
        key: &HashedKey,
        state: State,
    ) -> (&mut Table, Place) {
        if self.others.len() < track.number {
            self.others.reserve_exact(track.number - self.others.len());
            self.others.resize_with(track.number, || None);
        }
        let birth = self.resets;
        let entry = self.entry(track.number).expect("there is one for each number so far");
        let table = entry.get_or_insert_with(|| Table::new(track.clone(), birth));
        let place = table.add(key, birth, state);
        (table, place)
    }

    /// Replaces the state of a key that its track has counted, or adds the key. The caller then schedules it.
    #[inline]
    fn put(&mut self, track: &Arc<Track>, key: &HashedKey, state: State) -> (&mut Table, Place) {
        let Some((place, _)) = self.find(track.number, key) else {
            return self.add_counted(track, key, state);
        };
        let table = self.table_mut(track.number).expect("the key was found there");
        *table.state_mut(place) = state;
        (table, place)
    }

    /// Gives a key the state that it had before a restart, even if the track is full.
    #[cfg(feature = "journal")]
    #[inline]
    pub(super) fn restore(&mut self, track: &Arc<Track>, key: &HashedKey, birth: Option<u32>, state: State) {
        if track.id == crate::policy::TrackId::Block {
            self.blocks = Some(track.number);
        }
        if self.find(track.number, key).is_none() {
            track.overfill();
        }
        let (table, place) = self.put(track, key, state);
        birth.into_iter().for_each(|birth| table.births.set(place, birth));
        table.schedule(place);
    }

    /// Removes a key from one track, and says whether it had usage there when the clock said `now`.
    pub(super) fn remove(&mut self, number: usize, key: &HashedKey, now: Micros) -> bool {
        let Some(table) = self.table_mut(number) else { return false };
        let Some(place) = table.find(key) else { return false };
        let was_live = table.expires_at(place) > table.track.time(now);
        table.remove(place);
        table.track.release(1);
        was_live
    }

    /// Removes a key from every track, and says whether any held usage for it.
    pub(super) fn forget(&mut self, key: &HashedKey, now: Micros) -> bool {
        self.resets = self.resets.wrapping_add(1);
        (0..=self.others.len()).filter(|&number| self.remove(number, key, now)).count() > 0
    }

    /// Removes a key from one track, where its earlier receipts are then void. Says whether it had usage there.
    pub(super) fn forget_in(&mut self, number: usize, key: &HashedKey, now: Micros) -> bool {
        self.resets = self.resets.wrapping_add(1);
        self.remove(number, key, now)
    }

    /// When the key's block ends or ended; 0 if none is known.
    #[inline]
    pub(super) fn blocked_until(&self, key: HashedKey) -> Micros {
        self.blocks.map_or(0, |number| self.find_block(number, key.words[0], key.words[1], key.hash))
    }

    #[cold]
    fn find_block(&self, number: usize, low: u64, high: u64, hash: u64) -> Micros {
        let key = &HashedKey { words: [low, high], hash };
        self.table(number).and_then(|table| Some(table.expires_at(table.find(key)?))).unwrap_or(0)
    }

    /// Sets when the key's block ends, unless `blocks` is full. Says whether it could.
    pub(super) fn set_block(
        &mut self,
        blocks: &Arc<Track>,
        key: &HashedKey,
        until: Micros,
        now: Micros,
    ) -> bool {
        // A key that has a slot keeps it, since the room that it gave up could be taken.
        if self.find(blocks.number, key).is_none() && !blocks.reserve() {
            return false;
        }
        let (table, place) = self.put(blocks, key, State::FixedWindow(FixedWindow::used_up_until(until)));
        table.schedule(place);
        table.sweep_behind_new_key(now);
        self.blocks = Some(blocks.number);
        true
    }

    /// Lifts the key's block, and says whether one was running.
    pub(super) fn lift_block(&mut self, key: &HashedKey, now: Micros) -> bool {
        self.blocks.is_some_and(|number| self.remove(number, key, now))
    }

    /// Drops a few expired keys of each track, and says whether those were the last.
    pub(super) fn sweep(&mut self, now: Micros) -> bool {
        for entry in self.entries() {
            entry.take_if(|table| {
                let was_empty = table.is_empty();
                table.sweep(now);
                was_empty
            });
        }
        self.blocks = self.blocks.filter(|&number| self.table(number).is_some());
        !self.tables().any(|table| table.is_due(now))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn keys_that_differ_only_in_shape_are_in_different_shards() {
        let short = (1..=68).map(|shape| StoredKey::from_parts([0, 0], shape));
        let shards: HashSet<_> =
            short.chain([StoredKey::digest([0, 0])]).map(|key| shard_of(key, 7 << 40)).collect();
        assert_eq!(shards.len(), 69);
    }
}
