//! The default: a log whose requests merge into runs of up to 1/32 of the window.
//!
//! A run leaves the window when its newest request does, so room comes back
//! late by at most that 1/32 and never early. Runs begin more than 1/32 apart,
//! so a window holds at most 33 of them; while small limits are kept exactly,
//! up to 32 more.

use arrayvec::ArrayVec;

use super::log::{Log, OlderRuns, Run};
use super::{low_bits, take};
use crate::Limit;
use crate::clock::Micros;

pub(crate) type StrictWindow = Log<PackedRuns>;

/// More slices would return room sooner, for about four bytes a key each.
const SLICES: u64 = 32;
const MAX_OLDER: usize = 2 * SLICES as usize;

/// Runs packed into as few bits as the largest needs, about 34 each for 1000/hour.
///
/// The words are a [`Header`], the time of the last run, and then for each run
/// its gap since the one before and its cost. There are none while it is empty.
#[derive(Default)]
pub(crate) struct PackedRuns(Box<[u64]>);

const HEADER_WORDS: usize = 2;

#[derive(Clone, Copy, Default)]
struct Header {
    total: u64,
    len: usize,
    gap_bits: u32,
    cost_bits: u32,
}

impl Header {
    fn unpack(word: u64) -> Self {
        let (gap_bits, cost_bits) = ((word >> 8) as u8 as u32, (word >> 16) as u8 as u32);
        Self { total: word >> 24, len: word as u8 as usize, gap_bits, cost_bits }
    }

    fn pack(self) -> u64 {
        self.total << 24 | u64::from(self.cost_bits << 16 | self.gap_bits << 8) | self.len as u64
    }

    /// Where run number `index` starts, in bits from the first word.
    fn position(self, index: usize) -> usize {
        HEADER_WORDS * 64 + index * (self.gap_bits + self.cost_bits) as usize
    }
}

