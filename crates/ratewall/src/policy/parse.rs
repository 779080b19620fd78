//! The policy grammar.
//!
//! ```text
//! policy = part { ("," | ";") part }
//! part   = number ("/" | "per") (span | "month" | "year") { option }
//!        | number "concurrent" ["lease" span]
//!        | "block" span
//! option = algorithm | "staggered" | "burst" number | "calendar" [zone] | "from" time
//! span   = [number] unit
//! ```

use std::time::Duration;

use jiff::Timestamp;

use super::algorithm::Algorithm;
use super::limit::{DEFAULT_LEASE, Limit, MAX_COUNT};
use super::scanner::Scanner;
use super::span::{self, MAX_SPAN, MILLISECOND, Span, UNITS};
use crate::Error;
use crate::clock::Micros;

/// Several times the longest policy that the grammar can say.
const MAX_TEXT: usize = 4096;
const ANY_GROUPS: usize = usize::MAX;
const EXAMPLE_ANCHOR: &str = "2027-01-31T09:30:00Z";

/// The limits, and the length of the block.
pub(super) fn policy(text: &str) -> Result<(Vec<Limit>, Option<Micros>), Error> {
    if text.len() > MAX_TEXT {
        return Err(Error::policy(format!("the policy is over {MAX_TEXT} bytes long; try \"10/min\"")));
    }
    let mut parser = Parser { text: Scanner { rest: text }, rate: Limit::per_minute(10) };
    parser.policy().map_err(|Mistake { cause, example }| {
        Error::policy(format!("invalid policy {text:?}: {cause}; try \"{example}\""))
    })
}

struct Mistake {
    cause: String,
    /// A valid policy, as near as may be to what the writer seems to want.
    example: String,
}

fn mistake(cause: impl ToString, example: impl ToString) -> Mistake {
    Mistake { cause: cause.to_string(), example: example.to_string() }
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    text: Scanner<'a>,
    /// The count and window read so far, so that examples keep the writer's own numbers.
    rate: Limit,
}

#[derive(Clone, Copy)]
enum Keyword {
    Algorithm(Algorithm),
    Staggered,
    Burst,
    Calendar,
    From,
}

#[derive(Default)]
struct Options<'a> {
    algorithm: Option<Algorithm>,
    is_staggered: bool,
    burst: Option<u64>,
    zone: Option<&'a str>,
    anchor: Option<Timestamp>,
}

impl<'a> Parser<'a> {
    fn policy(&mut self) -> Result<(Vec<Limit>, Option<Micros>), Mistake> {
        let (mut limits, mut block) = (Vec::new(), None);
        loop {
            if !self.text.word("block") {
                limits.push(self.limit()?);
            } else if block.replace(self.block()?).is_some() {
                return Err(mistake("there is more than one block", self.with_block(block)));
            }
            if !self.at_end_of_part() {
                return Err(self.expected("a comma", self.with_block(block)));
            }
            if !self.text.separator() && self.text.rest.trim_start().is_empty() {
                break;
            }
        }
        if limits.is_empty() {
            return Err(mistake(
                "a block needs a limit beside it, whose denial starts it",
                self.with_block(block),
            ));
        }
        Ok((limits, block))
    }

    fn with_block(&self, length: Option<Micros>) -> String {
        length
            .map_or_else(|| self.rate.to_string(), |length| format!("{}, block {}", self.rate, Span(length)))
    }

    fn block(&mut self) -> Result<Micros, Mistake> {
        let rate = self.rate;
        self.span("block", |span| format!("{rate}, block {span}"))
    }

