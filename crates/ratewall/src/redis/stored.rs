//! Reading a stored value, for its figures. Only the script writes one. docs/redis.md has the bytes.

use super::answer::{Answered, PagesReport, failure};
use super::names;
use crate::algorithm::{FixedWindow, Meter, SlidingCounter, TokenBucket};
use crate::clock::Micros;
use crate::{Algorithm, Error, Limit, Standing};

/// In a log's width, says that the log has pages.
const HAS_PAGES: u64 = 128;
/// A log's own state holds more runs than this only while its key cannot be made a hash.
const STRING_RUNS: usize = 256;

/// Takes fields of these widths off the front of `bytes`.
fn fields<const N: usize>(bytes: &mut &[u8], widths: [usize; N]) -> Option<[u64; N]> {
    let mut taken = bytes.split_off(..widths.iter().sum())?;
    Some(widths.map(|width| {
        let field = taken.split_off(..width).unwrap_or_default();
        field.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
    }))
}

impl Answered {
    pub(super) fn mark(&self) -> u32 {
        fields(&mut &self.value[..], [2, 4]).map_or(0, |[_, mark]| mark as u32)
    }

    fn state(&self, tag: u64) -> Option<&[u8]> {
        let mut sections = self.value.get(6..)?;
        loop {
            let [found, length] = fields(&mut sections, [6, 3])?;
            let state = sections.split_off(..length as usize)?;
            if found == tag {
                return Some(state);
            }
        }
    }

    /// When the key's block ends; 0 if it has none.
    pub(super) fn blocked_until(&self) -> Micros {
        let block = self.state(names::BLOCK_TAG).and_then(|mut state| fields(&mut state, [7, 5, 7, 7]));
        block.map_or(0, |[.., ends_at]| ends_at)
    }

    /// The waiter that has claimed the turn with this tag, when it began to wait, and when its claim lapses.
    pub(super) fn claim(&self, tag: u64) -> Option<(u64, Micros, Micros)> {
        let [since, waiter, _, until] = fields(&mut self.state(tag)?, [7, 5, 7, 7])?;
        Some((waiter, since, until))
    }

    /// Whether `limit` is a log whose runs should be in pages, and are not.
    pub(super) fn has_outgrown_a_string(&self, limit: &Limit) -> bool {
        let log = || StoredLog::read(self.state(names::tag(limit))?, limit, PagesReport::default());
        limit.algorithm() == Algorithm::SlidingLog && log().is_some_and(|log| log.older().len() > STRING_RUNS)
    }

    /// The figures of `limit` for a request that still needs room for `need`. The value also holds
    /// the `cost` of each identical check that was admitted after this one, which is taken off.
    pub(super) fn standing(
        &self,
        limit: &Limit,
        now: Micros,
        need: u64,
        cost: u64,
    ) -> Result<Standing, Error> {
        let tag = names::tag(limit);
        let Some(mut state) = self.state(tag) else {
            return Ok(FixedWindow::default().standing(limit, now, need));
        };
        let before_later = |used: u64| used.saturating_sub(self.later_checks.saturating_mul(cost));
        let mut standing = || {
            let [written] = fields(&mut &state[..], [7])?;
            let now = now.max(written);
            Some(match limit.algorithm() {
                Algorithm::StrictWindow | Algorithm::SlidingLog => {
                    let pages = self.pages.iter().find(|pages| pages.tag == tag).copied().unwrap_or_default();
                    let log = StoredLog::read(state, limit, pages)?;
                    let (total, newest_cost) = (before_later(log.total), before_later(log.newest_cost));
                    StoredLog { total, newest_cost, ..log }.standing(limit, now, need)
                }
                Algorithm::FixedWindow => {
                    let [_, used, _, ends_at] = fields(&mut state, [7, 5, 7, 7])?;
                    FixedWindow::reported(before_later(used), ends_at).standing(limit, now, need)
                }
                Algorithm::SlidingCounter => {
                    let [_, previous, current, ends_at] = fields(&mut state, [7, 5, 5, 7])?;
                    let counter = SlidingCounter::reported(previous, before_later(current), ends_at);
                    (ends_at <= now + limit.window).then_some(counter)?.standing(limit, now, need)
                }
                Algorithm::TokenBucket => {
                    let [_, whole, parts, window_ms, _, full_at] = fields(&mut state, [7, 5, 6, 5, 7, 7])?;
                    let window_ms = (parts < window_ms * 1000).then_some(window_ms)?;
                    let parts =
                        (u128::from(parts) * u128::from(limit.window / 1000)).div_ceil(window_ms.into());
                    TokenBucket::reported(limit, written, before_later(whole), parts as u64, full_at)
                        .standing(limit, now, need)
                }
            })
        };
        standing().ok_or_else(|| failure("FOREIGN"))
    }
}

struct StoredLog<'a> {
    total: u64,
    newest: Micros,
    newest_cost: u64,
    /// The older runs that are in the state itself.
    runs: &'a [u8],
    /// The bytes of each one's time and cost.
    widths: [usize; 2],
    pages: Option<PagesReport>,
}

impl<'a> StoredLog<'a> {
    fn read(mut state: &'a [u8], limit: &Limit, report: PagesReport) -> Option<Self> {
        let [newest, total, newest_cost, _, width] = fields(&mut state, [7, 5, 5, 5, 1])?;
        let pages = if width < HAS_PAGES { None } else { fields(&mut state, [6, 6, 5, 7]).map(|_| report) };
        let widths = [names::time_width(limit.window), (width % HAS_PAGES) as usize];
        (widths[1] <= 5).then_some(Self { total, newest, newest_cost, runs: state, widths, pages })
    }

    /// The time and cost of each older run in the state itself, oldest first.
    fn older(&self) -> impl ExactSizeIterator<Item = (Micros, u64)> {
        self.runs.chunks_exact(self.widths.iter().sum()).map(|mut run| {
            let [low, extra] = fields(&mut run, self.widths).unwrap_or_default();
            let age = self.newest.wrapping_sub(low) % (1 << (8 * self.widths[0]));
            (self.newest.saturating_sub(age), extra + 1)
        })
    }
}

impl Meter for StoredLog<'_> {
    fn used(&self, limit: &Limit, now: Micros) -> u64 {
        let has_left = |time: Micros| time + limit.window <= now;
        let gone: u64 = self.older().take_while(|run| has_left(run.0)).map(|run| run.1).sum();
        let gone = gone + self.pages.map_or(0, |pages| pages.gone);
        if has_left(self.newest) { 0 } else { self.total.saturating_sub(gone) }
    }

    fn wait_until(&self, limit: &Limit, now: Micros, target: u64) -> Micros {
        let must_leave = self.total.saturating_sub(target);
        let in_state = || self.newest_cost + self.older().map(|run| run.1).sum::<u64>();
        let mut left = self.pages.map_or(0, |_| self.total.saturating_sub(in_state()));
        let last_to_leave = match self.pages {
            _ if target == 0 => self.newest,
            Some(pages) if must_leave <= left && target + 1 == self.used(limit, now).min(limit.capacity) => {
                pages.frees_one
            }
            Some(pages) if must_leave <= left => pages.frees_need,
            _ => {
                let is_enough = |run: &(Micros, u64)| {
                    left += run.1;
                    left >= must_leave
                };
                self.older().find(is_enough).map_or(self.newest, |run| run.0)
            }
        };
        (last_to_leave + limit.window).saturating_sub(now).max(1)
    }
}
