//! Format 1 is frozen: `format-1.journal` must open whole in every release.

use std::time::Duration;

use ratewall::{Journal, Limit, Limiter, ManualClock};

use crate::{HEADER, clock, folder_of, journal_file, open, policy, refund_one, used};

const GOLDEN: &[u8] = include_bytes!("format-1.journal");
const LONG_KEY: &str = "a key that is kept as a digest";
/// Bob's, for a cost of 30.
const RECEIPT: [u8; 48] = [
    25, 31, 159, 143, 44, 119, 18, 59, 98, 111, 98, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 64, 203, 228, 40,
    23, 101, 6, 0, 30, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 13, 255, 255, 255,
];
const SPENT_ID: u128 = 1 << 90 | 5;

fn limiters(journal: &Journal) -> [Limiter; 4] {
    let windows = "100/min, 100/day, 100/min sliding-log, 100/min fixed-window, \
                   100/min sliding-counter, 100/hour token-bucket, 100/month, 9 concurrent";
    [
        journal.limiter("windows", policy(windows)),
        journal.limiter("throttle", Limit::per_hour(100).bucket_across_windows().into()),
        journal.limiter("resets", policy("100/hour, 100/day")),
        journal.limiter("receipts", policy("100/hour")),
    ]
}

/// Writes every kind of entry and state, and returns Bob's receipt.
fn history(journal: &Journal, clock: &ManualClock) -> [u8; 48] {
    let [windows, throttle, resets, receipts] = limiters(journal);
    assert!(windows.check_n(LONG_KEY, 3).is_allowed() && throttle.check_n(7, 40).is_allowed());
    clock.advance(Duration::from_secs(5));
    let receipt = windows.check_n(LONG_KEY, 4).into_receipt().unwrap();
    assert_eq!(windows.refund(windows.renew(receipt).unwrap(), 1), 1);
    windows.block("mallory", Duration::from_secs(600));
    assert!(resets.check("alice").is_allowed() && resets.reset("alice"));
    assert!(resets.check_n("alice", 2).is_allowed() && resets.reset_limit("alice", &Limit::per_hour(1)));
    let receipt = receipts.check_n("bob", 30).into_receipt().unwrap().into_bytes();
    assert!(refund_one(&receipts, receipt, SPENT_ID));
    receipt
}

/// Those of the stores. The clock's are left out, since a thread writes them when it likes.
fn records(file: &[u8]) -> Vec<&[u8]> {
    let mut rest = &file[HEADER..];
    let records =
        std::iter::from_fn(|| rest.split_off(..8 + u32::from_le_bytes(*rest.first_chunk()?) as usize));
    records.filter(|record| record[8] != 0).collect()
}

#[test]
fn the_golden_file_opens_whole() {
    let (folder, clock) = (folder_of(&[("journal", GOLDEN)]), clock());
    clock.advance(Duration::from_secs(5));
    let journal = open(&folder, &clock);
    let [windows, throttle, resets, receipts] = limiters(&journal);
    let all_used = |limiter: &Limiter, key: &str| -> Vec<_> {
        limiter.usage(key).limits().iter().map(|limit| limit.used()).collect()
    };
    assert_eq!(all_used(&windows, LONG_KEY), [6, 6, 6, 6, 6, 6, 6, 2]);
    assert_eq!(windows.check("mallory").retry_after(), Some(Duration::from_secs(600)));
    assert_eq!((used(&throttle, 7), all_used(&resets, "alice")), (40, vec![0, 2]));
    assert!(!refund_one(&receipts, RECEIPT, SPENT_ID) && refund_one(&receipts, RECEIPT, SPENT_ID + 1));
    assert_eq!(used(&receipts, "bob"), 28);
    assert_eq!(u128::from_le_bytes(journal.secret()), 0x01fd_d663_768e_75ab_4e24_1ce2_8bbf_8d95);
}

#[test]
fn the_same_steps_write_the_same_records() {
    // Without its records, the file gives its secret to a new journal.
    let empty = crate::flushed_to(HEADER, GOLDEN[..HEADER].to_vec());
    let (folder, clock) = (folder_of(&[("journal", &empty)]), clock());
    let journal = open(&folder, &clock);
    assert_eq!(history(&journal, &clock), RECEIPT);
    let file = journal_file(&folder);
    let (mut written, mut golden) = (records(&file), records(GOLDEN));
    // The last record ends in a spent id, which the golden file has as kind 10. Kind 11 adds the time of issue.
    let mut expected = golden.pop().unwrap()[8..].to_vec();
    let kind = expected.len() - 14;
    assert_eq!(std::mem::replace(&mut expected[kind], 11), 10);
    expected.extend([0xc0, 0x96, 0x93, 0xc7, 0xf2, 0xa2, 0x99, 0x3]);
    assert_eq!(written.pop().unwrap()[8..], expected);
    // The reset of one limit ends in a count of resets, which the golden file has as kind 8. Kind 9 has no key.
    let (reset, golden_reset) = (written.remove(written.len() - 2), golden.remove(golden.len() - 2));
    let [shared @ .., 9, resets] = &reset[8..] else { panic!("{reset:?}") };
    assert!(golden_reset[8..].starts_with(&[shared, &[8]].concat()) && golden_reset.ends_with(&[*resets]));
    assert_eq!(written, golden);
}
