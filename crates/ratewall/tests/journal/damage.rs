//! Files that are torn, damaged, newer or in use.

use ratewall::{ErrorKind, Journal};
use tempfile::TempDir;

use crate::{HEADER, clock, files, flushed_to, folder_of, journal_file, open, policy, used};

/// A file in which alice has made `checks`, and its length after each of them.
fn history(checks: usize) -> (Vec<u8>, Vec<usize>) {
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    let limiter = open(&folder, &clock).limiter("api", policy("100/hour"));
    let check = |_| {
        let before = journal_file(&folder).len();
        assert!(limiter.check("sixteen bytes ok").is_allowed());
        // The journal's own thread may have added a record on either side, which begins with store 0.
        let file = journal_file(&folder);
        let end_of = |start: usize| start + 8 + usize::from(file[start]);
        end_of(
            std::iter::successors(Some(before), |&start| Some(end_of(start)))
                .find(|&start| file[start + 8] != 0)
                .unwrap(),
        )
    };
    let ends = (0..checks).map(check).collect();
    (journal_file(&folder), ends)
}

fn checks_in(folder: &TempDir) -> usize {
    used(&open(folder, &clock()).limiter("api", policy("100/hour")), "sixteen bytes ok") as usize
}

/// The message with which the start is refused, having checked that no file was changed.
fn refusal(contents: &[(&str, &[u8])]) -> String {
    let folder = folder_of(&[contents, &[("lock", b"")]].concat());
    let before = files(&folder);
    let error = Journal::open(&folder).expect_err("the start should be refused");
    assert_eq!(error.kind(), ErrorKind::InvalidStore, "{error}");
    assert!(error.to_string().contains(folder.path().to_str().unwrap()), "{error}");
    assert_eq!(files(&folder), before);
    error.to_string()
}

#[test]
fn an_unflushed_end_that_is_cut_at_any_byte_keeps_each_whole_record() {
    let (file, ends) = history(5);
    let file = flushed_to(HEADER, file);
    for length in HEADER..=file.len() {
        let whole = ends.iter().filter(|&&end| end <= length).count();
        assert_eq!(checks_in(&folder_of(&[("journal", &file[..length])])), whole, "cut at {length}");
    }
}

#[test]
fn flushed_records_that_are_cut_at_any_byte_stop_the_start() {
    let (file, _) = history(5);
    let file = flushed_to(file.len(), file);
    for length in 0..file.len() {
        let message = refusal(&[("journal", &file[..length])]);
        assert!(message.contains(if length < HEADER { "damaged header" } else { "cut short" }), "{message}");
    }
}

#[test]
fn any_flipped_bit_stops_the_start_whether_or_not_it_had_been_flushed() {
    let (file, _) = history(4);
    for flushed in [HEADER, file.len()] {
        for bit in 0..8 * file.len() {
            let mut file = flushed_to(flushed, file.clone());
            file[bit / 8] ^= 1 << (bit % 8);
            refusal(&[("journal", &file)]);
        }
    }
}

#[test]
fn a_record_that_the_kill_interrupted_is_dropped_and_written_over() {
    let (mut file, _) = history(3);
    file.extend([0xab; 20]);
    let folder = folder_of(&[("journal", &file)]);
    assert!(
        open(&folder, &clock()).limiter("api", policy("100/hour")).check("sixteen bytes ok").is_allowed()
    );
    assert_eq!(checks_in(&folder), 4);
}

#[test]
fn a_sector_that_a_power_cut_kept_from_the_disk_ends_the_file_unless_it_had_been_flushed() {
    let (file, ends) = history(60);
    for zeros in [1024..1536, ends[30]..ends[30].next_multiple_of(512)] {
        let mut file = file.clone();
        file[zeros.clone()].fill(0);
        let folder = folder_of(&[("journal", &flushed_to(ends[9], file.clone()))]);
        let whole = ends.iter().filter(|&&end| end <= zeros.start).count();
        assert_eq!([checks_in(&folder), checks_in(&folder)], [whole; 2]);
        assert!(refusal(&[("journal", &flushed_to(file.len(), file))]).contains("is damaged at byte"));
    }
}

#[test]
fn a_newer_format_a_foreign_file_or_a_missing_one_stops_the_start() {
    let (file, _) = history(1);
    let mut newer = file.clone();
    newer[8] = 2;
    assert!(refusal(&[("journal", &newer)]).contains("has format 2, and this release reads up to 1"));
    assert!(refusal(&[("journal", b"Dear diary, today I")]).contains("is not a ratewall journal"));
    assert!(refusal(&[("journal.next", &file)]).contains("journal is missing"));
    assert!(refusal(&[("journal", &file), ("journal.next", &history(1).0)]).contains("from another folder"));
}

#[test]
fn a_folder_is_held_until_the_last_limiter_is_dropped() {
    let folder = TempDir::new().unwrap();
    let limiter = Journal::open(&folder).unwrap().limiter("api", policy("1/s"));
    let error = Journal::open(&folder).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StoreUnavailable);
    assert!(error.to_string().contains("another process is using it"), "{error}");
    drop(limiter);
    assert!(Journal::open(&folder).is_ok());
}

#[test]
#[cfg(unix)]
fn only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("state");
    Journal::open(&folder).unwrap().compact().unwrap();
    let mode = |name: &str| folder.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(""), mode("journal"), mode("lock")], [0o700, 0o600, 0o600]);
}

#[test]
#[cfg(unix)]
fn a_link_to_a_missing_journal_is_not_taken_for_an_empty_folder() {
    let folder = tempfile::TempDir::new().unwrap();
    let journal = folder.path().join("journal");
    std::os::unix::fs::symlink("elsewhere/journal", &journal).unwrap();
    let error = ratewall::Journal::open(&folder).unwrap_err().to_string();
    assert!(error.ends_with("journal is a link to a file that is missing"), "{error}");
    assert!(journal.is_symlink());
}

#[test]
fn a_store_number_that_leaves_none_for_the_next_stops_the_start() {
    let name = [&[0xff; 9][..], &[1, 2, 1, b'P']].concat();
    let checksum = twox_hash::XxHash3_64::oneshot(&name) as u32;
    let record = [&(name.len() as u32).to_le_bytes()[..], &checksum.to_le_bytes(), &name].concat();
    let file = [&history(0).0[..HEADER], &record].concat();
    let mut file = flushed_to(file.len(), file);
    file.copy_within(40..48, 32);
    assert!(refusal(&[("journal", &file)]).contains("damaged"));
}
