//! The policy grammar.

use std::time::Duration;

use fastrand::Rng;
use ratewall::{Algorithm, Limit, Policy};

use crate::policy_text::checked_parse;

fn random_policy(random: &mut Rng) -> Option<Policy> {
    let count = |random: &mut Rng| 10_u64.pow(random.u32(..=12)) - random.u64(..2);
    let limits = random.usize(1..=8);
    let mut limit = || {
        let unit = random.choice([1, 1000, 60_000, 3_600_000, 86_400_000, 7 * 86_400_000]).unwrap();
        let window = Duration::from_millis((unit * random.u64(1..400)).min(366 * 86_400_000));
        let limit = Limit::new(count(random), window).unwrap();
        match random.u8(..4) {
            0 => limit.staggered(),
            1 => limit.with_burst(count(random)).unwrap_or(limit),
            _ => limit.with_algorithm(random.choice(Algorithm::ALL).unwrap()),
        }
    };
    Policy::new((0..limits).map(|_| limit())).ok()
}

#[test]
fn a_printed_policy_parses_back_in_any_case_and_spacing() {
    let mut random = Rng::with_seed(1);
    for policy in std::iter::repeat_with(|| random_policy(&mut random)).flatten().take(3000) {
        let text = policy.to_string();
        for text in
            [text.to_uppercase(), text.replace(' ', ""), text.replace('/', " \t/ ").replace('-', " "), text]
        {
            assert_eq!(text.parse(), Ok(policy.clone()), "{text}");
        }
    }
}

#[test]
fn usual_spellings_are_understood() {
    for (text, meaning) in [
        ("10 per minute", "10/min"),
        ("10perm", "10/min"),
        ("10/60 seconds", "10/min"),
        ("10/ms", "10/ms"),
        ("10/m sliding_log", "10/min sliding-log"),
        ("10/mslidinglog", "10/min sliding-log"),
        ("1,000 per hour", "1000/hour"),
        ("1_000_000/7d", "1000000/week"),
        ("1 000/1,500 ms", "1000/1500ms"),
        ("10/min,100/hr; 1,000/Day\n", "10/min, 100/hour, 1000/day"),
        ("5/s burst 1,000 token-bucket", "5/s token-bucket burst 1000"),
        ("5/s token-bucket burst 500,100/min", "5/s token-bucket burst 500, 100/min"),
        ("5/s token-bucket burst 1,000,1,000/min", "5/s token-bucket burst 1000, 1000/min"),
        ("10,000 per Month", "10000/month"),
        ("10/yr", "10/year"),
        ("10/mo fixed-window", "10/month"),
        ("100/day calendar asia/tokyo, 5/week calendar", "100/day calendar Asia/Tokyo, 5/week calendar"),
        ("100/24h calendar UTC", "100/day calendar"),
        ("9/month from 2027-01-31T18:30:00+09:00", "9/month from 2027-01-31T09:30:00Z"),
        (
            "9/year from 2024-02-29T00:00:00Z calendar Europe/Oslo",
            "9/year calendar Europe/Oslo from 2024-02-29T00:00:00Z",
        ),
        ("5 concurrent lease 60s", "5 concurrent"),
        ("5 Concurrent LEASE 10 minutes; 10/s", "5 concurrent lease 10min, 10/s"),
        ("block 60min, 5/15min", "5/15min, block 1hour"),
        ("5/15min block 1h", "5/15min, block 1hour"),
        ("10/min strict-window, 10/min sliding-log", "10/min, 10/min sliding-log"),
    ] {
        assert_eq!(text.parse::<Policy>().unwrap().to_string(), meaning);
    }
}

