//! Turns the file as written into rules, refusing whatever would silently do nothing.

use std::collections::BTreeMap;
use std::fmt::Display;

use foldhash::{HashMap, HashSet};
use ratewall::http::{ClientAddress, Network};
use ratewall::{OnStoreError, Policy};
use toml::Spanned;

use super::Fault;
use super::shape::{self, OneOrMore, PolicyText, Text, texts};
use crate::rules::path::{normal_host, normal_path};
use crate::rules::{KeyPart, KeySource, Match, Rule, Rules, parse_on_store_error};

const MAX_RULES: usize = 10_000;
const MAX_NAME: usize = 64;
const MAX_KEY_PARTS: usize = 8;
const MAX_PATH_SEGMENTS: usize = 64;
/// The index holds each segment of a rule's paths once for each of its hosts.
const MAX_INDEXED: usize = 1_000_000;
/// Each algorithm and window of a rule has a table of its own.
const MAX_WINDOWS: usize = 64;

fn fault<T>(place: &Spanned<T>, message: impl Display) -> Fault {
    Fault { offset: place.span().start, message: message.to_string() }
}

fn require<T>(holds: bool, place: &Spanned<T>, message: impl Display) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(fault(place, message)) }
}

/// Reads each text of a field that may be left out.
fn each<T, E: Display>(
    field: Option<Spanned<OneOrMore>>,
    read: impl Fn(&str) -> Result<T, E>,
) -> Result<Vec<T>, Fault> {
    let read = |text: Text| read(text.get_ref().trim()).map_err(|error| fault(&text, error));
    field.into_iter().flat_map(texts).map(read).collect()
}

/// An empty list could mean everything or nothing.
fn not_empty(field: Option<Spanned<OneOrMore>>) -> Result<Option<Spanned<OneOrMore>>, Fault> {
    if let Some(field) = &field {
        let is_empty = matches!(field.get_ref(), OneOrMore::More(list) if list.is_empty());
        require(!is_empty, field, "this list is empty; fill it or leave the field out")?;
    }
    Ok(field)
}

pub fn rules(file: shape::File) -> Result<Rules, Fault> {
    let mut clients = match file.trusted_proxies {
        None => ClientAddress::trusting(Network::LOOPBACK),
        proxies => ClientAddress::trusting(each(proxies, str::parse)?),
    };
    if let Some(bits) = file.ipv6_prefix {
        let narrow = u8::try_from(*bits.get_ref()).unwrap_or(u8::MAX);
        clients = clients.ipv6_prefix(narrow).map_err(|error| fault(&bits, error))?;
    }
    if file.rule.is_empty() {
        let message = "there are no rules; start one with [[rule]], then its name, key and limit".to_owned();
        return Err(Fault { offset: 0, message });
    }
    if let Some(extra) = file.rule.get(MAX_RULES) {
        return Err(fault(extra, format!("a file holds at most {MAX_RULES} rules; use overrides for keys")));
    }
    let (mut list, mut names, mut indexed) = (Vec::new(), HashSet::default(), 0_usize);
    for written in file.rule {
        let header = Spanned::new(written.span(), ());
        let rule = rule(written.into_inner(), &header, &mut names, &clients)?;
        let segments = rule.matcher.paths.iter().flatten().filter(|&&byte| byte == b'/').count();
        let paths = segments.max(rule.matcher.paths.len()).max(1);
        indexed = indexed.saturating_add(paths.saturating_mul(rule.matcher.hosts.len().max(1)));
        require(
            indexed <= MAX_INDEXED,
            &header,
            format_args!("the matches add up to over {MAX_INDEXED} hosts times path segments"),
        )?;
        let limits = rule.policies.iter().flat_map(Policy::limits);
        let windows: HashSet<_> = limits.map(|limit| (limit.algorithm(), limit.window())).collect();
        require(
            windows.len() <= MAX_WINDOWS,
            &header,
            format_args!("a rule's overrides use at most {MAX_WINDOWS} windows; vary the counts instead"),
        )?;
        list.push(rule);
    }
    Ok(Rules::new(list, clients))
}

