//! Compaction, and a disk that fails.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ratewall::{AnyLimiter, Denial, ErrorKind, Limiter, OnStoreError};
use ratewall_testkit::eventually;
use tempfile::TempDir;

use crate::{HEADER, clock, files, flushed_to, folder_of, journal_file, open, policy, used};

#[test]
fn nothing_is_lost_or_doubled_by_compacting_while_keys_change_come_and_go() {
    const KEYS: u32 = 30_000;
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    let journal = open(&folder, &clock);
    let limiters = ["1000/hour", "1000/hour token-bucket"].map(|text| journal.limiter(text, policy(text)));
    assert!((0..KEYS).all(|key| limiters[0].check(key).is_allowed()));
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for seed in 0..2 {
            let (limiters, is_done, mut random) = (&limiters, &is_done, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                while !is_done.load(Relaxed) {
                    let (limiter, key) = (&limiters[random.usize(..2)], random.u32(..KEYS));
                    match (random.u8(..8), limiter.check_n(key, 2).into_receipt()) {
                        (0, _) => _ = limiter.reset(key),
                        (1, Some(receipt)) => _ = limiter.refund(receipt, 1),
                        _ => {}
                    }
                }
            });
        }
        let compacted = (0..3).try_for_each(|_| journal.compact());
        is_done.store(true, Relaxed);
        compacted.unwrap();
    });
    let usage = |limiter: &Limiter| (0..KEYS).map(|key| used(limiter, key)).collect::<Vec<_>>();
    let before = limiters.each_ref().map(usage);
    drop((journal, limiters));
    let journal = open(&folder, &clock);
    let after =
        ["1000/hour", "1000/hour token-bucket"].map(|text| usage(&journal.limiter(text, policy(text))));
    assert!(before == after);
}

#[test]
fn a_kill_at_any_byte_of_a_compaction_loses_nothing_and_the_next_start_finishes_it() {
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    let journal = open(&folder, &clock);
    let limiter = journal.limiter("api", policy("10/hour"));
    assert!((1..=3).all(|key| (0..key).all(|_| limiter.check(key).is_allowed())));
    let old = journal_file(&folder);
    journal.compact().unwrap();
    let next = flushed_to(HEADER, journal_file(&folder));
    for length in HEADER..=next.len() {
        let killed =
            folder_of(&[("journal", &old), ("journal.next", &next[..length]), ("journal.tmp", b"half")]);
        // The later starts read what the earlier ones left.
        for start in 0..if length % 40 == 0 { 3 } else { 1 } {
            let limiter = open(&killed, &clock).limiter("api", policy("10/hour"));
            assert_eq!([1, 2, 3].map(|key| used(&limiter, key)), [1, 2, 3], "cut at {length}");
            if start == 1 {
                eventually("it is compacted", || !killed.path().join("journal.next").exists());
            }
        }
    }
}

#[test]
fn a_key_that_had_expired_when_it_was_compacted_keeps_its_next_charge() {
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    let journal = open(&folder, &clock);
    let limiter = journal.limiter("api", policy("10/min"));
    assert!(limiter.check("alice").is_allowed());
    clock.advance(Duration::from_secs(60));
    journal.compact().unwrap();
    assert!(limiter.check_n("alice", 3).is_allowed());
    drop((journal, limiter));
    assert_eq!(used(&open(&folder, &clock).limiter("api", policy("10/min")), "alice"), 3);
}

#[test]
fn a_busy_file_is_compacted_by_itself_even_if_earlier_keys_were_large() {
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    let journal = open(&folder, &clock);
    let long_log = journal.limiter("long", policy("10000/hour sliding-log"));
    for _ in 0..10_000 {
        clock.advance(Duration::from_millis(1));
        assert!(long_log.check("alice").is_allowed());
    }
    journal.compact().unwrap();
    let limiter = journal.limiter("api", policy("1000000/hour"));
    // That is over 16 MiB of records.
    assert!((0..450_000).all(|check| limiter.check(check % 2000).is_allowed()));
    eventually("it is compacted", || folder.path().join("journal").metadata().unwrap().len() < 4 << 20);
    drop((journal, long_log, limiter));
    assert_eq!(used(&open(&folder, &clock).limiter("api", policy("1000000/hour")), 99), 225);
}

#[test]
fn the_files_of_a_large_state_stay_within_three_times_its_size() {
    const KEYS: u64 = 300_000;
    const BATCH: u64 = 5000;
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    let journal = open(&folder, &clock);
    // The clock stands still, so a key's checks share one entry, and the live state keeps its size.
    let limiter = journal.limiter("api", policy("100/hour"));
    let size = || folder.path().join("journal").metadata().unwrap().len();
    assert!((0..KEYS).all(|key| limiter.check(key).is_allowed()));
    journal.compact().unwrap();
    let (live, mut checks) = (size(), 0);
    let longest = loop {
        let before = size();
        assert!((checks..checks + BATCH).all(|check| limiter.check(check % KEYS).is_allowed()));
        checks += BATCH;
        // Waiting here keeps the result from depending on how soon the journal's thread gets a core.
        eventually("it is compacted", || {
            size() < live * 18 / 10 && !folder.path().join("journal.next").exists()
        });
        if size() < before {
            break before + 40 * BATCH;
        }
    };
    // The old file and the new one are both there, at their longest, just before the rename.
    assert!(live > 9 << 20 && longest + size() <= 3 * live, "{longest} + {} for {live}", size());
}

