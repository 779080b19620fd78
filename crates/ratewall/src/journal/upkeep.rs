//! The work that no check waits for: flushing, compacting, and trying again after a failure.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::entry::{Encoder, NO_STORE};
use super::file::Secret;
use super::folder::{DRAFT, Folder, MAIN, NEXT};
use super::stores::Stores;
use super::writer::Writer;
use crate::clock::{Clock, Micros};
use crate::memory::Change;

/// A power cut may lose a second. This is half of that, since the flush itself takes time.
const FLUSH_EVERY: Duration = Duration::from_millis(500);
/// How often to drop abandoned stores, and to compact a file that is smaller than [`SMALL_FILE`].
const TIDY_EVERY: Duration = Duration::from_secs(10);
/// A file is compacted at 1.7 times the live state. With the next file beside it, that is under three times.
const TENTHS_OF_LIVE: u64 = 17;
/// A smaller file waits for [`TIDY_EVERY`], or a few busy keys would be compacted hundreds of times a second.
const SMALL_FILE: u64 = 16 << 20;
/// Less than this is never worth a compaction.
const TINY_FILE: u64 = 32 << 10;
/// A compaction encodes about this many bytes each time that it locks a shard.
const BATCH: usize = 8 << 10;
/// What a key with one request takes in the file.
const NEW_ITEM_BYTES: u64 = 36;

/// What the last compaction wrote.
#[derive(Clone, Copy, Default)]
struct Measured {
    items: u64,
    bytes: u64,
}

impl Measured {
    /// The length at which to compact the file, now that the stores hold `items`.
    fn longest_file(self, items: u64) -> u64 {
        let live = match items.checked_sub(self.items) {
            // New keys are small, however long the logs of the old ones are.
            Some(added) => self.bytes + added * NEW_ITEM_BYTES,
            None => self.bytes / self.items * items,
        };
        live * TENTHS_OF_LIVE / 10
    }
}

/// What the upkeep shares with the limiters.
pub(super) struct Shared {
    pub(super) writer: Writer,
    pub(super) stores: Mutex<Stores>,
    pub(super) is_closing: AtomicBool,
}

pub(super) struct Upkeep {
    shared: Arc<Shared>,
    folder: Folder,
    secret: Secret,
    clock: Clock,
    /// Whether records go to [`NEXT`].
    is_compacting: bool,
    measured: Measured,
    /// How far the system's date was ahead of the clock, in the last record that said so.
    date_ahead: Micros,
    flushed_at: Instant,
    tidied_at: Instant,
}

impl Upkeep {
    pub(super) fn new(shared: Arc<Shared>, folder: Folder, is_compacting: bool) -> Self {
        let (secret, clock) = {
            let stores = shared.stores.lock();
            (stores.secret, stores.clock.clone())
        };
        Self {
            date_ahead: clock.date_ahead(),
            measured: Measured::default(),
            flushed_at: Instant::now(),
            tidied_at: Instant::now(),
            shared,
            folder,
            secret,
            clock,
            is_compacting,
        }
    }

    /// Does what is due, and returns how long the thread may then be parked.
    pub(super) fn run_once(&mut self) -> Duration {
        if self.is_compaction_due() {
            self.compact();
        } else if let Err(cause) = self.flush_if_due() {
            self.shared.writer.fail(cause);
        }
        if self.shared.writer.has_failed() {
            return FLUSH_EVERY;
        }
        FLUSH_EVERY.saturating_sub(self.flushed_at.elapsed())
    }

    fn is_compaction_due(&mut self) -> bool {
        let Some((written, flushed)) = self.shared.writer.lengths().filter(|_| !self.is_compacting) else {
            return true;
        };
        let tidies = self.tidied_at.elapsed() >= TIDY_EVERY;
        if tidies {
            self.shared.stores.lock().drop_abandoned();
            self.tidied_at = Instant::now();
        } else if written == flushed {
            self.shared.writer.wake_beyond(written + TINY_FILE);
            return false;
        }
        let longest = self.measured.longest_file(self.shared.stores.lock().item_count());
        self.shared.writer.wake_beyond(longest.max(SMALL_FILE));
        written > longest.max(if tidies { TINY_FILE } else { SMALL_FILE })
    }

