//! The public face of the journal.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::folder::{Folder, cannot_write};
use super::recovery::{Recovered, recover};
use super::stores::derive_secret;
use super::upkeep::{Shared, Upkeep};
use super::writer::Writer;
use crate::algorithm::State;
use crate::clock::Clock;
use crate::memory::{Change, DEFAULT_MAX_KEYS, Recorder};
use crate::{Error, Limiter, ManualClock, Policy};

/// A folder in which limiters keep their counts, so that a restart gives nobody a fresh quota.
///
/// Its limiters decide in memory. By the time that a call returns, what it changed would survive
/// `kill -9`, and within a second it would survive a power cut. A thread flushes and compacts the
/// files until the journal, its clones and its limiters have all been dropped.
///
/// While the disk [fails](Self::failure), a [`Limiter`] denies with [`StoreFull`](crate::Denial::StoreFull).
/// Make an [`AnyLimiter`](crate::AnyLimiter) of it to get the error, or to carry on in memory.
///
/// ```
/// use ratewall::Journal;
///
/// # let folder = tempfile::tempdir()?;
/// let limiter = Journal::open(&folder)?.limiter("logins", "1/hour".parse()?);
/// assert!(limiter.check("alice").is_allowed());
/// drop(limiter);
///
/// let limiter = Journal::open(&folder)?.limiter("logins", "1/hour".parse()?);
/// assert!(!limiter.check("alice").is_allowed());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Journal(Arc<Running>);

struct Running {
    shared: Arc<Shared>,
    upkeep: Arc<Mutex<Upkeep>>,
    thread: Option<JoinHandle<()>>,
}

impl Journal {
    /// Opens the journal in `folder`, which is made if need be.
    ///
    /// # Errors
    ///
    /// As [`JournalBuilder::open`].
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder(folder).open()
    }

    /// Starts a journal with another clock or cap on keys.
    pub fn builder(folder: impl AsRef<Path>) -> JournalBuilder {
        JournalBuilder { folder: folder.as_ref().to_owned(), max_keys: DEFAULT_MAX_KEYS, clock: None }
    }

    /// A limiter on the keys that are kept under `name`.
    ///
    /// As with [`Limiter::with_policy`], a key keeps its usage in each limit that has the algorithm
    /// and window of an earlier one. Keys under a name that nobody asks for are kept until they expire.
    pub fn limiter(&self, name: &str, policy: Policy) -> Limiter {
        let mut stores = self.0.shared.stores.lock();
        let (number, store) = stores.by_name.get(name).cloned().unwrap_or_else(|| {
            stores.drop_abandoned_if_grown();
            let (number, resets) = (stores.unused_number(), stores.dropped_resets);
            self.0.shared.writer.write(number, |record| {
                record.name(name);
                if resets > 0 {
                    record.change(&Change::Resets(resets));
                }
            });
            let store = stores.add(name, number);
            store.start_resets_at(resets);
            (number, store)
        });
        store.limiter(policy, Arc::new(StoreRecorder { journal: self.clone(), number }))
    }

    /// Why counts are not being kept, if they are not. The journal tries again twice a second,
    /// and the failure ends once it has written every key anew. Asking costs a load from memory.
    pub fn failure(&self) -> Option<Error> {
        self.0.shared.writer.failure()
    }

    /// Waits until all counts so far would survive a power cut. Dropping the journal and its limiters does too.
    ///
    /// # Errors
    ///
    /// The [`failure`](Self::failure), if there is one.
    pub fn flush(&self) -> Result<(), Error> {
        let writer = &self.0.shared.writer;
        writer.flush().unwrap_or_else(|cause| writer.fail(cause));
        self.failure().map_or(Ok(()), Err)
    }

    /// Compacts the files now, as the thread does when they have grown.
    #[doc(hidden)]
    pub fn compact(&self) -> Result<(), Error> {
        self.0.upkeep.lock().compact();
        self.failure().map_or(Ok(()), Err)
    }

    /// A secret that lasts as long as the counts, for sealing receipts.
    #[doc(hidden)]
    pub fn secret(&self) -> [u8; 16] {
        let [low, high] = derive_secret(&self.0.shared.stores.lock().secret, &["receipts"]);
        (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").field("failure", &self.failure()).finish_non_exhaustive()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.shared.is_closing.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
        // There is nobody left to tell of a failure.
        let _ = self.upkeep.lock().flush();
    }
}

struct StoreRecorder {
    journal: Journal,
    number: u64,
}

impl Recorder for StoreRecorder {
    fn record(&self, changes: &[Change<&State>]) {
        let writer = &self.journal.0.shared.writer;
        writer.write(self.number, |record| changes.iter().for_each(|change| record.change(change)));
    }

    fn has_failed(&self) -> bool {
        self.journal.0.shared.writer.has_failed()
    }

    fn failure(&self) -> Option<Error> {
        self.journal.failure()
    }
}

/// Sets up a [`Journal`].
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// let journal = ratewall::Journal::builder(&folder).max_keys(1).open()?;
/// let limiter = journal.limiter("api", "10/min".parse()?);
/// assert!(limiter.check("alice").is_allowed());
/// assert!(!limiter.check("bob").is_allowed());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct JournalBuilder {
    folder: PathBuf,
    max_keys: usize,
    clock: Option<ManualClock>,
}

impl JournalBuilder {
    /// See [`LimiterBuilder::max_keys`](crate::LimiterBuilder::max_keys). Keys in the files are restored even beyond it.
    pub fn max_keys(self, max_keys: usize) -> Self {
        Self { max_keys, ..self }
    }

    /// Reads the time from `clock` and not from the system.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Locks the folder, and reads the counts that it holds.
    ///
    /// # Errors
    ///
    /// [`StoreUnavailable`](crate::ErrorKind::StoreUnavailable) if the folder cannot be written or is
    /// in use. [`InvalidStore`](crate::ErrorKind::InvalidStore) if a file is damaged or of a newer
    /// format; the files are then left as they were.
    pub fn open(self) -> Result<Journal, Error> {
        let failed = |cause| cannot_write(&self.folder, cause);
        let folder = Folder::hold(&self.folder).map_err(failed)?;
        let clock = self.clock.map_or_else(Clock::resumable, Clock::Manual);
        let Recovered { stores, appender, is_compacting } = recover(&folder, clock, self.max_keys)?;
        let writer = Writer::new(folder.path.clone(), appender);
        let shared = Arc::new(Shared { writer, stores: Mutex::new(stores), is_closing: false.into() });
        let upkeep = Arc::new(Mutex::new(Upkeep::new(shared.clone(), folder, is_compacting)));
        let run = {
            let (shared, upkeep) = (shared.clone(), upkeep.clone());
            move || {
                while !shared.is_closing.load(Relaxed) {
                    let rest = upkeep.lock().run_once();
                    thread::park_timeout(rest);
                }
            }
        };
        let thread = thread::Builder::new().name("journal".to_owned()).spawn(run).map_err(failed)?;
        Ok(Journal(Arc::new(Running { shared, upkeep, thread: Some(thread) })))
    }
}