#[test]
fn expired_keys_and_abandoned_names_leave_the_files() {
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    let journal = open(&folder, &clock);
    assert!(
        (0..1000).all(|key| journal.limiter(&format!("rule {key}"), policy("1/min")).check(key).is_allowed())
    );
    clock.advance(Duration::from_secs(60));
    journal.compact().unwrap();
    assert!(journal_file(&folder).len() < 2 * HEADER);
    assert_eq!(files(&folder).into_keys().collect::<Vec<_>>(), ["journal", "lock"]);
}

#[test]
fn an_abandoned_name_that_saw_a_reset_leaves_the_files_and_its_voided_receipts_stay_void() {
    for restarts in 0..4 {
        let (folder, clock) = (TempDir::new().unwrap(), clock());
        let restart_if = |journal: ratewall::Journal, bit: u8| {
            if restarts & bit == 0 {
                return journal;
            }
            drop(journal);
            open(&folder, &clock)
        };
        let journal = open(&folder, &clock);
        let voided = {
            let limiter = journal.limiter("removed rule", policy("2/hour"));
            let receipt = limiter.check("alice").into_receipt().unwrap();
            assert!(limiter.reset("alice"));
            receipt
        };
        journal.compact().unwrap();
        assert!(!String::from_utf8_lossy(&journal_file(&folder)).contains("removed rule"));

        let journal = restart_if(journal, 1);
        let limiter = journal.limiter("removed rule", policy("2/hour"));
        let [_, fresh] = [(); 2].map(|()| limiter.check("alice").into_receipt().unwrap());
        drop(limiter);
        let limiter = restart_if(journal, 2).limiter("removed rule", policy("2/hour"));
        assert_eq!([voided, fresh].map(|receipt| limiter.refund(receipt, 1)), [0, 1]);
    }
}

#[test]
fn while_the_disk_fails_on_store_error_decides_and_afterwards_nothing_is_missing() {
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    let journal = open(&folder, &clock);
    let limiter = journal.limiter("api", policy("3/hour"));
    assert!(limiter.check("alice").is_allowed() && limiter.check("bob").is_allowed());
    let [deny, allow, local] = [OnStoreError::Deny, OnStoreError::Allow, OnStoreError::Local]
        .map(|action| AnyLimiter::from(limiter.clone()).on_store_error(action).with_policy(policy("3/hour")));

    let obstacle = folder.path().join("journal.tmp");
    std::fs::create_dir(&obstacle).unwrap();
    assert_eq!(journal.compact().unwrap_err().kind(), ErrorKind::StoreUnavailable);
    assert_eq!(limiter.check("alice").denial(), Some(Denial::StoreFull));
    assert_eq!(deny.check("alice").now().unwrap().err(), journal.failure());
    assert!(AnyLimiter::check_all(&[(&deny, &"alice", 1), (&local, &"bob", 1)]).now().unwrap().is_err());
    assert!(deny.reset("alice").now().unwrap().is_err());
    assert!(allow.check("alice").now().unwrap().unwrap().is_degraded());
    assert_eq!([used(&limiter, "alice"), used(&limiter, "bob")], [1, 1]);
    let in_memory = [(); 3].map(|()| local.check("alice").now().unwrap().unwrap());
    assert_eq!(in_memory.each_ref().map(|decision| decision.is_allowed()), [true, true, false]);
    assert!(in_memory.iter().all(|decision| decision.is_degraded()));
    assert!(local.reset("bob").now().unwrap().unwrap());

    std::fs::remove_dir(&obstacle).unwrap();
    eventually("the journal works again", || journal.failure().is_none());
    assert!(!deny.check("carol").now().unwrap().unwrap().is_degraded());
    let killed = folder_of(&[("journal", &journal_file(&folder))]);
    let limiter = open(&killed, &clock).limiter("api", policy("3/hour"));
    assert_eq!(["alice", "bob", "carol"].map(|key| used(&limiter, key)), [3, 0, 1]);
}

#[test]
#[cfg(unix)]
fn a_folder_that_is_deleted_while_in_use_is_written_again() {
    let (parent, clock) = (TempDir::new().unwrap(), clock());
    let folder = parent.path().join("state");
    let journal = open(&folder, &clock);
    assert!(journal.limiter("api", policy("3/hour")).check("alice").is_allowed());
    std::fs::rename(&folder, parent.path().join("gone")).unwrap();
    eventually("it is back", || folder.join("journal").exists());
    drop(journal);
    assert_eq!(used(&open(&folder, &clock).limiter("api", policy("3/hour")), "alice"), 1);
}
