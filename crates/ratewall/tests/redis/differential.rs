//! The shipped script and the Rust algorithms, driven by the same random traces.

use std::time::Duration;

use fastrand::Rng;
use ratewall::{
    Algorithm, AnyLimiter, Decision, Key, Limit, Limiter, ManualClock, Policy, Receipt, RedisStore, Reply,
};
use ratewall_testkit::Redis;

const MAX_COUNT: u64 = 1_000_000_000_000;
const MAX_WINDOW_MS: u64 = 366 * 86_400_000;
const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// One verb's outcome in memory, and its reply from Redis.
#[allow(clippy::large_enum_variant, reason = "a handful exist at a time")]
enum Pair {
    Decision(Reply<Decision>, Reply<Decision>),
    Decisions(Reply<ratewall::Decisions>, Reply<ratewall::Decisions>),
    Amount(Reply<u64>, Reply<u64>),
    Reset(Reply<bool>, Reply<bool>),
}

/// The same plans on both stores.
struct Twins {
    plans: Vec<[AnyLimiter; 2]>,
    /// Each verb whose reply is still to be compared: what it was, and the plan of each of its checks.
    unsettled: Vec<(String, Vec<usize>, Pair)>,
    receipts: Vec<(usize, Receipt, Receipt)>,
    clock: ManualClock,
    random: Rng,
}

impl Twins {
    fn new(store: &RedisStore, clock: &ManualClock, mut random: Rng, policies: Vec<Policy>) -> Self {
        clock.set(YEAR * random.u32(..100) + Duration::from_micros(random.u64(..1 << 40)));
        let memory = AnyLimiter::from(Limiter::builder(policies[0].clone()).clock(clock.clone()).build());
        let redis = AnyLimiter::from(store.limiter(&random.u64(..).to_string(), policies[0].clone()));
        let plans =
            policies.iter().map(|policy| [&memory, &redis].map(|one| one.with_policy(policy.clone())));
        Self {
            plans: plans.collect(),
            unsettled: Vec::new(),
            receipts: Vec::new(),
            clock: clock.clone(),
            random,
        }
    }

    fn any_plan(&mut self) -> (usize, Limit) {
        let plan = self.random.usize(..self.plans.len());
        (plan, *self.random.choice(self.plans[plan][0].policy().limits()).unwrap())
    }

    fn start(&mut self, what: String, plans: Vec<usize>, pair: Pair) {
        let policy = self.plans[plans[0]][0].policy();
        self.unsettled.push((format!("{what} under {policy} at {:?}", self.clock.now()), plans, pair));
    }

    fn decide(&mut self, what: String, plan: usize, verb: impl Fn(&AnyLimiter) -> Reply<Decision>) {
        let [memory, redis] = self.plans[plan].each_ref().map(verb);
        self.start(what, vec![plan], Pair::Decision(memory, redis));
    }

    /// Refunds the charge that is `back` places before the latest.
    fn refund(&mut self, back: usize) {
        let Some(index) = self.receipts.len().checked_sub(back + 1) else { return };
        let (plan, first, second) = self.receipts.remove(index);
        let amount = if self.random.bool() { u64::MAX } else { self.random.u64(..=first.cost()) };
        let [memory, redis] = &self.plans[plan];
        let pair = Pair::Amount(memory.refund(first, amount), redis.refund(second, amount));
        self.start(format!("refund {amount}"), vec![plan], pair);
    }

