//! The policy grammar.
//!
//! ```text
//! policy = limit { ("," | ";") limit }
//! limit  = number ("/" | "per") [number] unit { algorithm | "staggered" | "burst" number }
//! ```

use std::time::Duration;

use super::limit::UNITS;
use super::{Algorithm, Limit};
use crate::Error;
use crate::clock::Micros;

/// Several times the longest policy that the grammar can say.
const MAX_TEXT: usize = 4096;

const PLAIN: &str = "10/min";
const BUCKET: &str = "100/s token-bucket burst 500";
const STAGGERED: &str = "1000/day fixed-window staggered";

pub(super) fn limits(text: &str) -> Result<Vec<Limit>, Error> {
    if text.len() > MAX_TEXT {
        return Err(Error::policy(format!("the policy is over {MAX_TEXT} bytes long; try \"{PLAIN}\"")));
    }
    let mut parser = Parser { rest: text };
    let mut limits = Vec::new();
    loop {
        let limit = parser.limit().map_err(|Fault(cause, example)| {
            Error::policy(format!("invalid policy {text:?}: {cause}; try \"{example}\""))
        })?;
        limits.push(limit);
        if !parser.separator() {
            return Ok(limits);
        }
    }
}

/// What is wrong, and a valid policy of the kind that the writer seems to want.
struct Fault(String, &'static str);

#[derive(Clone, Copy)]
struct Parser<'a> {
    rest: &'a str,
}

#[derive(Clone, Copy)]
enum Keyword {
    Algorithm(Algorithm),
    Staggered,
    Burst,
}

impl<'a> Parser<'a> {
    fn limit(&mut self) -> Result<Limit, Fault> {
        let count = self.number(usize::MAX).ok_or_else(|| self.expected("a count", PLAIN))?;
        self.refuse_fraction("count", "3/2s")?;
        if !self.slash() {
            return Err(self.expected("\"/\" or \"per\" after the count", PLAIN));
        }
        let units = self.number(usize::MAX).unwrap_or(1);
        self.refuse_fraction("window", "10/1500ms")?;
        let window = Duration::from_micros(units.saturating_mul(self.unit()?));
        let limit = Limit::new(count, window).map_err(|error| Fault(error.to_string(), PLAIN))?;
        self.options(limit)
    }

    fn options(&mut self, limit: Limit) -> Result<Limit, Fault> {
        let (mut algorithm, mut staggered, mut burst) = (None, false, None);
        while !self.at_end_of_limit() {
            let word = self.next_word();
            let repeated = match self.keyword() {
                Some(Keyword::Algorithm(named)) => algorithm.replace(named).is_some(),
                Some(Keyword::Staggered) => std::mem::replace(&mut staggered, true),
                Some(Keyword::Burst) => burst.replace(self.burst()?).is_some(),
                None => {
                    let names = Algorithm::ALL.map(Algorithm::name).join(", ");
                    let wanted = format!("a comma or an algorithm ({names})");
                    return Err(self.expected(&wanted, "10/min, 1000/day fixed-window"));
                }
            };
            if repeated {
                return Err(Fault(format!("{word:?} is one too many for this limit"), BUCKET));
            }
        }
        let limit = limit.with_algorithm(algorithm.unwrap_or_default());
        match (limit.algorithm, staggered, burst) {
            (_, false, None) => Ok(limit),
            (Algorithm::FixedWindow, true, None) => Ok(limit.staggered()),
            (Algorithm::TokenBucket, false, Some(burst)) => {
                limit.with_burst(burst).map_err(|error| Fault(error.to_string(), BUCKET))
            }
            (Algorithm::TokenBucket, true, _) | (_, true, None) => {
                Err(Fault("\"staggered\" goes only with fixed-window".into(), STAGGERED))
            }
            (_, _, Some(_)) => Err(Fault("\"burst\" goes only with token-bucket".into(), BUCKET)),
        }
    }

