//! A rate limit service's CPU time for each of Envoy's calls, beside a server that does nothing and limitador.
//!
//! `bench-envoy [allowed | denied | reload | json]` runs one table.

mod contender;
mod floor;
mod peer;

use std::time::Duration;

use contender::{Contender, Ratewall};
use ratewall_bench::samples::{median, median_and_spread};
use ratewall_bench::servers::{cpu_time, on_core};
use ratewall_bench::wrk::{CONNECTIONS, KEYS, Load, get, post};

/// The contenders take turns of one second, so that a change in the machine's speed falls on all.
const ROUNDS: usize = 5;
/// A limit a minute that no key reaches.
const AMPLE: u32 = 6000;
const FLOOR: &str = "`h2`, doing nothing";
const PEER: &str = "limitador behind tonic";

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["floor", port, _] => runtime().block_on(floor::serve(port.parse().unwrap())),
        ["limitador", port, count] => {
            runtime().block_on(peer::serve(port.parse().unwrap(), count.parse().unwrap()))
        }
        [table] => run(table),
        _ => ["allowed", "denied", "reload", "json"].into_iter().for_each(run),
    }
}

fn run(wanted: &str) {
    let usual = |count| {
        let ratewall = Contender::ratewall("ratewall", &per_user(count));
        vec![
            Contender::built_in(FLOOR, "floor", count),
            ratewall,
            Contender::built_in(PEER, "limitador", count),
        ]
    };
    match wanted {
        "allowed" => {
            let mut contenders = usual(AMPLE);
            contenders.push(Contender::ratewall(
                "ratewall, 10,000 descriptors",
                &listing_each_user("", AMPLE, "minute"),
            ));
            contenders.push(Contender::ratewall(
                "ratewall, 10,000 wildcards",
                &listing_each_user("*", AMPLE, "minute"),
            ));
            table("Allowed", &contenders, false);
        }
        "denied" => table("Denied", &usual(1), true),
        "reload" => reload(),
        "json" => json(),
        _ => panic!("the tables are allowed, denied, reload and json"),
    }
}

fn per_user(count: u32) -> String {
    format!(
        "domain: shop\ndescriptors:\n- {{key: user, rate_limit: {{unit: minute, requests_per_unit: {count}}}}}"
    )
}

/// A descriptor for each key of the load, with `suffix` after its value.
fn listing_each_user(suffix: &str, count: u32, unit: &str) -> String {
    let limit = format!("  rate_limit:\n    unit: {unit}\n    requests_per_unit: {count}\n");
    let descriptors = (0..KEYS).map(|key| format!("- key: user\n  value: {}{suffix}\n{limit}", user(key)));
    format!("domain: shop\ndescriptors:\n{}", descriptors.collect::<String>())
}

fn user(key: usize) -> String {
    format!("customer-{key:07}")
}

fn requests() -> Load {
    Load::new(|key| get("/", &format!("X-User: {}\r\n", user(key))))
}

fn table(title: &str, contenders: &[Contender], is_denied: bool) {
    let (load, mut runs) = (requests(), vec![(Vec::new(), Vec::new()); contenders.len()]);
    // The first round fills the stores, and is not counted.
    for round in 0..=ROUNDS {
        for (contender, (costs, tails)) in contenders.iter().zip(&mut runs) {
            let before = cpu_time(contender.process);
            let outcome = load.run(on_core(1, "wrk"), contender.port, 1);
            let used = cpu_time(contender.process) - before;
            if round > 0 {
                let refused = if is_denied && contender.name != FLOOR { outcome.answered } else { 0 };
                assert!(
                    outcome.dropped == 0 && outcome.refused.abs_diff(refused) <= refused / 100,
                    "{} failed",
                    contender.name
                );
                costs.push(used.as_secs_f64() * 1e6 / outcome.answered as f64);
                tails.push(outcome.tail_micros as f64 / 1e3);
            }
        }
    }
    println!("\nCPU time for each call: {CONNECTIONS} connections to Envoy, {KEYS} keys, {ROUNDS} rounds\n");
    println!(
        "| {title} | median µs | least to most | against the first | 99.9th percentile, ms |\n|---|--:|--:|--:|--:|"
    );
    for (contender, (costs, tails)) in contenders.iter().zip(&runs) {
        let (ratio, tail) = (median(costs) / median(&runs[0].0), median(tails));
        println!("| {} | {} | {ratio:.2} | {tail:.1} |", contender.name, median_and_spread(costs));
    }
}

/// Every key asks for more than its hourly limit, so usage lost in any reload shows in the total.
fn reload() {
    const SECONDS: u32 = 15;
    const HOURLY: u32 = 10;
    let limits = listing_each_user("", HOURLY, "hour");
    let (ratewall, load) = (Ratewall::start(&limits), requests());
    let (_envoy, port) = ratewall.front();
    let outcome = std::thread::scope(|scope| {
        let wrk = scope.spawn(|| load.run(on_core(1, "wrk"), port, SECONDS));
        for version in (1..).take_while(|_| !wrk.is_finished()) {
            std::fs::write(&ratewall.file, format!("{limits}- key: version-{version}\n")).unwrap();
            std::thread::sleep(Duration::from_secs(1));
        }
        wrk.join().unwrap()
    });
    let reloads = ratewall.server.metric(r#"ratewall_reloads_total{outcome="ok"}"#).unwrap();
    let (allowed, limit) = (outcome.answered - outcome.refused, u64::from(HOURLY) * KEYS as u64);
    let [tail, slowest] = [outcome.tail_micros, outcome.slowest_micros].map(|micros| micros as f64 / 1e3);
    println!(
        "\n| seconds | reloads | requests | allowed | the limit | 99.9th percentile, ms | slowest, ms |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|");
    println!(
        "| {SECONDS} | {reloads} | {} | {allowed} | {limit} | {tail:.1} | {slowest:.1} |",
        outcome.answered
    );
    assert!(outcome.dropped == 0 && allowed == limit, "a reload lost a request or a count");
}

/// wrk calls the server itself.
fn json() {
    let server = Ratewall::start(&per_user(AMPLE));
    let body = |key| {
        format!(
            r#"{{"domain":"shop","descriptors":[{{"entries":[{{"key":"user","value":"{}"}}]}}]}}"#,
            user(key)
        )
    };
    let (load, process) = (Load::new(|key| post("/json", &body(key))), server.server.process.0.id());
    let before = cpu_time(process);
    let outcome = load.run(on_core(1, "wrk"), server.server.port, 2);
    assert!(outcome.dropped == 0 && outcome.refused == 0);
    let cost = (cpu_time(process) - before).as_secs_f64() * 1e6 / outcome.answered as f64;
    println!("\nPOST /json: {cost:.2} µs of CPU for each request");
}