    fn any_verb(&mut self) {
        let ((plan, limit), key) = (self.any_plan(), self.random.u32(..2));
        let cost = any_cost(&mut self.random, limit.burst());
        let both = self.plans[plan].clone();
        match self.random.u8(..100) {
            0..55 => self.decide(format!("check {key} {cost}"), plan, |one| one.check_n(key, cost)),
            55..65 => self.decide(format!("peek {key} {cost}"), plan, |one| one.peek_n(key, cost)),
            65..70 => self.decide(format!("charge {key} {cost}"), plan, |one| one.charge(key, cost)),
            70..85 => {
                let back = spread(&mut self.random, 40) as usize - 1;
                self.refund(back);
            }
            85..88 => {
                let [memory, redis] = both.map(|one| one.refill(key, cost));
                self.start(format!("refill {key} {cost}"), vec![plan], Pair::Amount(memory, redis));
            }
            88 => {
                let [memory, redis] = both.map(|one| one.reset(key));
                self.start(format!("reset {key}"), vec![plan], Pair::Reset(memory, redis));
            }
            _ => {
                let ((other, limit), other_key) = (self.any_plan(), self.random.u32(..2));
                let other_cost = any_cost(&mut self.random, limit.burst());
                let [memory, redis] = [0, 1].map(|side| {
                    let second = (&self.plans[other][side], &other_key as &dyn Key, other_cost);
                    AnyLimiter::check_all(&[(&both[side], &key, cost), second])
                });
                let what = format!("check {key} {cost} with {other_key} {other_cost}");
                self.start(what, vec![plan, other], Pair::Decisions(memory, redis));
            }
        }
    }

    /// Compares every reply so far. Until then the calls are in flight together, and share batches.
    async fn settle(&mut self) {
        for (what, plans, pair) in std::mem::take(&mut self.unsettled) {
            let decisions: Vec<_> = match pair {
                Pair::Decision(memory, redis) => vec![(memory.await.unwrap(), redis.await.unwrap())],
                Pair::Decisions(memory, redis) => {
                    memory.await.unwrap().into_iter().zip(redis.await.unwrap()).collect()
                }
                Pair::Amount(memory, redis) => {
                    assert_eq!(memory.await, redis.await, "{what}");
                    continue;
                }
                Pair::Reset(memory, redis) => {
                    assert_eq!(memory.await, redis.await, "{what}");
                    continue;
                }
            };
            for (plan, (memory, redis)) in plans.into_iter().zip(decisions) {
                assert_eq!(
                    (memory.denial(), memory.standings()),
                    (redis.denial(), redis.standings()),
                    "{what}"
                );
                match (memory.into_receipt(), redis.into_receipt()) {
                    (Some(first), Some(second)) => self.receipts.push((plan, first, second)),
                    (first, second) => assert_eq!(first.is_some(), second.is_some(), "{what}"),
                }
            }
        }
    }

    async fn sometimes_settle(&mut self) {
        if self.random.u8(..8) == 0 {
            self.settle().await;
        }
    }
}

/// From 1 to `most`, with each number of digits as likely as another.
fn spread(random: &mut Rng, most: u64) -> u64 {
    let bits = random.u32(..=most.max(1).ilog2() + 1);
    random.u64(1..=most.clamp(1, 1 << bits))
}

fn any_cost(random: &mut Rng, burst: u64) -> u64 {
    match random.u8(..40) {
        0 => random.choice([0, burst, burst + 1, MAX_COUNT, u64::MAX]).unwrap(),
        1..5 => spread(random, burst),
        5..20 => spread(random, burst / 50),
        _ => 1,
    }
}

fn any_count(random: &mut Rng) -> u64 {
    match random.u8(..10) {
        0 => random.choice([0, 32, 33, MAX_COUNT - 1, MAX_COUNT]).unwrap(),
        1..6 => spread(random, 200),
        _ => spread(random, MAX_COUNT),
    }
}

fn any_limit(random: &mut Rng, algorithm: Algorithm, window_ms: u64) -> Limit {
    let limit =
        Limit::new(any_count(random), Duration::from_millis(window_ms)).unwrap().with_algorithm(algorithm);
    match algorithm {
        Algorithm::FixedWindow if random.bool() => limit.staggered(),
        Algorithm::TokenBucket if random.bool() => limit.with_burst(any_count(random)).unwrap_or(limit),
        _ => limit,
    }
}

fn any_window_ms(random: &mut Rng) -> u64 {
    if random.u8(..8) == 0 { MAX_WINDOW_MS } else { spread(random, MAX_WINDOW_MS) }
}

