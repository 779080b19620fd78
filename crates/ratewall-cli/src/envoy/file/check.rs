//! Turns a file as it is written into a domain, or finds its first mistake.

use foldhash::HashMap;
use indexmap::IndexMap;
use serde_saphyr::Spanned;

use super::mistake::Mistake;
use super::shape::{Descriptor, File, RateLimit};
use crate::envoy::domain::{DescriptorLimit, Domain};
use crate::envoy::level::{Level, Node};
use crate::envoy::rate::{Rate, Unit};

/// Of a domain or a limit's name, and of the rest of a rule's name, which is cut to it.
const MAX_NAME: usize = 256;

pub fn domain(file: &File) -> Result<Domain, Mistake> {
    let name = text(&file.domain);
    if name.is_empty() || name.len() > MAX_NAME {
        let message = format!("a domain is 1 to {MAX_NAME} bytes: the one that Envoy's filter names");
        return Err(Mistake::at(file.domain.referenced, message));
    }
    let mut tree = Tree { rule: Domain::rule_of(name), limits: IndexMap::default(), path: Vec::new() };
    let top = tree.level(file.descriptors.as_deref())?;
    let (limits, uses): (Vec<_>, Vec<_>) = tree.limits.into_iter().unzip();
    Ok(Domain { name: name.into(), limits: limits.into(), uses: uses.into(), top })
}

/// A domain that is being built.
struct Tree<'a> {
    rule: String,
    /// With how many descriptors have each.
    limits: IndexMap<DescriptorLimit, usize, foldhash::fast::RandomState>,
    /// From the top level to the descriptor that is being read.
    path: Vec<&'a Descriptor>,
}

impl<'a> Tree<'a> {
    fn level(&mut self, descriptors: Option<&'a [Descriptor]>) -> Result<Level, Mistake> {
        let (mut level, mut lines) = (Level::default(), HashMap::default());
        for descriptor in descriptors.unwrap_or_default() {
            let (key, value) = (text(&descriptor.key), descriptor.value.as_deref().unwrap_or_default());
            let (place, is_shared) = (descriptor.key.referenced, descriptor.share_threshold == Some(true));
            if key.is_empty() {
                return Err(Mistake::at(place, "the key is empty; write one, as in key: remote_address"));
            }
            if let Some(line) = lines.insert((key, value), place.line()) {
                return Err(Mistake::at(place, format!("line {line} has the same key and value; keep one")));
            }
            if is_shared && !value.contains('*') {
                return Err(Mistake::at(place, "share_threshold needs a value with a *, such as /files/*"));
            }
            self.path.push(descriptor);
            let limit =
                descriptor.rate_limit.as_ref().map(|limit| self.limit(descriptor, limit)).transpose()?;
            let next = self.level(descriptor.descriptors.as_deref())?;
            self.path.pop();
            level.add(key, value, Node { limit, is_shared, next });
        }
        Ok(level)
    }

    fn limit(&mut self, descriptor: &Descriptor, written: &Spanned<RateLimit>) -> Result<u32, Mistake> {
        let name = written.value.name.as_deref().unwrap_or_default();
        if name.len() > MAX_NAME {
            return Err(Mistake::at(written.referenced, format!("a name is at most {MAX_NAME} bytes")));
        }
        let replaces = written.value.replaces.iter().flatten().map(|other| match text(&other.name) {
            "" => Err(Mistake::at(other.name.referenced, "name the limit that this one replaces")),
            own if own == name => {
                Err(Mistake::at(other.name.referenced, "a limit cannot replace itself; name another"))
            }
            other => Ok(other.into()),
        });
        let limit = DescriptorLimit {
            rate: rate(written)?,
            name: name.into(),
            replaces: replaces.collect::<Result<_, _>>()?,
            rule: self.rule_name(name, descriptor.detailed_metric == Some(true)).into(),
            is_shadow: descriptor.shadow_mode == Some(true),
            is_quota: descriptor.quota_mode == Some(true),
            metadata: descriptor.metadata.clone().unwrap_or_default(),
        };
        let entry = self.limits.entry(limit);
        let position = entry.index();
        *entry.or_default() += 1;
        Ok(position as u32)
    }

    /// The limit's name, or else the keys that lead to it. The file's values may be
    /// secrets, and may be thousands, so they are there only if the file asks for them.
    fn rule_name(&self, name: &str, is_detailed: bool) -> String {
        if !name.is_empty() {
            return format!("{}:{name}", self.rule);
        }
        let pieces = self.path.iter().flat_map(|descriptor| {
            let is_shown = is_detailed || descriptor.value_to_metric == Some(true);
            let value = descriptor.value.as_deref().filter(|value| is_shown && !value.is_empty());
            [".", text(&descriptor.key), value.map_or("", |_| "="), value.unwrap_or_default()]
        });
        let path: String = pieces.skip(1).flat_map(str::chars).take(MAX_NAME).collect();
        format!("{}:{path}", self.rule)
    }
}

fn rate(written: &Spanned<RateLimit>) -> Result<Option<Rate>, Mistake> {
    let RateLimit { unit, requests_per_unit, unlimited, .. } = &written.value;
    let count = requests_per_unit.as_ref().map_or(Ok(0), count)?;
    let place = unit.as_ref().map_or(written.referenced, |unit| unit.referenced);
    match (unit.as_ref().and_then(|unit| Unit::named(&unit.value)), *unlimited == Some(true)) {
        (Some(unit), false) => Ok(Some(Rate { count, unit })),
        (None, true) => Ok(None),
        (Some(_), true) => {
            Err(Mistake::at(place, "an unlimited rate_limit has no unit; remove one of the two"))
        }
        (None, false) => Err(Mistake::at(place, format!("a rate_limit needs a unit: {}", Unit::CHOICES))),
    }
}

/// Helm writes a million as `1e+06`, and envoyproxy/ratelimit reads that. It takes `010` for eight.
fn count(written: &Spanned<String>) -> Result<u32, Mistake> {
    let digits = written.value.replace('_', "");
    let is_octal = matches!(digits.trim_start_matches('+').as_bytes(), [b'0', b'0'..=b'9', ..]);
    let whole = digits.parse().ok().filter(|&count: &f64| !is_octal && f64::from(count as u32) == count);
    whole.map(|count| count as u32).ok_or_else(|| {
        let message = format!(
            "requests_per_unit is a whole number from 0 to {}, with no commas or leading zeros",
            u32::MAX
        );
        Mistake::at(written.referenced, message)
    })
}

fn text(written: &Spanned<Option<String>>) -> &str {
    written.value.as_deref().unwrap_or_default()
}
