//! A file as it is written.

use serde::Deserialize;
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub domain: Spanned<Option<String>>,
    pub descriptors: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Descriptor {
    pub key: Spanned<Option<String>>,
    pub value: Option<String>,
    pub rate_limit: Option<Box<Spanned<RateLimit>>>,
    pub descriptors: Option<Vec<Descriptor>>,
    pub shadow_mode: Option<bool>,
    pub quota_mode: Option<bool>,
    pub share_threshold: Option<bool>,
    pub detailed_metric: Option<bool>,
    pub value_to_metric: Option<bool>,
    pub metadata: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    pub unit: Option<Spanned<String>>,
    pub requests_per_unit: Option<Spanned<String>>,
    pub unlimited: Option<bool>,
    pub name: Option<String>,
    pub replaces: Option<Vec<Replaced>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replaced {
    pub name: Spanned<Option<String>>,
}