    fn limit(&mut self) -> Result<Limit, Mistake> {
        let whole = self.text.number(ANY_GROUPS).ok_or_else(|| self.expected("a count", "10/min"))?;
        let fraction = self.text.fraction(whole);
        let (count, denominator) = fraction.unwrap_or((whole, 1));
        let scale = self.scale();
        let count = scale.map_or(count, |scale| count.saturating_mul(scale) / denominator);
        self.rate = Limit::per_minute(0).with_count(count.min(MAX_COUNT)).unwrap_or(self.rate);
        self.rate = self.period()?;
        if scale.is_some() {
            return Err(mistake("write the count in digits alone", self.rate));
        } else if fraction.is_some() {
            return Err(self.fractional_count(denominator));
        }
        self.rate = self.rate.with_count(count).map_err(|error| mistake(error, self.rate))?;
        if self.rate.is_concurrent() { Ok(self.rate) } else { self.options() }
    }

    /// What the `k` of `1k/min`, or an `M`, stands for.
    fn scale(&mut self) -> Option<u64> {
        let mut after = self.text;
        let (_, scale) =
            [("k", 1000), ("m", 1_000_000)].into_iter().find(|(suffix, _)| after.word(suffix))?;
        ({ after }.slash() || { after }.word("concurrent")).then(|| self.text = after)?;
        Some(scale)
    }

    /// `self.rate` has the count without its decimal point.
    fn fractional_count(&self, denominator: u64) -> Mistake {
        let Limit { count, window, .. } = self.rate;
        let cause = format!("the count must be a whole number, so count in units of 1/{denominator}");
        let windows =
            (1..=denominator.min(1000)).find(|windows| (count * windows).is_multiple_of(denominator));
        let longer =
            windows.filter(|_| self.rate.algorithm() == Algorithm::StrictWindow).and_then(|windows| {
                Limit::new(count * windows / denominator, Duration::from_micros(window * windows)).ok()
            });
        match longer {
            Some(longer) => mistake(format!("{cause}, as \"{}\", or lengthen the window", self.rate), longer),
            None => mistake(cause, self.rate),
        }
    }

    /// What follows a count, as a limit with the count of `self.rate`.
    fn period(&mut self) -> Result<Limit, Mistake> {
        let count = self.rate.count;
        let limit = if self.text.word("concurrent") {
            let example = |span| format!("{count} concurrent lease {span}");
            let lease = if self.text.word("lease") { self.span("lease", example)? } else { DEFAULT_LEASE };
            Limit::concurrent(count, Duration::from_micros(lease))
        } else if !self.text.slash() {
            return Err(self.expected("\"/\" or \"per\" after the count", self.rate));
        } else if let Some((periods, limit)) = self.month_or_year() {
            let limit = limit.with_count(count).unwrap_or(limit);
            if periods != 1 {
                return Err(mistake(
                    "a calendar limit is for one month or year; give other lengths in days",
                    limit,
                ));
            }
            Ok(limit)
        } else {
            Limit::new(count, Duration::from_micros(self.span("window", |span| format!("{count}/{span:#}"))?))
        };
        limit.map_err(|error| mistake(error, self.rate))
    }

    fn month_or_year(&mut self) -> Option<(u64, Limit)> {
        let mut after = *self;
        let periods = after.text.number(ANY_GROUPS).unwrap_or(1);
        let limit = if after.unit_word(&["months", "month", "mo"]) {
            Limit::per_month(0)
        } else {
            after.unit_word(&["years", "year", "yr", "y"]).then(|| Limit::per_year(0))?
        };
        *self = after;
        Some((periods, limit))
    }

