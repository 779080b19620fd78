//! What ratewall's middlewares and governor's each add to a call, in process, all sending their headers.
//!
//! An argument keeps only the cases whose names contain it.

mod case;
#[cfg(feature = "actix")]
mod on_actix;
mod on_tower;

use std::time::{Duration, Instant};

use case::{CASES, Caller, Case, Client, Load};
use ratewall_bench::samples::median;

const CALLS_PER_ROUND: usize = 20_000;

fn main() {
    table("tower_governor", on_tower::contenders);
    #[cfg(feature = "actix")]
    table("actix-governor", on_actix::contenders);
}

/// `contenders` gives a call with no limiter, one with ours and one with theirs, unless the case does not apply.
fn table(peer: &str, contenders: fn(Case) -> Option<[Caller; 3]>) {
    let filter = std::env::args().nth(1).unwrap_or_default();
    println!("| case | live entries | call alone, ns | ratewall adds, ns | {peer} adds, ns | ratio |");
    println!("|---|--:|--:|--:|--:|--:|");
    for case in CASES.into_iter().filter(|case| case.name.contains(&filter)) {
        let Some(contenders) = contenders(case) else { continue };
        let [alone, ours, theirs] = compare(case, contenders);
        let calls_in_window = case.rate().1.as_nanos() as f64 / ours / f64::from(case.clients);
        let entries =
            if case.load == Load::Ordinary { format!("{calls_in_window:.1}") } else { "–".into() };
        let (ours, theirs) = (ours - alone, theirs - alone);
        println!(
            "| {} | {entries} | {alone:.0} | {ours:.0} | {theirs:.0} | {:.2} |",
            case.name,
            ours / theirs
        );
    }
    println!();
}

/// The median nanoseconds a call of each contender. They take turns.
fn compare(case: Case, mut contenders: [Caller; 3]) -> [f64; 3] {
    let everyone: Vec<_> = (0..case.clients).map(Client::new).collect();
    for call in &mut contenders {
        assert_eq!(call(&everyone), 0, "a client's first request passes");
    }
    let mut random = fastrand::Rng::with_seed(1);
    let calls = (2 * case.clients as usize).max(10 * CALLS_PER_ROUND);
    let traffic: Vec<_> = (0..calls).map(|_| Client::new(random.u32(..case.clients))).collect();
    let mut rounds = traffic.chunks_exact(CALLS_PER_ROUND).cycle();

    // Entries expire during the other contenders' turns, so each turn begins with a window of untimed calls.
    let warm_up = if case.load == Load::Ordinary { case.rate().1 } else { Duration::ZERO };
    let (turns, rounds_per_turn) = match case.load {
        Load::Denied => (5, 1),
        _ if warm_up < Duration::from_millis(100) => (31, 1),
        _ => (2, 15),
    };
    let mut timings = [const { Vec::new() }; 3];
    for _ in 0..turns {
        for (index, (call, timings)) in contenders.iter_mut().zip(&mut timings).enumerate() {
            let is_denied = case.load == Load::Denied && index > 0;
            let mut timed_round = || {
                let started = Instant::now();
                let denied = call(rounds.next().expect("they repeat"));
                assert_eq!(denied, if is_denied { CALLS_PER_ROUND } else { 0 });
                started.elapsed().as_nanos() as f64 / CALLS_PER_ROUND as f64
            };
            let started = Instant::now();
            while index > 0 && started.elapsed() < warm_up {
                timed_round();
            }
            timings.extend(std::iter::repeat_with(timed_round).take(rounds_per_turn));
        }
    }
    timings.map(median)
}
