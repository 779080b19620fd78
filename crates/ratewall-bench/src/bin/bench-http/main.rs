//! The server's CPU time for each HTTP request, beside nginx's `limit_req` and throttlecrab-server.
//!
//! `bench-http [allowed | denied | shared | rules | paths | verbs | kinds | waiters]` runs one table.
//! `bench-http reload`, which is not run unless named, keeps up the load for a minute while the
//! rules change every second.

mod contenders;
mod waiters;

use std::process::Command;
use std::time::Duration;

use contenders::{
    Contender, Cores, auth, auth_by_path, check, long_paths, many_overrides, many_rules, nginx, nine_checks,
    throttlecrab, verb,
};
use ratewall_bench::samples::{median, median_and_spread};
use ratewall_bench::servers::cpu_time;
use ratewall_bench::wrk::{CONNECTIONS, KEYS, Load, forwarded};
use ratewall_testkit::Serve;

/// The contenders take turns of one second, so that a change in the machine's speed falls on all.
const ROUNDS: usize = 5;
/// A limit a minute that no key reaches.
const AMPLE: u32 = 6000;

fn main() {
    let wanted = std::env::args().nth(1);
    if wanted.as_deref() == Some("reload") {
        return reload();
    }
    let wants = |table: &str| wanted.as_deref().is_none_or(|wanted| wanted == table);
    println!("CPU time for each request: {CONNECTIONS} connections, {KEYS} keys, {ROUNDS} rounds");
    let cases = [
        ("allowed", "Allowed, on one core", Cores::OneEach, AMPLE),
        ("denied", "Denied, on one core", Cores::OneEach, 1),
        ("shared", "Allowed, sharing all cores with wrk", Cores::Shared, AMPLE),
    ];
    for (_, title, cores, limit) in cases.into_iter().filter(|case| wants(case.0)) {
        table(title, cores, limit, &[nginx, check, auth, throttlecrab].map(|start| start(cores, limit)));
    }
    if wants("rules") {
        let sizes = [
            many_rules("1 rule", 1, AMPLE),
            many_rules("1,000 rules", 1000, AMPLE),
            many_overrides("100,000 overrides", 100_000, AMPLE),
        ];
        table("`/v1/auth` by the size of the rules", Cores::OneEach, AMPLE, &sizes);
    }
    if wants("paths") {
        let ordinary = [nginx, auth, auth_by_path].map(|start| start(Cores::OneEach, AMPLE));
        table("An ordinary path, on one core", Cores::OneEach, AMPLE, &ordinary);
        let hostile = |name, length| {
            // Backends differ on each of these marks, and the `#` at the end keeps them all in every reading.
            long_paths(name, ["//u@x", "/A%2fb//c\\D/./e%5C..;f", "#g"], length, AMPLE)
        };
        let paths = [
            long_paths("plain, 8 KB", ["", "/abcdefg", ""], 8000, AMPLE),
            hostile("hostile, 500 bytes", 500),
            hostile("hostile, 2 KB", 2000),
            hostile("hostile, 8 KB", 8000),
        ];
        table("`/v1/auth` by the path", Cores::OneEach, AMPLE, &paths);
    }
    let checking = |name, policy, more| verb(name, "/v1/check", policy, more);
    if wants("verbs") {
        let verbs = [
            checking("one check", "6000/min", ""),
            checking("with a `plan`", "6000/min", r#","plan":"pro""#),
            checking("with a `limit`", "6000/min", r#","limit":"7000/min""#),
            checking("with `wait_ms`, and room", "6000/min", r#","wait_ms":1000"#),
            nine_checks(),
            verb("`/v1/usage`", "/v1/usage", "6000/min", ""),
        ];
        table("By verb", Cores::OneEach, AMPLE, &verbs);
    }
    if wants("kinds") {
        let kinds = [
            checking("fixed window", "6000/day fixed-window", ""),
            checking("calendar month", "6000/month", ""),
            checking("with an `anchor`", "6000/month", r#","anchor":"2020-01-31T09:30:00Z""#),
        ];
        table("A check, by kind of limit", Cores::OneEach, AMPLE, &kinds);
    }
    if wants("waiters") {
        waiters::table();
    }
}

fn table(title: &str, cores: Cores, limit: u32, contenders: &[Contender]) {
    let mut runs = vec![Vec::new(); contenders.len()];
    // The first round fills the stores, and is not counted.
    for round in 0..=ROUNDS {
        for (contender, runs) in contenders.iter().zip(&mut runs) {
            let before = cpu_time(contender.process);
            let outcome = contender.load.run(cores.command(1, "wrk"), contender.port, 1);
            let used = cpu_time(contender.process) - before;
            assert!(
                outcome.dropped == 0 && (limit < AMPLE || outcome.refused == 0),
                "{} failed",
                contender.name
            );
            if round > 0 {
                runs.push(used.as_secs_f64() * 1e6 / outcome.answered as f64);
            }
        }
    }
    println!("\n| {title} | median µs | least to most | against the first |\n|---|--:|--:|--:|");
    for (contender, own) in contenders.iter().zip(&runs) {
        let ratio = median(own) / median(&runs[0]);
        println!("| {} | {} | {ratio:.2} |", contender.name, median_and_spread(own));
    }
}

/// Every key asks for more than its hourly limit, so usage lost in any reload shows in the total.
fn reload() {
    const SECONDS: u32 = 60;
    const HOURLY: u64 = 100;
    let rules = |version: u32| {
        // The rule changes place each time, and the one beside it changes name.
        let mut rules = [
            format!("[[rule]]\nname = 'hourly'\nkey = 'ip'\nlimit = '{HOURLY}/hour'\n"),
            contenders::rule(&format!("version-{version}"), AMPLE + version, ""),
        ];
        rules.rotate_left(version as usize % 2);
        rules.concat()
    };
    let server = Serve::with_rules("ratewall", &rules(0), &[]);
    let load = Load::new(|key| forwarded(key, "/"));
    let outcome = std::thread::scope(|scope| {
        let wrk = scope.spawn(|| load.run(Command::new("wrk"), server.port, SECONDS));
        for version in (1..).take_while(|_| !wrk.is_finished()) {
            std::fs::write(server.rules_file(), rules(version)).unwrap();
            std::thread::sleep(Duration::from_secs(1));
        }
        wrk.join().unwrap()
    });
    let reloads = server.metric(r#"ratewall_reloads_total{outcome="ok"}"#).unwrap();
    let errors = server.get("/metrics", &[]).body.contains("ratewall_http_errors_total{");
    let (allowed, limit) = (outcome.answered - outcome.refused, HOURLY * KEYS as u64);
    println!(
        "| seconds | reloads | requests | dropped | allowed | the limit | slowest ms |\n|--:|--:|--:|--:|--:|--:|--:|"
    );
    let slowest = outcome.slowest_micros as f64 / 1e3;
    println!(
        "| {SECONDS} | {reloads} | {} | {} | {allowed} | {limit} | {slowest:.1} |",
        outcome.answered, outcome.dropped
    );
    assert!(outcome.dropped == 0 && !errors && allowed <= limit, "a reload lost a request or a count");
}