fn bits_needed(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

impl PackedRuns {
    fn header(&self) -> Header {
        self.0.first().map_or_else(Header::default, |&word| Header::unpack(word))
    }

    /// The 64 bits from `position` on. Past the end they are zeros.
    fn bits_at(&self, position: usize) -> u128 {
        let word = |index: usize| u128::from(self.0.get(index).copied().unwrap_or(0));
        (word(position / 64 + 1) << 64 | word(position / 64)) >> (position % 64)
    }

    /// Writes `value` over zeros.
    fn put(&mut self, position: usize, value: u64) {
        let shifted = u128::from(value) << (position % 64);
        for (word, bits) in self.0[position / 64..].iter_mut().zip([shifted, shifted >> 64]) {
            *word |= bits as u64;
        }
    }

    fn runs(&self, oldest: Micros) -> impl Iterator<Item = Run> {
        let header = self.header();
        (0..header.len).scan(oldest, move |time, index| {
            let position = header.position(index);
            if index > 0 {
                *time += low_bits(self.bits_at(position), header.gap_bits);
            }
            let cost = low_bits(self.bits_at(position + header.gap_bits as usize), header.cost_bits);
            Some(Run { time: *time, cost })
        })
    }

    /// Adds a run whose bits are known to fit.
    fn append(&mut self, gap: Micros, run: Run) {
        let header = self.header();
        self.put(header.position(header.len), gap);
        self.put(header.position(header.len) + header.gap_bits as usize, run.cost);
        self.0[0] = Header { total: header.total + run.cost, len: header.len + 1, ..header }.pack();
        self.0[1] = run.time;
    }

    /// Unpacks the runs for `edit`, and packs them again at the widths they then need.
    fn repack<T>(&mut self, oldest: Micros, edit: impl FnOnce(&mut ArrayVec<Run, MAX_OLDER>) -> T) -> T {
        let mut runs = self.runs(oldest).collect();
        let result = edit(&mut runs);
        let gap = |index: usize| runs[index].time - runs[index.saturating_sub(1)].time;
        let header = Header {
            gap_bits: bits_needed((0..runs.len()).map(gap).max().unwrap_or(0)),
            cost_bits: bits_needed(runs.iter().map(|run| run.cost).max().unwrap_or(0)),
            ..Header::default()
        };
        *self = Self::default();
        if !runs.is_empty() {
            // With an allocator's own word, 3, 7, 11… words fill its 32-byte steps.
            let words = header.position(runs.len()).div_ceil(64) | 3;
            self.0 = std::iter::once(header.pack()).chain(std::iter::repeat_n(0, words - 1)).collect();
        }
        for (index, run) in runs.iter().enumerate() {
            self.append(gap(index), *run);
        }
        result
    }
}

impl OlderRuns for PackedRuns {
    #[inline(always)]
    fn merges(limit: &Limit, used: u64, age: Micros) -> bool {
        (limit.count > SLICES || used > SLICES) && age <= limit.window / SLICES
    }

    /// Only a clock that keeps stepping back gets this far. Merging is then the safe side.
    #[inline]
    fn is_full(&self) -> bool {
        self.header().len == MAX_OLDER
    }

    #[inline]
    fn total(&self) -> u64 {
        self.header().total
    }

    fn last_time(&self) -> Option<Micros> {
        self.0.get(1).copied()
    }

    fn cost_through(&self, oldest: Micros, time: Micros) -> u64 {
        self.runs(oldest).take_while(|run| run.time <= time).map(|run| run.cost).sum()
    }

    fn time_reaching(&self, oldest: Micros, mut cost: u64) -> Option<Micros> {
        let reaching = |run: &Run| {
            take(&mut cost, run.cost);
            cost == 0
        };
        self.runs(oldest).find(reaching).map(|run| run.time)
    }

    fn push(&mut self, oldest: Micros, run: Run) {
        let header = self.header();
        let gap = run.time - self.last_time().unwrap_or(run.time);
        let fits = bits_needed(gap) <= header.gap_bits
            && bits_needed(run.cost) <= header.cost_bits
            && header.position(header.len + 1) <= self.0.len() * 64;
        if fits { self.append(gap, run) } else { self.repack(oldest, |runs| runs.push(run)) }
    }

    fn pop(&mut self, oldest: Micros) -> Option<Run> {
        self.repack(oldest, ArrayVec::pop)
    }

    fn drop_through(&mut self, oldest: Micros, time: Micros) -> Option<Micros> {
        let mut header = self.header();
        let mut dropped = 0;
        let first_kept = self.runs(oldest).find(|run| {
            if run.time <= time {
                dropped += 1;
                header.total -= run.cost;
            }
            run.time > time
        });
        let Some(first_kept) = first_kept else {
            *self = Self::default();
            return None;
        };
        for index in HEADER_WORDS..self.0.len() {
            self.0[index] = self.bits_at(header.position(dropped) + (index - HEADER_WORDS) * 64) as u64;
        }
        self.0[0] = Header { len: header.len - dropped, ..header }.pack();
        Some(first_kept.time)
    }

    fn reduce(&mut self, oldest: Micros, time: Micros, amount: u64) -> Option<Micros> {
        self.repack(oldest, |runs| {
            if let Some(run) = runs.iter_mut().find(|run| run.time >= time) {
                take(&mut run.cost, amount);
            }
            runs.retain(|run| run.cost > 0);
            runs.first().map(|run| run.time)
        })
    }

    fn heap_bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Charge, State, Usage};
    use super::*;

    const MINUTE: Micros = 60_000_000;

    /// The most entries held while random traffic arrives under each count in turn.
    fn most_entries(seed: u64, counts: &[u32]) -> usize {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut log, mut now, mut most) = (StrictWindow::default(), 0, 0);
        for &count in counts.iter().cycle().take(20) {
            let limit = Limit::per_minute(count);
            let longest_gap = MINUTE / [16, 100, 1500][random.usize(..3)];
            for _ in 0..random.usize(..3000) {
                now += random.u64(..longest_gap);
                if log.has_room(&limit, now, 1) {
                    log.record(&limit, Charge { now, cost: 1, stagger: 0 });
                    if random.u8(..10) == 0 {
                        log.refund(&limit, now, now, 1);
                    }
                }
                most = most.max(log.older.header().len + 1);
            }
        }
        most
    }

    #[test]
    fn a_steady_limit_above_32_holds_at_most_33_entries() {
        assert_eq!((0..20).map(|seed| most_entries(seed, &[100_000])).max(), Some(33));
    }

    #[test]
    fn changing_limits_hold_at_most_65_entries() {
        let most = (0..60).map(|seed| most_entries(seed, &[32, 100_000])).max().unwrap();
        assert!((34..=65).contains(&most), "{most}");
    }

    #[test]
    fn a_full_log_merges_whatever_comes() {
        let (mut log, limit) = (StrictWindow::default(), Limit::per_minute(1000));
        for now in 1..=100 {
            // The refund closes the run, so that the next request cannot join it.
            log.record(&limit, Charge { now, cost: 1, stagger: 0 });
            if now <= 64 {
                log.record(&limit, Charge { now: MINUTE / 2, cost: 1, stagger: 0 });
                log.refund(&limit, MINUTE / 2, MINUTE / 2, 1);
            }
        }
        log.record(&limit, Charge { now: MINUTE / 2, cost: 1, stagger: 0 });
        assert_eq!((log.older.header().len + 1, log.used(&limit, MINUTE)), (65, 101));
    }

    #[test]
    fn a_thousand_an_hour_takes_152_bytes_beside_the_key() {
        let (mut log, limit) = (StrictWindow::default(), Limit::per_hour(1000));
        for request in 0..3000 {
            log.record(&limit, Charge { now: request * 3_600_000, cost: 1, stagger: 0 });
        }
        assert_eq!(log.heap_bytes(), 152);
    }
}
