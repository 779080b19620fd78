//! Appends a few numbers and the text between them to an answer.
//!
//! Growing a `Vec` for each piece, and copying each number out of `itoa`, cost more than deciding a check.

const EIGHT_DIGITS: u64 = 100_000_000;

/// Room at the end of an answer. A number takes up to 20 bytes of it.
pub struct Figures<'a> {
    room: &'a mut [u8],
    length: usize,
}

/// Appends what `write` writes, which must fit in `ROOM` bytes.
#[inline(always)]
pub fn append<const ROOM: usize>(out: &mut Vec<u8>, write: impl FnOnce(&mut Figures<'_>)) {
    let start = out.len();
    out.extend_from_slice(&[0; ROOM]);
    let mut figures = Figures { room: &mut out[start..][..ROOM], length: 0 };
    write(&mut figures);
    let end = start + figures.length;
    out.truncate(end);
}

impl Figures<'_> {
    #[inline(always)]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.put(text.as_bytes(), text.len())
    }

    #[inline(always)]
    pub fn number(&mut self, number: u64) -> &mut Self {
        if number < 10 {
            self.put(&[b'0' + number as u8], 1)
        } else if number < EIGHT_DIGITS {
            let digits = eight_digits(number);
            let leading_zeros = digits.trailing_zeros() / 8;
            let text = digits >> (8 * leading_zeros) | u64::from_le_bytes([b'0'; 8]);
            self.put(&text.to_le_bytes(), 8 - leading_zeros as usize)
        } else {
            self.length += long_number(number, &mut self.room[self.length..]);
            self
        }
    }

    /// Copies all of `bytes`, since a copy of a known length is faster, and keeps the first `kept`.
    #[inline(always)]
    fn put(&mut self, bytes: &[u8], kept: usize) -> &mut Self {
        self.room[self.length..self.length + bytes.len()].copy_from_slice(bytes);
        self.length += kept;
        self
    }
}

/// A digit in each byte, the first in the lowest. Each step divides all the lanes of the word at once:
/// two of four digits by 100, and then four of two digits by 10.
#[inline(always)]
fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = hundreds | ((fours - hundreds * 100) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((twos - tens * 10) << 8)
}

#[inline(never)]
fn long_number(number: u64, room: &mut [u8]) -> usize {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    room[..digits.len()].copy_from_slice(digits);
    digits.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_are_written_as_display_writes_them() {
        let edges = (1..20).flat_map(|power| [10_u64.pow(power) - 1, 10_u64.pow(power)]);
        let in_both_lanes = (0..10_000).flat_map(|lane| [lane, lane * 10_000 + 9_999 - lane]);
        for number in edges.chain(in_both_lanes).chain([u64::MAX]) {
            let mut out = b"a".to_vec();
            append::<22>(&mut out, |out| _ = out.text("=").number(number).text(";"));
            assert_eq!(out, format!("a={number};").as_bytes());
        }
    }
}
