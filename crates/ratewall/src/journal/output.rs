//! The bytes of a record that is being made.

/// The most that one number takes.
const LONGEST_NUMBER: usize = 10;

/// A buffer that keeps initialised room beyond its end, so that a number can be stored as a whole word.
#[derive(Default)]
pub(super) struct Output {
    buffer: Vec<u8>,
    len: usize,
}

impl Output {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.len = 0;
    }

    #[inline]
    pub(super) fn as_mut_slice(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.len]
    }

    /// Appends `bytes`, and then each of `numbers` as unsigned LEB128.
    /// Where the lengths are known, inlining unrolls the loop and the copy.
    #[inline(always)]
    pub(super) fn put(&mut self, bytes: &[u8], numbers: &[u64]) {
        let most = bytes.len() + LONGEST_NUMBER * numbers.len();
        if self.buffer.len() - self.len < most {
            self.grow(most);
        }
        let room = &mut self.buffer[self.len..][..most];
        room[..bytes.len()].copy_from_slice(bytes);
        let mut used = bytes.len();
        for &number in numbers {
            used += encode(number, room[used..].first_chunk_mut().expect("room was made for it"));
        }
        self.len += used;
    }

    #[cold]
    fn grow(&mut self, more: usize) {
        self.buffer.resize((self.len + more).next_power_of_two(), 0);
    }
}

/// Returns how many bytes the number took.
#[inline(always)]
fn encode(number: u64, room: &mut [u8; LONGEST_NUMBER]) -> usize {
    if number < 1 << 7 {
        room[0] = number as u8;
        return 1;
    } else if number >= 1 << 56 {
        return encode_huge(number, room);
    }
    // Spread the 56 bits over eight bytes, seven to each, by halving the groups three times.
    let spread = number & 0x0fff_ffff | number >> 28 << 32;
    let spread = spread & 0x0000_3fff_0000_3fff | (spread & 0x0fff_c000_0fff_c000) << 2;
    let spread = spread & 0x007f_007f_007f_007f | (spread & 0x3f80_3f80_3f80_3f80) << 1;
    // Every byte before the last has its top bit set.
    let last = spread.ilog2() / 8;
    let continued = 0x8080_8080_8080_8080 & ((1 << (8 * last)) - 1);
    room[..8].copy_from_slice(&(spread | continued).to_le_bytes());
    last as usize + 1
}

#[inline(never)]
fn encode_huge(number: u64, room: &mut [u8; LONGEST_NUMBER]) -> usize {
    integer_encoding::VarInt::encode_var(number, room)
}

#[cfg(test)]
mod tests {
    use integer_encoding::VarInt;

    use super::*;

    #[test]
    fn numbers_of_every_length_are_leb128() {
        let mut random = fastrand::Rng::with_seed(0);
        let around = |bit: u32| [(1_u64 << bit) - 1, 1 << bit, random.u64(..) >> bit];
        let numbers: Vec<u64> = (0..64).flat_map(around).chain([u64::MAX]).collect();
        let mut output = Output::default();
        numbers.iter().for_each(|&number| output.put(&[], &[number]));
        let expected: Vec<_> = numbers.iter().flat_map(|number| number.encode_var_vec()).collect();
        assert_eq!(output.as_mut_slice(), expected);
    }
}
