//! The traffic that release 0.1.0 stored as `state.txt`. This file compiles against that release too.

use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use ratewall::{Algorithm, AnyLimiter, Key, Limit, ManualClock, Policy, Receipt};

pub const START: Duration = Duration::from_secs(1_800_000_000);
pub const GAP: Duration = Duration::from_micros(14_123_457);
/// They span more than an hour, so that entries have left each window and a sliding log has dropped a page.
pub const REQUESTS: u32 = 400;

pub struct Case {
    pub name: &'static str,
    pub policy: Policy,
    pub key: Box<dyn Key>,
}

pub fn cases() -> Vec<Case> {
    let case = |name, policy, key| Case { name, policy, key };
    let parse = |text: &str| text.parse::<Policy>().unwrap();
    let hourly = |algorithm| Limit::per_hour(900).with_algorithm(algorithm);
    let every_algorithm = Policy::new(Algorithm::ALL.map(hourly)).unwrap();
    let slow_bucket = Limit::per_hour(300).with_algorithm(Algorithm::TokenBucket).with_burst(700).unwrap();
    vec![
        case("strict", parse("900/hour"), Box::new("alice") as Box<dyn Key>),
        case("small", parse("7/min"), Box::new("192.0.2.1".parse::<IpAddr>().unwrap())),
        case("log", parse("20/min sliding-log"), Box::new("2001:db8::1".parse::<Ipv6Addr>().unwrap())),
        case("paged", parse("900/hour sliding-log"), Box::new("long ".repeat(200))),
        case("fixed", parse("900/hour fixed-window"), Box::new(u64::MAX)),
        case("staggered", hourly(Algorithm::FixedWindow).staggered().into(), Box::new("bob")),
        case("counter", parse("900/hour sliding-counter"), Box::new(-7)),
        case("bucket", slow_bucket.into(), Box::new(1_u128 << 100)),
        case("throttle", slow_bucket.bucket_across_windows().into(), Box::new([0xff_u8, 0, b'{'])),
        case("several", parse("8/min, 900/hour, 5000/30d"), Box::new(())),
        case("a:{b} é-_.%", every_algorithm, Box::new((7, "seventeen letters", "é"))),
    ]
}

impl Case {
    /// Sends the traffic, with a refund now and then. Returns the last receipt that is left.
    pub async fn send(&self, limiter: &AnyLimiter, clock: &ManualClock) -> Receipt {
        let mut kept = None;
        for request in 1..=REQUESTS {
            clock.set(START + GAP * request);
            let decision = limiter.check_n(&*self.key, (1 + request % 3).into()).await.unwrap();
            match decision.into_receipt() {
                Some(receipt) if request % 17 == 0 => _ = limiter.refund(receipt, 2).await.unwrap(),
                receipt => kept = receipt.or(kept),
            }
        }
        kept.unwrap()
    }
}
