//! Which field of a log holds what. Every format names its fields, and this finds them by name.

use std::ops::Range;

use itertools::Itertools;
use smallvec::SmallVec;

use super::known::{
    COOKIE_PREFIXES, FORWARDED_NAMES, HEADER_PREFIXES, HOST_NAMES, METHOD_NAMES, PEER_NAMES, QUERY_NAMES,
    REDACTIONS, TARGET_NAMES, TIME_NAMES,
};
use crate::replay::Args;
use crate::rules::{KeySource, Rule, Rules};

/// What a field is used for. The headers and cookies that rules are keyed by follow the last of these.
pub type Role = usize;

pub const TIME: Role = 0;
pub const KEY: Role = 1;
pub const COST: Role = 2;
pub const PEER: Role = 3;
pub const FORWARDED: Role = 4;
pub const METHOD: Role = 5;
pub const TARGET: Role = 6;
pub const REQUEST_LINE: Role = 7;
pub const HOST: Role = 8;
pub const QUERY: Role = 9;
/// The day, where the time field has only the time of day.
pub const DATE: Role = 10;
pub const LOGGER: Role = 11;
/// The header that the rules believe in place of `X-Forwarded-For`.
pub const CLIENT_HEADER: Role = 12;
pub const FIRST_HEADER: Role = 13;

pub const COOKIE: &str = "cookie";

/// A role that a field can fill. Of two fields for one role, the lower rank wins.
#[derive(Clone, Copy)]
pub struct Use {
    pub role: Role,
    rank: usize,
}

pub type Uses = SmallVec<[Use; 2]>;

pub struct Fields {
    /// For each role, the plain names of the fields that can fill it. None if no rule needs it.
    names: Vec<Vec<String>>,
    /// The headers that rules are keyed by.
    headers: Vec<Box<str>>,
    /// The cookies that rules are keyed by, which a log may have in fields of their own.
    cookies: Vec<Box<str>>,
    pub is_keyed_by_forwarded: bool,
}

impl Fields {
    /// The time and the client, under their usual names.
    pub fn usual() -> Self {
        let mut names = vec![Vec::new(); FIRST_HEADER];
        names[TIME] = listed(TIME_NAMES);
        names[DATE] = listed("date");
        names[KEY] = listed("key");
        names[COST] = listed("cost");
        names[PEER] = listed(PEER_NAMES);
        names[FORWARDED] = [header_names("x-forwarded-for"), listed(FORWARDED_NAMES)].concat();
        names[LOGGER] = listed("logger");
        Self { names, headers: Vec::new(), cookies: Vec::new(), is_keyed_by_forwarded: false }
    }

    /// Each of `names` as a header of its own.
    pub fn of_each(names: &[String]) -> Self {
        let mut fields = Self::usual();
        fields.names.extend(names.iter().map(|name| vec![plain(name)]));
        fields
    }

    pub fn new(args: &Args, rules: &Rules) -> Self {
        let sources = || rules.list.iter().flat_map(|rule| rule.key.iter().flatten());
        let headers = sources().filter_map(|source| match source {
            KeySource::Header(header) => Some(header.name().into()),
            KeySource::Cookie(_) => Some(COOKIE.into()),
            _ => None,
        });
        let cookies = sources().filter_map(|source| match source {
            KeySource::Cookie(name) => Some(name.clone()),
            _ => None,
        });
        let (headers, cookies): (Vec<Box<str>>, Vec<_>) =
            (headers.unique().collect(), cookies.unique().collect());
        // A preflight is known by its method, and is spared by rules that are keyed by a header.
        let needs_method = rules.list.iter().any(Rule::reads_method) || !headers.is_empty();
        let needs_host = rules.list.iter().any(Rule::reads_host);
        // The query may override the method.
        let needs_query = rules.list.iter().any(Rule::reads_method)
            || sources().any(|source| matches!(source, KeySource::Query(_)));
        let needs_target = needs_host || needs_query || rules.list.iter().any(Rule::reads_target);

        let mut names = Self::usual().names;
        let if_needed = |is_needed, names| if is_needed { listed(names) } else { Vec::new() };
        names[METHOD] = if_needed(needs_method, METHOD_NAMES);
        names[TARGET] = if_needed(needs_target, TARGET_NAMES);
        names[QUERY] = if_needed(needs_query, QUERY_NAMES);
        names[REQUEST_LINE] = if_needed(needs_method || needs_target, "request");
        names[HOST] = if_needed(needs_host, HOST_NAMES);
        names[CLIENT_HEADER] = rules.clients.client_header_name().map(header_names).unwrap_or_default();
        if args.cost.is_some() {
            names[COST].clear();
        }
        for (role, name) in chosen(args) {
            names[role] = header_names(name);
        }
        let is_keyed_by_forwarded =
            args.key.as_deref().is_some_and(|key| names[FORWARDED].contains(&plain(key)));
        if is_keyed_by_forwarded {
            names[KEY] = names[FORWARDED].clone();
        }
        names.extend(headers.iter().map(|header| header_names(header)));
        names.extend(cookies.iter().map(|name| prefixed(&COOKIE_PREFIXES, name)));
        Self { names, headers, cookies, is_keyed_by_forwarded }
    }

