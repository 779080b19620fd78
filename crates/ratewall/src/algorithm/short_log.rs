//! A log of a few runs, small enough to share a cache line with its key.
//!
//! An ordinary client has a few runs, and nearly every allowed check adds one and drops one.
//! This form does that with no allocation and no loop.
//! A log that outgrows it becomes a [`Log`], which decides in exactly the same way.

use std::hint::select_unpredictable as select;

use arrayvec::ArrayVec;
use wide::u32x8;

use super::ledger::Meter;
use super::log::{Log, OlderRuns, Run, joins};
use super::numbers::take;
use crate::clock::Micros;
use crate::{Limit, Standing};

const LANES: usize = 10;
const EMPTY: u32 = u32::MAX;
const TIME_BYTES: usize = 7;
const LAST_TIME: Micros = (1 << (8 * TIME_BYTES)) - 1;
const BYTES: usize = TIME_BYTES + 4 * LANES;
/// Where the totals start, in a layout that keeps them apart.
const TOTALS_AT: usize = BYTES - 8;

/// The time of the newest run, and then the runs, newest first, in a 32-bit lane each.
///
/// A lane holds its run's *age*, which is how long before the newest run it was, and its *total*,
/// which is the cost of that run and all newer ones. The newest run has no age, so its lane holds
/// its length instead: the time from its first request to its last.
#[derive(Clone)]
pub(crate) struct ShortLog([u8; BYTES]);

/// How the lanes are laid out, which depends on how many bits an age needs.
#[derive(Clone, Copy)]
struct Layout {
    runs: usize,
    /// The low bits of a lane that hold its total. With none, the totals are the bytes of the last two lanes.
    total_bits: u32,
    max_total: u64,
}

impl Layout {
    /// For windows of up to 67 seconds.
    const SECONDS: Self = Self { runs: LANES, total_bits: 6, max_total: 63 };
    /// For windows of up to 71 minutes.
    const MINUTES: Self = Self { runs: LANES - 2, total_bits: 0, max_total: 255 };

    #[inline]
    fn of(window: Micros) -> Self {
        if window <= Self::SECONDS.max_age() { Self::SECONDS } else { Self::MINUTES }
    }

    #[inline]
    const fn max_age(self) -> Micros {
        (EMPTY >> self.total_bits) as Micros
    }

    #[inline(always)]
    fn lane(self, age: Micros, total: u64) -> u32 {
        (age as u32) << self.total_bits | if self.total_bits > 0 { total as u32 } else { 0 }
    }
}

/// The runs that are in the window at some moment.
#[derive(Clone, Copy)]
struct Live {
    /// Since the newest run.
    elapsed: Micros,
    /// A lane below this is in the window.
    first_expired: u32,
    /// The lane of the oldest, which is the newest's if there is no other.
    oldest: usize,
    oldest_age: Micros,
    used: u64,
}

impl ShortLog {
    #[inline]
    pub(super) fn new(window: Micros) -> Option<Self> {
        let mut log = Self([u8::MAX; BYTES]);
        log.set_newest(0);
        log.set(Layout::of(window), 0, 0, 0);
        (window <= Layout::MINUTES.max_age()).then_some(log)
    }

    #[inline]
    pub(super) fn newest(&self) -> Micros {
        Micros::from_le_bytes(*self.0.first_chunk().expect("there are more bytes")) & LAST_TIME
    }

    #[inline]
    fn set_newest(&mut self, time: Micros) {
        self.0[..TIME_BYTES].copy_from_slice(&time.to_le_bytes()[..TIME_BYTES]);
    }

    #[inline(always)]
    fn lanes(&self) -> &[[u8; 4]] {
        self.0[TIME_BYTES..].as_chunks().0
    }

    #[inline(always)]
    fn lanes_mut(&mut self) -> &mut [[u8; 4]] {
        self.0[TIME_BYTES..].as_chunks_mut().0
    }

    #[inline(always)]
    fn lane(&self, index: usize) -> u32 {
        u32::from_le_bytes(self.lanes()[index])
    }

    /// A lane's age and total.
    #[inline(always)]
    fn get(&self, layout: Layout, index: usize) -> (Micros, u64) {
        let total = match layout.total_bits {
            0 => self.0[TOTALS_AT + index].into(),
            _ => u64::from(self.lane(index)) & layout.max_total,
        };
        ((self.lane(index) >> layout.total_bits).into(), total)
    }

