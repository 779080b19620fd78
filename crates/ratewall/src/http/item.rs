//! One limit's item in the `RateLimit` field, such as `"api";r=9;t=60`.

const ROOM: usize = 80;

/// It is written from its end, so that no digit has to be counted or moved.
pub(super) struct Item {
    bytes: [u8; ROOM],
    start: usize,
}

impl Item {
    /// The longest name that is sure to fit before the parameters.
    #[cfg_attr(not(any(feature = "tower", feature = "actix")), expect(dead_code))]
    pub(super) const LONGEST_NAME: usize = ROOM - 2 * ";r=18446744073709551615".len();

    /// What follows the name. A `t` of 0 is left out.
    #[inline(always)]
    pub(super) fn parameters(remaining: u64, t: u64) -> Self {
        let mut item = Self { bytes: [0; ROOM], start: ROOM };
        if t > 0 {
            item.prepend_number(t);
            item.prepend(b";t=");
        }
        item.prepend_number(remaining);
        item.prepend(b";r=");
        item
    }

    #[inline]
    fn prepend_number(&mut self, mut number: u64) {
        loop {
            self.prepend(&[b'0' + (number % 10) as u8]);
            number /= 10;
            if number == 0 {
                return;
            }
        }
    }

    #[inline]
    pub(super) fn prepend(&mut self, text: &[u8]) {
        let end = self.start;
        self.start -= text.len();
        self.bytes[self.start..end].copy_from_slice(text);
    }

    #[inline]
    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}
