//! A journal file's header and framing. A record counts from the moment that the header's length includes it.

use twox_hash::XxHash3_64;

const MAGIC: &[u8; 8] = b"ratewall";
pub(super) const FORMAT: u32 = 1;
/// Where the header's two lengths are. They change, so each carries its own check.
pub(super) const WRITTEN: usize = 32;
pub(super) const FLUSHED: usize = 40;
pub(super) const HEADER: usize = 48;
/// Before each record, its length and its checksum.
pub(super) const FRAME: usize = 8;

/// Keys the digests of long keys and the scopes of receipts, so it is the same in all of a folder's files.
pub(super) type Secret = [u8; 16];

#[inline]
pub(super) fn checksum(bytes: &[u8]) -> [u8; 4] {
    (XxHash3_64::oneshot(bytes) as u32).to_le_bytes()
}

/// Fills in the frame that `record` starts with.
#[inline]
pub(super) fn seal(record: &mut [u8]) {
    let (frame, contents) = record.split_at_mut(FRAME);
    frame[..4].copy_from_slice(&(contents.len() as u32).to_le_bytes());
    frame[4..].copy_from_slice(&checksum(contents));
}

/// A length in 48 bits and its check in 16. One instruction stores both, so a kill cannot part them.
#[inline]
pub(super) fn checked_length(length: u64) -> [u8; 8] {
    (!(length ^ length >> 16 ^ length >> 32) << 48 | length).to_le_bytes()
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) secret: Secret,
    /// Where the last whole record ends.
    pub(super) written: u64,
    /// How much is known to have reached the disk. A power cut can tear only what comes after.
    pub(super) flushed: u64,
}

pub(super) enum BadHeader {
    Foreign,
    Format(u32),
    Damaged,
}

impl Header {
    pub(super) fn empty(secret: Secret) -> Self {
        Self { secret, written: HEADER as u64, flushed: HEADER as u64 }
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        let fixed = [&MAGIC[..], &FORMAT.to_le_bytes(), &self.secret].concat();
        [&fixed[..], &checksum(&fixed), &checked_length(self.written), &checked_length(self.flushed)].concat()
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, BadHeader> {
        let (magic, rest) = bytes.split_first_chunk().ok_or(BadHeader::Damaged)?;
        let (&format, rest) = rest.split_first_chunk().ok_or(BadHeader::Damaged)?;
        if magic != MAGIC {
            return Err(BadHeader::Foreign);
        } else if format != FORMAT.to_le_bytes() {
            return Err(BadHeader::Format(u32::from_le_bytes(format)));
        }
        let length = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?) << 16 >> 16);
        let read = || {
            Some(Self { secret: *rest.first_chunk()?, written: length(WRITTEN)?, flushed: length(FLUSHED)? })
        };
        let is_sound = |header: &Self| {
            header.to_bytes() == bytes && (HEADER as u64..=header.written).contains(&header.flushed)
        };
        read().filter(is_sound).ok_or(BadHeader::Damaged)
    }
}
