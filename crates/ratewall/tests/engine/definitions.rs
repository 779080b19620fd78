//! Random traffic, decided by the library and by the naive models.

use std::time::Duration;

use fastrand::Rng;
use ratewall::{Algorithm, Decision, Limit, Limiter, ManualClock, Policy, Receipt};

use crate::model::{MAX_COUNT, Model};

const TRACES: u64 = 400;
const STEPS: usize = 250;
const WINDOWS_MS: [u64; 7] = [1, 7, 1000, 60_000, 3_600_000, 86_400_000, 366 * 86_400_000];
const COUNTS: [u64; 10] = [0, 1, 3, 10, 32, 33, 100, 5000, 999_999_999_989, MAX_COUNT as u64];
const SMALL_COUNTS: usize = 5;

fn duration(micros: u128) -> Duration {
    Duration::from_micros(micros as u64)
}

/// One key's random life, in the library and in a model.
struct Trace {
    random: Rng,
    clock: ManualClock,
    limiter: Limiter,
    limit: Limit,
    model: Model,
    receipts: Vec<(Receipt, usize)>,
    /// How many requests come in a window, roughly.
    pace: u128,
    /// Takes the general path, by checking this limiter too.
    companion: Option<Limiter>,
}

impl Trace {
    fn new(seed: u64, algorithm: Algorithm) -> Self {
        let mut random = Rng::with_seed(seed);
        let window = Duration::from_millis(random.choice(WINDOWS_MS).unwrap());
        let limit = Limit::new(random.choice(COUNTS).unwrap(), window).unwrap().with_algorithm(algorithm);
        println!("seed {seed}: {limit}");
        let clock = ManualClock::new();
        clock.set(duration(if random.bool() { 0 } else { random.u128(..1 << 51) }));
        let limiter = Limiter::builder(limit.into()).clock(clock.clone()).build();
        let companion = random.bool().then(|| Limiter::new(Limit::per_day(u32::MAX).into()));
        let (model, pace) = (Model::new(&limit), random.choice([3, 20, 60, 200]).unwrap());
        Self { random, clock, limiter, limit, model, receipts: Vec::new(), pace, companion }
    }

    fn now(&self) -> u128 {
        self.clock.now().as_micros()
    }

    fn cost(&mut self) -> u64 {
        let most = self.limit.burst() / self.random.choice([1, 10, 100]).unwrap();
        if self.random.bool() { 1 } else { self.random.u64(1..=most + 1) }
    }

    fn pass_time(&mut self) {
        let (window, now) = (self.model.window, self.now());
        let jitter = self.random.u128(..3);
        // Faults live at the edges: where a charge leaves the window, and where its run ends.
        let edge = self.random.choice(&self.model.charges).map(|charge| charge.time + window);
        let run_end = self.model.charges.last().map(|charge| charge.time + window / 32);
        let time = match self.random.u8(..100) {
            0 => now + self.random.u128(..3 * window),
            1..20 => now,
            20..23 => edge.map_or(now, |edge| edge + jitter - 1),
            23..28 => run_end.map_or(now, |end| end + jitter - 1),
            _ => now + self.random.u128(..=2 * window / self.pace),
        };
        self.clock.set(duration(time.max(now)));
    }

    fn change_count(&mut self) {
        let counts = if self.random.bool() { &COUNTS[..SMALL_COUNTS] } else { &COUNTS };
        let count = *self.random.choice(counts).unwrap();
        self.limit = Limit::new(count, self.limit.window()).unwrap().with_algorithm(self.limit.algorithm());
        if self.limit.algorithm() == Algorithm::TokenBucket && count > 0 && self.random.bool() {
            self.limit = self.limit.with_burst(self.random.choice(COUNTS).unwrap()).unwrap();
        }
        self.limiter = self.limiter.with_policy(self.limit.into());
    }

    /// Lets time pass, and sometimes refunds, charges, resets or changes the count.
    fn disturb(&mut self) {
        self.pass_time();
        let (now, cost) = (self.now(), self.cost());
        match self.random.u8(..200) {
            0..30 if !self.receipts.is_empty() => {
                let oldest = self.receipts.len().saturating_sub(self.random.choice([1, 5, 100]).unwrap());
                let (receipt, charge) = self.receipts.remove(self.random.usize(oldest..self.receipts.len()));
                self.limiter.refund(receipt, cost);
                self.model.refund(&self.limit, now, charge, cost.into());
            }
            30..35 => {
                // A strict window saturates on its own usage, which the exact log does not know.
                let held = self.model.cost_within(2 * self.model.window, now);
                if self.limit.algorithm() != Algorithm::StrictWindow || held + u128::from(cost) <= MAX_COUNT {
                    let _ = self.limiter.charge("key", cost);
                    self.model.record(&self.limit, now, cost.into());
                }
            }
            35..38 => self.change_count(),
            38 => {
                self.limiter.reset("key");
                (self.model, self.receipts) = (Model::new(&self.limit), Vec::new());
            }
            _ => {}
        }
    }

