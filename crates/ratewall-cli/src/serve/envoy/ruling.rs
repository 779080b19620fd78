//! The answer to a request, before it is encoded.

use std::time::Duration;

use prost_types::value::Kind;
use prost_types::{ListValue, Struct};
use serde_json::{Map, Value};

use super::hit::Hit;
use super::message::{DescriptorStatus, Entry, OK, OVER_LIMIT, RateLimit, RateLimitResponse};

pub struct Ruling {
    pub is_allowed: bool,
    /// One for each descriptor.
    pub statuses: Vec<DescriptorStatus>,
    /// In seconds, if the request was denied and can ever pass.
    pub retry_after: Option<u64>,
    /// The merged metadata of the limits that had room.
    pub metadata: Map<String, Value>,
}

impl Ruling {
    #[inline]
    pub(super) fn new(is_allowed: bool, hits: &[Hit<'_>], descriptors: usize) -> Self {
        let mut statuses = Vec::new();
        statuses.resize_with(descriptors, || DescriptorStatus { code: OK, ..DescriptorStatus::default() });
        let mut metadata = Map::new();
        for hit in hits {
            statuses[hit.position] = status(hit);
            let is_over =
                |other: &Hit<'_>| other.figures.is_over && hit.group.is_some() && other.group == hit.group;
            if let Some(limit) = hit.limit().filter(|limit| !limit.metadata.is_empty())
                && !hit.figures.is_over
                && !hits.iter().any(is_over)
            {
                merge(&mut metadata, &limit.metadata);
            }
        }
        let retry_after = (!is_allowed).then(|| wait(hits)).filter(|&wait| wait != Duration::MAX);
        Self { is_allowed, statuses, retry_after: retry_after.map(|wait| seconds(wait).max(1)), metadata }
    }
}

#[inline]
fn status(hit: &Hit<'_>) -> DescriptorStatus {
    let Some(rate) = hit.rate else {
        return DescriptorStatus { code: OK, limit_remaining: u32::MAX, ..DescriptorStatus::default() };
    };
    let name = hit.limit().map(|limit| (*limit.name).to_owned()).unwrap_or_default();
    // Envoy reads only the seconds.
    let reset = prost_types::Duration { seconds: seconds(hit.figures.reset_after) as i64, nanos: 0 };
    DescriptorStatus {
        code: if hit.figures.is_over { OVER_LIMIT } else { OK },
        current_limit: Some(RateLimit { requests_per_unit: rate.count, unit: rate.unit as i32, name }),
        limit_remaining: hit.figures.remaining as u32,
        duration_until_reset: Some(reset),
    }
}

/// The time until every ordinary descriptor has room, and so has one group of those in `quota_mode`.
fn wait(hits: &[Hit<'_>]) -> Duration {
    let longest_in = |group| {
        let waits = hits.iter().filter(|hit| hit.group == group).map(|hit| hit.figures.retry_after);
        waits.max().unwrap_or_default()
    };
    let firsts = hits.iter().filter(|hit| hit.group == Some(hit.position));
    longest_in(None).max(firsts.map(|first| longest_in(first.group)).min().unwrap_or_default())
}

/// Rounded up, so that a client that waits this long is not early.
#[inline]
fn seconds(wait: Duration) -> u64 {
    wait.as_secs() + u64::from(wait.subsec_nanos() > 0)
}

/// Mappings are merged, and otherwise the earlier value stays.
fn merge(into: &mut Map<String, Value>, more: &Map<String, Value>) {
    for (name, value) in more {
        match (into.get_mut(name), value) {
            (Some(Value::Object(into)), Value::Object(more)) => merge(into, more),
            (Some(_), _) => {}
            (None, _) => _ = into.insert(name.clone(), value.clone()),
        }
    }
}

impl From<Ruling> for RateLimitResponse {
    #[inline]
    fn from(Ruling { is_allowed, statuses, retry_after, metadata }: Ruling) -> Self {
        let header = |seconds: u64| Entry { key: "retry-after".into(), value: seconds.to_string().into() };
        Self {
            overall_code: if is_allowed { OK } else { OVER_LIMIT },
            statuses,
            response_headers_to_add: retry_after.map(header).into_iter().collect(),
            dynamic_metadata: (!metadata.is_empty())
                .then(|| to_struct([("metadata".to_owned(), metadata.into())])),
        }
    }
}

fn to_struct(fields: impl IntoIterator<Item = (String, Value)>) -> Struct {
    Struct { fields: fields.into_iter().map(|(name, value)| (name, to_value(value))).collect() }
}

fn to_value(value: Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(flag),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text),
        Value::Array(list) => Kind::ListValue(ListValue { values: list.into_iter().map(to_value).collect() }),
        Value::Object(fields) => Kind::StructValue(to_struct(fields)),
    };
    kind.into()
}
