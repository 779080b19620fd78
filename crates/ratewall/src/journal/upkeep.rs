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

/// Half of what a power cut may lose, since a flush takes time too.
const FLUSH_EVERY: Duration = Duration::from_millis(500);
/// How often to drop abandoned stores, and to compact a file that is smaller than [`SMALL_FILE`].
const TIDY_EVERY: Duration = Duration::from_secs(10);
/// A file is compacted at this many tenths of the live state. The next file then adds a little over ten more.
const TENTHS_OF_LIVE: u64 = 17;
/// Without this floor, a few busy keys would be compacted hundreds of times a second.
const SMALL_FILE: u64 = 16 << 20;
/// Less than this is never worth a compaction.
const TINY_FILE: u64 = 32 << 10;
/// A shard stays locked while about this much of it is encoded.
const BATCH: usize = 8 << 10;
/// Until a compaction has measured it: that of a key with one request.
const USUAL_ITEM_BYTES: f64 = 36.0;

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
    item_bytes: f64,
    /// As last written.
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
            item_bytes: USUAL_ITEM_BYTES,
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
        let longest = self.longest_file(self.shared.stores.lock().item_count());
        self.shared.writer.wake_beyond(longest.max(SMALL_FILE));
        written > longest.max(if tidies { TINY_FILE } else { SMALL_FILE })
    }

    fn longest_file(&self, items: u64) -> u64 {
        (items as f64 * self.item_bytes) as u64 * TENTHS_OF_LIVE / 10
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

    /// Replaces the files by one that has each key once, which also ends a failure. An error starts one.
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
            // By way of `NEXT`, since one that was left from before would be read after the new `MAIN`.
            self.folder.rename(DRAFT, NEXT)?;
        }
        self.folder.rename(NEXT, MAIN)?;
        self.is_compacting = false;
        self.shared.writer.clear_failure();
        Ok(())
    }

    /// Appends all that the stores hold, unless the file fails or the journal closes first. Says whether it did.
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
        self.item_bytes = if items == 0 { USUAL_ITEM_BYTES } else { bytes as f64 / items as f64 };
        shared.writer.wake_beyond(self.longest_file(items).max(SMALL_FILE));
        Ok(true)
    }
}
