//! The end of the journal, which all threads append to.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::Thread;

use super::appender::Appender;
use super::entry::Encoder;
use super::folder::cannot_write;
use crate::Error;
use crate::memory::Lock;

/// No other lock is taken while its own is held, so a caller may hold any other.
pub(super) struct Writer {
    tail: Lock<Tail>,
    /// Whether there is a `failure`, for reading without the lock.
    has_failed: AtomicBool,
    folder: PathBuf,
}

#[derive(Default)]
struct Tail {
    /// `None` from a failure until the next try. Records are then dropped.
    appender: Option<Appender>,
    encoder: Encoder,
    /// The file before this one, until its last records are flushed.
    previous: Option<Arc<File>>,
    /// Set for as long as the files lack some change.
    failure: Option<Error>,
    /// A thread to wake once the file is this long.
    alarm: Option<(u64, Thread)>,
}

impl Writer {
    pub(super) fn new(folder: PathBuf, appender: Appender) -> Self {
        let writer = Self { tail: Lock::default(), has_failed: AtomicBool::new(false), folder };
        writer.switch_to(appender);
        writer
    }

    /// Appends a record about a store, with the entries that `fill` gives it.
    #[inline]
    pub(super) fn write(&self, store: u64, fill: impl FnOnce(&mut Encoder)) {
        let tail = &mut *self.tail.lock();
        tail.encoder.begin(store);
        fill(&mut tail.encoder);
        let appended = tail.appender.as_mut().map(|appender| appender.append(tail.encoder.finish()));
        self.after_append(tail, appended);
    }

    /// Appends a large record, which the caller has encoded without holding up other threads.
    pub(super) fn append(&self, record: &[u8]) {
        let tail = &mut *self.tail.lock();
        let appended = tail.appender.as_mut().map(|appender| appender.append(record));
        self.after_append(tail, appended);
    }

    /// `appended` is the file's new length, or `None` if records are being dropped.
    #[inline]
    fn after_append(&self, tail: &mut Tail, appended: Option<io::Result<u64>>) {
        match appended {
            Some(Ok(written)) => {
                if let Some((_, thread)) = tail.alarm.take_if(|(length, _)| written > *length) {
                    thread.unpark();
                }
            }
            Some(Err(cause)) => self.fail_at(tail, cause),
            None => {}
        }
    }

    /// The file's length and how much of that is flushed, unless records are being dropped.
    pub(super) fn lengths(&self) -> Option<(u64, u64)> {
        self.tail.lock().appender.as_ref().map(|appender| (appender.written, appender.flushed))
    }

    /// Wakes this thread once the file is longer than `length`.
    pub(super) fn wake_beyond(&self, length: u64) {
        self.tail.lock().alarm = Some((length, std::thread::current()));
    }

    pub(super) fn switch_to(&self, appender: Appender) {
        let mut tail = self.tail.lock();
        let previous = tail.appender.replace(appender);
        tail.previous = previous.as_ref().map(|appender| appender.file.clone());
        // Unmapping the previous file is slow, so the lock is released first.
        drop(tail);
    }

    /// Gives up flushing the previous file, since the present one now has every key.
    pub(super) fn abandon_previous(&self) {
        let previous = self.tail.lock().previous.take();
        drop(previous);
    }

    /// Waits until all that has been written is on the disk.
    pub(super) fn flush(&self) -> io::Result<()> {
        let mut tail = self.tail.lock();
        let Some(Appender { file, written, .. }) = &tail.appender else { return Ok(()) };
        let (file, written, previous) = (file.clone(), *written, tail.previous.take());
        drop(tail);
        previous.iter().chain([&file]).try_for_each(|file| file.sync_data())?;
        let mut tail = self.tail.lock();
        if let Some(appender) = tail.appender.as_mut().filter(|appender| Arc::ptr_eq(&appender.file, &file)) {
            appender.note_flushed(written)?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.has_failed().then(|| self.tail.lock().failure.clone()).flatten()
    }

    /// Starts a failure. Records are dropped until the next [`switch_to`](Self::switch_to).
    pub(super) fn fail(&self, cause: io::Error) {
        self.fail_at(&mut self.tail.lock(), cause);
    }

    #[cold]
    fn fail_at(&self, tail: &mut Tail, cause: io::Error) {
        (tail.appender, tail.failure) = (None, Some(cannot_write(&self.folder, cause)));
        self.has_failed.store(true, Relaxed);
    }

    /// Ends a failure, unless the present file has failed too. The caller has written every key to that file.
    pub(super) fn clear_failure(&self) {
        let mut tail = self.tail.lock();
        if tail.appender.is_some() {
            tail.failure = None;
            self.has_failed.store(false, Relaxed);
        }
    }
}
