//! Writing to a journal file with no system call.
//!
//! Bytes that are copied into a shared mapping are the kernel's at once, so they outlive the process.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::atomic::{Ordering, compiler_fence};

use memmap2::{MmapMut, MmapOptions};

use super::file::HEADER;

/// A file grows by a small chunk at a time until it is large. A large chunk takes the kernel less time for each byte.
const SMALL_CHUNK: usize = 64 << 10;
const LARGE_CHUNK: usize = 256 << 10;
const LARGE_FILE: u64 = 4 << 20;

pub(super) struct Mapping {
    header: MmapMut,
    /// The file's last chunk, and how much of it holds records.
    chunk: MmapMut,
    used: usize,
}

impl Mapping {
    /// Whether space that `file` has been given can be written again without more. A file system that copies
    /// on write needs more each time, and when it is full a store into a mapping ends the process with `SIGBUS`.
    #[cfg(target_os = "linux")]
    pub(super) fn suits(file: &File) -> io::Result<bool> {
        const BTRFS: u32 = 0x9123_683e;
        const ZFS: u32 = 0x2fc1_2fc1;
        const BCACHEFS: u32 = 0xca45_1a4e;
        Ok(!matches!(rustix::fs::fstatfs(file)?.f_type as u32, BTRFS | ZFS | BCACHEFS))
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn suits(_: &File) -> io::Result<bool> {
        Ok(true)
    }

    /// For a file that ends at `end`.
    pub(super) fn new(file: &File, end: u64) -> io::Result<Self> {
        Ok(Self { header: map(file, 0, HEADER)?, chunk: grow(file, end)?, used: 0 })
    }

    /// Adds `record` after the last one, which ends at `end`.
    #[inline]
    pub(super) fn append(&mut self, file: &File, end: u64, record: &[u8]) -> io::Result<()> {
        match self.chunk.get_mut(self.used..self.used + record.len()) {
            Some(room) => {
                room.copy_from_slice(record);
                self.used += record.len();
                Ok(())
            }
            None => self.copy_across_chunks(file, end, record),
        }
    }

    #[cold]
    fn copy_across_chunks(&mut self, file: &File, end: u64, record: &[u8]) -> io::Result<()> {
        let mut copied = 0;
        while copied < record.len() {
            if self.used == self.chunk.len() {
                (self.chunk, self.used) = (grow(file, end + copied as u64)?, 0);
            }
            let length = (&mut self.chunk[self.used..]).write(&record[copied..])?;
            (self.used, copied) = (self.used + length, copied + length);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn set_in_header(&mut self, offset: usize, bytes: [u8; 8]) {
        // The process may be killed between any two instructions, so a length must be stored after its record.
        compiler_fence(Ordering::Release);
        self.header[offset..][..8].copy_from_slice(&bytes);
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
