//! The rules file: which requests are limited, by what key, and to how much.
//!
//! [`Rules::matches`] needs no store. [`Limiters`] then decides what it found.

mod args;
mod file;
mod index;
mod key;
mod limiters;
mod path;
mod request;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use foldhash::HashMap;
use ratewall::http::{ClientAddress, Network, Networks};
use ratewall::{OnStoreError, Policy};
use smallvec::SmallVec;

pub use args::RulesArgs;
use index::Index;
pub use index::Match;
pub use key::{KeyPart, KeySource, Repeated, RuleKey};
pub use limiters::Limiters;
pub use request::{ANY_METHOD, Client, Header, Request};

/// The name of the rule that `--limit` makes, and of the one that a verb uses unless told.
pub const DEFAULT_RULE: &str = "default";

/// The default has no rules and trusts no proxy.
#[derive(Clone, Default)]
pub struct Rules {
    /// In the file's order.
    pub list: Vec<Rule>,
    /// The trusted proxies and the IPv6 prefix.
    pub clients: ClientAddress,
    /// Whether any enforced rule depends on a request's host, or on its path or query.
    pub reads_host: bool,
    pub reads_target: bool,
    index: Index,
}

#[derive(Clone)]
pub struct Rule {
    pub name: String,
    pub matcher: Match,
    /// Empty for `global`, and `None` for a rule that is used only by name.
    pub key: Option<Vec<KeySource>>,
    /// The rule's `limit`, then each different policy among its overrides.
    pub policies: Vec<Policy>,
    /// From the first part of a key to its place in `policies`.
    pub overrides: HashMap<KeyPart<'static>, usize>,
    pub exempt: Networks,
    pub on_store_error: OnStoreError,
    pub is_shadow: bool,
}

/// A rule that applies to a request, as places in [`Rules::list`] and [`Rule::policies`].
#[derive(Clone, Debug)]
pub struct Hit<K> {
    pub rule: usize,
    pub policy: usize,
    pub is_shadow: bool,
    pub key: K,
}

pub type Hits<'a> = SmallVec<[Hit<RuleKey<'a>>; 4]>;

impl Rules {
    fn new(list: Vec<Rule>, clients: ClientAddress) -> Self {
        let mut index = Index::default();
        for (place, rule) in list.iter().enumerate().filter(|(_, rule)| rule.key.is_some()) {
            index.insert(place, &rule.matcher);
        }
        let reads_query =
            |rule: &Rule| rule.key.iter().flatten().any(|source| matches!(source, KeySource::Query(_)));
        let enforced = || list.iter().filter(|rule| !rule.is_shadow);
        let reads_host = enforced().any(|rule| !rule.matcher.hosts.is_empty());
        let reads_target = enforced().any(|rule| !rule.matcher.paths.is_empty() || reads_query(rule));
        Self { list, clients, reads_host, reads_target, index }
    }

    /// One rule for every request, keyed by address.
    pub fn of_limit(policy: Policy) -> Self {
        let rule = Rule {
            name: DEFAULT_RULE.to_owned(),
            matcher: Match::default(),
            key: Some(vec![KeySource::Ip]),
            policies: vec![policy],
            overrides: HashMap::default(),
            exempt: Networks::default(),
            on_store_error: OnStoreError::default(),
            is_shadow: false,
        };
        Self::new(vec![rule], ClientAddress::trusting(Network::LOOPBACK))
    }

    /// The rules that apply to `request`, in the file's order.
    #[inline]
    pub fn matches<'a>(&self, request: &Request<'a>) -> Result<Hits<'a>, Repeated> {
        let mut hits = Hits::new();
        'rules: for &place in &self.index.find(request) {
            let rule = &self.list[place];
            if matches!(request.client, Client::Address(address) if rule.exempts(address)) {
                continue;
            }
            let mut key = RuleKey::default();
            for source in rule.key.iter().flatten() {
                let client = || KeyPart::of_client(request.client, source, &self.clients);
                match source.value(request) {
                    Ok(value) => key.0.push(value.map_or_else(client, KeyPart::Text)),
                    Err(_) if rule.is_shadow => continue 'rules,
                    Err(repeated) => return Err(repeated),
                }
            }
            hits.push(Hit { rule: place, policy: rule.policy_of(&key), is_shadow: rule.is_shadow, key });
        }
        Ok(hits)
    }
}

impl Rule {
    /// The place in `policies` of the one that holds for `key`.
    #[inline]
    pub fn policy_of(&self, key: &RuleKey<'_>) -> usize {
        let overrides: &HashMap<KeyPart<'_>, usize> = &self.overrides;
        key.0.first().and_then(|part| overrides.get(part)).copied().unwrap_or(0)
    }

    #[inline]
    pub fn exempts(&self, address: IpAddr) -> bool {
        self.exempt.contains(address)
    }
}

pub fn parse_on_store_error(text: &str) -> Result<OnStoreError, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "deny" => Ok(OnStoreError::Deny),
        "local" => Ok(OnStoreError::Local),
        "allow" => Ok(OnStoreError::Allow),
        _ => Err(format!(r#"{text:?} is not one of "deny", "local" and "allow""#)),
    }
}
