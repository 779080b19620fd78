//! redis-cell's `CL.THROTTLE`, translated onto the engine's token bucket.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use ratewall::program::Verb;
use ratewall::{Decision, Limit, Policy};

use super::arguments::{Arguments, CommandError};
use super::replies::Replies;
use crate::serve::core::{Answer, DecideError, RuleLimiter};

/// The buckets' name in the store and the metrics. No rule's name has a colon.
pub const NAME: &str = "resp:throttle";
/// The most rates whose limiters a connection keeps.
const MAX_RATES: usize = 64;

/// A policy to open the store with. Each call brings its own.
pub fn any_policy() -> Policy {
    Limit::per_second(1).bucket_across_windows().into()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Rate {
    pub max_burst: i64,
    pub count: u64,
    /// In seconds.
    pub period: u64,
}

impl Rate {
    fn policy(self) -> Result<Policy, DecideError> {
        if self.count == 0 || self.period == 0 {
            return Err(DecideError::bad_input("the count and the period must be above 0"));
        }
        let size = 1_u64
            .checked_add_signed(self.max_burst)
            .ok_or_else(|| DecideError::bad_input("the max_burst is below -1"))?;
        let limit =
            Limit::new(self.count, Duration::from_secs(self.period)).and_then(|rate| rate.with_burst(size));
        Ok(limit.map_err(DecideError::bad_input)?.bucket_across_windows().into())
    }
}

/// The buckets, as one connection uses them.
pub struct Buckets {
    pub database: u64,
    any_rate: Arc<RuleLimiter>,
    /// A limiter for each recent rate, since making one costs more than a check. They all share their keys.
    by_rate: HashMap<Rate, Arc<RuleLimiter>>,
}

impl Buckets {
    pub fn new(any_rate: Arc<RuleLimiter>) -> Self {
        Self { database: 0, any_rate, by_rate: HashMap::default() }
    }

    #[inline]
    pub fn limiter(&mut self, rate: Option<Rate>) -> Result<Arc<RuleLimiter>, DecideError> {
        let Some(rate) = rate else { return Ok(self.any_rate.clone()) };
        if self.by_rate.len() > MAX_RATES {
            self.by_rate.clear();
        }
        Ok(match self.by_rate.entry(rate) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(self.any_rate.with_policy(rate.policy()?).into()).clone(),
        })
    }
}

/// Reads a `CL.THROTTLE`'s key, its rate, and the verb that its quantity stands for.
#[inline]
pub fn read<'a>(words: &mut Arguments<'_, 'a>) -> Result<(&'a [u8], Rate, Verb), CommandError> {
    if !(4..=5).contains(&words.0.len()) {
        return Err(CommandError::Usage);
    }
    let (key, max_burst) = (words.word()?, words.signed("max_burst")?);
    let rate = Rate { max_burst, count: words.unsigned("count")?, period: words.unsigned("period")? };
    let quantity = if words.0.is_empty() { 1 } else { words.signed("quantity")? };
    Ok((key, rate, u64::try_from(quantity).map_or(Verb::Refill(quantity.unsigned_abs()), Verb::Check)))
}

#[inline]
pub fn reply(answer: &Answer<'_>, replies: &mut Replies) {
    let (bucket, _) = answer.limits().next().expect("a policy has a limit");
    write_figures(answer.verb(), bucket, &answer.decision, replies);
}

#[inline]
fn write_figures(verb: Verb, bucket: &Limit, decision: &Decision, replies: &mut Replies) {
    let (is_limited, wait) = if matches!(verb, Verb::Check(1..)) {
        (!decision.is_allowed(), decision.retry_after())
    } else {
        // The engine says when one token will fit. A quantity of 0 fits a token's time sooner.
        let token_time = Duration::from_micros((bucket.window().as_micros() as u64).div_ceil(bucket.count()));
        let wait = decision.retry_after().unwrap_or_default().saturating_sub(token_time);
        (!wait.is_zero(), Some(wait))
    };
    let (wait, reset) = (wait.filter(|_| is_limited).map(seconds), seconds(decision.reset_after()));
    replies.figures(5, is_limited, [decision.limit(), decision.remaining()], wait, reset);
}

/// Rounded up, unless by less than a millisecond.
#[inline]
fn seconds(wait: Duration) -> u64 {
    wait.as_secs() + u64::from(wait.subsec_millis() > 0)
}

#[cfg(test)]
mod tests {
    use ratewall::{Limiter, ManualClock};

    use super::*;
    use crate::serve::core::{Server, Store};

    /// The generic cell rate algorithm that redis-cell documents, in microseconds.
    fn model(empty_until: &mut i64, now: i64, rate: Rate, quantity: i64) -> [i64; 5] {
        let seconds = |micros: i64| (micros + 999_000) / 1_000_000;
        let (size, token_time) = (rate.max_burst + 1, (rate.period * 1_000_000 / rate.count) as i64);
        let backlog = (*empty_until - now).max(0);
        let wait = backlog + (quantity - size) * token_time;
        let backlog = if wait > 0 { backlog } else { backlog + quantity * token_time };
        *empty_until = now + backlog;
        let retry = if wait > 0 && quantity <= size { seconds(wait) } else { -1 };
        [
            (wait > 0).into(),
            size,
            (size - (backlog + token_time - 1) / token_time).max(0),
            retry,
            seconds(backlog),
        ]
    }

    #[test]
    fn it_answers_as_the_cell_rate_algorithm_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let clock = ManualClock::new();
            let buckets = Limiter::builder(any_policy()).clock(clock.clone()).build();
            let (count, period) = (*random.choice(&[1, 2, 5, 40, 1000]).unwrap(), random.u64(1..100));
            let (mut empty_until, mut now) = (0, 0);
            for _ in 0..200 {
                let pause = random.u64(..2) * random.u64(..=4_000_000 * period / count);
                clock.advance(Duration::from_micros(pause));
                now += pause as i64;
                let (rate, quantity) = (Rate { max_burst: random.i64(0..8), count, period }, random.u64(..5));
                let limiter = buckets.with_policy(rate.policy().unwrap());
                let decision = limiter.check_n("alice", quantity);
                let mut replies = Replies::default();
                write_figures(Verb::Check(quantity), &limiter.policy().limits()[0], &decision, &mut replies);
                let expected = model(&mut empty_until, now, rate, quantity as i64).map(redis::Value::Int);
                assert_eq!(
                    redis::parse_redis_value(&replies.bytes),
                    Ok(redis::Value::Array(expected.into()))
                );
            }
        }
    }

    #[test]
    fn state_is_bounded_however_many_rates_are_sent() {
        let limiter = Limiter::builder(any_policy()).clock(ManualClock::new()).build();
        let take = |period| {
            let policy = Rate { max_burst: 1 << 20, count: 1, period }.policy().unwrap();
            assert!(limiter.with_policy(policy).check("alice").is_allowed());
        };
        take(1);
        let bytes = limiter.state_bytes();
        (2..10_000).for_each(take);
        assert_eq!(limiter.state_bytes(), bytes);

        let server = Server::new(Default::default(), Store::Memory { max_keys: 1 }, None, 1);
        let mut buckets = Buckets::new(server.open_built_in(NAME, any_policy(), Default::default()));
        assert!(
            (1..1000).all(|period| buckets.limiter(Some(Rate { max_burst: 0, count: 1, period })).is_ok())
        );
        assert!(buckets.by_rate.len() <= MAX_RATES + 1);
    }
}