/// Runs traces, each under the plans that `policies` makes. `DIFFERENTIAL_TRACES` asks for more of them.
async fn compare(seed: u64, policies: impl Fn(&mut Rng) -> Vec<Policy>) {
    let (redis, clock) = (Redis::start(), ManualClock::new());
    let store = crate::patient(&redis.url()).clock(clock.clone()).connect().await.unwrap();
    for trace in 0..std::env::var("DIFFERENTIAL_TRACES").map_or(40, |count| count.parse().unwrap()) {
        let mut random = Rng::with_seed(seed << 32 | trace);
        let policies = policies(&mut random);
        println!("trace {trace}: {policies:?}");
        let mut twins = Twins::new(&store, &clock, random, policies);
        let pace = twins.random.choice([8, 40, 300]).unwrap();
        for _ in 0..400 {
            let window = twins.any_plan().1.window();
            clock.advance(match twins.random.u8(..100) {
                0 => window,
                1 => window - Duration::from_micros(1),
                2..6 => window / 32 + Duration::from_micros(twins.random.u64(..2)),
                6..30 => Duration::ZERO,
                _ => Duration::from_micros(twins.random.u64(..=window.as_micros() as u64 / pace)),
            });
            twins.any_verb();
            twins.sometimes_settle().await;
        }
        twins.settle().await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn each_algorithm_decides_as_in_memory_while_its_count_changes() {
    for algorithm in Algorithm::ALL {
        compare(algorithm as u64, |random| {
            let window = any_window_ms(random);
            (0..random.u8(1..4)).map(|_| any_limit(random, algorithm, window).into()).collect()
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn plans_of_several_limits_decide_as_in_memory() {
    compare(5, |random| {
        let windows = [any_window_ms(random), any_window_ms(random)];
        let mut policy = || {
            let limits = (0..random.u8(1..5)).map(|_| {
                let (algorithm, window) =
                    (random.choice(Algorithm::ALL).unwrap(), random.choice(windows).unwrap());
                any_limit(random, algorithm, window)
            });
            Policy::new(limits).ok()
        };
        std::iter::repeat_with(&mut policy).flatten().take(3).collect()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_bucket_across_windows_decides_as_in_memory() {
    compare(6, |random| {
        let mut bucket = || {
            let window = any_window_ms(random);
            any_limit(random, Algorithm::TokenBucket, window).bucket_across_windows().into()
        };
        vec![bucket(), bucket(), bucket()]
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn long_logs_decide_as_in_memory_even_when_the_clock_steps_back() {
    let (redis, clock) = (Redis::start(), ManualClock::new());
    let store = crate::patient(&redis.url()).clock(clock.clone()).connect().await.unwrap();
    for (seed, count) in [(0, 700), (1, 5000), (2, MAX_COUNT)] {
        let policy = format!("{count}/hour sliding-log, {count}/hour").parse().unwrap();
        let mut twins = Twins::new(&store, &clock, Rng::with_seed(seed), vec![policy]);
        for _ in 0..6000 {
            let cost = any_cost(&mut twins.random, count / 100).min(count / 100);
            let step = Duration::from_micros(twins.random.u64(..4_000_000));
            clock.advance(step);
            match twins.random.u16(..1000) {
                0 => clock.advance(step * 800),
                // Enough refunds to empty whole pages, at the end of the log or within it.
                1..3 => {
                    twins.settle().await;
                    let back = twins.random.choice([0, 100]).unwrap();
                    (0..250).for_each(|_| twins.refund(back));
                }
                3..30 => clock.set(clock.now() - step * 3),
                30..100 => {
                    let back = spread(&mut twins.random, 2000) as usize - 1;
                    twins.refund(back);
                }
                100..200 => {
                    let cost = twins.random.u64(..=count);
                    twins.decide(format!("peek {cost}"), 0, |one| one.peek_n(0, cost));
                }
                _ => twins.decide(format!("check {cost}"), 0, |one| one.check_n(0, cost)),
            }
            twins.sometimes_settle().await;
        }
        twins.settle().await;
    }
    assert!(crate::calls_of(&redis, "hdel") > 0, "pages were made and dropped");
}
