//! A store as a journal sees it: to be read out whole while it is in use, and filled again from changes.

use std::collections::VecDeque;
use std::sync::Arc;

use super::binding::{Binding, Recording};
use super::change::{Change, Recorder};
use super::index::Place;
use super::limiter::Limiter;
use super::lock::Lock;
use super::shard::{Shard, key_in};
use super::store::Store;
use super::table::{HashedKey, Table};
use super::track::Track;
use crate::algorithm::{Charge, Ledger, State};
use crate::clock::Clock;
use crate::key::StoredKey;
use crate::policy::TrackId;
use crate::{Limit, Policy};

/// Pages of spent ids in one batch. They are offered only once, so they must fit in the journal's batch of 8 KiB.
const PAGES_PER_BATCH: usize = 4;

#[derive(Clone)]
pub(crate) struct SavedStore(Arc<Store>);

impl SavedStore {
    pub(crate) fn new(clock: Clock, max_keys: usize, secret: [u64; 2]) -> Self {
        Self(Arc::new(Store::new(clock, max_keys, secret)))
    }

    pub(crate) fn limiter(&self, policy: Policy, recorder: Arc<dyn Recorder>) -> Limiter {
        let recording = Recording { recorder, carries_on: false };
        Limiter::bound(Binding::new(self.0.clone(), policy, Some(recording)))
    }

    /// How many states and pages of spent ids it holds.
    pub(crate) fn item_count(&self) -> usize {
        let (states, spent) = (self.0.key_counts().iter().sum::<usize>(), self.0.spent.lock());
        states + spent.page_numbers().len() + usize::from(spent.dropped().is_some())
    }

    /// Whether nothing else uses it, and all that it held has expired.
    pub(crate) fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && {
            self.0.drop_expired();
            self.item_count() == 0
        }
    }

    /// Its count of resets. Every receipt that a reset has voided carries a lower one.
    pub(crate) fn resets(&self) -> u32 {
        self.0.resets()
    }

    /// Starts the count of resets in a store that has yet to be used.
    pub(crate) fn start_resets_at(&self, resets: u32) {
        self.0.set_resets(resets);
    }

    pub(crate) fn export(&self) -> Export<'_> {
        self.0.drop_expired();
        let mut parts = VecDeque::new();
        for (number, lock) in self.0.shards().enumerate() {
            let shard = lock.lock();
            let part =
                |table: &Table| Part::Table { number, lock, track: table.track.clone(), left: table.len() };
            parts.extend(shard.tables().map(part));
        }
        let resets = self.resets();
        parts.extend((resets > 0).then_some(Part::Resets(resets)));
        let pages: Vec<_> = self.0.spent.lock().page_numbers().collect();
        parts.extend(pages.chunks(PAGES_PER_BATCH).map(|pages| Part::Spent(pages.to_vec())));
        parts.push_back(Part::DroppedIds);
        Export { store: &self.0, parts }
    }

    pub(crate) fn restorer(self) -> Restorer {
        Restorer { store: self.0, tracks: Vec::new(), resets: 0 }
    }
}

/// Goes through all that a store held at the start, a batch at a time.
pub(crate) struct Export<'a> {
    store: &'a Store,
    /// An unfinished part goes to the back, so that no shard is locked twice running.
    parts: VecDeque<Part<'a>>,
}

enum Part<'a> {
    /// The first `left` slots of a table in the shard with this `number`. They are read from the last down,
    /// since a slot only ever moves down, so none is missed.
    Table {
        number: usize,
        lock: &'a Lock<Shard>,
        track: Arc<Track>,
        left: usize,
    },
    Resets(u32),
    Spent(Vec<u128>),
    /// It follows the pages, so that it covers any that are dropped before their turn.
    DroppedIds,
}

