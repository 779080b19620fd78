//! Turns a file into pieces of text that end at a line's end, and so can be parsed apart.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use anyhow::bail;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;
use memchr::{memchr, memchr_iter, memrchr};

/// Small enough to stay in a core's cache while it is parsed.
const CHUNK_BYTES: usize = 512 << 10;
const MAX_LINE_BYTES: usize = 16 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// How many lines have a say in the format.
pub const VOTING_LINES: usize = 200;

#[derive(Clone)]
pub struct Chunk {
    pub text: Vec<u8>,
    /// Counted from 1.
    pub first_line: u64,
}

impl Chunk {
    /// The lines that are not blank, trimmed, with their numbers.
    pub fn lines(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let mut start = 0;
        let lines = memchr_iter(b'\n', &self.text).chain([self.text.len()]).map(move |end| {
            let line = &self.text[std::mem::replace(&mut start, end + 1)..end];
            // A log that was truncated under its writer starts with a run of zeros.
            line[line.iter().take_while(|&&byte| byte == 0).count()..].trim_ascii()
        });
        (self.first_line..).zip(lines).filter(|(_, line)| !line.is_empty())
    }

    /// The kind of archive or compressed file that it starts, if any.
    pub fn packing(&self) -> Option<&'static str> {
        const MAGIC: [(usize, &[u8], &str); 6] = [
            (257, b"ustar\x0000", "tar"),
            (257, b"ustar  \0", "tar"),
            (0, b"PK\x03\x04", "zip or Excel"),
            (0, b"\xfd7zXZ\0", "xz"),
            (0, b"\x28\xb5\x2f\xfd", "zstd"),
            (4, b"1AY&SY", "bzip2"),
        ];
        let is_there = |at, magic: &[u8]| self.text.get(at..at + magic.len()) == Some(magic);
        MAGIC.into_iter().find(|&(at, magic, _)| is_there(at, magic)).map(|(.., name)| name)
    }

    pub fn has_mostly(&self, is_such: impl Fn(&[u8]) -> bool) -> bool {
        2 * self.lines().filter(|(_, line)| is_such(line)).count() > self.lines().count()
    }

    /// As far as the first `lines` lines that are not blank.
    pub fn head(&self, lines: usize) -> Self {
        let last = self.lines().take(lines).last().map_or(0, |(number, _)| number - self.first_line);
        let end = memchr_iter(b'\n', &self.text).nth(last as usize).unwrap_or(self.text.len());
        Self { text: self.text[..end].into(), first_line: self.first_line }
    }

    /// Each line as `change` makes it, under the same number.
    pub fn map_lines<'a>(&'a self, change: impl Fn(&'a [u8]) -> Cow<'a, [u8]>) -> Self {
        let (mut text, mut at_line) = (Vec::with_capacity(self.text.len()), self.first_line);
        for (number, line) in self.lines() {
            text.extend((at_line..number).map(|_| b'\n'));
            text.extend_from_slice(&change(line));
            at_line = number;
        }
        Self { text, first_line: self.first_line }
    }
}

pub struct Source {
    text: Box<dyn Read + Send>,
    /// Read, but not yet handed out.
    rest: Vec<u8>,
    next_line: u64,
    pub is_finished: bool,
    /// Lines end in a bare carriage return, as in Excel's "CSV (Macintosh)".
    has_bare_returns: bool,
    /// A line break between quotes belongs to a field, as in CSV.
    pub honours_quotes: bool,
}

impl Source {
    /// Opens a file, or standard input for `-`.
    pub fn open(path: &Path, progress: &ProgressBar) -> io::Result<Self> {
        if path == "-" {
            Self::new(progress.wrap_read(io::stdin()))
        } else {
            Self::new(progress.wrap_read(File::open(path)?))
        }
    }

    pub fn new(mut bytes: impl Read + Send + 'static) -> io::Result<Self> {
        let mut magic = Vec::new();
        bytes.by_ref().take(2).read_to_end(&mut magic)?;
        let is_gzip = magic == GZIP_MAGIC;
        let bytes = Cursor::new(magic).chain(bytes);
        let bytes: Box<dyn Read + Send> =
            if is_gzip { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
        Ok(Self {
            text: Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)),
            rest: Vec::new(),
            next_line: 1,
            is_finished: false,
            has_bare_returns: false,
            honours_quotes: true,
        })
    }

    pub fn next_chunk(&mut self) -> anyhow::Result<Option<Chunk>> {
        let mut text = Vec::with_capacity(self.rest.len() + CHUNK_BYTES);
        text.append(&mut self.rest);
        let end = loop {
            if !self.is_finished {
                self.read_more(&mut text).inspect_err(|_| self.is_finished = true)?;
            }
            if self.is_finished {
                break text.len();
            } else if let Some(end) = self.last_break(&text) {
                break end + 1;
            } else if text.len() > MAX_LINE_BYTES {
                self.is_finished = true;
                bail!("line {} is longer than {} MiB", self.next_line, MAX_LINE_BYTES >> 20);
            }
        };
        self.rest.extend(text.drain(end..));
        let first_line = self.next_line;
        self.next_line += memchr_iter(b'\n', &text).count() as u64;
        Ok((!text.is_empty()).then_some(Chunk { text, first_line }))
    }

    fn read_more(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        let start = text.len();
        self.is_finished = self.text.by_ref().take(CHUNK_BYTES as u64).read_to_end(text)? < CHUNK_BYTES;
        if self.next_line == 1 && start == 0 {
            self.has_bare_returns = memchr(b'\n', text).is_none() && memchr(b'\r', text).is_some();
        }
        if self.has_bare_returns {
            text[start..].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(())
    }

    /// The last line break outside quotes or, if a stray quote leaves none, the very last.
    fn last_break(&self, text: &[u8]) -> Option<usize> {
        let last = memrchr(b'\n', text)?;
        let mut end = last;
        let mut is_quoted = self.honours_quotes && has_odd_quotes(&text[..end]);
        while is_quoted {
            let Some(earlier) = memrchr(b'\n', &text[..end]) else { return Some(last) };
            is_quoted ^= has_odd_quotes(&text[earlier..end]);
            end = earlier;
        }
        Some(end)
    }
}

pub fn has_odd_quotes(text: &[u8]) -> bool {
    memchr_iter(b'"', text).count() % 2 == 1
}
