//! The many ways that logs write a time. One with no zone is in UTC.

use itertools::iproduct;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::number::Decimal;
use super::problem::Problem;
use crate::replay::args::{Args, TimeUnit};
use crate::simulate::Micros;

const MINUTE: Micros = 60_000_000;
const LOG_FORMAT: &str = "%d/%b/%Y:%H:%M:%S%.f %z";
/// Dates with one reading.
const DATES: [&str; 7] =
    ["%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%b %d, %Y", "%Y/%m/%d", "%Y-%m-%d"];
/// The day first, and the month first.
const DATES_EITHER_WAY: [[&str; 2]; 2] = [["%d/%m/%Y", "%m/%d/%Y"], ["%d-%m-%Y", "%m-%d-%Y"]];
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
/// What may come between a date and its time of day.
const SEPARATORS: [&str; 4] = [" ", "T", ":", ","];
const OFFSETS: [&str; 2] = ["%z", "%:z"];
const UTC_NAMES: [&str; 4] = ["", "Z", "UTC", "GMT"];
/// The year 5138 in seconds, and 1973 in milliseconds.
const TOO_LARGE_FOR_SECONDS: u64 = 100_000_000_000;

#[derive(Default)]
pub struct TimeParser<'a> {
    unit: Option<TimeUnit>,
    format: Option<&'a str>,
    /// That of the last date that was read, which a busy log repeats.
    minute: Option<Minute>,
    /// A date and a time of day, put together.
    joined: Vec<u8>,
}

/// The text on either side of the seconds in a date, and when its minute starts.
struct Minute {
    before: Vec<u8>,
    after: Vec<u8>,
    start: Micros,
}

impl Minute {
    /// `text` was read as `time`.
    fn of(text: &[u8], time: Micros) -> Option<Self> {
        let is_seconds = |window: &[u8; 6]| matches!(window, [b':', _, _, b':', b'0'..=b'5', b'0'..=b'9']);
        let (before, seconds) = text.split_at(text.array_windows().rposition(is_seconds)? + 4);
        let (within, after) = split_seconds(seconds)?;
        (time % MINUTE == within).then(|| Self {
            before: before.into(),
            after: after.into(),
            start: time - within,
        })
    }

    #[inline]
    fn time_of(&self, text: &[u8]) -> Option<Micros> {
        let (within, after) = split_seconds(text.strip_prefix(self.before.as_slice())?)?;
        after.iter().eq(&self.after).then_some(self.start + within)
    }
}