impl Export<'_> {
    pub(crate) fn is_done(&self) -> bool {
        self.parts.is_empty()
    }

    /// Offers `take` some changes, while holding the lock on what they describe. States that it leaves come again.
    pub(crate) fn next_batch(&mut self, take: impl FnOnce(&mut dyn Iterator<Item = Change<&State>>)) {
        match self.parts.pop_front() {
            Some(Part::Table { number, lock, track, left }) => {
                let shard = lock.lock();
                let Some(table) = shard.table(track.number) else { return };
                let mut places = 0..left.min(table.len()) as Place;
                // A key that has just expired is written too, since its next charge is recorded without its state.
                let change = |place| table.change(place, key_in(number, table.key(place)));
                take(&mut places.by_ref().rev().map(change));
                if !places.is_empty() {
                    self.parts.push_back(Part::Table { number, lock, track, left: places.len() });
                }
            }
            Some(Part::Resets(resets)) => take(&mut std::iter::once(Change::Resets(resets))),
            Some(Part::Spent(pages)) => {
                let spent = self.store.spent.lock();
                let groups = pages.iter().flat_map(|&page| spent.groups(page));
                take(&mut groups.map(|(group, bits, lifespan)| Change::Spent { group, bits, lifespan }));
            }
            Some(Part::DroppedIds) => {
                take(&mut self.store.spent.lock().dropped().map(Change::DroppedIds).into_iter());
            }
            None => {}
        }
    }
}

/// Applies changes to a store that nothing else uses yet. No key expires until it has finished.
pub(crate) struct Restorer {
    store: Arc<Store>,
    tracks: Vec<Arc<Track>>,
    /// The highest count of resets in any shard.
    resets: u32,
}

impl Restorer {
    #[inline]
    pub(crate) fn apply(&mut self, change: Change<State>) {
        match change {
            Change::State { key, track, birth, state } => {
                self.in_track(key, track, |shard, track, key| shard.restore(track, key, birth, state));
            }
            Change::Charge { key, track, time, cost, count } => {
                self.in_log(key, track, count, |log, limit| {
                    log.record(
                        limit,
                        Charge { now: time.max(log.written_at()), cost, stagger: 0, anchor: None },
                    );
                })
            }
            Change::Refund { key, track, charged_at, amount } => self.in_log(key, track, 1, |log, limit| {
                log.refund(limit, log.written_at(), charged_at, amount);
            }),
            Change::Remove { key, track } => {
                self.in_track(key, track, |shard, track, key| _ = shard.remove(track.number, key, 0));
            }
            Change::Reset { key, resets } => {
                let (shard, key) = self.store.locate(key);
                shard.lock().forget(&key, 0);
                self.resets = self.resets.max(resets);
            }
            Change::Resets(resets) => self.resets = self.resets.max(resets),
            Change::Spent { group, bits, lifespan } => {
                self.store.spent.lock().insert_group(group, bits, lifespan)
            }
            Change::DroppedIds(lifespan) => self.store.spent.lock().include_dropped(lifespan),
        }
    }

    #[inline]
    fn in_track(
        &mut self,
        key: StoredKey,
        id: TrackId,
        edit: impl FnOnce(&mut Shard, &Arc<Track>, &HashedKey),
    ) {
        let position = self.tracks.iter().position(|track| track.id == id).unwrap_or_else(|| {
            self.tracks.push(self.store.track(id));
            self.tracks.len() - 1
        });
        let (shard, key) = self.store.locate(key);
        edit(&mut shard.lock(), &self.tracks[position], &key);
    }

    /// Skips a key that has no log yet. Its whole state then comes later in the file, or it has expired.
    #[inline]
    fn in_log(&mut self, key: StoredKey, id: TrackId, count: u64, edit: impl FnOnce(&mut State, &Limit)) {
        self.in_track(key, id, |shard, track, key| {
            if let Some(table) = shard.table_mut(track.number)
                && let Some(place) = table.find(key)
            {
                edit(table.state_mut(place), &Limit::of_log(id, count));
                table.schedule(place);
            }
        });
    }

    pub(crate) fn finish(self) {
        // A restart puts keys in other shards, so every shard's count must reach the mark of any receipt.
        if self.resets > 0 {
            self.store.set_resets(self.resets);
        }
        self.store.drop_expired();
    }
}
