//! The ids of the receipts that have been used.
//!
//! An id is kept as one bit, until its receipt is too old to use anyway. Past [`MAX_PAGES`] the oldest
//! ids are dropped sooner, and every receipt that is as old as theirs then counts as spent.

use std::collections::HashMap;

use crate::clock::Micros;
use crate::receipt::{LEAST_RECEIPT_LIFE, Lifespan};

/// Ids are handed out in sequence, so neighbours share a page of bits.
const PAGE_WORDS: usize = 16;
const PAGE_IDS: u128 = 64 * PAGE_WORDS as u128;
/// They cover the last 100 million receipts, in under 30 MB.
const MAX_PAGES: usize = 100_000;

#[derive(Default)]
pub(super) struct SpentIds {
    pages: HashMap<u128, Page>,
    /// How many pages the last sweep kept.
    kept: usize,
    /// Covers the receipts whose ids were dropped before they expired.
    dropped: Option<Lifespan>,
}

#[derive(Default)]
struct Page {
    /// Boxed, so that a sweep reads only the lifespans.
    bits: Box<[u64; PAGE_WORDS]>,
    lifespan: Lifespan,
}

/// An id's page, and its word and bit there.
fn position(id: u128) -> (u128, usize, u64) {
    (id / PAGE_IDS, (id % PAGE_IDS / 64) as usize, 1 << (id % 64))
}

impl SpentIds {
    /// Whether the receipt with this id and lifespan has been used, or is too old for that to be known.
    pub(super) fn is_spent(&self, id: u128, lifespan: Lifespan, now: Micros) -> bool {
        let (page, word, bit) = position(id);
        now >= lifespan.expires_at
            || self.dropped.is_some_and(|dropped| lifespan.issued_at <= dropped.issued_at)
            || self.pages.get(&page).is_some_and(|page| page.bits[word] & bit != 0)
    }

    pub(super) fn insert(&mut self, id: u128, lifespan: Lifespan, now: Micros) {
        if self.pages.len() > self.kept + self.kept / 8 {
            self.sweep(now);
        }
        self.insert_group(id / 64, 1 << (id % 64), lifespan);
    }

    /// Inserts the id `64 * group + n`, for each bit `n`.
    pub(super) fn insert_group(&mut self, group: u128, bits: u64, lifespan: Lifespan) {
        let (page, word, _) = position(group.wrapping_mul(64));
        let page = self.pages.entry(page).or_default();
        page.bits[word] |= bits;
        page.lifespan.include(lifespan);
    }

    /// Drops the pages that have expired, and then the oldest of any beyond the cap.
    pub(super) fn sweep(&mut self, now: Micros) {
        self.dropped.take_if(|dropped| dropped.expires_at <= now);
        self.pages.retain(|_, page| page.lifespan.expires_at > now);
        if self.pages.len() > MAX_PAGES {
            self.drop_oldest(now);
        }
        self.kept = self.pages.len();
        self.pages.shrink_to(2 * self.kept);
    }

    /// Spares the receipts of the last [`LEAST_RECEIPT_LIFE`], however many they are.
    fn drop_oldest(&mut self, now: Micros) {
        let mut times: Vec<_> = self.pages.values().map(|page| page.lifespan.issued_at).collect();
        let (_, &mut last_to_go, _) = times.select_nth_unstable(self.pages.len() - MAX_PAGES - 1);
        let goes = |issued_at| issued_at <= last_to_go && now.saturating_sub(issued_at) >= LEAST_RECEIPT_LIFE;
        for (_, page) in self.pages.extract_if(|_, page| goes(page.lifespan.issued_at)) {
            self.dropped.get_or_insert_default().include(page.lifespan);
        }
    }
}

#[cfg(feature = "journal")]
impl SpentIds {
    pub(super) fn page_numbers(&self) -> impl ExactSizeIterator<Item = u128> {
        self.pages.keys().copied()
    }

    /// What [`insert_group`](Self::insert_group) needs to make a page again.
    pub(super) fn groups(&self, number: u128) -> impl Iterator<Item = (u128, u64, Lifespan)> {
        let groups = self.pages.get(&number).into_iter().flat_map(move |page| {
            (number * PAGE_WORDS as u128..).zip(*page.bits).map(|(group, bits)| (group, bits, page.lifespan))
        });
        groups.filter(|&(_, bits, _)| bits != 0)
    }

    /// Counts as spent every receipt that was issued no later than those which `dropped` covers.
    pub(super) fn include_dropped(&mut self, dropped: Lifespan) {
        self.dropped.get_or_insert_default().include(dropped);
    }

    pub(super) fn dropped(&self) -> Option<Lifespan> {
        self.dropped
    }
}