    pub fn headers(&self) -> impl Iterator<Item = (Role, &str)> {
        (FIRST_HEADER..).zip(self.headers.iter().map(|name| &**name))
    }

    pub fn cookies(&self) -> impl Iterator<Item = (Role, &str)> {
        (FIRST_HEADER + self.headers.len()..).zip(self.cookies.iter().map(|name| &**name))
    }

    pub fn uses(&self, name: &str) -> Uses {
        let name = plain(name);
        let rank_in = |names: &Vec<String>| names.iter().position(|known| !name.is_empty() && *known == name);
        self.names
            .iter()
            .enumerate()
            .filter_map(|(role, names)| Some(Use { role, rank: rank_in(names)? }))
            .collect()
    }

    /// Whether a field that is needed lies within the object `name`.
    pub fn lies_within(&self, name: &str) -> bool {
        let prefix = plain(name) + ".";
        self.names.iter().flatten().any(|known| known.starts_with(&prefix))
    }

    /// The place in `names` of the best field for `role`.
    pub fn best(&self, role: Role, names: &[String]) -> Option<usize> {
        let names: Vec<_> = names.iter().map(|name| plain(name)).collect();
        self.names[role].iter().find_map(|known| names.iter().position(|name| name == known))
    }

    /// The field that says who asked.
    pub fn client(&self, names: &[String]) -> Option<usize> {
        [KEY, PEER, FORWARDED].into_iter().find_map(|role| self.best(role, names))
    }

    /// The places in `names` of the time and of the address that the request came from.
    pub fn time_and_address(&self, names: &[String]) -> impl Iterator<Item = usize> {
        let address = self.best(PEER, names).or_else(|| self.best(FORWARDED, names));
        self.best(TIME, names).into_iter().chain(address)
    }

    pub fn row(&self) -> Row {
        Row {
            text: Vec::new(),
            values: vec![None; self.names.len()],
            has_field: vec![false; self.names.len()],
        }
    }
}

/// The fields that flags name: each one's role and name.
pub fn chosen(args: &Args) -> impl Iterator<Item = (Role, &str)> {
    let flags = [
        (TIME, args.time.as_deref()),
        (KEY, args.key.as_deref()),
        (COST, args.cost_field()),
        (METHOD, args.method.as_deref()),
        (TARGET, args.path.as_deref()),
        (HOST, args.host.as_deref()),
    ];
    flags.into_iter().filter_map(|(role, name)| Some((role, name?)))
}

fn listed(names: &str) -> Vec<String> {
    names.split_whitespace().map(plain).collect()
}

/// A name without letter case, spaces or punctuation, but for the dots of nested JSON.
pub fn plain(name: &str) -> String {
    name.chars()
        .filter(|&letter| letter.is_alphanumeric() || letter == '.')
        .flat_map(char::to_lowercase)
        .collect()
}

/// The name itself, then what servers call a request's header or part of that name.
fn header_names(name: &str) -> Vec<String> {
    prefixed(&HEADER_PREFIXES, name)
}

fn prefixed(prefixes: &[&str], name: &str) -> Vec<String> {
    let (name, prefixes) = (plain(name), prefixes.iter());
    prefixes.filter(|_| !name.is_empty()).map(|prefix| plain(prefix) + &name).collect()
}

/// The values of one line, by role.
pub struct Row {
    text: Vec<u8>,
    /// The rank of the field that gave the value, and its place in `text`.
    values: Vec<Option<(usize, Range<usize>)>>,
    /// For each role, whether any line so far had a field for it, even an empty one, but not a redacted one.
    pub has_field: Vec<bool>,
}

impl Row {
    pub fn clear(&mut self) {
        self.text.clear();
        self.values.fill(None);
    }

    #[inline]
    pub fn set(&mut self, uses: &[Use], value: &[u8]) {
        for &Use { role, rank } in uses {
            let value = value.trim_ascii();
            if (role == KEY || role >= FIRST_HEADER) && REDACTIONS.iter().any(|word| word.as_bytes() == value)
            {
                continue;
            }
            self.has_field[role] = true;
            // Logs write a dash for a value that is missing, and for 0 bytes.
            let is_missing = value.is_empty() || (value == b"-" && role != COST);
            if !is_missing && self.values[role].as_ref().is_none_or(|(best, _)| rank < *best) {
                self.values[role] = Some((rank, self.text.len()..self.text.len() + value.len()));
                self.text.extend_from_slice(value);
            }
        }
    }

    #[inline]
    pub fn get(&self, role: Role) -> Option<&[u8]> {
        self.values[role].as_ref().map(|(_, place)| &self.text[place.clone()])
    }
}
