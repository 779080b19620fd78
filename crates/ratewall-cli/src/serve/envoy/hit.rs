//! The limits that a request's descriptors are under.

use std::time::Duration;

use smallvec::SmallVec;

use super::message::{Descriptor, Entry, RateLimitRequest};
use crate::envoy::{DescriptorLimit, Rate, Unit};
use crate::rules::{KeyPart, RuleKey};
use crate::serve::core::{DecideError, LiveDomain};

const MAX_DESCRIPTORS: usize = 256;
const MAX_ENTRIES: usize = 64;
/// The entries by which Envoy AI Gateway names a model. Its `quota_mode` descriptors stand or fall together.
const MODEL_KEYS: [&[u8]; 2] = [b"backend_name", b"model_name_override"];

/// In the order of the descriptors.
pub type Hits<'a> = SmallVec<[Hit<'a>; 2]>;

/// A descriptor that is under a limit.
pub struct Hit<'a> {
    /// The descriptor's position in the request.
    pub position: usize,
    entries: &'a [Entry],
    /// The entries that share a count, each with the wildcard that stands for its value.
    shared: Vec<(usize, &'a [u8])>,
    /// The file's limit, and its position in the domain's. `None` if the descriptor brought its own.
    pub listed: Option<(usize, &'a DescriptorLimit)>,
    /// `None` if it is unlimited.
    pub rate: Option<Rate>,
    pub cost: Cost,
    /// In `quota_mode`: the position of the first descriptor of its group. One group with room is enough.
    pub group: Option<usize>,
    pub figures: Figures,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    /// Envoy stated none, so this is a request that has yet to be served.
    One,
    /// Envoy stated it, and may be reporting what a response has already used.
    Stated(u64),
    Nothing,
    Refund(u64),
}

/// What the store has said of a hit.
#[derive(Default)]
pub struct Figures {
    /// Whether it denies the request, which one in `shadow_mode` never does.
    pub is_over: bool,
    pub is_charged: bool,
    pub remaining: u64,
    pub reset_after: Duration,
    /// [`Duration::MAX`] if the cost can never fit.
    pub retry_after: Duration,
}

impl<'a> Hit<'a> {
    #[inline]
    pub fn key(&self) -> RuleKey<'a> {
        let mut parts = SmallVec::with_capacity(2 * self.entries.len());
        for Entry { key, value } in self.entries {
            parts.extend([KeyPart::Text(key[..].into()), KeyPart::Text(value[..].into())]);
        }
        for &(entry, wildcard) in &self.shared {
            parts[2 * entry + 1] = KeyPart::Text(wildcard.into());
        }
        RuleKey(parts)
    }

    #[inline]
    pub fn limit(&self) -> Option<&'a DescriptorLimit> {
        self.listed.map(|(_, limit)| limit)
    }

    fn model(&self) -> Option<[Option<&'a [u8]>; 2]> {
        let value_of =
            |key| self.entries.iter().rfind(|entry| entry.key == key).map(|entry| &entry.value[..]);
        Some(MODEL_KEYS.map(value_of)).filter(|model| *model != [None, None])
    }
}

/// Refuses a request that is empty or too large.
#[inline]
pub fn check_size(request: &RateLimitRequest) -> Result<(), DecideError> {
    if request.domain.is_empty() {
        Err(DecideError::bad_input("the domain is empty"))
    } else if !(1..=MAX_DESCRIPTORS).contains(&request.descriptors.len()) {
        Err(DecideError::bad_input(format_args!("a request has 1 to {MAX_DESCRIPTORS} descriptors")))
    } else if request.descriptors.iter().any(|descriptor| descriptor.entries.len() > MAX_ENTRIES) {
        Err(DecideError::bad_input(format_args!("a descriptor has at most {MAX_ENTRIES} entries")))
    } else {
        Ok(())
    }
}

#[inline]
pub fn find<'a>(
    domain: &'a LiveDomain,
    request: &'a RateLimitRequest,
    hits: &mut Hits<'a>,
) -> Result<(), DecideError> {
    for (position, descriptor) in request.descriptors.iter().enumerate() {
        let (entries, mut shared) = (&descriptor.entries[..], Vec::new());
        let (listed, rate) = if let Some(own) = &descriptor.limit {
            let no_unit = || DecideError::bad_input(format_args!("a limit needs a unit: {}", Unit::CHOICES));
            (
                None,
                Some(Rate {
                    count: own.requests_per_unit,
                    unit: Unit::numbered(own.unit).ok_or_else(no_unit)?,
                }),
            )
        } else {
            let pairs = entries.iter().map(|Entry { key, value }| (&key[..], &value[..]));
            let share = |entry, wildcard| shared.push((entry, wildcard));
            let Some(found) = domain.file.top.find(pairs, share) else { continue };
            let limit = &domain.file.limits[found];
            (Some((found, limit)), limit.rate)
        };
        let cost = cost(descriptor, request.hits_addend);
        hits.push(Hit {
            position,
            entries,
            shared,
            listed,
            rate,
            cost,
            group: None,
            figures: Figures::default(),
        });
    }
    drop_replaced(hits);
    form_groups(hits);
    Ok(())
}

#[inline]
fn cost(descriptor: &Descriptor, of_request: u32) -> Cost {
    let stated = descriptor.hits_addend.or((of_request > 1).then_some(of_request.into()));
    match (stated, descriptor.is_negative_hits) {
        (amount, true) => Cost::Refund(amount.unwrap_or(1)),
        (None, false) => Cost::One,
        (Some(0), false) => Cost::Nothing,
        (Some(amount), false) => Cost::Stated(amount),
    }
}

#[inline]
fn drop_replaced(hits: &mut Hits<'_>) {
    let replacing = || hits.iter().filter_map(Hit::limit).filter(|limit| !limit.replaces.is_empty());
    if replacing().next().is_some() {
        let names: foldhash::HashSet<_> = replacing().flat_map(|limit| &limit.replaces).collect();
        hits.retain(|hit| hit.rate.is_none() || hit.limit().is_none_or(|limit| !names.contains(&limit.name)));
    }
}

#[inline]
fn form_groups(hits: &mut [Hit<'_>]) {
    let mut firsts = Vec::new();
    for hit in hits {
        let is_quota = hit.rate.is_some() && hit.limit().is_some_and(|limit| limit.is_quota);
        if is_quota && !matches!(hit.cost, Cost::Refund(_)) {
            let model = hit.model();
            let known = firsts.iter().find(|(other, _)| model.is_some() && *other == model);
            let group = known.map_or(hit.position, |&(_, first)| first);
            firsts.push((model, group));
            hit.group = Some(group);
        }
    }
}
