//! A journal file's header and framing, and appending to one.
//!
//! Bytes that are copied into a shared mapping are the kernel's at once, so they outlive the process
//! without a system call. A record counts from the moment that the header's length includes it.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::{Ordering, compiler_fence};

use memmap2::{MmapMut, MmapOptions};
use twox_hash::XxHash3_64;

const MAGIC: &[u8; 8] = b"ratewall";
pub(super) const FORMAT: u32 = 1;
/// Where the header's two lengths are. They change, so each carries its own check.
const WRITTEN: usize = 32;
const FLUSHED: usize = 40;
pub(super) const HEADER: usize = 48;
/// Before each record, its length and its checksum.
pub(super) const FRAME: usize = 8;

/// A file grows by a small chunk at a time until it is large. A large chunk takes the kernel less time for each byte.
const SMALL_CHUNK: usize = 64 << 10;
const LARGE_CHUNK: usize = 256 << 10;
const LARGE_FILE: u64 = 4 << 20;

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
fn checked_length(length: u64) -> [u8; 8] {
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

pub(super) struct Appender {
    pub(super) file: Arc<File>,
    header: MmapMut,
    /// The file's last chunk, and how much of it holds records.
    chunk: MmapMut,
    used: usize,
    pub(super) written: u64,
    pub(super) flushed: u64,
}

impl Appender {
    /// Goes on from the lengths in `header`, and drops whatever the file holds beyond them.
    pub(super) fn new(file: File, Header { written, flushed, .. }: Header) -> io::Result<Self> {
        (&file).seek(SeekFrom::Start(WRITTEN as u64))?;
        (&file).write_all(&checked_length(written))?;
        file.set_len(written)?;
        let (header, chunk) = (map(&file, 0, HEADER)?, grow(&file, written)?);
        Ok(Self { file: Arc::new(file), header, chunk, used: 0, written, flushed })
    }

    /// Returns the file's new length. After an error the appender must not be used again, and
    /// the file holds at most a part of the record, beyond the length in its header.
    #[inline]
    pub(super) fn append(&mut self, record: &[u8]) -> io::Result<u64> {
        match self.chunk.get_mut(self.used..self.used + record.len()) {
            Some(room) => {
                room.copy_from_slice(record);
                self.used += record.len();
            }
            None => self.copy_across_chunks(record)?,
        }
        self.written += record.len() as u64;
        // The process may be killed between any two instructions, so the length must be stored last.
        compiler_fence(Ordering::Release);
        self.header[WRITTEN..][..8].copy_from_slice(&checked_length(self.written));
        Ok(self.written)
    }

    #[cold]
    fn copy_across_chunks(&mut self, record: &[u8]) -> io::Result<()> {
        let mut copied = 0;
        while copied < record.len() {
            if self.used == self.chunk.len() {
                (self.chunk, self.used) = (grow(&self.file, self.written + copied as u64)?, 0);
            }
            let length = (&mut self.chunk[self.used..]).write(&record[copied..])?;
            (self.used, copied) = (self.used + length, copied + length);
        }
        Ok(())
    }

    pub(super) fn note_flushed(&mut self, length: u64) {
        self.flushed = self.flushed.max(length);
        self.header[FLUSHED..][..8].copy_from_slice(&checked_length(self.flushed));
    }
}

/// Adds a chunk to a file that ends at `end`. It writes the zeros, rather than leave a hole, so that a
/// full disk is an error here and not a signal at some later store into the mapping.
fn grow(mut file: &File, end: u64) -> io::Result<MmapMut> {
    static ZEROS: [u8; LARGE_CHUNK] = [0; LARGE_CHUNK];
    let chunk = if end < LARGE_FILE { SMALL_CHUNK } else { LARGE_CHUNK };
    let length = chunk - (end % chunk as u64) as usize;
    file.seek(SeekFrom::Start(end))?;
    file.write_all(&ZEROS[..length])?;
    map(file, end, length)
}

#[expect(unsafe_code, reason = "a system call for each record would cost more than the rest of a check")]
fn map(file: &File, offset: u64, length: usize) -> io::Result<MmapMut> {
    // SAFETY: Nothing else may change or shorten the file while it is mapped. Only its owner can open it,
    // the folder's lock keeps every other journal away, and this one writes only beyond what it has mapped.
    unsafe { MmapOptions::new().offset(offset).len(length).map_mut(file) }
}
