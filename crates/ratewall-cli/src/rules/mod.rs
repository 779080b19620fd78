//! The rules file: which requests are limited, by what key, and to how much.
//!
//! [`Rules::matches`] needs no store. [`Limiters`] then decides what it found.

mod args;
mod file;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod index;
mod key;
mod limiters;
mod reading;
mod request;
mod spelling;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::net::IpAddr;

use foldhash::HashMap;
use ratewall::http::{ClientAddress, Network, Networks};
use ratewall::{Limit, OnStoreError, Policy};
use smallvec::SmallVec;

pub use args::RulesArgs;
use index::Index;
pub use index::Match;
pub use key::{KeyPart, KeySource, Repeated, RuleKey};
pub use limiters::{Limiters, on_store_error_of};
pub use request::{ANY_METHOD, Client, Header, Request};

/// The name of the rule that `--limit` makes, and of the one that a verb uses unless told.
pub const DEFAULT_RULE: &str = "default";

/// The default has no rules and trusts no proxy.
#[derive(Clone, Default)]
pub struct Rules {
    /// In the file's order.
    pub list: Vec<Rule>,
    /// The trusted proxies, the header that names the client and the IPv6 prefix.
    pub clients: ClientAddress,
    /// Whether any enforced rule depends on a request's host, or on its path or query.
    pub reads_host: bool,
    pub reads_target: bool,
    /// Whether any rule, even a shadow, depends on a request's path, or on its method.
    reads_path: bool,
    reads_method: bool,
    index: Index,
}

