//! From a folder's files back to the stores. Nothing is written until all has been read.

use std::fs::File;
use std::io;

use foldhash::HashMap;

use super::appender::Appender;
use super::entry::{Decoder, Entry, NO_STORE};
use super::file::Header;
use super::folder::{DRAFT, Folder, MAIN, NEXT, cannot_write};
use super::reader::{self, ReadError};
use super::stores::Stores;
use crate::clock::{Clock, Micros};
use crate::memory::{Change, Restorer};
use crate::{Error, ErrorKind};

pub(super) struct Recovered {
    pub(super) stores: Stores,
    pub(super) appender: Appender,
    /// Whether the appender's file is [`NEXT`], which has yet to be given every key.
    pub(super) is_compacting: bool,
}

pub(super) fn recover(folder: &Folder, clock: Clock, max_keys: usize) -> Result<Recovered, Error> {
    let failed = |cause| cannot_write(&folder.path, cause);
    let stores = Stores::new([0; 16], clock, max_keys);
    let (main, next) = (folder.open(MAIN).map_err(failed)?, folder.open(NEXT).map_err(failed)?);
    let main = match (main, &next) {
        (Some(main), _) => main,
        (None, None) => return start_afresh(folder, stores).map_err(failed),
        (None, Some(_)) => return Err(unreadable(folder, MAIN, ReadError::Unreadable("is missing".into()))),
    };
    let mut replay =
        Replay { stores, restorers: HashMap::default(), numbers: Vec::new(), latest: 0, date_ahead: 0 };
    let mut header = replay.read(&main).map_err(|error| unreadable(folder, MAIN, error))?;
    if let Some(next) = &next {
        let secret = header.secret;
        header = replay.read(next).map_err(|error| unreadable(folder, NEXT, error))?;
        if header.secret != secret {
            return Err(unreadable(folder, NEXT, ReadError::Unreadable("is from another folder".into())));
        }
        main.sync_data().map_err(failed)?;
    }
    folder.discard_draft();
    let is_compacting = next.is_some();
    let appender = Appender::new(next.unwrap_or(main), header).map_err(failed)?;
    Ok(Recovered { stores: replay.finish(), appender, is_compacting })
}

fn start_afresh(folder: &Folder, mut stores: Stores) -> io::Result<Recovered> {
    getrandom::fill(&mut stores.secret).map_err(io::Error::other)?;
    let appender = folder.draft(stores.secret)?;
    folder.rename(DRAFT, MAIN)?;
    Ok(Recovered { stores, appender, is_compacting: false })
}

fn unreadable(folder: &Folder, name: &str, error: ReadError) -> Error {
    let file = folder.path.join(name);
    match error {
        ReadError::Io(cause) => {
            let message = format!("cannot read {}: {cause}", file.display());
            Error::new(ErrorKind::StoreUnavailable, message).caused_by(cause)
        }
        ReadError::Unreadable(problem) => Error::new(
            ErrorKind::InvalidStore,
            format!(
                "{} {problem}. It is left as it was; to start with no counts, move its folder away",
                file.display()
            ),
        ),
    }
}

struct Replay {
    stores: Stores,
    /// By the numbers of their stores.
    restorers: HashMap<u64, Restorer>,
    /// Room for the decoder, which is reused.
    numbers: Vec<u64>,
    /// The latest time that any entry shows the stores' clock to have reached.
    latest: Micros,
    date_ahead: Micros,
}

impl Replay {
    fn read(&mut self, file: &File) -> Result<Header, ReadError> {
        let header = reader::read(file, |header, record| {
            self.stores.secret = header.secret;
            self.apply(record)
        })?;
        self.stores.secret = header.secret;
        Ok(header)
    }

    fn apply(&mut self, record: &[u8]) -> Option<()> {
        let (number, mut decoder) = Decoder::new(record, &mut self.numbers)?;
        while !decoder.is_done() {
            match decoder.entry()? {
                Entry::Clock { time, date_ahead } => {
                    (self.latest, self.date_ahead) = (self.latest.max(time), date_ahead);
                }
                Entry::Name(name) => {
                    if !self.restorers.contains_key(&number) {
                        self.restorers.insert(number, self.stores.add(name, number).restorer());
                    }
                }
                Entry::Change(Change::Resets(resets)) if number == NO_STORE => {
                    self.stores.dropped_resets = resets
                }
                Entry::Change(change) => {
                    self.latest = self.latest.max(change.time());
                    // A compaction names each store and then writes all its states, so earlier changes can be skipped.
                    if let Some(restorer) = self.restorers.get_mut(&number) {
                        restorer.apply(change);
                    }
                }
            }
        }
        Some(())
    }

    fn finish(self) -> Stores {
        self.stores.clock.resume(self.latest, self.date_ahead);
        self.restorers.into_values().for_each(Restorer::finish);
        self.stores
    }
}
