//! Splits lines of text by a pattern in the syntax of nginx's `log_format`.
//!
//! A variable takes everything up to the text that follows it in the pattern.

use memchr::{memchr, memchr_iter, memchr2};
use smallvec::SmallVec;

use super::fields::{DATE, FORWARDED, Fields, PEER, Row, TIME, Uses};
use super::log_format::{Pattern, Variable};

/// Variables whose values hold spaces, and how many.
const SPACES_WITHIN: [(&str, usize); 2] = [("time_local", 1), ("request", 2)];

/// A pattern, made ready to find the fields that one run needs.
pub struct Matcher {
    opening: Box<[u8]>,
    /// As far as the last that is needed.
    steps: Vec<Step>,
    /// How many steps a line must have. It may be cut short after them.
    required: usize,
}

struct Step {
    uses: Uses,
    ending: Box<[u8]>,
    reach: Reach,
    is_address: bool,
}

/// Which occurrence of its ending ends a value.
enum Reach {
    /// The first, after the value's own quotes if it has them.
    First,
    /// The first space that follows no comma, as in a list of addresses.
    PastList,
    /// The first that no backslash escapes.
    ClosingQuote,
    /// The last before the next value's ending: a user's name may hold `[`, and an address `:`.
    LastBefore(Box<[u8]>),
    /// The first after this many spaces.
    PastSpaces(usize),
    /// The first after a date and its time of day, which may have a space between them.
    PastClock,
    /// There is no ending, and the next value is a path.
    Slash,
    LineEnd,
}

impl Matcher {
    pub fn new(pattern: &Pattern, fields: &Fields) -> Self {
        let Pattern { opening, variables } = pattern;
        let step = |(place, Variable { name, ending }): (usize, &Variable)| {
            let before = place.checked_sub(1).map_or(opening, |before| &variables[before].ending);
            let next_ending = variables.get(place + 1).map(|next| next.ending.as_str());
            let (uses, spaces) = (fields.uses(name), SPACES_WITHIN.iter().find(|known| known.0 == name));
            let is_for = |role| uses.iter().any(|used| used.role == role);
            let is_address = is_for(PEER);
            let is_list = is_address || name.starts_with("upstream_") || is_for(FORWARDED);
            let reach = match (ending.as_str(), next_ending, spaces) {
                ("", None, _) => Reach::LineEnd,
                ("", ..) => Reach::Slash,
                _ if before.ends_with('"') && ending.starts_with('"') => Reach::ClosingQuote,
                (":", Some(next), _) if is_address && !next.is_empty() => {
                    Reach::LastBefore(next.as_bytes().into())
                }
                (_, Some(next), _) if ending.ends_with('[') && next.starts_with(']') => {
                    Reach::LastBefore(next.as_bytes().into())
                }
                (" ", _, Some(&(_, spaces))) => Reach::PastSpaces(spaces),
                (" ", ..) if is_list => Reach::PastList,
                _ if ending.starts_with(' ') && is_for(TIME) && !is_for(DATE) => Reach::PastClock,
                _ => Reach::First,
            };
            Step { uses, ending: ending.as_bytes().into(), reach, is_address }
        };
        let mut steps: Vec<_> = variables.iter().enumerate().map(step).collect();
        let names: Vec<_> = variables.iter().map(|variable| variable.name.clone()).collect();
        // A line that has the time and the client, but no request, is some other message.
        let before_request = names.iter().position(|name| name == "request").unwrap_or(0);
        let required =
            fields.time_and_address(&names).map(|place| place + 1).fold(before_request, usize::max);
        let used = steps.iter().rposition(|step| !step.uses.is_empty()).map_or(0, |last| last + 1);
        steps.truncate(used.max(required));
        Self { opening: opening.as_bytes().into(), steps, required }
    }

