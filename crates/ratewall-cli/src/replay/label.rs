//! Keys, times and figures as text. A key comes from a stranger, and must stay text wherever it is shown.

use std::fmt::Write;

use jiff::Timestamp;

use crate::rules::{KeyPart, RuleKey};
use crate::simulate::Micros;

/// The text, with `\x..` or `\u{..}` for whatever is not UTF-8 or could steer a terminal.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            let is_reordering = matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if letter.is_control() || is_reordering {
                text.extend(letter.escape_default())
            } else {
                text.push(letter)
            }
        }
        write!(text, "{}", chunk.invalid().escape_ascii()).expect("a string takes any text");
    }
    text
}

/// Empty for the key that all requests share.
pub fn key(key: &RuleKey<'_>) -> String {
    let part = |part: &KeyPart<'_>| match part {
        KeyPart::Address(address) => address.to_string(),
        KeyPart::Text(text) | KeyPart::StandIn(text) => printable(text),
    };
    key.0.iter().map(part).reduce(|parts, next| parts + " " + &next).unwrap_or_default()
}

/// Prints as ISO 8601, in UTC.
pub fn time(time: Micros) -> Timestamp {
    Timestamp::from_microsecond(time as i64).expect("only dates are read")
}

/// As in `60 s` or `15 min`.
pub fn length(micros: Micros) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s")];
    let millis = micros / 1000;
    let fits = |&(size, name): &(u64, &str)| {
        millis.is_multiple_of(size) && (millis > size || matches!(name, "s" | "h"))
    };
    let (size, name) = units.into_iter().find(fits).unwrap_or((1, "ms"));
    format!("{} {name}", millis / size)
}

/// As in `19,412`.
pub fn count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// As in `1 client` or `1,656 clients`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}