    fn flush_if_due(&mut self) -> io::Result<()> {
        if self.flushed_at.elapsed() < FLUSH_EVERY {
            return Ok(());
        }
        let is_dirty = self.shared.writer.lengths().is_some_and(|(written, flushed)| written > flushed);
        if is_dirty || self.clock.date_ahead() != self.date_ahead {
            self.flush()?;
        } else {
            self.flushed_at = Instant::now();
        }
        if self.shared.writer.has_failed() { Ok(()) } else { self.folder.check() }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        (self.flushed_at, self.date_ahead) = (Instant::now(), self.clock.date_ahead());
        self.shared.writer.write(NO_STORE, |record| record.clock(self.clock.now(), self.date_ahead));
        self.shared.writer.flush()
    }

    /// Replaces the files by one that has each key once. If that works it ends any failure, and if not it starts one.
    pub(super) fn compact(&mut self) {
        if let Err(cause) = self.try_compact() {
            self.shared.writer.fail(cause);
        }
        self.folder.discard_draft();
    }

    fn try_compact(&mut self) -> io::Result<()> {
        // After a failure nobody relies on the new file until it is whole, so until then it stays a draft.
        let is_draft = self.shared.writer.has_failed();
        if is_draft {
            self.folder.hold_again()?;
            self.shared.writer.switch_to(self.folder.draft(self.secret)?);
        } else if !self.is_compacting {
            let appender = self.folder.draft(self.secret)?;
            self.folder.rename(DRAFT, NEXT)?;
            self.shared.writer.switch_to(appender);
        }
        self.is_compacting = true;
        if !self.write_stores()? {
            return Ok(());
        }
        self.shared.writer.abandon_previous();
        self.flush()?;
        if self.shared.writer.lengths().is_none() {
            return Ok(());
        }
        if is_draft {
            // This replaces any `NEXT` from before the failure, which a start would read after the new `MAIN`.
            self.folder.rename(DRAFT, NEXT)?;
        }
        self.folder.rename(NEXT, MAIN)?;
        self.is_compacting = false;
        self.shared.writer.clear_failure();
        Ok(())
    }

    /// Appends all that the stores hold. Returns `false` if the file fails or the journal closes first.
    fn write_stores(&mut self) -> io::Result<bool> {
        let (shared, mut record, mut bytes) = (self.shared.clone(), Encoder::default(), 0);
        let (stores, items) = {
            let mut stores = shared.stores.lock();
            stores.drop_abandoned();
            if let resets @ 1.. = stores.dropped_resets {
                shared.writer.write(NO_STORE, |record| record.change(&Change::Resets(resets)));
            }
            (stores.by_name.clone(), stores.item_count())
        };
        for (name, (number, store)) in stores {
            shared.writer.write(number, |record| {
                record.name(&name);
                bytes += record.len();
            });
            let mut export = store.export();
            while !export.is_done() {
                export.next_batch(|changes| {
                    record.begin(number);
                    let empty = record.len();
                    while let Some(change) = (record.len() < BATCH).then(|| changes.next()).flatten() {
                        record.change(&change);
                    }
                    if record.len() > empty {
                        shared.writer.append(record.finish());
                        bytes += record.len();
                    }
                });
                self.flush_if_due()?;
                if shared.is_closing.load(Relaxed) || shared.writer.lengths().is_none() {
                    return Ok(false);
                }
            }
        }
        self.measured = Measured { items, bytes: bytes as u64 };
        shared.writer.wake_beyond(self.measured.longest_file(items).max(SMALL_FILE));
        Ok(true)
    }
}
