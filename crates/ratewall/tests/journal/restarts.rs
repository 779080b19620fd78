//! A limiter that is killed and started again decides as one that never stopped.

use std::time::{Duration, SystemTime};

use ratewall::{Decision, Denial, Journal, Limit, Limiter, ManualClock, Policy, Receipt};
use tempfile::TempDir;

use crate::{clock, folder_of, journal_file, open, policy, refund_oldest, used};

const POLICIES: [&str; 14] = [
    "10/min",
    "300/min",
    "500/hour",
    "40/2day",
    "200/min sliding-log",
    "20/min fixed-window",
    "20/min fixed-window staggered",
    "30/min sliding-counter",
    "10/min token-bucket burst 40",
    "40/hour calendar Asia/Tokyo",
    "300/month",
    "15 concurrent lease 2min",
    "5/min, block 3min",
    "8/10s, 60/5min, 4 concurrent, 500/day calendar",
];

/// Keys of several shapes, two of which have the same words.
const KEYS: [&[u8]; 5] =
    [b"", b"\0", b"alice", b"sixteen bytes ok", b"a key that is too long to be kept whole"];

/// Applies a random verb, and describes all that came of it.
fn act(random: &mut fastrand::Rng, limiter: &Limiter, receipts: &mut Vec<Receipt>) -> String {
    let (key, cost) = (random.choice(KEYS).unwrap(), random.choice([1, 1, 1, 2, 7]).unwrap());
    let figures = |decision: &Decision| format!("{:?} {:?}", decision.denial(), decision.standings());
    let verb = random.u8(..100);
    let receipt = (verb < 25 && !receipts.is_empty())
        .then(|| receipts.remove(receipts.len() - 1 - random.usize(..receipts.len().min(12))));
    match (verb, receipt) {
        (..10, Some(receipt)) => limiter.refund(receipt, cost).to_string(),
        (..18, Some(receipt)) => figures(&limiter.settle(receipt, random.bool().then_some(cost))),
        (_, Some(receipt)) => {
            limiter.renew(receipt).map(|renewed| receipts.push(renewed)).is_ok().to_string()
        }
        (25, _) => limiter.reset(key).to_string(),
        (26, _) => limiter.reset_limit(key, &limiter.policy().limits()[0]).to_string(),
        (27, _) => format!("{:?}", limiter.block(key, Duration::from_secs(5 * cost))),
        (28, _) => limiter.unblock(key).to_string(),
        (29, _) => limiter.refill(key, cost).to_string(),
        (30, _) => figures(&refund_oldest(limiter, key, cost)),
        (31..33, _) => figures(&limiter.charge(key, cost)),
        (33..38, _) => {
            let checks = Limiter::check_all(&[(limiter, &key, cost), (limiter, &7, 1), (limiter, &key, 1)]);
            checks.iter().map(figures).collect()
        }
        _ => {
            let decision = limiter.check_n(key, cost);
            let described = figures(&decision);
            receipts.extend(decision.into_receipt());
            described
        }
    }
}

#[test]
fn every_verb_on_every_kind_of_limit_outlasts_a_kill() {
    let mut policies = POLICIES.map(policy).to_vec();
    policies.push(Limit::per_minute(20).bucket_across_windows().into());
    for seed in 0..4 {
        let (clock, mut random) = (clock(), fastrand::Rng::with_seed(seed));
        let never_stopped = |policy: &Policy| Limiter::builder(policy.clone()).clock(clock.clone()).build();
        let mut cases: Vec<_> =
            policies.iter().map(|policy| (never_stopped(policy), vec![], vec![])).collect();
        let mut folder = TempDir::new().unwrap();
        for life in 0..12 {
            let journal = open(&folder, &clock);
            let limiters: Vec<_> =
                policies.iter().map(|policy| journal.limiter(&policy.to_string(), policy.clone())).collect();
            let longest_pause = random.choice([20_000, 300_000, 5_000_000]).unwrap();
            for _ in 0..random.usize(..400) {
                clock.advance(Duration::from_micros(random.u64(..longest_pause)));
                for (limiter, (model, model_receipts, receipts)) in limiters.iter().zip(&mut cases) {
                    let expected = act(&mut random.clone(), model, model_receipts);
                    assert_eq!(
                        act(&mut random, limiter, receipts),
                        expected,
                        "{limiter:?}, seed {seed}, life {life}"
                    );
                }
                if random.u16(..300) == 0 {
                    journal.compact().unwrap();
                }
            }
            let killed = folder_of(&[("journal", &journal_file(&folder))]);
            drop((journal, limiters));
            folder = killed;
            clock.advance(Duration::from_secs(random.choice([0, 0, 20, 3000]).unwrap()));
        }
    }
}

