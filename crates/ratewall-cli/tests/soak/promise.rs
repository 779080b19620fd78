//! What a limit promises, and how much of it a key's history proves was in use at once.
//!
//! A client knows only that its call was decided between sending it and reading the answer. Each
//! sum here takes only the calls that belong in it wherever in that span they were decided. So a
//! delay can hide a fault, but can never make one appear.

use std::time::{Duration, SystemTime};

/// The time since the Unix epoch, on which fixed windows are aligned.
pub fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: Duration,
    pub end: Duration,
}

/// Some of a limit that one call used.
#[derive(Clone, Copy)]
pub struct Use {
    /// When the call may have been decided. For a slot, when it was certainly held.
    pub span: Span,
    /// Net of any refund that was asked for.
    pub cost: u64,
    /// False for a cost that may go past the limit, and only takes room from later checks.
    pub is_checked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Kind {
    /// Any window of this length.
    Sliding(Duration),
    /// Each period of this length since the epoch.
    Aligned(Duration),
    /// The same, with the share of the previous period that a sliding window would cover.
    Weighted(Duration),
    /// A bucket that regains a token in this time.
    Bucket(Duration),
    InFlight,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct Promise {
    pub name: &'static str,
    pub limit: u64,
    pub kind: Kind,
}

impl Promise {
    /// For how long a use can matter to a later one.
    pub fn memory(&self) -> Duration {
        match self.kind {
            Kind::Sliding(window) | Kind::Aligned(window) => window,
            Kind::Weighted(window) => window * 2,
            Kind::Bucket(_) | Kind::InFlight => Duration::ZERO,
        }
    }

    /// The most that was certainly in use as a check passed. `uses` are in the order of their starts.
    pub fn most_in_use(&self, uses: &[Use]) -> u64 {
        let from = |first: usize| {
            let start = uses[first].span.start;
            match self.kind {
                Kind::Sliding(window) => total(within(uses, start, window)),
                Kind::Aligned(period) => total(within(uses, start_of_period(start, period), period)),
                Kind::Weighted(period) => weighted(uses, uses[first].span.end, period),
                Kind::Bucket(refill) => drained(&uses[first..], refill),
                Kind::InFlight => uses[..=first].iter().filter(|held| held.span.end > start).count() as u64,
            }
        };
        (0..uses.len()).map(from).max().unwrap_or(0)
    }
}

fn start_of_period(time: Duration, period: Duration) -> Duration {
    time - Duration::from_nanos((time.as_nanos() % period.as_nanos()) as u64)
}

fn within(uses: &[Use], start: Duration, length: Duration) -> impl Iterator<Item = &Use> + Clone {
    let [first, end] = [start, start + length].map(|time| uses.partition_point(|own| own.span.start < time));
    uses[first..end].iter().filter(move |own| own.span.end < start + length)
}

/// What the last check among `uses` must have found room for.
fn total<'a>(uses: impl Iterator<Item = &'a Use> + Clone) -> u64 {
    let Some(last) = uses.clone().filter(|own| own.is_checked).last() else { return 0 };
    uses.filter(|own| own.is_checked || own.span.end < last.span.start).map(|own| own.cost).sum()
}

/// A sliding counter's estimate at `time`, which is no more than it was at the last check before then.
fn weighted(uses: &[Use], time: Duration, period: Duration) -> u64 {
    let start = start_of_period(time, period);
    let current = total(within(uses, start, period).filter(|own| own.span.end <= time));
    let previous = total(within(uses, start - period, period));
    let share = (u128::from(previous) * (start + period - time).as_nanos()).div_ceil(period.as_nanos());
    if current == 0 { 0 } else { current + share as u64 }
}

/// The most that the first few of `uses` took from a bucket beyond what it regained meanwhile.
fn drained(uses: &[Use], refill: Duration) -> u64 {
    let (mut taken, mut end, mut most) = (0, Duration::ZERO, 0);
    for own in uses {
        (taken, end) = (taken + own.cost, end.max(own.span.end));
        let regained = (end - uses[0].span.start).as_nanos() / refill.as_nanos();
        most = most.max(taken.saturating_sub(regained as u64));
    }
    most
}

#[cfg(test)]
mod tests {
    use super::Kind::{Aligned, Bucket, InFlight, Sliding, Weighted};
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// Each is a start and an end in seconds, and a cost, which is negative if it was not checked.
    fn most(kind: Kind, uses: &[(u64, u64, i64)]) -> u64 {
        let to_use = |&(start, end, cost): &(u64, u64, i64)| {
            let [start, end] = [start, end].map(|second| MINUTE + Duration::from_secs(second));
            Use { span: Span { start, end }, cost: cost.unsigned_abs(), is_checked: cost > 0 }
        };
        Promise { name: "", limit: 10, kind }.most_in_use(&uses.iter().map(to_use).collect::<Vec<_>>())
    }

    #[test]
    fn bursts_on_each_side_of_a_minute_share_a_sliding_window_but_no_aligned_one() {
        let uses = [(57, 57, 10), (60, 61, 10), (100, 117, 5)];
        assert_eq!((most(Sliding(MINUTE), &uses), most(Aligned(MINUTE), &uses)), (20, 15));
    }

    #[test]
    fn a_slow_answer_counts_only_where_it_must_have_been_decided() {
        assert_eq!(most(Sliding(MINUTE), &[(0, 1, 10), (2, 59, 10)]), 20);
        assert_eq!(most(Sliding(MINUTE), &[(0, 1, 10), (2, 60, 10)]), 10);
        assert_eq!(most(Aligned(MINUTE), &[(1, 2, 10), (59, 61, 10), (62, 63, 10)]), 10);
    }

    #[test]
    fn an_unchecked_cost_counts_only_against_a_check_that_came_after_it() {
        assert_eq!(most(Sliding(MINUTE), &[(0, 1, 10), (2, 3, -50)]), 10);
        assert_eq!(most(Sliding(MINUTE), &[(0, 3, -50), (2, 4, 10)]), 10);
        assert_eq!(most(Sliding(MINUTE), &[(0, 1, -50), (2, 4, 10)]), 60);
    }

    #[test]
    fn a_sliding_counter_carries_a_share_of_the_previous_period() {
        assert_eq!(most(Weighted(MINUTE), &[(1, 2, 10), (89, 90, 5)]), 10);
        assert_eq!(most(Weighted(MINUTE), &[(1, 2, 10), (88, 89, 5)]), 11);
    }

    #[test]
    fn a_bucket_is_credited_with_the_longest_time_that_may_have_passed() {
        let bucket = Bucket(Duration::from_secs(1));
        assert_eq!(most(bucket, &[(0, 0, 10), (1, 5, 5)]), 10);
        assert_eq!(most(bucket, &[(0, 0, 10), (1, 4, 5)]), 11);
        assert_eq!(most(bucket, &[(0, 0, 1), (50, 50, 10), (51, 51, 3)]), 12);
    }

    #[test]
    fn slots_are_in_flight_together_only_while_all_are_held() {
        assert_eq!(most(InFlight, &[(0, 9, 1), (1, 2, 1), (2, 3, 1)]), 2);
        assert_eq!(most(InFlight, &[(0, 9, 1), (1, 3, 1), (2, 3, 1)]), 3);
    }
}
