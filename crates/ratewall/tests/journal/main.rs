//! Counts kept on disk.

#![cfg(feature = "journal")]

mod damage;
mod format;
mod receipts;
mod restarts;
mod upkeep;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use ratewall::program::{Step, Verb};
use ratewall::{AnyLimiter, Decision, Journal, Key, Limiter, ManualClock, Policy, Receipt};
use ratewall_testkit::eventually;
use tempfile::TempDir;

/// Where the header says how much is written and how much is flushed, and where it ends.
const WRITTEN: usize = 32;
const FLUSHED: usize = 40;
const HEADER: usize = 48;

fn policy(text: &str) -> Policy {
    text.parse().unwrap()
}

/// At 2027-01-15T08:00:00Z.
fn clock() -> ManualClock {
    let clock = ManualClock::new();
    clock.set(Duration::from_secs(1_800_000_000));
    clock
}

fn open(folder: impl AsRef<Path>, clock: &ManualClock) -> Journal {
    Journal::builder(folder).clock(clock.clone()).open().unwrap()
}

fn used(limiter: &Limiter, key: impl Key) -> u64 {
    limiter.usage(key).limits()[0].used()
}

/// Refunds 1 unless `id` is spent, and says whether it was still unspent.
fn refund_one(limiter: &Limiter, receipt: [u8; 48], id: u128) -> bool {
    let step = Step::of_receipt(Receipt::from_bytes(receipt), Verb::Refund(1)).once(id);
    !AnyLimiter::from(limiter.clone()).apply(step).now().unwrap().unwrap().was_spent()
}

fn refund_oldest(limiter: &Limiter, key: impl Key, amount: u64) -> Decision {
    let limiter = AnyLimiter::from(limiter.clone());
    limiter.apply(limiter.step(&key, Verb::RefundOldest(amount))).now().unwrap().unwrap()
}

fn files(folder: impl AsRef<Path>) -> BTreeMap<String, Vec<u8>> {
    let read = |entry: std::fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap())
    };
    std::fs::read_dir(folder).unwrap().map(Result::unwrap).map(read).collect()
}

fn folder_of(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

/// The journal file as a kill would leave it now, without the zeros at its end.
fn journal_file(folder: impl AsRef<Path>) -> Vec<u8> {
    // During a compaction the latest records are in another file.
    eventually("no compaction is running", || !folder.as_ref().join("journal.next").exists());
    let mut bytes = std::fs::read(folder.as_ref().join("journal")).unwrap();
    bytes.truncate((u64::from_le_bytes(*bytes[WRITTEN..].first_chunk().unwrap()) << 16 >> 16) as usize);
    bytes
}

/// The same file, saying that this much of it has reached the disk.
fn flushed_to(length: usize, mut file: Vec<u8>) -> Vec<u8> {
    let length = length as u64;
    let check = !(length ^ length >> 16 ^ length >> 32);
    file[FLUSHED..HEADER].copy_from_slice(&(check << 48 | length).to_le_bytes());
    file
}