    fn burst(&mut self) -> Result<u64, Fault> {
        let mut greedy = *self;
        greedy.number(usize::MAX);
        // In "burst 500,100/min" the comma ends the limit and does not group digits.
        let groups = if greedy.slash() { 0 } else { usize::MAX };
        let burst = self.number(groups).ok_or_else(|| self.expected("a number after \"burst\"", BUCKET))?;
        self.refuse_fraction("burst", BUCKET)?;
        if groups == 0 && self.separator_then_grouped_number() {
            return Err(Fault(
                "it is unclear which comma ends the burst; put a space after it".into(),
                BUCKET,
            ));
        }
        Ok(burst)
    }

    fn separator_then_grouped_number(mut self) -> bool {
        self.separator() && self.number(0).is_some() && !self.slash()
    }

    /// Digits, with up to `groups` further groups of three, as in `1,000`. Saturates.
    fn number(&mut self, groups: usize) -> Option<u64> {
        let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
        let text = self.rest.trim_start();
        let mut end = digits(text);
        if end == 0 {
            return None;
        }
        for _ in 0..groups {
            match text[end..].strip_prefix([',', '_', ' ']) {
                Some(group) if digits(group) == 3 => end += 4,
                _ => break,
            }
        }
        self.rest = &text[end..];
        let push = |number: u64, digit: u32| number.saturating_mul(10).saturating_add(digit.into());
        Some(text[..end].chars().filter_map(|c| c.to_digit(10)).fold(0, push))
    }

    fn refuse_fraction(&self, part: &str, example: &'static str) -> Result<(), Fault> {
        if self.rest.starts_with('.') {
            return Err(Fault(format!("the {part} must be a whole number"), example));
        }
        Ok(())
    }

    fn unit(&mut self) -> Result<Micros, Fault> {
        for (length, spellings) in UNITS {
            for spelling in spellings {
                let mut after = *self;
                // What follows tells "m" + "sliding-log" from "ms".
                if after.word(spelling) && after.at_word_boundary() {
                    *self = after;
                    return Ok(length);
                }
            }
        }
        if self.word("mo") {
            return Err(Fault("a month has no fixed length, so give it in days".into(), "1000/30d"));
        }
        Err(self.expected("a unit (ms, s, min, hour, day or week)", "100/15min"))
    }

    fn keyword(&mut self) -> Option<Keyword> {
        let algorithms = Algorithm::ALL.map(|algorithm| (algorithm.name(), Keyword::Algorithm(algorithm)));
        let mut keywords =
            algorithms.into_iter().chain([("staggered", Keyword::Staggered), ("burst", Keyword::Burst)]);
        keywords.find(|(name, _)| self.word(name)).map(|(_, keyword)| keyword)
    }

    /// Takes `word` in any letter case. A hyphen in it also matches an underscore, spaces or nothing.
    fn word(&mut self, word: &str) -> bool {
        let mut rest = self.rest;
        for (index, piece) in word.split('-').enumerate() {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || (index > 0 && "-_".contains(c)));
            match rest.split_at_checked(piece.len()) {
                Some((head, tail)) if head.eq_ignore_ascii_case(piece) => rest = tail,
                _ => return false,
            }
        }
        self.rest = rest;
        true
    }

    fn slash(&mut self) -> bool {
        self.word("/") || self.word("per")
    }

    fn separator(&mut self) -> bool {
        self.word(",") || self.word(";")
    }

    fn at_word_boundary(mut self) -> bool {
        !self.rest.starts_with(char::is_alphabetic) || self.keyword().is_some()
    }

    fn at_end_of_limit(mut self) -> bool {
        self.rest.trim_start().is_empty() || self.separator()
    }

    fn next_word(&self) -> &'a str {
        let word = self.rest.split_whitespace().next().unwrap_or_default();
        word.split([',', ';']).next().filter(|piece| !piece.is_empty()).unwrap_or(word)
    }

    fn expected(&self, wanted: &str, example: &'static str) -> Fault {
        match self.next_word() {
            "" => Fault(format!("expected {wanted} at the end"), example),
            found => Fault(format!("expected {wanted}, found {found:?}"), example),
        }
    }
}
