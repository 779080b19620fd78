//! The folder that holds a journal's files, and the lock on it.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::appender::Appender;
use super::file::{Header, Secret};
use crate::{Error, ErrorKind};

const LOCK: &str = "lock";
/// A file is made under this name, and means nothing until it is renamed.
pub(super) const DRAFT: &str = "journal.tmp";
/// Follows on from [`MAIN`], and takes its place once it has every key.
pub(super) const NEXT: &str = "journal.next";
pub(super) const MAIN: &str = "journal";

pub(super) struct Folder {
    pub(super) path: PathBuf,
    lock: File,
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true);
    options
}

pub(super) fn cannot_write(folder: &Path, cause: io::Error) -> Error {
    let message = format!("cannot write to {}: {cause}", folder.display());
    Error::new(ErrorKind::StoreUnavailable, message).caused_by(cause)
}

impl Folder {
    /// Makes the folder if need be, and locks it.
    pub(super) fn hold(path: &Path) -> io::Result<Self> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path)?;
        let lock = private_file().create(true).open(path.join(LOCK))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another process is using it"),
            TryLockError::Error(error) => error,
        })?;
        Ok(Self { path: std::path::absolute(path)?, lock })
    }

    /// Holds the folder anew if it has been deleted.
    pub(super) fn hold_again(&mut self) -> io::Result<()> {
        if !self.path.join(LOCK).try_exists()? {
            *self = Self::hold(&self.path)?;
        }
        Ok(())
    }

    /// Fails if the journal has been deleted, which writing to it would not notice.
    pub(super) fn check(&self) -> io::Result<()> {
        fs::metadata(self.path.join(MAIN)).map(drop)
    }

    pub(super) fn open(&self, name: &str) -> io::Result<Option<File>> {
        let path = self.path.join(name);
        match private_file().open(&path) {
            // Its counts may be on a volume that is not mounted yet.
            Err(error) if error.kind() == io::ErrorKind::NotFound && path.is_symlink() => {
                Err(io::Error::new(error.kind(), format!("{name} is a link to a file that is missing")))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Makes a [`DRAFT`] with no records.
    pub(super) fn draft(&self, secret: Secret) -> io::Result<Appender> {
        self.discard_draft();
        let mut file = private_file().create_new(true).open(self.path.join(DRAFT))?;
        file.write_all(&Header::empty(secret).to_bytes())?;
        file.sync_data()?;
        Appender::new(file, Header::empty(secret))
    }

    pub(super) fn discard_draft(&self) {
        // There is usually none. If one cannot be removed, making the next will say so.
        let _ = fs::remove_file(self.path.join(DRAFT));
    }

    /// Renames a file so that a power cut cannot undo it.
    pub(super) fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))?;
        if cfg!(unix) { File::open(&self.path)?.sync_all() } else { Ok(()) }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing the file would not release the lock if a child process that is just starting has inherited it.
        let _ = self.lock.unlock();
    }
}
