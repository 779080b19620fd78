//! Adding records to a journal file, so that each outlives the process as soon as it is added.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::file::{FLUSHED, Header, WRITTEN, checked_length};
use super::mapping::Mapping;

/// After an error it must not be used again. The file then holds at most a part of a record, beyond the
/// length in its header.
pub(super) struct Appender {
    pub(super) file: Arc<File>,
    /// Without one, a record takes two system calls.
    mapping: Option<Mapping>,
    pub(super) written: u64,
    pub(super) flushed: u64,
}

impl Appender {
    /// Goes on from the lengths in `header`, and drops whatever the file holds beyond them.
    pub(super) fn new(file: File, header: Header) -> io::Result<Self> {
        let mut appender = Self::unmapped(file, header)?;
        if Mapping::suits(&appender.file)? {
            appender.mapping = Some(Mapping::new(&appender.file, appender.written)?);
        }
        Ok(appender)
    }

    fn unmapped(file: File, Header { written, flushed, .. }: Header) -> io::Result<Self> {
        write_at(&file, WRITTEN as u64, &checked_length(written))?;
        file.set_len(written)?;
        Ok(Self { file: Arc::new(file), mapping: None, written, flushed })
    }

    /// Returns the file's new length.
    #[inline]
    pub(super) fn append(&mut self, record: &[u8]) -> io::Result<u64> {
        match &mut self.mapping {
            Some(mapping) => mapping.append(&self.file, self.written, record)?,
            None => write_at(&self.file, self.written, record)?,
        }
        self.written += record.len() as u64;
        self.set_length(WRITTEN, self.written)?;
        Ok(self.written)
    }

    pub(super) fn note_flushed(&mut self, length: u64) -> io::Result<()> {
        self.flushed = self.flushed.max(length);
        self.set_length(FLUSHED, self.flushed)
    }

    #[inline]
    fn set_length(&mut self, offset: usize, length: u64) -> io::Result<()> {
        match &mut self.mapping {
            Some(mapping) => mapping.set_in_header(offset, checked_length(length)),
            None => write_at(&self.file, offset as u64, &checked_length(length))?,
        }
        Ok(())
    }
}

#[cfg(unix)]
#[cold]
fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn write_at(mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Write::write_all(&mut file, bytes)
}

#[cfg(test)]
mod tests {
    use super::super::file::HEADER;
    use super::*;

    #[test]
    fn a_file_is_the_same_with_and_without_a_mapping() {
        let (header, records) = (Header::empty([7; 16]), [vec![1; 30], vec![2; 200_000], vec![3; 9]]);
        let written = (HEADER + records.concat().len()) as u64;
        let expected = [Header { written, flushed: 78, ..header }.to_bytes(), records.concat()].concat();
        for open in [Appender::new, Appender::unmapped] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, [header.to_bytes(), b"a torn record".into()].concat()).unwrap();
            let mut appender = open(file.reopen().unwrap(), header).unwrap();
            let lengths = records.each_ref().map(|record| appender.append(record).unwrap());
            appender.note_flushed(lengths[0]).unwrap();
            assert!(std::fs::read(&file).unwrap().starts_with(&expected));
        }
    }
}
