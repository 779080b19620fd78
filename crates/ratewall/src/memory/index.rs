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

#[derive(Default)]
pub(super) struct Index {
    narrow: HashTable<u16>,
    /// The places that `narrow` cannot hold.
    wide: Option<Box<HashTable<Place>>>,
}

impl Index {
    pub(super) fn len(&self) -> usize {
        self.narrow.len() + self.wide.as_ref().map_or(0, |wide| wide.len())
    }

    #[inline(always)]
    pub(super) fn find(&self, hash: u64, holds_key: impl Fn(Place) -> bool) -> Option<Place> {
        // Reading the key's home bucket starts that cache miss alongside the search's first.
        black_box(self.narrow.get_bucket(hash as usize & (self.narrow.num_buckets() - 1)).copied());
        match self.narrow.find(hash, |&place| holds_key(place.into())) {
            Some(&place) => Some(place.into()),
            None => self.wide.as_ref()?.find(hash, |&place| holds_key(place)).copied(),
        }
    }

    /// `hash_at` gives the hash of the key in a place, or `None` if it is vacant.
    #[inline]
    pub(super) fn insert(
        &mut self,
        hash: u64,
        place: Place,
        places: usize,
        hash_at: impl Fn(Place) -> Option<u64>,
    ) {
        let held = |place| hash_at(place).expect("the index has only held places");
        match u16::try_from(place) {
            // Left to grow by itself, it would read the slots in random order, which is several times slower.
            Ok(_) if self.narrow.len() == self.narrow.capacity() => {
                let places = places.min(NARROW_PLACES);
                self.narrow = HashTable::with_capacity(places.max(2 * self.narrow.len()));
                for (hash, place) in (0..places as Place).filter_map(|place| Some((hash_at(place)?, place))) {
                    self.narrow.insert_unique(hash, place as u16, |&other| held(other.into()));
                }
            }
            Ok(place) => _ = self.narrow.insert_unique(hash, place, |&other| held(other.into())),
            Err(_) => _ = self.wide.get_or_insert_default().insert_unique(hash, place, |&other| held(other)),
        }
    }

    pub(super) fn remove(&mut self, hash: u64, place: Place) {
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
    fn places_beyond_16_bits_are_found_and_removed() {
        let hash = |place: Place| u64::from(place).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (mut index, places) = (Index::default(), 0..70_000);
        for place in places.clone() {
            index.insert(hash(place), place, place as usize + 1, |place| Some(hash(place)));
        }
        places.clone().step_by(2).for_each(|place| index.remove(hash(place), place));
        for place in places {
            assert_eq!(index.find(hash(place), |found| found == place), (place % 2 == 1).then_some(place));
        }
        assert_eq!(index.len(), 35_000);
    }
}
