use std::time::{Duration, SystemTime};

use http::HeaderMap;
use ratewall::http::{Quota, Report, XRateLimit};
use ratewall::{Limiter, ManualClock};
use serde_json::{Value, json};

use crate::{limiter, limiter_on};

/// Checks named limiters together, and gives the header lines and the problem.
/// The lines must be the same in a buffer and in a `HeaderMap`.
fn report(limiters: &[(&str, &Limiter)], cost: u64, style: Option<XRateLimit>) -> (Vec<String>, Value) {
    let quotas: Vec<_> = limiters.iter().map(|(name, limiter)| Quota::new(name, limiter.policy())).collect();
    let checks: Vec<_> = limiters.iter().map(|&(_, limiter)| (limiter, &"alice" as _, cost)).collect();
    let decisions = Limiter::check_all(&checks);
    let report = Report::new(quotas.iter().zip(decisions.iter())).x_ratelimit(style);

    let (mut head, mut headers, mut problem) = (Vec::new(), HeaderMap::new(), Vec::new());
    report.write_fields(&mut head);
    report.append_fields(&mut headers);
    report.write_problem(&mut problem);
    let lines: Vec<_> =
        headers.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())).collect();
    assert_eq!(str::from_utf8(&head).unwrap().split_terminator("\r\n").collect::<Vec<_>>(), lines);
    (lines, serde_json::from_slice(&problem).unwrap())
}

fn lines(limiter: &Limiter, cost: u64) -> Vec<String> {
    report(&[("api", limiter)], cost, None).0
}

#[test]
fn every_limit_of_every_policy_is_listed() {
    let (user, site) = (limiter("10/s, 100/min"), limiter("1000/day"));
    assert_eq!(
        report(&[("user", &user), ("site", &site)], 2, None).0,
        [
            r#"ratelimit-policy: "user:1";q=10;w=1, "user:2";q=100;w=60, "site";q=1000;w=86400"#,
            r#"ratelimit: "user:1";r=8;t=1, "user:2";r=98;t=60, "site";r=998;t=86400"#,
        ]
    );
}

#[test]
fn no_decisions_make_no_fields() {
    assert!(report(&[], 1, Some(XRateLimit::SecondsFromNow)).0.is_empty());
}

