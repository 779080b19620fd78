//! The rules that the servers enforce, and what they promise.

use std::time::Duration;

use crate::promise::Kind::{Aligned, Bucket, InFlight, Sliding, Weighted};
use crate::promise::{Kind, Promise};

pub const LEASE: Duration = seconds(3);
pub const LOCKOUT: Duration = seconds(4);
pub const TALLY_LIMIT: u64 = 1_000_000_000;
/// The policy of the plan `pro`.
pub const PRO: &str = "16/2s";

/// Each reload changes a count, and adds or drops a limit and a rule.
pub fn rules(reload: u64) -> String {
    let (small, shadow) = match reload % 2 {
        0 => ("10/2s", ""),
        _ => ("8/2s, 900/min", "{ name = 'trial', key = 'global', limit = '5/s', shadow = true }"),
    };
    format!(
        "rule = [
           {{ name = 'small', limit = '{small}' }},
           {{ name = 'tokens', limit = '20/s, 40/3s' }},
           {{ name = 'log', limit = '70/5s sliding-log' }},
           {{ name = 'fixed', limit = '10/3s fixed-window' }},
           {{ name = 'counter', limit = '10/3s sliding-counter' }},
           {{ name = 'bucket', limit = '2/s token-bucket burst 8' }},
           {{ name = 'hourly', limit = '20/hour' }},
           {{ name = 'calendar', limit = '20/hour calendar' }},
           {{ name = 'passing', limit = '1/s' }},
           {{ name = 'plans', limit = '6/2s', plans = {{ pro = '{PRO}' }} }},
           {{ name = 'member', limit = '5/2s' }},
           {{ name = 'team', limit = '12/2s' }},
           {{ name = 'queue', limit = '3/500ms' }},
           {{ name = 'resettable', limit = '2/5s' }},
           {{ name = 'lockout', limit = '2/s, block {LOCKOUT:?}' }},
           {{ name = 'slots', limit = '3 concurrent lease {LEASE:?}, 10000/min' }},
           {{ name = 'tally', limit = '{TALLY_LIMIT}/week' }},
           {{ name = 'user', key = 'header:x-user', limit = '5/2s' }},
           {{ name = 'site', key = 'global', limit = '12/2s' }},
           {shadow}
         ]"
    )
}

pub const ENVOY_LIMITS: &str = "
domain: shop
descriptors:
  - {key: user, value: '0', rate_limit: {unit: second, requests_per_unit: 4}}
  - {key: user, value: '1', rate_limit: {unit: minute, requests_per_unit: 15}}
";

pub const PROMISES: [Promise; 22] = [
    promise("small", 10, Sliding(seconds(2))),
    promise("tokens", 20, Sliding(seconds(1))),
    promise("tokens", 40, Sliding(seconds(3))),
    promise("log", 70, Sliding(seconds(5))),
    promise("fixed", 10, Aligned(seconds(3))),
    promise("counter", 10, Weighted(seconds(3))),
    promise("bucket", 8, Bucket(Duration::from_millis(500))),
    promise("hourly", 20, Sliding(seconds(3600))),
    promise("calendar", 20, Aligned(seconds(3600))),
    promise("passing", 1, Sliding(seconds(1))),
    promise("no plan", 6, Sliding(seconds(2))),
    promise("pro plan", 16, Sliding(seconds(2))),
    promise("member", 5, Sliding(seconds(2))),
    promise("team", 12, Sliding(seconds(2))),
    promise("queue", 3, Sliding(Duration::from_millis(500))),
    promise("resettable", 2, Sliding(seconds(5))),
    promise("lockout", 2, Sliding(seconds(1))),
    promise("slots", 3, InFlight),
    promise("user", 5, Sliding(seconds(2))),
    promise("site", 12, Sliding(seconds(2))),
    promise("envoy second", 4, Sliding(seconds(1))),
    promise("envoy minute", 15, Sliding(seconds(60))),
];

const fn promise(name: &'static str, limit: u64, kind: Kind) -> Promise {
    Promise { name, limit, kind }
}

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}