    /// Fills `row` if the line fits.
    pub fn split(&self, line: &[u8], row: &mut Row) -> bool {
        let Some(mut rest) = line.get(self.opening.len()..).filter(|_| agrees(line, &self.opening)) else {
            return false;
        };
        let mut values = SmallVec::<[_; 8]>::new();
        for (place, step) in self.steps.iter().enumerate() {
            let end = step.end_in(rest);
            let (value, after) = rest.split_at(end.unwrap_or(rest.len()));
            // Only the last required value can go without its ending, and only a separator.
            let is_cut_short = || place + 1 < self.required || !step.ending.trim_ascii().is_empty();
            if (end.is_none() && place < self.required && is_cut_short())
                || (step.is_address && has_several_words(value))
            {
                return false;
            }
            if !step.uses.is_empty() {
                values.push((&step.uses, unquoted(value)));
            }
            match (end, after.get(step.ending.len()..)) {
                (Some(_), Some(after)) => rest = after,
                _ if place + 1 < self.required => return false,
                _ => break,
            }
        }
        values.into_iter().for_each(|(uses, value)| row.set(uses, value));
        true
    }
}

impl Step {
    /// Where the value at the start of `text` ends.
    #[inline]
    fn end_in(&self, text: &[u8]) -> Option<usize> {
        match &self.reach {
            Reach::First | Reach::PastClock => {
                let from = match text {
                    [b'"', quoted @ ..] if self.ending[0] != b'"' => {
                        find_unescaped(quoted, b"\"").map_or(0, |end| end + 2)
                    }
                    _ if matches!(self.reach, Reach::PastClock) => start_of_clock(text).unwrap_or(0),
                    _ => 0,
                };
                Some(from + find(&text[from..], &self.ending)?)
            }
            Reach::PastList if !text.starts_with(b"\"") => {
                memchr_iter(b' ', text).find(|&space| !text[..space].ends_with(b","))
            }
            Reach::PastList => Some(find_unescaped(&text[1..], b"\" ")? + 2),
            Reach::ClosingQuote => find_unescaped(text, &self.ending),
            Reach::LastBefore(next_ending) => find_last(text, &self.ending, next_ending),
            Reach::PastSpaces(spaces) => memchr_iter(b' ', text).nth(*spaces),
            Reach::Slash => memchr(b'/', text),
            Reach::LineEnd => Some(text.len()),
        }
    }
}

/// Where the time of day starts in text such as `2024-01-31 12:00:00`.
fn start_of_clock(text: &[u8]) -> Option<usize> {
    let (date, rest) = text.split_at(text.iter().position(|byte| matches!(byte, b' ' | b':'))?);
    let is_date = date.iter().filter(|byte| matches!(byte, b'-' | b'/' | b'.')).count() == 2;
    let is_clock = matches!(rest, [b' ', b'0'..=b'2', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9', ..]);
    (is_date && is_clock).then_some(date.len() + 1)
}

/// Faster than `starts_with` for the few bytes of an opening or an ending.
#[inline]
fn agrees(text: &[u8], ending: &[u8]) -> bool {
    text.iter().zip(ending).all(|(one, other)| one == other)
}

#[inline]
fn find(text: &[u8], ending: &[u8]) -> Option<usize> {
    let is_at = |at: usize| text.len() - at >= ending.len() && agrees(&text[at..], ending);
    // Many values are a dash or a few digits, which end before a vector search could start.
    let near = text.len().min(4);
    (0..near)
        .find(|&at| is_at(at))
        .or_else(|| memchr_iter(ending[0], &text[near..]).map(|at| near + at).find(|&at| is_at(at)))
}

fn find_last(text: &[u8], ending: &[u8], next_ending: &[u8]) -> Option<usize> {
    let mut end = find(text, ending)?;
    let text = &text[..end + find(&text[end..], next_ending).unwrap_or(ending.len())];
    while let Some(further) = text.get(end + 1..).and_then(|rest| find(rest, ending)) {
        end += 1 + further;
    }
    Some(end)
}

/// `ending` starts with a quote. The line may end within it.
fn find_unescaped(text: &[u8], ending: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        match text[at] {
            b'\\' => at += 2,
            _ if agrees(&text[at..], ending) => return Some(at),
            _ => at += 1,
        }
    }
}

/// A list of addresses is one word.
fn has_several_words(text: &[u8]) -> bool {
    text.contains(&b' ') && text.array_windows().any(|&[before, byte]| byte == b' ' && before != b',')
}

fn unquoted(value: &[u8]) -> &[u8] {
    value.strip_prefix(b"\"").map_or(value, |rest| rest.strip_suffix(b"\"").unwrap_or(rest))
}