    /// Checks, and has the model follow the library's decision.
    fn check(&mut self, cost: u64) -> Decision {
        let decision = match &self.companion {
            Some(other) => Limiter::check_all(&[(&self.limiter, &"key", cost), (other, &"key", 1)])
                .into_iter()
                .next()
                .unwrap(),
            None => self.limiter.check_n("key", cost),
        };
        let figures = decision.clone();
        if let Some(receipt) = decision.into_receipt() {
            self.receipts.push((receipt, self.model.record(&self.limit, self.now(), cost.into())));
        }
        figures
    }

    /// Asserts that a peek at `cost` passes after `wait`, and not a microsecond sooner.
    fn assert_passes_first_after(&self, cost: u64, wait: Duration) {
        let now = self.clock.now();
        let passes_after = |wait| {
            self.clock.set(now + wait);
            self.limiter.peek_n("key", cost).is_allowed()
        };
        assert!(!passes_after(wait - duration(1)) && passes_after(wait), "cost {cost} after {wait:?}");
    }
}

#[test]
fn each_exact_algorithm_decides_as_its_definition() {
    for algorithm in Algorithm::ALL.into_iter().filter(|&algorithm| algorithm != Algorithm::StrictWindow) {
        for mut trace in (0..TRACES).map(|seed| Trace::new(seed, algorithm)) {
            for _ in 0..STEPS {
                trace.disturb();
                let (cost, now) = (trace.cost(), trace.now());
                let fits = trace.model.fits(&trace.limit, now, cost.into());
                let decision = trace.check(cost);
                assert_eq!(decision.is_allowed(), fits);
                assert_figures_match(&trace, &decision, cost);
            }
        }
    }
}

fn assert_figures_match(trace: &Trace, decision: &Decision, cost: u64) {
    let (Trace { model, limit, .. }, now) = (trace, trace.now());
    let first_holds_after = |wait: Duration, holds: &dyn Fn(u128) -> bool| {
        let then = now + wait.as_micros();
        holds(then) && (wait.is_zero() || !holds(then - 1))
    };
    let remaining = model.remaining(limit, now);
    assert_eq!((decision.limit(), u128::from(decision.remaining())), (limit.burst(), remaining));
    assert!(first_holds_after(decision.reset_after(), &|time| model.is_unused(limit, time)));
    let has_risen = |time| model.remaining(limit, time) > remaining || remaining == limit.burst().into();
    assert!(first_holds_after(decision.standings()[0].refill_after(), &has_risen));
    match decision.retry_after() {
        None => assert!(cost > limit.burst()),
        Some(wait) if decision.is_allowed() => assert!(wait.is_zero()),
        Some(wait) => assert!(first_holds_after(wait, &|time| model.fits(limit, time, cost.into()))),
    }
}

/// The bound on its entries is tested beside their encoding.
#[test]
fn a_strict_window_keeps_its_contract() {
    let mut exact_decisions = 0;
    for mut trace in (0..4 * TRACES).map(|seed| Trace::new(seed, Algorithm::StrictWindow)) {
        let window = trace.model.window;
        let mut exact_from = 0;
        for _ in 0..STEPS {
            let mut note_if_large = |trace: &Trace| {
                let usage = trace.model.cost_within(window + window / 32, trace.now());
                if usage.max(trace.limit.count().into()) > 32 {
                    exact_from = trace.now() + window;
                }
                exact_from
            };
            let was_large = trace.model.cost_within(window + window / 32, trace.now()) > 32;
            trace.disturb();
            let exact_from = note_if_large(&trace);
            let (cost, now, count) = (trace.cost(), trace.now(), u128::from(trace.limit.count()));
            let in_window = trace.model.cost_within(window, now) + u128::from(cost);
            let in_longer_window = trace.model.cost_within(window + window / 32, now) + u128::from(cost);
            let decision = trace.check(cost);
            if decision.is_allowed() {
                assert!(in_window <= count, "let too much through");
            } else {
                assert!(in_longer_window > count, "held room back for too long");
            }
            assert!(decision.retry_after().map_or(u128::from(cost) > count, |wait| wait <= duration(window)));
            if now >= exact_from && !was_large {
                assert_eq!(decision.is_allowed(), in_window <= count);
                assert_figures_match(&trace, &decision, cost);
                exact_decisions += 1;
            }
        }
    }
    assert!(exact_decisions > 50_000, "{exact_decisions}");
}

