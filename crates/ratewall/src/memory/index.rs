//! From a key's hash to its place among a table's slots.
//!
//! With many keys, a check is as fast as the index is likely to be in the CPU's
//! cache, so places take 16 bits for as long as they can. With 128 shards that
//! is for the first eight million keys.

use std::hint::black_box;

use hashbrown::HashTable;

/// A slot's place in its table.
pub(super) type Place = u32;

const NARROW_PLACES: usize = 1 << u16::BITS;

/// It holds every place from 0 up to its length. Where a method takes
/// `hash_at`, that gives the hash of the key in a place.
#[derive(Default)]
pub(super) struct Index {
    narrow: HashTable<u16>,
    /// The places that `narrow` cannot hold.
    wide: Option<Box<HashTable<Place>>>,
}

impl Index {
    fn len(&self) -> usize {
        self.narrow.len() + self.wide.as_ref().map_or(0, |wide| wide.len())
    }

    /// Reads the hash's home bucket, which starts both of a search's cache misses.
    #[inline(always)]
    pub(super) fn prefetch(&self, hash: u64) {
        black_box(self.narrow.get_bucket(hash as usize & (self.narrow.num_buckets() - 1)).copied());
    }

    #[inline(always)]
    pub(super) fn find(&self, hash: u64, holds_key: impl Fn(Place) -> bool) -> Option<Place> {
        self.prefetch(hash);
        match self.narrow.find(hash, |&place| holds_key(place.into())) {
            Some(&place) => Some(place.into()),
            None => {
                std::hint::cold_path();
                self.wide.as_ref()?.find(hash, |&place| holds_key(place)).copied()
            }
        }
    }

    /// Adds the next place.
    #[inline]
    pub(super) fn push(&mut self, hash: u64, hash_at: impl Fn(Place) -> u64) {
        let place = self.len();
        // Left to grow by itself, it would read the slots in random order, which is several times slower.
        if place < NARROW_PLACES && place == self.narrow.capacity() {
            self.rebuild(place, &hash_at);
        }
        self.insert(hash, place as Place, hash_at);
    }

    /// Removes a place, and gives it to the key in the last.
    pub(super) fn swap_remove(&mut self, place: Place, hash_at: impl Fn(Place) -> u64) {
        let last = self.len() as Place - 1;
        self.remove(hash_at(place), place);
        if place == last {
            return;
        }
        let hash = hash_at(last);
        match self.narrow.find_mut(hash, |&other| Place::from(other) == last) {
            Some(entry) => *entry = place as u16,
            None => {
                self.remove(hash, last);
                self.insert(hash, place, hash_at);
            }
        }
    }

    /// Indexes the first `places` afresh, with room for a quarter more at least. Removals also use up
    /// room, so an index that is not growing comes here too, and must keep its size.
    #[cold]
    pub(super) fn rebuild(&mut self, places: usize, hash_at: impl Fn(Place) -> u64) {
        *self = Self {
            narrow: HashTable::with_capacity((places + places / 4 + 1).clamp(1, NARROW_PLACES)),
            wide: None,
        };
        (0..places as Place).for_each(|place| self.insert(hash_at(place), place, &hash_at));
    }

    #[inline]
    fn insert(&mut self, hash: u64, place: Place, hash_at: impl Fn(Place) -> u64) {
        match u16::try_from(place) {
            Ok(place) => _ = self.narrow.insert_unique(hash, place, |&other| hash_at(other.into())),
            Err(_) => {
                _ = self.wide.get_or_insert_default().insert_unique(hash, place, |&other| hash_at(other))
            }
        }
    }

    fn remove(&mut self, hash: u64, place: Place) {
        match (u16::try_from(place), &mut self.wide) {
            (Err(_), Some(wide)) => {
                _ = wide.find_entry(hash, |&other| other == place).map(|entry| entry.remove())
            }
            (narrow, _) => {
                _ = self.narrow.find_entry(hash, |&other| Ok(other) == narrow).map(|entry| entry.remove())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_beyond_16_bits_are_found_moved_and_removed() {
        let hash = |key: u64| key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (mut index, mut keys, mut random) = (Index::default(), Vec::new(), fastrand::Rng::with_seed(1));
        for key in 0..70_000 {
            keys.push(key);
            index.push(hash(key), |place| hash(keys[place as usize]));
        }
        while keys.len() > 64_000 {
            let place = random.usize(..keys.len());
            index.swap_remove(place as Place, |place| hash(keys[place as usize]));
            let removed = keys.swap_remove(place);
            assert_eq!(index.find(hash(removed), |found| keys[found as usize] == removed), None);
        }
        for (place, &key) in keys.iter().enumerate() {
            assert_eq!(index.find(hash(key), |found| keys[found as usize] == key), Some(place as Place));
        }
    }
}
