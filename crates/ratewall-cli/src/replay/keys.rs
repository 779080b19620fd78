//! Gives each different key a small number, so that a request need not hold its key.

use std::hash::BuildHasher;
use std::hint::black_box;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::rules::RuleKey;

#[derive(Clone, Default)]
pub struct Keys {
    /// By number.
    pub list: Vec<RuleKey<'static>>,
    numbers: HashTable<u32>,
}

impl Keys {
    /// Fetches what [`number`](Self::number) will read. A loop of these short calls waits for
    /// many cache misses at once, where the full lookups would wait for each in turn.
    #[inline]
    pub fn warm(&self, hash: u64) {
        black_box(self.numbers.find(hash, |_| true).map(|&number| self.list[number as usize].0.len()));
    }

    /// `hash` is the key's, by `hasher`.
    #[inline]
    pub fn number(&mut self, key: RuleKey<'static>, hash: u64, hasher: &RandomState) -> u32 {
        if let Some(&number) = self.numbers.find(hash, |&number| self.list[number as usize] == key) {
            return number;
        }
        let number = self.list.len() as u32;
        self.list.push(key);
        self.numbers.insert_unique(hash, number, |&number| hasher.hash_one(&self.list[number as usize]));
        number
    }
}
