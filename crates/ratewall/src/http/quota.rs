//! A policy as clients are told of it.

use std::fmt::Write;
use std::sync::OnceLock;

use bytes::Bytes;

use crate::policy::Kind;
use crate::policy::span::WEEK;
use crate::{Limit, Policy};

/// A policy's name and limits, formatted ahead of time for a [`Report`](super::Report).
///
/// Keep one beside each limiter. The limits of a policy that has several are
/// called `NAME:1`, `NAME:2` and so on. Characters that a field cannot hold are percent-encoded.
#[derive(Clone, Debug)]
pub struct Quota {
    /// Each limit's name, in quotes. It needs no escapes in a field or in JSON.
    pub(super) names: Box<[Box<str>]>,
    /// The position of the concurrent limit, if there is one.
    pub(super) concurrent: Option<usize>,
    pub(super) policy_field: Bytes,
}

impl Quota {
    /// Describes `policy` under `name`.
    pub fn new(name: &str, policy: &Policy) -> Self {
        let name = percent_encoding::utf8_percent_encode(name, UNSAFE_IN_QUOTES);
        let names: Box<[Box<str>]> = match policy.limits().len() {
            1 => [format!("\"{name}\"").into()].into(),
            count => (1..=count).map(|number| format!("\"{name}:{number}\"").into()).collect(),
        };
        let items: Vec<_> =
            names.iter().zip(policy.limits()).map(|(name, limit)| item(name, limit, policy)).collect();
        let concurrent = policy.limits().iter().position(Limit::is_concurrent);
        Self { names, concurrent, policy_field: intern(items.join(", ")) }
    }
}

/// Makes the text static, so that sending it touches no reference count that every core would contend for.
/// Only the first 256 different texts are, however many quotas a program makes.
fn intern(text: String) -> Bytes {
    const MOST_KEPT: usize = 256;
    static KEPT: [OnceLock<String>; MOST_KEPT] = [const { OnceLock::new() }; MOST_KEPT];
    let kept = KEPT.iter().map(|slot| slot.get_or_init(|| text.clone())).find(|kept| **kept == text);
    kept.map_or_else(|| text.into(), |kept| kept.as_str().into())
}

const UNSAFE_IN_QUOTES: &percent_encoding::AsciiSet =
    &percent_encoding::CONTROLS.add(b'"').add(b'\\').add(b'%');

/// One limit's item in `RateLimit-Policy`. What the draft has no parameter for gets one that starts `ratewall-`.
fn item(name: &str, limit: &Limit, policy: &Policy) -> String {
    let mut item = format!("{name};q={}", limit.count());
    if limit.is_concurrent() {
        item.push_str(r#";qu="concurrent-requests""#);
    } else if let Some(seconds) = whole_seconds(limit) {
        let _ = write!(item, ";w={seconds}");
    }
    if limit.burst() != limit.count() {
        let _ = write!(item, ";ratewall-burst={}", limit.burst());
    }
    if let Kind::Calendar(calendar) = limit.kind {
        let _ = write!(item, r#";ratewall-calendar="{}""#, calendar.unit.name());
    }
    if let Some(length) = policy.block() {
        let _ = write!(item, ";ratewall-block={}", length.as_micros().div_ceil(1_000_000));
    }
    item
}

/// The window, unless a number of seconds would misstate the rate: it has a fraction, or is a month or a year.
fn whole_seconds(limit: &Limit) -> Option<u64> {
    let varies = limit.is_calendar() && limit.window > WEEK;
    (!varies && limit.window().subsec_nanos() == 0).then(|| limit.window().as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_values_live_for_ever() {
        let field = |count| Quota::new("api", &Limit::per_minute(count).into()).policy_field;
        let fields: Vec<_> = (0..1000).map(field).collect();
        assert_eq!(fields[999], "\"api\";q=999;w=60");
        assert_eq!(field(0).as_ptr(), fields[0].as_ptr());
        assert_ne!(field(999).as_ptr(), fields[999].as_ptr());
    }
}