#[test]
fn usage_is_kept_for_each_window_that_new_rules_still_have_and_for_a_name_that_comes_back() {
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    assert!(
        open(&folder, &clock).limiter("api", policy("10/min, 100/hour")).check_n("alice", 7).is_allowed()
    );
    open(&folder, &clock).compact().unwrap();
    let journal = open(&folder, &clock);
    let usage = journal.limiter("api", policy("5/hour, 9/day")).usage("alice");
    assert_eq!(usage.limits().iter().map(|limit| limit.used()).collect::<Vec<_>>(), [7, 0]);
    assert_eq!(used(&journal.limiter("other", policy("10/min")), "alice"), 0);
}

#[test]
fn a_lower_cap_on_keys_forgets_none() {
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    let limiter = open(&folder, &clock).limiter("api", policy("2/min"));
    assert!((0..50).all(|key| limiter.check(key).is_allowed()));
    drop(limiter);
    let journal = Journal::builder(&folder).clock(clock).max_keys(3).open().unwrap();
    let limiter = journal.limiter("api", policy("2/min"));
    assert!((0..50).all(|key| limiter.check(key).remaining() == 0));
    assert_eq!(limiter.check(50).denial(), Some(Denial::StoreFull));
}

#[test]
fn a_block_can_be_lengthened_in_a_store_that_is_over_its_cap() {
    const HOUR: Duration = Duration::from_secs(3600);
    let (folder, clock) = (TempDir::new().unwrap(), clock());
    let limiter = open(&folder, &clock).limiter("api", policy("2/min"));
    (0..2).for_each(|key| _ = limiter.block(key, HOUR));
    drop(limiter);
    let journal = Journal::builder(&folder).clock(clock).max_keys(1).open().unwrap();
    let limiter = journal.limiter("api", policy("2/min"));
    limiter.block(0, 2 * HOUR);
    assert_eq!([0, 1].map(|key| limiter.check(key).blocked_for()), [2 * HOUR, HOUR]);
}

/// The wait after a start on the system's clock, for a key that used up `1/hour` at `charged_at`.
fn wait_after_a_charge_at(charged_at: SystemTime) -> Option<Duration> {
    let (folder, clock) = (TempDir::new().unwrap(), ManualClock::new());
    clock.set(charged_at.duration_since(SystemTime::UNIX_EPOCH).unwrap());
    assert!(open(&folder, &clock).limiter("api", policy("1/hour")).check("alice").is_allowed());
    let limiter = Journal::open(&folder).unwrap().limiter("api", policy("1/hour"));
    std::thread::sleep(Duration::from_millis(5));
    limiter.check("alice").retry_after().filter(|wait| !wait.is_zero())
}

#[test]
fn time_spent_down_counts() {
    let minutes = |count: u64| Duration::from_secs(60 * count);
    let wait = wait_after_a_charge_at(SystemTime::now() - minutes(40)).unwrap();
    assert!((minutes(15)..minutes(20)).contains(&wait), "{wait:?}");
    assert_eq!(wait_after_a_charge_at(SystemTime::now() - minutes(61)), None);
}

#[test]
fn after_the_date_is_set_back_time_goes_on_from_where_it_was() {
    let wait = wait_after_a_charge_at(SystemTime::now() + Duration::from_secs(86_400)).unwrap();
    assert!((Duration::from_secs(3300)..Duration::from_secs(3600)).contains(&wait), "{wait:?}");
}
