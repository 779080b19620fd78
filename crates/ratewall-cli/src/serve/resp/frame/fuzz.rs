//! What holds for any bytes that a client sends.

use super::{Stop, Words, parse};

/// The first command's length and words, having checked that its first `cut` bytes mean nothing else.
pub fn first_command(input: &[u8], cut: usize) -> Result<(usize, Words<'_>), Stop> {
    let read = |input| {
        let mut words = Words::new();
        parse(input, &mut words).map(|length| (length, words))
    };
    let whole = read(input);
    let part = read(&input[..cut.min(input.len())]);
    let is_too_short = !whole.as_ref().is_ok_and(|&(length, _)| length <= cut);
    assert!(part == whole || (is_too_short && part == Err(Stop::Unfinished)), "{}", input.escape_ascii());
    whole
}
