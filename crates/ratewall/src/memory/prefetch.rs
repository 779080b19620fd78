//! Overlaps the cache misses of steps that are about to be applied.

use arrayvec::ArrayVec;

use super::binding::Binding;
use crate::step::Step;

/// About as many misses as a core can have outstanding.
const TOGETHER: usize = 16;
/// A track with fewer keys, 2 MiB of them, mostly stays in the cache. Prefetching those costs more than it saves.
const LARGE_TRACK: usize = 1 << 15;

/// Taking a lock waits for every earlier read, so all the locks are taken first. A busy shard is passed over.
pub(super) fn prefetch<'a>(steps: impl Iterator<Item = (&'a Binding, &'a Step)>) {
    let steps = steps.filter(|(binding, _)| binding.tracks.iter().any(|track| track.held() >= LARGE_TRACK));
    let mut locking = steps.filter_map(|(binding, step)| {
        let (shard, key) = binding.store.locate(step.key);
        Some((&binding.tracks, shard.try_lock()?, key))
    });
    loop {
        let locked: ArrayVec<_, TOGETHER> = locking.by_ref().take(TOGETHER).collect();
        let tables = locked.iter().flat_map(|(tracks, shard, key)| {
            tracks.iter().filter_map(move |track| Some((shard.table(track.number)?, key)))
        });
        tables.clone().for_each(|(table, key)| table.prefetch_index(key));
        tables.for_each(|(table, key)| table.prefetch_slot(key));
        if !locked.is_full() {
            return;
        }
    }
}