    /// The length of a window, lease or block, whichever `name` says. `example` puts another in its place.
    fn span(&mut self, name: &str, example: impl Fn(Span) -> String) -> Result<Micros, Mistake> {
        let whole = self.text.number(ANY_GROUPS).unwrap_or(1);
        let fraction = self.text.fraction(whole);
        let (units, denominator) = fraction.unwrap_or((whole, 1));
        let with_length = |length: Micros| {
            let length = length.clamp(MILLISECOND, MAX_SPAN);
            example(Span(length - length % MILLISECOND))
        };
        let nearest = |unit: Micros| with_length(units.saturating_mul(unit) / denominator);
        let Some(unit) = self.unit() else {
            let meant = match { *self }.month_or_year() {
                Some((_, limit)) if limit == Limit::per_month(0) => 30 * span::DAY,
                Some(_) => 365 * span::DAY,
                None => span::MINUTE,
            };
            return Err(self.expected("a unit (ms, s, min, hour, day or week)", nearest(meant)));
        };
        if let Some(more) = std::iter::from_fn(|| self.further_span(unit)).reduce(Micros::saturating_add) {
            let sum = (units.saturating_mul(unit) / denominator).saturating_add(more);
            return Err(mistake(format!("give the {name} in one unit"), with_length(sum)));
        }
        if fraction.is_some() {
            return Err(mistake(format!("the {name} must be a whole number"), nearest(unit)));
        }
        let length = Duration::from_micros(units.saturating_mul(unit));
        span::checked(name, length).map_err(|error| mistake(error, nearest(unit)))
    }

    fn unit(&mut self) -> Option<Micros> {
        UNITS.into_iter().find(|(_, spellings)| self.unit_word(spellings)).map(|(unit, _)| unit)
    }

    /// As the `30m` of `1h30m`, in a smaller unit than the `first`.
    fn further_span(&mut self, first: Micros) -> Option<Micros> {
        let mut after = *self;
        let length = after.text.number(0)?.saturating_mul(after.unit().filter(|&unit| unit < first)?);
        *self = after;
        Some(length)
    }

    /// Takes one of `spellings`. What follows tells "m" + "sliding-log" from "ms".
    fn unit_word(&mut self, spellings: &[&str]) -> bool {
        let after = |spelling: &&str| {
            let mut after = *self;
            (after.text.word(spelling) && after.at_word_boundary()).then_some(after)
        };
        spellings.iter().find_map(after).map(|after| *self = after).is_some()
    }

    fn options(&mut self) -> Result<Limit, Mistake> {
        let mut options = Options::default();
        while !self.at_end_of_part() {
            let word = self.text.next_word();
            let is_repeat = match self.keyword() {
                Some(Keyword::Algorithm(named)) => options.algorithm.replace(named).is_some(),
                Some(Keyword::Staggered) => std::mem::replace(&mut options.is_staggered, true),
                Some(Keyword::Burst) => options.burst.replace(self.burst()?).is_some(),
                Some(Keyword::Calendar) => options.zone.replace(self.zone()).is_some(),
                Some(Keyword::From) => options.anchor.replace(self.anchor()?).is_some(),
                None if let Ok(in_zone) = self.rate.calendar(word) => {
                    return Err(mistake("a time zone goes after \"calendar\"", in_zone));
                }
                None => {
                    let names = Algorithm::ALL.map(Algorithm::name).join(", ");
                    return Err(self.expected(&format!("a comma or an algorithm ({names})"), self.rate));
                }
            };
            if is_repeat {
                return Err(mistake(format!("{word:?} is one too many for this limit"), self.rate));
            }
        }
        let is_calendar = self.rate.is_calendar() || options.zone.is_some() || options.anchor.is_some();
        if is_calendar { self.calendar_limit(&options) } else { self.window_limit(&options) }
    }

    fn window_limit(&self, options: &Options<'_>) -> Result<Limit, Mistake> {
        let limit = self.rate.with_algorithm(options.algorithm.unwrap_or_default());
        match (limit.algorithm(), options.is_staggered, options.burst) {
            (_, false, None) => Ok(limit),
            (Algorithm::FixedWindow, true, None) => Ok(limit.staggered()),
            (Algorithm::TokenBucket, false, Some(burst)) => {
                limit.with_burst(burst).map_err(|error| mistake(error, self.bucket(burst)))
            }
            (Algorithm::TokenBucket, true, _) | (_, true, None) => {
                Err(mistake("\"staggered\" goes only with fixed-window", limit.staggered()))
            }
            (_, _, Some(burst)) => Err(mistake("\"burst\" goes only with token-bucket", self.bucket(burst))),
        }
    }