    #[inline]
    fn set(&mut self, layout: Layout, index: usize, age: Micros, total: u64) {
        self.lanes_mut()[index] = layout.lane(age, total).to_le_bytes();
        if layout.total_bits == 0 {
            self.0[TOTALS_AT + index] = total as u8;
        }
    }

    #[inline(always)]
    fn eight_lanes(&self, first: usize) -> u32x8 {
        u32x8::from_array(self.lanes()[first..].first_chunk().expect("there are ten").map(u32::from_le_bytes))
    }

    #[inline(always)]
    fn live(&self, layout: Layout, window: Micros, now: Micros) -> Live {
        let (elapsed, time_left) = (now - self.newest(), (self.newest() + window).saturating_sub(now));
        let first_expired = layout.lane(time_left, 0);
        let is_live = self.eight_lanes(1).simd_lt(u32x8::splat(first_expired)).to_bitmask();
        let mut oldest = (!is_live | 1 << (layout.runs - 1).min(8)).trailing_zeros() as usize;
        if oldest == 8 {
            std::hint::cold_path();
            oldest += usize::from(self.lane(9) < first_expired);
        }
        let (age, total) = self.get(layout, oldest);
        let (oldest_age, used) = (elapsed + select(oldest > 0, age, 0), select(time_left > 0, total, 0));
        Live { elapsed, first_expired, oldest, oldest_age, used }
    }

    /// Records `cost`, and returns the age of the oldest run then. If it does not
    /// fit both in the limit and in this form, nothing changes.
    #[inline(always)]
    fn add(&mut self, layout: Layout, limit: &Limit, now: Micros, cost: u64, live: Live) -> Option<Micros> {
        let most_used = limit.capacity.min(layout.max_total).checked_sub(cost)?;
        if live.used > most_used || live.oldest + 1 == layout.runs || now > LAST_TIME {
            return None;
        }
        let (run_length, newest_cost) = self.get(layout, 0);
        // Each case is compiled apart. That is shorter than choosing without a branch, even when the CPU guesses wrong.
        if joins(limit, 0, run_length, live.elapsed) && newest_cost > 0 {
            Some(self.write(layout, now, cost, live, true))
        } else {
            Some(self.write(layout, now, cost, live, false))
        }
    }

    /// Adds `cost` to the newest run if it `joins` that, and otherwise as a new one.
    #[inline(always)]
    fn write(&mut self, layout: Layout, now: Micros, cost: u64, live: Live, joins: bool) -> Micros {
        let (Live { elapsed, first_expired, oldest, oldest_age, used }, (_, newest_cost)) =
            (live, self.get(layout, 0));
        let totals = u64::from_le_bytes(*self.0.last_chunk().expect("there are more bytes"));
        let growth = layout.lane(elapsed, cost);

        // The older runs age, and move along a lane unless the request joins the newest.
        let rest = self.eight_lanes(1 + usize::from(joins));
        let rest = (rest + u32x8::splat(growth)) | rest.simd_ge(u32x8::splat(first_expired));
        let second = select(joins, self.lane(1), select(newest_cost > 0, layout.lane(0, newest_cost), EMPTY));
        let second = select(second < first_expired, second.wrapping_add(growth), EMPTY);
        let first = select(joins, self.lane(0).wrapping_add(growth), layout.lane(0, cost));
        // One store is cheaper than three, and the first lane overwrites its last byte.
        self.0[..8].copy_from_slice(&now.to_le_bytes());
        self.lanes_mut()[..2].copy_from_slice(&[first, second].map(u32::to_le_bytes));
        self.lanes_mut()[2..].copy_from_slice(&rest.to_array().map(u32::to_le_bytes));
        if layout.total_bits == 0 {
            let totals = select(joins, totals, totals << 8).wrapping_add(cost * u64::from_le_bytes([1; 8]));
            self.0[TOTALS_AT..].copy_from_slice(&totals.to_le_bytes());
        }
        select((used == 0) | (joins & (oldest == 0)), 0, oldest_age)
    }