#[test]
fn the_advertised_waits_are_neither_early_nor_late() {
    for algorithm in Algorithm::ALL {
        for mut trace in (0..TRACES).map(|seed| Trace::new(seed, algorithm)) {
            for _ in 0..STEPS {
                trace.disturb();
                let cost = trace.cost();
                let decision = trace.check(cost);
                let (cost, wait) = match trace.random.u8(..60) {
                    0..6 => (cost, decision.retry_after().unwrap_or_default()),
                    6..12 => (decision.remaining() + 1, decision.standings()[0].refill_after()),
                    12 => (decision.limit(), decision.reset_after()),
                    _ => continue,
                };
                if !wait.is_zero() && wait < duration(5 * trace.model.window) && decision.limit() > 0 {
                    trace.assert_passes_first_after(cost, wait);
                }
            }
        }
    }
}

#[test]
fn a_strict_window_merges_only_above_32_and_within_a_32nd_of_the_window() {
    for (count, gap, is_merged) in
        [(32, 1, false), (33, 1, true), (33, 1_000_000, true), (33, 1_000_001, false)]
    {
        let (limiter, clock) = crate::on_manual_clock(&format!("{count}/32s"));
        assert!(limiter.check("key").is_allowed());
        clock.advance(duration(gap));
        let refill = limiter.check("key").standings()[0].refill_after();
        assert_eq!(refill, duration(32_000_000 - if is_merged { 0 } else { gap }), "{count} {gap}");
    }
}

#[test]
fn a_strict_window_under_a_small_limit_merges_once_its_usage_is_above_32() {
    for (usage, is_merged) in [(32, false), (33, true), (50, true)] {
        let (limiter, clock) = crate::on_manual_clock("10/32s");
        let _ = limiter.charge("key", usage);
        clock.advance(Duration::from_secs(1));
        let wait = limiter.charge("key", 1).retry_after();
        assert_eq!(wait, Some(Duration::from_secs(if is_merged { 32 } else { 31 })), "{usage}");
    }
}

#[test]
fn a_run_that_was_refunded_whole_leaves_no_trace() {
    let (limiter, clock) = crate::on_manual_clock("100/32s");
    assert_eq!(limiter.refund(limiter.check("key").into_receipt().unwrap(), 1), 1);
    assert!(limiter.check("key").is_allowed());
    clock.advance(Duration::from_secs(1));
    assert_eq!(limiter.check("key").standings()[0].refill_after(), Duration::from_secs(32));
}

#[test]
fn a_policy_admits_what_all_its_limits_admit() {
    for seed in 0..TRACES / 4 {
        let mut random = Rng::with_seed(seed);
        let limits: Vec<_> = (1..=8)
            .map(|seconds| Limit::new(random.u64(1..=32), Duration::from_secs(seconds)).unwrap())
            .zip(Algorithm::ALL.into_iter().take(if seed % 2 == 0 { 1 } else { 5 }).cycle())
            .map(|(limit, algorithm)| limit.with_algorithm(algorithm))
            .collect();
        let (limiter, clock) = crate::on_manual_clock(&Policy::new(limits.clone()).unwrap().to_string());
        let mut models: Vec<_> = limits.iter().map(|limit| (Model::new(limit), limit)).collect();
        for _ in 0..STEPS {
            clock.advance(duration(random.u128(..600_000)));
            let now = clock.now().as_micros();
            let all_fit = |models: &[(Model, &Limit)], time| {
                models.iter().all(|(model, limit)| model.fits(limit, time, 1))
            };
            let decision = limiter.check("key");
            assert_eq!(decision.is_allowed(), all_fit(&models, now));
            if decision.is_allowed() {
                models.iter_mut().for_each(|(model, limit)| _ = model.record(limit, now, 1));
                let least = models.iter().map(|(model, limit)| model.remaining(limit, now)).min();
                assert_eq!(Some(decision.remaining().into()), least);
            } else {
                let due = now + decision.retry_after().unwrap().as_micros();
                assert!(all_fit(&models, due) && !all_fit(&models, due - 1));
            }
        }
    }
}
