//! A journal's stores, by name.

use std::collections::HashMap;
use std::hash::Hasher;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::entry::NO_STORE;
use super::file::Secret;
use crate::clock::Clock;
use crate::memory::SavedStore;

pub(super) struct Stores {
    /// Each with the number that stands for it in records.
    pub(super) by_name: HashMap<Box<str>, (u64, SavedStore)>,
    last_number: u64,
    /// How many were left when abandoned ones were last dropped.
    kept: usize,
    /// The highest count of resets among the stores that were dropped. A new store starts from it,
    /// so that it refuses the receipts which a reset voided in an earlier store of its name.
    pub(super) dropped_resets: u32,
    pub(super) secret: Secret,
    pub(super) clock: Clock,
    max_keys: usize,
}

/// A secret for one purpose, from which no other purpose's can be worked out. No release may change this.
pub(super) fn derive_secret(secret: &Secret, purpose: &[&str]) -> [u64; 2] {
    let mut hasher = SipHasher13::new_with_key(secret);
    purpose.iter().for_each(|part| hasher.write(part.as_bytes()));
    let derived = hasher.finish128();
    [derived.h1, derived.h2]
}

impl Stores {
    pub(super) fn new(secret: Secret, clock: Clock, max_keys: usize) -> Self {
        Self {
            by_name: HashMap::new(),
            last_number: NO_STORE,
            kept: 0,
            dropped_resets: 0,
            secret,
            clock,
            max_keys,
        }
    }

    pub(super) fn unused_number(&self) -> u64 {
        self.last_number + 1
    }

    /// Adds an empty store, in place of any that had the name.
    pub(super) fn add(&mut self, name: &str, number: u64) -> SavedStore {
        let secret = derive_secret(&self.secret, &["store:", name]);
        let store = SavedStore::new(self.clock.clone(), self.max_keys, secret);
        self.by_name.insert(name.into(), (number, store.clone()));
        self.last_number = self.last_number.max(number);
        store
    }

    /// Drops the stores that no limiter uses, such as a removed rule's, once all that they hold has expired.
    pub(super) fn drop_abandoned(&mut self) {
        let dropped = self.by_name.extract_if(|_, (_, store)| store.is_abandoned());
        self.dropped_resets =
            dropped.map(|(_, (_, store))| store.resets()).fold(self.dropped_resets, u32::max);
        self.kept = self.by_name.len();
    }

    /// Drops them each time that the stores have grown by an eighth, so that short-lived names cannot pile up.
    pub(super) fn drop_abandoned_if_grown(&mut self) {
        if self.by_name.len() > self.kept + self.kept / 8 {
            self.drop_abandoned();
        }
    }

    /// How many things there are to save: stores, and what they hold.
    pub(super) fn item_count(&self) -> u64 {
        self.by_name.values().map(|(_, store)| 1 + store.item_count() as u64).sum()
    }
}