    /// Records `cost` if there is room for it in this form, and says whether there was.
    #[inline(always)]
    pub(super) fn try_record(&mut self, limit: &Limit, now: Micros, cost: u64) -> bool {
        with_layout!(limit.window, |layout| {
            self.add(layout, limit, now, cost, self.live(layout, limit.window, now)).is_some()
        })
    }

    /// Decides and records a check that fits in this form, or is short of a single unit.
    #[inline(always)]
    pub(super) fn try_check(&mut self, limit: &Limit, now: Micros, cost: u64) -> Option<Standing> {
        now.checked_sub(self.newest())?;
        with_layout!(limit.window, |layout| {
            let live = self.live(layout, limit.window, now);
            match self.add(layout, limit, now, cost, live) {
                Some(oldest_age) => Some(Standing::of_log(limit, live.used + cost, oldest_age, 0, true)),
                None => (live.used > 0 && limit.capacity.checked_sub(live.used) == Some(cost - 1))
                    .then(|| Standing::of_log(limit, live.used, live.oldest_age, live.elapsed, false)),
            }
        })
    }

    /// The runs, newest first, and the length of the newest.
    fn runs(&self, layout: Layout) -> (ArrayVec<Run, LANES>, Micros) {
        let (mut runs, mut newer) = (ArrayVec::new(), 0);
        for index in 0..layout.runs {
            let (age, total) = self.get(layout, index);
            if total == 0 || (index > 0 && age == layout.max_age()) {
                break;
            }
            runs.push(Run { time: self.newest() - if index > 0 { age } else { 0 }, cost: total - newer });
            newer = total;
        }
        (runs, self.get(layout, 0).0)
    }

    pub(super) fn to_log<R: OlderRuns>(&self, window: Micros) -> Log<R> {
        let (runs, run_length) = self.runs(Layout::of(window));
        Log::of(self.newest(), run_length, runs.iter().rev().copied())
    }

    pub(super) fn refund(&mut self, window: Micros, charged_at: Micros, amount: u64) -> u64 {
        let layout = Layout::of(window);
        let (mut runs, mut run_length) = self.runs(layout);
        let index = runs.iter().rposition(|run| run.time >= charged_at).unwrap_or(0);
        let Some(run) = runs.get_mut(index) else { return 0 };
        let refunded = take(&mut run.cost, amount);
        if run.cost == 0 {
            runs.remove(index);
            // When the next run began is no longer known, so nothing more may join it.
            run_length = if index == 0 { layout.max_age() } else { run_length };
        }
        self.fill(layout, runs.first().map_or(self.newest(), |run| run.time), run_length, runs.into_iter());
        refunded
    }

    /// Replaces all that it holds by `runs`, newest first.
    fn fill(&mut self, layout: Layout, newest: Micros, run_length: Micros, runs: impl Iterator<Item = Run>) {
        self.0 = [u8::MAX; BYTES];
        self.set_newest(newest);
        self.set(layout, 0, run_length, 0);
        let mut total = 0;
        for (index, run) in runs.enumerate() {
            total += run.cost;
            self.set(layout, index, if index > 0 { newest - run.time } else { run_length }, total);
        }
    }
}

#[cfg(feature = "journal")]
impl ShortLog {
    /// A log of `runs`, newest first, which cost `total`, if they fit in this form.
    #[inline]
    pub(super) fn of(
        window: Micros,
        newest: Micros,
        run_length: Micros,
        runs: impl ExactSizeIterator<Item = Run>,
        total: u64,
    ) -> Option<Self> {
        let layout = Layout::of(window);
        let fits = runs.len() <= layout.runs && total <= layout.max_total && newest <= LAST_TIME;
        let mut log = Self::new(window).filter(|_| fits)?;
        log.fill(layout, newest, run_length.min(layout.max_age()), runs);
        Some(log)
    }

    /// The runs, newest first, and the length of the newest.
    #[inline]
    pub(super) fn runs_in(&self, window: Micros) -> (ArrayVec<Run, LANES>, Micros) {
        self.runs(Layout::of(window))
    }
}

/// A log with its live runs worked out once, for all the figures of one moment.
struct Reading<'a>(&'a ShortLog, Layout, Live);