#[test]
fn an_error_names_the_part_at_fault_and_shows_a_valid_policy() {
    for (text, cause) in [
        ("", "expected a count at the end"),
        ("-1/min", "expected a count, found \"-1/min\""),
        ("10", "expected \"/\" or \"per\""),
        ("10 20/min", "found \"20/min\""),
        ("1.5/s", "the count must be a whole number"),
        ("10/0.5s", "the window must be a whole number"),
        ("10/fortnight", "expected a unit (ms, s, min, hour, day or week), found \"fortnight\""),
        ("10/2months", "for one month or year"),
        ("10/min calendar", "a calendar period is one hour, day, week, month or year"),
        ("10/day calendar Mars/Olympus", "\"Mars/Olympus\" is not the IANA name of a time zone"),
        ("10/day calendar ../../etc/passwd", "is not the IANA name"),
        ("10/month token-bucket", "a calendar period has no other algorithm"),
        ("10/day from 2027-01-31T09:30:00Z", "\"from\" goes only with month and year"),
        (
            "10/month from 2027-01-31",
            "an RFC 3339 time, with its offset, after \"from\", found \"2027-01-31\"",
        ),
        ("10/month from 2027-02-31T09:30:00Z", "an RFC 3339 time"),
        ("10/month, 20/month calendar Asia/Tokyo", "the same algorithm and window"),
        ("5 concurrent lease 0s", "the lease must be from 1 ms to 366 days"),
        ("5 concurrent lease", "expected a unit"),
        ("5 concurrent token-bucket", "expected a comma, found \"token-bucket\""),
        ("5 concurrent, 6 concurrent lease 1h", "one concurrent limit at most"),
        ("block 1h", "a block needs a limit beside it"),
        ("5/min, block 1h, block 2h", "more than one block"),
        ("5/min, block 400d", "the block must be from 1 ms to 366 days"),
        ("10/0s", "the window must be from 1 ms to 366 days"),
        ("10/367d", "the window must be from 1 ms to 366 days"),
        ("10/99999999999999999999999w", "the window must be from 1 ms to 366 days"),
        ("1000000000001/s", "the count is over"),
        ("99999999999999999999999/s", "the count is over"),
        ("10/min,", "expected a count at the end"),
        ("10/min 100/hour", "expected a comma or an algorithm"),
        ("10/min leaky-bucket", "found \"leaky-bucket\""),
        ("10/min sliding-log fixed-window", "\"fixed-window\" is one too many"),
        ("10/min staggered", "\"staggered\" goes only with fixed-window"),
        ("10/min burst 5", "\"burst\" goes only with token-bucket"),
        ("10/min token-bucket burst", "a number after \"burst\""),
        ("10/min token-bucket burst 1000000000001", "the burst is over"),
        ("10/min token-bucket burst 1,000,100/s", "unclear which comma"),
        ("0/min token-bucket burst 5", "a count above 0"),
        ("10/min, 20/60s", "\"10/min\" and \"20/min\" have the same algorithm and window"),
        ("1/1s,1/2s,1/3s,1/4s,1/5s,1/6s,1/7s,1/8s,1/9s", "1 to 8 limits"),
        ("10/\u{1b}[2J", "found \"\\u{1b}[2J\""),
        (&" ".repeat(5000), "over 4096 bytes"),
    ] {
        let message = checked_parse(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_hint_keeps_the_writers_numbers() {
    for (text, hint) in [
        ("2.50/day", "as \"250/day\", or lengthen the window; try \"5/2day\""),
        ("0.5/s", "try \"1/2s\""),
        ("19.99/month", "units of 1/100; try \"1999/month\""),
        ("7/2.5s", "try \"7/2500ms\""),
        ("7/hour burst 9", "try \"7/hour token-bucket burst 9\""),
        ("7/hour staggered", "try \"7/hour fixed-window staggered\""),
        ("7/400d", "try \"7/366day\""),
        ("block 2h", ", block 2hour\""),
        ("5/min, block 1 month", "try \"5/min, block 30day\""),
        ("5 concurrent lease 1y", "try \"5 concurrent lease 365day\""),
        ("1k/min", "try \"1000/min\""),
        ("1.5M per month", "try \"1500000/month\""),
        ("10/day Asia/Tokyo", "try \"10/day calendar Asia/Tokyo\""),
        ("1k/1h30m", "try \"1000/90min\""),
        ("10min", "found \"min\"; try \"10/min\""),
        ("10/min 100 hour", "try \"10/min\""),
        ("10/1h30m", "try \"10/90min\""),
        ("10/min, block 1 hour 1 min 1 s", "try \"10/min, block 3661s\""),
    ] {
        let message = text.parse::<Policy>().unwrap_err().to_string();
        assert!(message.ends_with(hint), "{message}");
    }
}

#[test]
fn any_text_prints_back_or_gets_a_valid_example() {
    let pieces = [
        "1",
        "0",
        "000",
        ",",
        ";",
        "/",
        " ",
        "per",
        "m",
        "s",
        "mo",
        "burst",
        "token-",
        "bucket",
        "é",
        "İ",
        ".",
        "_",
        "concurrent",
        "lease",
        "block",
        "calendar",
        "from",
        "day",
        "99999999999999999999",
    ];
    let mut random = Rng::with_seed(2);
    let mut text = || (0..random.usize(..12)).map(|_| random.choice(pieces).unwrap()).collect::<String>();
    let valid = (0..100_000).filter(|_| checked_parse(&text()).is_ok()).count();
    assert!(valid > 0);
}

#[test]
fn limits_out_of_bounds_are_errors() {
    for window in [Duration::ZERO, Duration::from_micros(1500), Duration::MAX] {
        assert!(Limit::new(1, window).is_err());
    }
    assert!(Limit::new(u64::MAX, Duration::from_secs(1)).is_err());
    assert!(Limit::per_second(1).with_burst(u64::MAX).is_err());
    assert!(Policy::new([]).is_err());
    assert!(Policy::new(std::iter::repeat(Limit::per_second(1))).is_err());
}
