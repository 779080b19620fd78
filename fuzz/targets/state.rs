//! A state folder's journal. Input that starts with `ratewall` is the file itself. Any other is the
//! records, set apart by [`SEPARATOR`], and is given a sound header and checksums.
//!
//! A file that is refused is left as it was. One that opens can be used, and its counts then outlast
//! a restart and a compaction.

#![no_main]

use std::path::Path;
use std::time::Duration;

use ratewall::{ErrorKind, Journal, Limit, Limiter, ManualClock};
use twox_hash::XxHash3_64;

const SEPARATOR: &[u8] = b"\n--\n";
/// With the stores' names and policies below, those of the seeds.
const KEYS: [&str; 3] = ["alice", "bob", "mallory"];

fn limiters(journal: &Journal) -> [Limiter; 3] {
    let windows = "100/min, 100/day, 100/min sliding-log, 100/min fixed-window, \
                   100/min sliding-counter, 100/hour token-bucket, 100/month, 9 concurrent";
    [
        journal.limiter("windows", windows.parse().unwrap()),
        journal.limiter("throttle", Limit::per_hour(100).bucket_across_windows().into()),
        journal.limiter("resets", "100/hour, 100/day".parse().unwrap()),
    ]
}

/// In format 1, as docs/state.md gives it.
fn file_of(mut records: &[u8]) -> Vec<u8> {
    let checksum = |bytes: &[u8]| (XxHash3_64::oneshot(bytes) as u32).to_le_bytes();
    let mut framed = Vec::new();
    while !records.is_empty() {
        let end = records.windows(SEPARATOR.len()).position(|bytes| bytes == SEPARATOR);
        let (record, rest) = records.split_at(end.unwrap_or(records.len()));
        framed.extend([&(record.len() as u32).to_le_bytes()[..], &checksum(record), record].concat());
        records = rest.strip_prefix(SEPARATOR).unwrap_or(rest);
    }
    let fixed = [&b"ratewall"[..], &1_u32.to_le_bytes(), &[7; 16]].concat();
    let length = 48 + framed.len() as u64;
    let length = (!(length ^ length >> 16 ^ length >> 32) << 48 | length).to_le_bytes();
    [&fixed[..], &checksum(&fixed), &length, &length, &framed].concat()
}

fn counts(journal: &Journal) -> Vec<(Vec<u64>, Duration)> {
    let of_key = |limiter: &Limiter, key| {
        let usage = limiter.usage(key);
        (usage.limits().iter().map(|limit| limit.used()).collect(), usage.blocked_for())
    };
    limiters(journal).iter().flat_map(|limiter| KEYS.map(|key| of_key(limiter, key))).collect()
}

fn exercise(journal: &Journal, clock: &ManualClock) {
    for limiter in limiters(journal) {
        for key in KEYS {
            if let Some(receipt) = limiter.check_n(key, 2).into_receipt() {
                limiter.refund(receipt, 1);
            }
            clock.advance(Duration::from_secs(3));
            let _ = (limiter.check(key), limiter.peek_n(key, 100), limiter.charge(key, 7));
        }
        limiter.reset(KEYS[1]);
    }
}

fn check(folder: &Path, file: &[u8]) {
    let clock = ManualClock::new();
    clock.set(Duration::from_secs(1_800_000_010));
    let open = || Journal::builder(folder).clock(clock.clone()).open();
    std::fs::write(folder.join("journal"), file).unwrap();
    let mut journal = match open() {
        Ok(journal) => journal,
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::InvalidStore, "{error}");
            return assert_eq!(std::fs::read(folder.join("journal")).unwrap(), file);
        }
    };
    exercise(&journal, &clock);
    let before = counts(&journal);
    for step in ["a restart", "a compaction"] {
        drop(journal);
        journal = open().unwrap();
        assert_eq!(counts(&journal), before, "after {step}");
        journal.compact().unwrap();
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = if input.starts_with(b"ratewall") { input.to_vec() } else { file_of(input) };
    check(tempfile::tempdir().unwrap().path(), &file);
});
