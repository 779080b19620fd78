//! A policy as clients are told of it.

use std::fmt::Write;

use http::HeaderValue;

use crate::{Limit, Policy};

/// A policy's name and limits, formatted ahead of time for a [`Report`](super::Report).
///
/// Keep one beside each limiter. The limits of a policy that has several are
/// called `NAME:1`, `NAME:2` and so on. Characters that a field cannot hold are percent-encoded.
#[derive(Clone, Debug)]
pub struct Quota {
    /// Each limit's name, in quotes. It needs no escapes in a field or in JSON.
    pub(super) names: Box<[Box<str>]>,
    pub(super) policy_field: HeaderValue,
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
            names.iter().zip(policy.limits()).map(|(name, limit)| item(name, limit)).collect();
        Self { names, policy_field: items.join(", ").try_into().expect("it is printable ASCII") }
    }
}

const UNSAFE_IN_QUOTES: &percent_encoding::AsciiSet =
    &percent_encoding::CONTROLS.add(b'"').add(b'\\').add(b'%');

fn item(name: &str, limit: &Limit) -> String {
    let mut item = format!("{name};q={}", limit.count());
    // The field has only whole seconds, and a rounded window would misstate the rate.
    if limit.window().subsec_nanos() == 0 {
        let _ = write!(item, ";w={}", limit.window().as_secs());
    }
    if limit.burst() != limit.count() {
        let _ = write!(item, ";ratewall-burst={}", limit.burst());
    }
    item
}