#[derive(Clone)]
pub struct Rule {
    pub name: String,
    pub matcher: Match,
    pub exception: Option<Match>,
    /// Empty for `global`, and `None` for a rule that is used only by name.
    pub key: Option<Vec<KeySource>>,
    /// The rule's `limit`, then its plans, then each different policy among its overrides.
    pub policies: Vec<Policy>,
    /// The names of its plans, sorted. The first is that of `policies[1]`.
    pub plans: Vec<String>,
    /// From the first part of a key to its place in `policies`.
    pub overrides: HashMap<KeyPart<'static>, usize>,
    pub exempt: Networks,
    pub on_store_error: OnStoreError,
    pub is_shadow: bool,
    /// Whether its keys are no secrets, so that the status shows them whole.
    pub shows_keys: bool,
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
            index.insert(place, &rule.matcher, rule.exception.as_ref());
        }
        let enforced = || list.iter().filter(|rule| !rule.is_shadow);
        let (reads_host, reads_target) =
            (enforced().any(Rule::reads_host), enforced().any(Rule::reads_target));
        let (reads_path, reads_method) =
            (list.iter().any(Rule::reads_path), list.iter().any(Rule::reads_method));
        Self { list, clients, reads_host, reads_target, reads_path, reads_method, index }
    }

    /// One rule for every request, keyed by address.
    pub fn of_limit(policy: Policy) -> Self {
        let rule = Rule {
            name: DEFAULT_RULE.to_owned(),
            matcher: Match::default(),
            exception: None,
            key: Some(vec![KeySource::Ip]),
            policies: vec![policy],
            plans: Vec::new(),
            overrides: HashMap::default(),
            exempt: Networks::default(),
            on_store_error: OnStoreError::default(),
            is_shadow: false,
            shows_keys: false,
        };
        Self::new(vec![rule], ClientAddress::trusting(Network::LOOPBACK))
    }

    /// The rules that apply to `request`, in the file's order.
    ///
    /// A rule keyed by `path` or `method` is there once for each key that the request's readings give.
    #[inline]
    pub fn matches<'a>(&self, request: &Request<'a>) -> Result<Hits<'a>, Repeated> {
        let mut hits = Hits::new();
        let paths = reading::readings(if self.reads_path { request.target } else { b"" });
        let both;
        let methods: &[_] = match self.reads_method.then(|| request.method_override()).flatten() {
            None => &[request.method.into()],
            Some(named) => {
                both = [request.method.into(), named];
                &both
            }
        };
        for &place in &self.index.find(request, methods, &paths) {
            let rule = &self.list[place];
            if matches!(request.client, Client::Address(address) if rule.exempts(address)) {
                continue;
            }
            let first_hit = hits.len();
            let added = self.each_key(rule, request, methods, &paths, |key| {
                if hits[first_hit..].iter().all(|hit| hit.key != key) {
                    hits.push(Hit {
                        rule: place,
                        policy: rule.policy_of(&key),
                        is_shadow: rule.is_shadow,
                        key,
                    });
                }
            });
            if !rule.is_shadow {
                added?;
            }
        }
        Ok(hits)
    }

    /// Gives `take` the request's key under `rule`, for each reading that may have a key of its own.
    #[inline]
    fn each_key<'a>(
        &self,
        rule: &Rule,
        request: &Request<'a>,
        methods: &[Cow<'a, [u8]>],
        paths: &[Cow<'a, [u8]>],
        mut take: impl FnMut(RuleKey<'a>),
    ) -> Result<(), Repeated> {
        let count = |all: usize, source| if all > 1 && rule.is_keyed_by(source) { all } else { 1 };
        let methods = &methods[..count(methods.len(), &KeySource::Method)];
        if matches!(methods, [_, named] if **named == *ANY_METHOD) {
            return Err(Repeated(KeySource::Method));
        }
        for method in methods {
            for path in &paths[..count(paths.len(), &KeySource::Path)] {
                if let Some(key) = self.key(rule, request, (method, path))? {
                    take(key);
                }
            }
        }
        Ok(())
    }

    /// The request's key under `rule`, or `None` for a preflight that could not carry it.
    #[inline]
    fn key<'a>(
        &self,
        rule: &Rule,
        request: &Request<'a>,
        reading: (&Cow<'a, [u8]>, &Cow<'a, [u8]>),
    ) -> Result<Option<RuleKey<'a>>, Repeated> {
        let mut key = RuleKey::default();
        for source in rule.sources() {
            key.0.push(match source.value(request, reading, rule.matcher.is_exact)? {
                Some(value) => KeyPart::Text(value),
                None if request.is_preflight && source.is_absent_from_preflights() => return Ok(None),
                None => KeyPart::of_client(request.client, source, &self.clients),
            });
        }
        Ok(Some(key))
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

    /// Whether its match, exception or key depends on a request's method.
    pub fn reads_method(&self) -> bool {
        self.patterns().any(|pattern| !pattern.methods.is_empty()) || self.is_keyed_by(&KeySource::Method)
    }

    pub fn reads_host(&self) -> bool {
        self.patterns().any(|pattern| !pattern.hosts.is_empty()) || self.is_keyed_by(&KeySource::Host)
    }

    pub fn reads_path(&self) -> bool {
        self.patterns().any(|pattern| !pattern.paths.is_empty()) || self.is_keyed_by(&KeySource::Path)
    }

    /// Whether it depends on a request's path or query.
    pub fn reads_target(&self) -> bool {
        self.reads_path() || self.sources().any(|source| matches!(source, KeySource::Query(_)))
    }

    /// The requests that it applies to, in words such as `POST /login`.
    pub fn requests(&self) -> String {
        let exactly = if self.matcher.is_exact { " exactly" } else { "" };
        let except = self.exception.as_ref().map(|exception| format!(" except {exception}"));
        format!("{}{exactly}{}", self.matcher, except.unwrap_or_default())
    }

    fn patterns(&self) -> impl Iterator<Item = &Match> {
        [&self.matcher].into_iter().chain(&self.exception)
    }

    #[inline]
    fn sources(&self) -> impl Iterator<Item = &KeySource> {
        self.key.iter().flatten()
    }

    fn is_keyed_by(&self, source: &KeySource) -> bool {
        self.sources().any(|own| own == source)
    }
}

pub const NO_SLOTS_WITH_KEY: &str = "a concurrent limit needs a rule with no key, since a proxy never says \
    when a request has ended; put it in such a rule of a rules file, and call /v1/check and then /v1/settle";

pub fn has_slots(policy: &Policy) -> bool {
    policy.limits().iter().any(Limit::is_concurrent)
}

pub fn parse_on_store_error(text: &str) -> Result<OnStoreError, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "deny" => Ok(OnStoreError::Deny),
        "local" => Ok(OnStoreError::Local),
        "allow" => Ok(OnStoreError::Allow),
        _ => Err(format!(r#"{text:?} is not one of "deny", "local" and "allow""#)),
    }
}