    fn calendar_limit(&self, options: &Options<'_>) -> Result<Limit, Mistake> {
        let count = self.rate.count;
        let in_utc = self.rate.calendar("UTC");
        if options.anchor.is_some() && !self.rate.is_calendar() {
            let example = format!("{count}/month from {EXAMPLE_ANCHOR}");
            return Err(mistake("\"from\" goes only with month and year", example));
        }
        let in_utc = in_utc.map_err(|error| mistake(error, format!("{count}/day calendar")))?;
        let is_fixed = options.algorithm.is_none_or(|algorithm| algorithm == Algorithm::FixedWindow);
        if !is_fixed || options.is_staggered || options.burst.is_some() {
            let cause = "a calendar period has no other algorithm; for one, give the window in days";
            return Err(mistake(cause, in_utc));
        }
        let limit = in_utc.calendar(options.zone.unwrap_or("UTC"));
        let limit = limit.map_err(|error| mistake(error, in_utc.calendar("Asia/Tokyo").unwrap_or(in_utc)))?;
        Ok(options.anchor.map_or(limit, |anchor| limit.anchored(anchor.into())))
    }

    fn zone(&mut self) -> &'a str {
        if self.at_end_of_part() || { *self }.keyword().is_some() { "UTC" } else { self.text.token() }
    }

    fn anchor(&mut self) -> Result<Timestamp, Mistake> {
        let example = format!("{}/month from {EXAMPLE_ANCHOR}", self.rate.count);
        let mistake = self.expected("an RFC 3339 time, with its offset, after \"from\"", example);
        self.text.token().parse().map_err(|_| mistake)
    }

    fn bucket(&self, burst: u64) -> Limit {
        let rate = self.rate.with_count(self.rate.count.max(1));
        rate.and_then(|rate| rate.with_burst(burst.min(MAX_COUNT))).unwrap_or(self.rate)
    }

    fn burst(&mut self) -> Result<u64, Mistake> {
        let mut greedy = self.text;
        greedy.number(ANY_GROUPS);
        // In "burst 500,100/min" the comma ends the limit and does not group digits.
        let groups = if greedy.slash() { 0 } else { ANY_GROUPS };
        let burst = self.text.number(groups);
        let burst = burst.ok_or_else(|| self.expected("a number after \"burst\"", self.bucket(500)))?;
        if self.text.fraction(burst).is_some() {
            return Err(mistake("the burst must be a whole number", self.bucket(burst)));
        }
        let mut next = self.text;
        if groups == 0 && next.separator() && next.number(0).is_some() && !next.slash() {
            return Err(mistake(
                "it is unclear which comma ends the burst; put a space after it",
                self.bucket(burst),
            ));
        }
        Ok(burst)
    }

    fn keyword(&mut self) -> Option<Keyword> {
        let algorithms = Algorithm::ALL.map(|algorithm| (algorithm.name(), Keyword::Algorithm(algorithm)));
        let others = [
            ("staggered", Keyword::Staggered),
            ("burst", Keyword::Burst),
            ("calendar", Keyword::Calendar),
            ("from", Keyword::From),
        ];
        algorithms
            .into_iter()
            .chain(others)
            .find(|(name, _)| self.text.word(name))
            .map(|(_, keyword)| keyword)
    }

    fn at_word_boundary(mut self) -> bool {
        !self.text.rest.starts_with(char::is_alphabetic) || self.keyword().is_some()
    }

    /// A block may follow a limit with no comma between.
    fn at_end_of_part(mut self) -> bool {
        self.text.rest.trim_start().is_empty() || self.text.separator() || self.text.word("block")
    }

    fn expected(&self, wanted: &str, example: impl ToString) -> Mistake {
        match self.text.next_word() {
            "" => mistake(format!("expected {wanted} at the end"), example),
            found => mistake(format!("expected {wanted}, found {found:?}"), example),
        }
    }
}