impl Meter for Reading<'_> {
    #[inline(always)]
    fn used(&self, _: &Limit, _: Micros) -> u64 {
        self.2.used
    }

    #[inline(always)]
    fn wait_until(&self, limit: &Limit, _: Micros, target: u64) -> Micros {
        let Self(log, layout, live) = *self;
        // The two usual questions need no search, whose length the CPU cannot predict.
        let age = match target {
            0 => live.elapsed,
            _ if target + 1 == live.used => live.oldest_age,
            _ => live.elapsed + log.age_of_run_above(layout, target),
        };
        limit.window - age
    }
}

impl ShortLog {
    #[inline(always)]
    fn read(&self, layout: Layout, limit: &Limit, now: Micros) -> Reading<'_> {
        Reading(self, layout, self.live(layout, limit.window, now))
    }

    /// The age of the run that takes the total, counted from the newest, above `target`.
    #[cold]
    fn age_of_run_above(&self, layout: Layout, target: u64) -> Micros {
        let index = (0..layout.runs).find(|&index| self.get(layout, index).1 > target);
        index.filter(|&index| index > 0).map_or(0, |index| self.get(layout, index).0)
    }
}

impl Meter for ShortLog {
    #[inline(always)]
    fn used(&self, limit: &Limit, now: Micros) -> u64 {
        with_layout!(limit.window, |layout| self.live(layout, limit.window, now).used)
    }

    fn wait_until(&self, limit: &Limit, now: Micros, target: u64) -> Micros {
        self.read(Layout::of(limit.window), limit, now).wait_until(limit, now, target)
    }

    #[inline(always)]
    fn standing(&self, limit: &Limit, now: Micros, need: u64) -> Standing {
        with_layout!(limit.window, |layout| self.read(layout, limit, now).standing(limit, now, need))
    }
}

/// Evaluates `$body` with the window's layout as a constant, so that each is compiled for its own.
macro_rules! with_layout {
    ($window:expr, |$layout:ident| $body:expr) => {
        if Layout::of($window).runs == Layout::SECONDS.runs {
            let $layout = Layout::SECONDS;
            $body
        } else {
            let $layout = Layout::MINUTES;
            $body
        }
    };
}
use with_layout;

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::ledger::{Charge, Ledger};
    use super::super::state::State;
    use super::super::strict_window::StrictWindow;
    use super::*;

    #[test]
    fn it_decides_as_the_long_form_does() {
        let mut shortcuts = 0;
        for seed in 0..600 {
            let mut random = fastrand::Rng::with_seed(seed);
            let window = random.choice([1, 1000, 67_108, 67_109, 3_600_000, 4_294_967]).unwrap();
            let count = random.choice([3, 10, 32, 60, 300]).unwrap();
            let limit = Limit::new(count, Duration::from_millis(window)).unwrap();
            let (mut short, mut long) = (State::new(&limit), StrictWindow::default());
            let (mut now, mut charges, pace) = (random.u64(..1 << 52), Vec::new(), random.u64(1..14));
            for _ in 0..300 {
                now += random.u64(..=2 * limit.window / pace) >> random.choice([0, 0, 0, 5, 40]).unwrap();
                let cost = random.choice([1, 1, 1, 2, count / 3]).unwrap();
                let fits = long.used(&limit, now) + cost <= count;
                if fits {
                    long.record(&limit, Charge { now, cost, stagger: 0, anchor: None });
                    charges.push(now);
                }
                let expected = long.standing(&limit, now, if fits { 0 } else { cost });
                if let Some(standing) = short.try_check(&limit, now, cost, || now) {
                    shortcuts += usize::from(matches!(short, State::ShortLog(_)));
                    assert_eq!(standing, expected, "seed {seed}");
                } else if fits {
                    short.record(&limit, Charge { now, cost, stagger: 0, anchor: None });
                }
                assert_eq!(short.standing(&limit, now, if fits { 0 } else { cost }), expected, "seed {seed}");
                charges.retain(|time| now - time < limit.window);
                if random.u8(..6) == 0 && !charges.is_empty() {
                    let time = charges.remove(random.usize(..charges.len()));
                    assert_eq!(short.refund(&limit, now, time, 1), long.refund(&limit, now, time, 1));
                    assert_eq!(short.written_at(), long.written_at());
                }
            }
        }
        assert!(shortcuts > 50_000, "{shortcuts}");
    }
}