#[test]
fn a_denial_names_the_limits_without_room_and_waits_for_the_longest() {
    let (user, site) = (limiter("1/s, 100/hour"), limiter("1/min"));
    let both = [("user", &user), ("site", &site)];
    report(&both, 1, None);
    let (lines, problem) = report(&both, 1, None);
    assert_eq!(lines[1..], [r#"ratelimit: "user:1";r=0;t=1, "site";r=0;t=60"#, "retry-after: 60"]);
    assert_eq!(
        problem,
        json!({
            "type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
            "title": "Too Many Requests",
            "status": 429,
            "violated-policies": ["user:1", "site"],
        })
    );
}

#[test]
fn waits_round_up() {
    for (policy, expected) in [("1/200ms", 1), ("1/s", 1), ("1/1200ms", 2)] {
        let limiter = limiter(policy);
        lines(&limiter, 1);
        assert_eq!(lines(&limiter, 1)[2], format!("retry-after: {expected}"), "{policy}");
    }
}

#[test]
fn retry_after_is_never_earlier_than_any_t_and_is_long_enough() {
    let mut random = fastrand::Rng::with_seed(4);
    for algorithm in ratewall::Algorithm::ALL {
        let clock = ManualClock::new();
        let limiter = limiter_on(&clock, &format!("5/3s {algorithm}, 40/min {algorithm}"));
        let mut denials = 0;
        for _ in 0..500 {
            clock.advance(Duration::from_millis(random.u64(..900)));
            let cost = random.u64(1..=5);
            let [_, ratelimit, retry_after] = &lines(&limiter, cost)[..] else { continue };
            let wait: u64 = retry_after.strip_prefix("retry-after: ").unwrap().parse().unwrap();
            for item in ratelimit.split(", ") {
                assert!(
                    item.split_once(";t=").unwrap().1.parse::<u64>().unwrap() <= wait,
                    "{ratelimit} {wait}"
                );
            }
            clock.advance(Duration::from_secs(wait));
            assert!(limiter.check_n("alice", cost).is_allowed(), "{algorithm}");
            denials += 1;
        }
        assert!(denials > 50, "{algorithm}");
    }
}

#[test]
fn a_cost_that_never_fits_is_promised_no_time() {
    assert_eq!(
        lines(&limiter("0/min"), 1),
        [r#"ratelimit-policy: "api";q=0;w=60"#, r#"ratelimit: "api";r=0"#]
    );
    assert_eq!(lines(&limiter("3/min"), 4)[1..], [r#"ratelimit: "api";r=3"#]);
}

#[test]
fn the_policy_never_misstates_a_rate() {
    assert_eq!(lines(&limiter("10/100ms"), 1)[0], r#"ratelimit-policy: "api";q=10"#);
    assert_eq!(
        lines(&limiter("100/s token-bucket burst 500"), 1),
        [r#"ratelimit-policy: "api";q=100;w=1;ratewall-burst=500"#, r#"ratelimit: "api";r=499;t=1"#]
    );
}

#[test]
fn a_concurrent_limit_has_its_own_unit_and_no_window() {
    let limiter = limiter("10/min, 1 concurrent");
    assert_eq!(
        lines(&limiter, 1),
        [
            r#"ratelimit-policy: "api:1";q=10;w=60, "api:2";q=1;qu="concurrent-requests""#,
            r#"ratelimit: "api:1";r=9;t=60, "api:2";r=0"#
        ]
    );
    assert_eq!(lines(&limiter, 1)[1..], [r#"ratelimit: "api:2";r=0"#, "retry-after: 1"]);
    limiter.block("alice", Duration::from_secs(30));
    assert_eq!(
        lines(&limiter, 1)[1..],
        [r#"ratelimit: "api:1";r=0;t=30, "api:2";r=0;t=30"#, "retry-after: 30"]
    );
}

#[test]
fn a_calendar_limit_counts_down_to_its_turn() {
    let clock = ManualClock::new();
    let limiter = limiter_on(&clock, "10/day calendar Asia/Tokyo, 100/month");
    // The last day of February 1970, at 09:00 in Tokyo.
    clock.set(Duration::from_secs(58 * 86_400));
    assert_eq!(
        lines(&limiter, 1),
        [
            r#"ratelimit-policy: "api:1";q=10;w=86400;ratewall-calendar="day", "api:2";q=100;ratewall-calendar="month""#,
            r#"ratelimit: "api:1";r=9;t=54000, "api:2";r=99;t=86400"#
        ]
    );
}

#[test]
fn a_block_is_announced_and_then_leaves_nothing_until_it_ends() {
    let limiter = limiter("1/min, block 1h");
    assert_eq!(lines(&limiter, 1)[0], r#"ratelimit-policy: "api";q=1;w=60;ratewall-block=3600"#);
    assert_eq!(lines(&limiter, 1)[1..], [r#"ratelimit: "api";r=0;t=3600"#, "retry-after: 3600"]);
}

#[test]
fn numbers_of_every_length_are_written_whole() {
    for left in [0, 9, 10, 99, 100, 999, 1000, 999_999_999_999_u64] {
        let limiter = limiter(&format!("{}/s", left + 1));
        assert_eq!(lines(&limiter, 1)[1], format!(r#"ratelimit: "api";r={left};t=1"#));
    }
}

#[test]
fn a_name_stays_text() {
    let (lines, problem) = report(&[("é\"\\\r\nx: 1%", &limiter("0/s"))], 1, None);
    assert_eq!(lines[1], r#"ratelimit: "%C3%A9%22%5C%0D%0Ax: 1%25";r=0"#);
    assert_eq!(problem["violated-policies"], json!(["%C3%A9%22%5C%0D%0Ax: 1%25"]));
}

#[test]
fn the_older_fields_describe_the_limit_that_binds() {
    let (user, site) = (limiter("100/s, 5/min"), limiter("1000/day"));
    let (lines, _) = report(&[("site", &site), ("user", &user)], 1, Some(XRateLimit::SecondsFromNow));
    assert_eq!(lines[2..], ["x-ratelimit-limit: 5", "x-ratelimit-remaining: 4", "x-ratelimit-reset: 60"]);
}

#[test]
fn a_blocked_client_is_not_told_to_sleep_until_its_whole_quota_is_back() {
    let user = limiter("100/s, 1000/30d");
    assert!(user.check("alice").is_allowed());
    let _ = user.block("alice", std::time::Duration::from_secs(5));
    let (lines, _) = report(&[("user", &user)], 1, Some(XRateLimit::SecondsFromNow));
    assert_eq!(lines[4..], ["x-ratelimit-remaining: 0", "x-ratelimit-reset: 5"]);
}

#[test]
fn the_reset_can_be_a_date() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (limiter, before, mut headers) = (limiter("5/min"), now(), HeaderMap::new());
    Report::new([(&Quota::new("api", limiter.policy()), &limiter.check("alice"))])
        .x_ratelimit(XRateLimit::EpochSeconds)
        .append_fields(&mut headers);
    let reset: u64 = headers["x-ratelimit-reset"].to_str().unwrap().parse().unwrap();
    assert!((before + 60..=now() + 61).contains(&reset));
}
