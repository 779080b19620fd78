//! Receipts and their spent ids, across restarts.

use std::time::Duration;

use ratewall::Limiter;
use tempfile::TempDir;

use crate::{clock, journal_file, open, policy, refund_oldest, refund_one, used};

const HOUR: Duration = Duration::from_secs(3600);
/// The store keeps ids in pages of this many, and this many pages.
const PAGE_IDS: u128 = 1024;
const MAX_PAGES: u128 = 100_000;

fn receipt(limiter: &Limiter, cost: u64) -> [u8; 48] {
    limiter.check_n("alice", cost).into_receipt().unwrap().into_bytes()
}

#[test]
fn a_spent_id_stays_spent_and_its_neighbour_stays_good() {
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    let start = || {
        let journal = open(&folder, &clock);
        (journal.limiter("api", policy("100/hour")), journal)
    };
    let receipt = receipt(&start().0, 50);
    let ids = [0, 1, 64, 5000, u128::MAX];
    for (index, &id) in ids.iter().enumerate() {
        let (limiter, journal) = start();
        assert!(ids[..index].iter().all(|&earlier| !refund_one(&limiter, receipt, earlier)));
        assert!(refund_one(&limiter, receipt, id));
        assert_eq!(used(&limiter, "alice"), 49 - index as u64);
        if index % 2 == 1 {
            journal.compact().unwrap();
        }
    }
}

#[test]
fn past_the_cap_on_spent_ids_the_oldest_receipts_count_as_spent_once_they_are_an_hour_old() {
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    let journal = open(&folder, &clock);
    let monthly = journal.limiter("api", policy("1000/month"));
    let spend = |receipt, pages: std::ops::Range<u128>| {
        assert!(pages.into_iter().all(|page| refund_one(&monthly, receipt, page * PAGE_IDS)));
    };
    let old = receipt(&monthly, 1);
    spend(old, 0..10_000);
    clock.advance(Duration::from_secs(1));
    let newer = receipt(&monthly, 1);
    spend(newer, 10_000..10_000 + MAX_PAGES);
    monthly.drop_expired();
    assert!(refund_one(&monthly, old, 1), "it is under an hour old");
    journal.compact().unwrap();
    let size_over_the_cap = journal_file(&folder).len();

    clock.advance(2 * HOUR);
    let check = |monthly: &Limiter, unspent: u128| {
        assert!(!refund_one(monthly, old, 0) && !refund_one(monthly, old, unspent));
        let kept = 10_000 * PAGE_IDS;
        assert!(!refund_one(monthly, newer, kept) && refund_one(monthly, newer, kept + unspent));
        // A new receipt is good even though it expires before those that were dropped.
        let hourly = monthly.with_policy(policy("10/hour"));
        assert!(refund_one(&hourly, receipt(&hourly, 1), kept + PAGE_IDS + unspent));
    };
    journal.compact().unwrap();
    assert!(journal_file(&folder).len() < size_over_the_cap * 92 / 100);
    check(&monthly, 2);
    drop((journal, monthly));
    check(&open(&folder, &clock).limiter("api", policy("1000/month")), 3);
}

#[test]
fn a_receipt_stays_good_after_a_refund_of_the_oldest_usage_whatever_other_keys_are_reset() {
    // The second policy has the long form of a log.
    for (text, window) in [("10/min", HOUR / 60), ("10/2hour", 2 * HOUR)] {
        let (folder, clock) = (TempDir::new().unwrap(), clock());
        let limiter = open(&folder, &clock).limiter("api", policy(text));
        assert!(limiter.check("alice").is_allowed());
        clock.advance(window * 3 / 4);
        let receipt = receipt(&limiter, 1);
        clock.advance(window / 2);
        // This leaves only a charge that has expired, but the key must outlast its receipt.
        assert_eq!(refund_oldest(&limiter, "alice", 1).given_back(), 1);
        assert!(!limiter.reset("bob"));
        drop(limiter);

        let limiter = open(&folder, &clock).limiter("api", policy(text));
        assert!(!(0..2000).any(|key| limiter.reset(key)));
        assert!(limiter.check_n("alice", 3).is_allowed() && refund_one(&limiter, receipt, 0));
        assert_eq!(used(&limiter, "alice"), 2, "{text}");
    }
}