/// Reads `07` or `07.25`, and gives what follows.
#[inline]
fn split_seconds(text: &[u8]) -> Option<(Micros, &[u8])> {
    let [tens @ b'0'..=b'5', ones @ b'0'..=b'9', rest @ ..] = text else { return None };
    let whole = Micros::from((tens - b'0') * 10 + (ones - b'0')) * 1_000_000;
    let [b'.', fraction @ ..] = rest else { return Some((whole, rest)) };
    let (digits, rest) = fraction.split_at(fraction.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let places = digits.iter().zip([100_000, 10_000, 1000, 100, 10, 1]);
    let part: Micros = places.map(|(digit, worth)| Micros::from(digit - b'0') * worth).sum();
    (1..=9).contains(&digits.len()).then_some((whole + part, rest))
}

impl<'a> TimeParser<'a> {
    pub fn new(args: &'a Args) -> Self {
        Self { unit: args.time_unit, format: args.time_format.as_deref(), ..Self::default() }
    }

    /// `date` is put before a `time` that is only a time of day.
    #[inline]
    pub fn parse_with_date(&mut self, time: &[u8], date: Option<&[u8]>) -> Result<Micros, Problem> {
        let (Some(date), [_, b':', ..] | [_, _, b':', ..]) = (date, time) else { return self.parse(time) };
        let mut joined = std::mem::take(&mut self.joined);
        joined.clear();
        [date, b" ", time].into_iter().for_each(|part| joined.extend_from_slice(part));
        let time = self.parse(&joined);
        self.joined = joined;
        time
    }

    #[inline]
    pub fn parse(&mut self, text: &[u8]) -> Result<Micros, Problem> {
        match self.minute.as_ref().and_then(|minute| minute.time_of(text)) {
            Some(time) => Ok(time),
            None => self.parse_anew(text),
        }
    }

    /// Whether `text` is a time, even one with two readings.
    pub fn is_time(&mut self, text: &[u8]) -> bool {
        !matches!(self.parse(text), Err(Problem::Unreadable(_)))
    }

    fn parse_anew(&mut self, text: &[u8]) -> Result<Micros, Problem> {
        let time = match (self.format, Decimal::parse(text)) {
            (Some(format), _) => {
                by_format(format, text).ok_or(Problem::Unreadable("the time does not fit --time-format"))?
            }
            (None, Some(number)) => match self.compact_date(text) {
                Some(time) => time,
                None => return self.since_epoch(number).ok_or(Problem::Unreadable("the time is too large")),
            },
            (None, None) => parse_date(text)?,
        };
        let too_early = "the time is before 1970; a year of two digits needs --time-format with %y";
        let time = time.as_microsecond().try_into().map_err(|_| Problem::Unreadable(too_early))?;
        // A format of the user's may put anything after two colons.
        if self.format.is_none_or(|format| format.contains("%M:%S") || format.contains("%T")) {
            self.minute = Minute::of(text, time);
        }
        Ok(time)
    }

    /// As in `20240131120000` or `202401311200`, which as milliseconds would be in 2611 and 1976.
    fn compact_date(&self, text: &[u8]) -> Option<Timestamp> {
        let is_plausible = self.unit.is_none() && matches!(text.len(), 12 | 14) && text.starts_with(b"20");
        let format = if text.len() == 12 { "%Y%m%d%H%M" } else { "%Y%m%d%H%M%S" };
        is_plausible.then(|| by_format(format, text)).flatten()
    }

    fn since_epoch(&self, number: Decimal) -> Option<Micros> {
        let in_unit = |unit: TimeUnit| number.scaled(unit as i32);
        match self.unit {
            Some(unit) => in_unit(unit).filter(|&time| time <= Timestamp::MAX.as_microsecond() as Micros),
            None => [TimeUnit::S, TimeUnit::Ms, TimeUnit::Us, TimeUnit::Ns]
                .into_iter()
                .find_map(|unit| in_unit(unit).filter(|&time| time < TOO_LARGE_FOR_SECONDS * 1_000_000)),
        }
    }
}

fn parse_date(text: &[u8]) -> Result<Timestamp, Problem> {
    let usual = if text.get(2) == Some(&b'/') { by_format(LOG_FORMAT, text) } else { iso_8601(text) };
    if let Some(time) = usual {
        return Ok(time);
    }
    for [day_first, month_first] in DATES_EITHER_WAY {
        match (by_date_format(day_first, text), by_date_format(month_first, text)) {
            (Some(one), Some(other)) if one != other => {
                let rest = format_after(day_first, text);
                return Err(Problem::Ambiguous(format!(
                    "the date {:?} is ambiguous; give --time-format \"{day_first}{rest}\" if the day comes \
                     first, or --time-format \"{month_first}{rest}\" if the month does",
                    String::from_utf8_lossy(text)
                )));
            }
            (Some(time), _) | (_, Some(time)) => return Ok(time),
            (None, None) => {}
        }
    }
    let time = DATES.into_iter().find_map(|format| by_date_format(format, text));
    time.ok_or(Problem::Unreadable("the time is not ISO 8601, a log's date or a number; see --time-format"))
}

/// The format of what follows the date in `text`.
fn format_after(date_format: &str, text: &[u8]) -> String {
    let (gaps, zones) = (["", " "], UTC_NAMES.into_iter().chain(OFFSETS));
    let mut formats =
        iproduct!(SEPARATORS, gaps, CLOCKS, gaps, zones).map(|parts| <[_; 5]>::from(parts).concat());
    formats.find(|rest| by_format(&format!("{date_format}{rest}"), text).is_some()).unwrap_or_default()
}

fn iso_8601(text: &[u8]) -> Option<Timestamp> {
    let pieces = Pieces::parse(text).ok()?;
    in_zone(pieces.date().to_datetime(pieces.time().unwrap_or(Time::MIN)), pieces.to_numeric_offset())
}

fn by_format(format: &str, text: &[u8]) -> Option<Timestamp> {
    let parts = BrokenDownTime::parse(format, text).ok()?;
    parts.timestamp().or_else(|| in_zone(parts.to_datetime().ok()?, parts.offset()))
}

/// A date in `format`, then perhaps a time of day, then perhaps a zone.
fn by_date_format(format: &str, text: &[u8]) -> Option<Timestamp> {
    let (parts, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
    let date: Date = parts.to_date().ok()?;
    let (time, zone) = match &text[length..] {
        [] => (Time::MIN, &[][..]),
        rest => {
            let rest =
                SEPARATORS.into_iter().find_map(|separator| rest.strip_prefix(separator.as_bytes()))?;
            let rest = rest.trim_ascii_start();
            CLOCKS.into_iter().find_map(|clock| {
                let (parts, length) = BrokenDownTime::parse_prefix(clock, rest).ok()?;
                Some((parts.to_time().ok()?, rest[length..].trim_ascii()))
            })?
        }
    };
    let offset = if UTC_NAMES.iter().any(|name| name.as_bytes() == zone) {
        Offset::UTC
    } else {
        OFFSETS.into_iter().find_map(|format| BrokenDownTime::parse(format, zone).ok()?.offset())?
    };
    in_zone(date.to_datetime(time), Some(offset))
}

fn in_zone(time: DateTime, offset: Option<Offset>) -> Option<Timestamp> {
    offset.unwrap_or(Offset::UTC).to_timestamp(time).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: Micros = 1_700_136_000_000_000;

    fn parse(text: &str) -> Result<Micros, Problem> {
        TimeParser::default().parse(text.as_bytes())
    }

    #[test]
    fn every_spelling_of_a_time_agrees() {
        let spellings = "2023-11-16T12:00:00Z|2023-11-16 12:00:00|2023-11-16T17:30:00+05:30|2023-11-16T13:00:00+0100|\
            2023-11-16 13:00:00 +0100|2023-11-16 12:00:00 UTC|16/Nov/2023:08:00:00 -0400|16/Nov/2023:12:00:00|\
            2023/11/16 12:00|16.11.2023 12:00:00|16/11/2023 12:00|11/16/2023 12:00:00 PM|16 Nov 2023 12:00:00|\
            20231116120000|202311161200|1700136000|1700136000000|1700136000000000|1700136000000000999|1.700136e9|1700136000,000";
        for text in spellings.split('|') {
            assert_eq!(parse(text), Ok(NOON), "{text}");
        }
    }

    #[test]
    fn a_time_is_read_alike_whatever_came_before_it() {
        let starts = ["2023-11-16T12:00:", "2023-11-16T12:01:", "16/Nov/2023:12:00:", "11/16/2023 1:00:"];
        let seconds = ["00", "07.25", "59.1234567", "60", "07,5", "07.", "7", "07.1234567890"];
        let ends = ["", "Z", "+05:30", "+05:30:07", " +0100", " PM"];
        let (mut random, mut parser) = (fastrand::Rng::with_seed(1), TimeParser::default());
        for _ in 0..5000 {
            let text = [&starts[..], &seconds, &ends].map(|parts| *random.choice(parts).unwrap()).concat();
            assert_eq!(parser.parse(text.as_bytes()), parse(&text), "{text}");
        }
    }

    #[test]
    fn microseconds_are_exact() {
        for text in ["1700136000.123457", "1700136000123.457", "2023-11-16 12:00:00.1234579"] {
            assert_eq!(parse(text), Ok(NOON + 123_457), "{text}");
        }
    }

    #[test]
    fn a_unit_or_a_format_settles_what_is_otherwise_guessed_or_refused() {
        assert_eq!(parse("1500"), Ok(1_500_000_000));
        assert_eq!(
            TimeParser { unit: Some(TimeUnit::Ms), ..TimeParser::default() }.parse(b"1500"),
            Ok(1_500_000)
        );
        assert!(
            matches!(parse("01/02/2024 10:00"), Err(Problem::Ambiguous(why)) if why.contains("01/02/2024"))
        );
        let day_first =
            TimeParser { format: Some("%d/%m/%Y %H:%M"), ..TimeParser::default() }.parse(b"01/02/2024 10:00");
        assert_eq!(day_first, parse("2024-02-01T10:00Z"));
    }

    #[test]
    fn both_formats_that_an_ambiguous_date_is_offered_read_it() {
        for text in ["01/02/2024", "01/02/2024 0:00", "01-02-2024T01:00:00.0+01:00", "1/2/2024, 12:00:00 AM"]
        {
            let Err(Problem::Ambiguous(why)) = parse(text) else { panic!("{text}") };
            let read =
                |format| TimeParser { format: Some(format), ..TimeParser::default() }.parse(text.as_bytes());
            let times: Vec<_> = why.split('"').skip(3).step_by(2).map(read).collect();
            assert_eq!(times, ["2024-02-01", "2024-01-02"].map(parse), "{why}");
        }
    }

    #[test]
    fn what_is_no_time_is_unreadable() {
        for text in [
            "",
            "-1",
            "soon",
            "1e40",
            "1969-12-31T00:00:00Z",
            "2023-02-30",
            "2023-11-16 12:00:00 PST",
            "12:00",
        ] {
            assert!(matches!(parse(text), Err(Problem::Unreadable(_))), "{text}");
        }
    }
}
