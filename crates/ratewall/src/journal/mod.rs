//! Counts that outlast the process. docs/state.md describes the files.
//!
//! The memory store reports each change while it still holds the key's lock. The `writer` encodes it as
//! an `entry`, and the `appender` adds that to the `file`, so the kernel has it before the caller has its answer.
//! The `upkeep` thread flushes the file to the disk, and now and then starts a new one, to which it
//! adds every key's whole state. At the next start, `recovery` applies the entries in order.
//!
//! The journal knows changes to states, not verbs, so a new verb needs nothing here.

mod appender;
mod entry;
mod file;
mod folder;
mod handle;
mod mapping;
mod output;
mod reader;
mod recovery;
mod stores;
mod upkeep;
mod writer;

pub use handle::{Journal, JournalBuilder};
