//! Cuts a connection's input into commands, each a list of words borrowed from it.
//!
//! The RESP crates read every type that a server may send, and allocate for each
//! frame. A server receives only flat lists of strings, which need neither.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
#[cfg(test)]
mod tests;

/// The most bytes in one command, framing included.
const MAX_COMMAND: usize = 64 << 10;
const MAX_WORDS: usize = 1024;
/// In a length. More are either zeros or far over the limits.
const MAX_DIGITS: usize = 9;

pub type Words<'a> = Vec<&'a [u8]>;

/// Why no command could be read. After any but `Unfinished`, the start of the next is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Unfinished,
    /// A web page can make a browser send it, with commands in the body.
    Http,
    Malformed(&'static str),
}

const TOO_LONG: Stop = Stop::Malformed("a command is at most 64 KiB");
const TOO_MANY_WORDS: Stop = Stop::Malformed("a command has at most 1024 words");
const NOT_STRINGS: Stop = Stop::Malformed("a command is an array of bulk strings");

/// Puts the words of the first command in `words`, and returns its length. It may have no words.
#[inline]
pub fn parse<'a>(input: &'a [u8], words: &mut Words<'a>) -> Result<usize, Stop> {
    words.clear();
    let within_limit = &input[..input.len().min(MAX_COMMAND)];
    let parsed = match within_limit {
        [] => Err(Stop::Unfinished),
        [b'*', ..] => array(within_limit, words),
        _ => inline(within_limit, words),
    };
    if input.len() >= MAX_COMMAND && parsed == Err(Stop::Unfinished) { Err(TOO_LONG) } else { parsed }
}

#[inline]
fn array<'a>(input: &'a [u8], words: &mut Words<'a>) -> Result<usize, Stop> {
    let (count, mut rest) = header(b'*', input)?;
    if count > MAX_WORDS {
        return Err(TOO_MANY_WORDS);
    }
    for _ in 0..count {
        let (length, body) = header(b'$', rest)?;
        let Some((word, after)) = body.split_at_checked(length) else {
            let end = input.len() - body.len() + length;
            return Err(if end > MAX_COMMAND { TOO_LONG } else { Stop::Unfinished });
        };
        rest = line_end(after)?;
        words.push(word);
    }
    Ok(input.len() - rest.len())
}

/// Reads a line such as `$12`, and returns its number and what follows.
#[inline(always)]
fn header(kind: u8, input: &[u8]) -> Result<(usize, &[u8]), Stop> {
    let digit = |byte: u8| usize::from(byte - b'0');
    match *input {
        // Nearly every length has one or two digits.
        [first, ones @ b'0'..=b'9', b'\r', b'\n', ref rest @ ..] if first == kind => Ok((digit(ones), rest)),
        [first, tens @ b'0'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ref rest @ ..] if first == kind => {
            Ok((digit(tens) * 10 + digit(ones), rest))
        }
        [first, ref rest @ ..] if first == kind => {
            let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
            match digits.len() {
                0 if !rest.is_empty() => Err(NOT_STRINGS),
                0..=MAX_DIGITS => {
                    Ok((digits.iter().fold(0, |number, &byte| number * 10 + digit(byte)), line_end(rest)?))
                }
                _ => Err(TOO_LONG),
            }
        }
        [] => Err(Stop::Unfinished),
        _ => Err(NOT_STRINGS),
    }
}

#[inline(always)]
fn line_end(input: &[u8]) -> Result<&[u8], Stop> {
    match input {
        [b'\r', b'\n', rest @ ..] => Ok(rest),
        [] | [b'\r'] => Err(Stop::Unfinished),
        _ => Err(NOT_STRINGS),
    }
}

/// A line of words, as a health check or a person with netcat sends.
fn inline<'a>(input: &'a [u8], words: &mut Words<'a>) -> Result<usize, Stop> {
    const TLS_HANDSHAKE: u8 = 0x16;
    if input[0] == TLS_HANDSHAKE {
        return Err(Stop::Malformed("this port does not speak TLS"));
    }
    let line = &input[..memchr::memchr(b'\n', input).ok_or(Stop::Unfinished)?];
    words.extend(line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).take(MAX_WORDS + 1));
    let is_plain = |word: &&[u8]| !matches!(word[0], b'"' | b'\'') && !word.iter().any(u8::is_ascii_control);
    match words[..] {
        [_, _, version] if version.starts_with(b"HTTP/") => Err(Stop::Http),
        _ if words.len() > MAX_WORDS => Err(TOO_MANY_WORDS),
        _ if words.iter().all(is_plain) => Ok(line.len() + 1),
        _ => Err(Stop::Malformed("an inline command has no quotes or control characters")),
    }
}
