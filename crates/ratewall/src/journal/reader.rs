//! Reads a file's records, and tells a torn end from damage.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use super::file::{BadHeader, FORMAT, FRAME, HEADER, Header, checksum};

/// A disk writes this much all or not at all.
const SECTOR: u64 = 512;
/// A sector that ends in this many zeros is taken to have missed a write.
const TELLING_ZEROS: usize = 8;

pub(super) enum ReadError {
    Io(io::Error),
    /// What is wrong with the file, to follow its name.
    Unreadable(String),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Hands each record to `apply`, which returns `None` if it makes no sense.
/// Returns the header, with `written` moved back to before any torn end.
pub(super) fn read(
    file: &File,
    mut apply: impl FnMut(&Header, &[u8]) -> Option<()>,
) -> Result<Header, ReadError> {
    let size = file.metadata()?.len();
    let (mut input, mut bytes) = (BufReader::with_capacity(256 << 10, file), Vec::new());
    input.by_ref().take(HEADER as u64).read_to_end(&mut bytes)?;
    let header = Header::parse(&bytes).map_err(|problem| {
        ReadError::Unreadable(match problem {
            BadHeader::Foreign => "is not a ratewall journal".to_owned(),
            BadHeader::Format(format) => {
                format!("has format {format}, and this release reads up to {FORMAT}")
            }
            BadHeader::Damaged => "has a damaged header".to_owned(),
        })
    })?;
    if size < header.flushed {
        return Err(ReadError::Unreadable(format!(
            "is cut short: it has {size} of {} bytes",
            header.flushed
        )));
    }
    let damaged = |start: u64| ReadError::Unreadable(format!("is damaged at byte {start}"));
    let (mut start, readable) = (HEADER as u64, size.min(header.written));
    while start < header.written {
        let (mut length, mut sum) = ([0; 4], [0; 4]);
        let mut end = start + FRAME as u64;
        if end <= readable {
            input.read_exact(&mut length)?;
            input.read_exact(&mut sum)?;
            end += u64::from(u32::from_le_bytes(length));
        }
        if end <= readable {
            bytes.resize(u32::from_le_bytes(length) as usize, 0);
            input.read_exact(&mut bytes)?;
        }
        if end > readable || checksum(&bytes) != sum {
            let end = end.min(header.written);
            let is_torn =
                start >= header.flushed && (end > size || missed_a_write(&mut input, start, end, readable)?);
            return if is_torn { Ok(Header { written: start, ..header }) } else { Err(damaged(start)) };
        }
        apply(&header, &bytes).ok_or_else(|| damaged(start))?;
        start = end;
    }
    Ok(header)
}

/// Whether any sector of the record from `start` to `end` ends in zeros, as one does whose last write
/// a power cut kept from the disk. Sectors reach the disk in any order, so sound ones may follow it.
fn missed_a_write(input: &mut (impl Read + Seek), start: u64, end: u64, readable: u64) -> io::Result<bool> {
    let (mut position, mut sector) = (input.seek(SeekFrom::Start(start))?, [0; SECTOR as usize]);
    while position < end {
        let sector_end = (position + 1).next_multiple_of(SECTOR).min(readable);
        let part = &mut sector[..(sector_end - position) as usize];
        input.read_exact(part)?;
        if part.iter().rev().take(TELLING_ZEROS).all(|&byte| byte == 0) {
            return Ok(true);
        }
        position = sector_end;
    }
    Ok(false)
}