fn rule(
    written: shape::Rule,
    header: &Spanned<()>,
    names: &mut HashSet<String>,
    clients: &ClientAddress,
) -> Result<Rule, Fault> {
    let name =
        written.name.ok_or_else(|| fault(header, r#"this rule has no name; add one, as in name = "api""#))?;
    let is_plain = name.get_ref().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    require(
        is_plain && (1..=MAX_NAME).contains(&name.get_ref().len()),
        &name,
        format_args!(
            r#"a name is 1 to {MAX_NAME} ASCII letters, digits, "-", "_" or ".", as in "public-api""#
        ),
    )?;
    require(
        names.insert(name.get_ref().clone()),
        &name,
        "an earlier rule has this name; rename one of them",
    )?;
    let limit = written
        .limit
        .ok_or_else(|| fault(header, r#"this rule has no limit; add one, as in limit = "100/min""#))?;

    let key = key(written.key)?;
    if let Some(matcher) = &written.matcher {
        require(key.is_some(), matcher, r#"a rule with a match needs a key; add one, as in key = "ip""#)?;
    }
    if let Some(exempt) = &written.exempt {
        require(key.is_some(), exempt, r#"a rule that exempts addresses needs a key, such as key = "ip""#)?;
    }
    let on_store_error = written.on_store_error.map_or(Ok(OnStoreError::default()), |text| {
        parse_on_store_error(text.get_ref()).map_err(|error| fault(&text, error))
    })?;
    let mut rule = Rule {
        name: name.into_inner(),
        matcher: written.matcher.map(Spanned::into_inner).map(matcher).transpose()?.unwrap_or_default(),
        key,
        policies: vec![policy(&limit)?],
        overrides: HashMap::default(),
        exempt: each(written.exempt, exemption)?.into_iter().collect(),
        on_store_error,
        is_shadow: written.shadow,
    };
    add_overrides(&mut rule, &written.overrides, clients)?;
    Ok(rule)
}

/// The library's error would quote the text, which is often an API key.
fn exemption(text: &str) -> Result<Network, &'static str> {
    text.parse().map_err(
        |_| r#"this is not an address or a network such as "10.0.0.0/8"; to spare a key, give it an override"#,
    )
}

fn policy(text: &Spanned<PolicyText>) -> Result<Policy, Fault> {
    text.get_ref().0.parse().map_err(|error| fault(text, error))
}

fn key(field: Option<Spanned<OneOrMore>>) -> Result<Option<Vec<KeySource>>, Fault> {
    let Some(place) = field.as_ref().map(|field| Spanned::new(field.span(), ())) else { return Ok(None) };
    let source = |text: &str| (!text.eq_ignore_ascii_case("global")).then(|| text.parse()).transpose();
    let sources: Vec<_> = each(not_empty(field)?, source)?.into_iter().flatten().collect();
    require(sources.len() <= MAX_KEY_PARTS, &place, format_args!("a key has at most {MAX_KEY_PARTS} parts"))?;
    Ok(Some(sources))
}

fn add_overrides(
    rule: &mut Rule,
    written: &BTreeMap<Text, Spanned<PolicyText>>,
    clients: &ClientAddress,
) -> Result<(), Fault> {
    let mut places = HashMap::default();
    rule.overrides.reserve(written.len());
    for (key, text) in written {
        let name = key.get_ref().trim().as_bytes();
        require(
            !name.is_empty(),
            key,
            "a request with an empty key is counted by its address, so this matches nothing",
        )?;
        let is_policy = |text: &str| text.parse::<Policy>().is_ok();
        let is_reversed = !places.contains_key(&text.get_ref().0)
            && !is_policy(&text.get_ref().0)
            && is_policy(key.get_ref());
        require(!is_reversed, key, r#"the key comes first, as in "partner-1" = "5000/min""#)?;
        let part = match rule.key.as_deref() {
            None => KeyPart::Text(name.into()),
            Some([]) => return Err(fault(key, "a global rule has one key, so change its limit instead")),
            Some([first, ..]) => {
                let part = KeyPart::named(name, first, clients);
                require(
                    *first != KeySource::Ip
                        || matches!(part, KeyPart::Address(_))
                        || !is_like_addresses(name),
                    key,
                    "an override names one address; to spare a range, list it in exempt",
                )?;
                part
            }
        };
        let place = match places.get(&text.get_ref().0) {
            Some(&place) => place,
            None => {
                rule.policies.push(policy(text)?);
                *places.entry(&text.get_ref().0).or_insert(rule.policies.len() - 1)
            }
        };
        let agrees = rule.overrides.insert(part.into_owned(), place).is_none_or(|earlier| earlier == place);
        require(agrees, key, "another override names the same client (IPv6 counts by prefix); keep one")?;
    }
    Ok(())
}

/// Whether a client's name is more likely a range or a mistyped address.
fn is_like_addresses(name: &[u8]) -> bool {
    let is_dotted = name.contains(&b'.') && name.iter().all(|byte| b"0123456789.-, ".contains(byte));
    is_dotted || name.contains(&b'/') || name.contains(&b'*')
}

fn matcher(written: shape::Match) -> Result<Match, Fault> {
    Ok(Match {
        methods: each(not_empty(written.method)?, method)?,
        hosts: each(not_empty(written.host)?, host)?,
        paths: each(not_empty(written.path)?, path)?,
    })
}

fn method(text: &str) -> Result<String, String> {
    let is_wildcard = ["ANY", "ALL"].iter().any(|word| word.eq_ignore_ascii_case(text));
    if text.is_empty() || is_wildcard || !text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
    {
        return Err(format!(
            r#"{text:?} is not a method; write "POST" or ["PUT", "POST"], or leave it out for all"#
        ));
    }
    Ok(text.to_ascii_uppercase())
}

fn host(text: &str) -> Result<Vec<u8>, String> {
    let name = text.strip_prefix("*.").unwrap_or(text);
    let is_authority = name.parse::<http::uri::Authority>().is_ok()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(&byte))
        && !name.starts_with('.');
    if !is_authority || normal_host(name.as_bytes()).is_empty() {
        return Err(format!(
            r#"{text:?} is not a host; write it as in "api.example.com" or "*.example.com""#
        ));
    }
    Ok(normal_host(text.as_bytes()).into_owned())
}

fn path(text: &str) -> Result<Vec<u8>, String> {
    let path = normal_path(text.as_bytes());
    let mut segments = path.split(|&byte| byte == b'/').skip(1);
    // As routers and regular expressions write them. Percent-encoded, they stand for themselves.
    let is_pattern = text.contains("/:") || text.contains(['<', '|']) || text.ends_with('$');
    let fix = if !text.starts_with('/') {
        r#"a path starts with a slash, as in "/login""#
    } else if text.contains(['?', '#']) {
        "paths are matched without their query, so leave it out"
    } else if text.contains(';') {
        "paths are matched without their ;parameters, so leave them out"
    } else if text.contains(",/") || text.contains(" /") {
        r#"several paths make a list, as in ["/a", "/b"]"#
    } else if segments.clone().count() > MAX_PATH_SEGMENTS {
        return Err(format!("a path has at most {MAX_PATH_SEGMENTS} segments"));
    } else if is_pattern
        || segments.any(|segment| segment != b"*" && segment.iter().any(|byte| b"*{".contains(byte)))
    {
        r#"the one wildcard is a whole segment of *, as in "/api/*" or "/users/*/posts""#
    } else {
        return Ok(path.into_owned());
    };
    Err(format!("{text:?} would match nothing; {fix}"))
}
