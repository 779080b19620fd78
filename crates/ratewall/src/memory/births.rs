//! For each slot of a table, how many resets its shard had seen when the slot's usage began.

use super::index::Place;

/// Most stores never see a reset, so the list ends where every later slot has the `usual` count.
pub(super) struct Births {
    listed: Vec<u32>,
    usual: u32,
}

impl Births {
    pub(super) fn new(usual: u32) -> Self {
        Self { listed: Vec::new(), usual }
    }

    #[inline]
    pub(super) fn get(&self, place: Place) -> u32 {
        self.listed.get(place as usize).copied().unwrap_or(self.usual)
    }

    #[inline]
    pub(super) fn set(&mut self, place: Place, birth: u32) {
        if self.get(place) != birth {
            self.listed.resize(self.listed.len().max(place as usize + 1), self.usual);
            self.listed[place as usize] = birth;
        }
    }

    /// Follows the table, which removes `place` and moves its `last` slot there.
    #[inline]
    pub(super) fn swap_remove(&mut self, place: Place, last: Place) {
        self.set(place, self.get(last));
        self.listed.truncate(last as usize);
    }

    pub(super) fn shrink_to(&mut self, slots: usize) {
        self.listed.shrink_to(slots);
    }
}
