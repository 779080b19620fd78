//! Reads the request that a reverse proxy describes.

use std::net::IpAddr;

use ratewall::http::{is_preflight, key_header};

use crate::net::http::{Problem, Request};
use crate::rules::{self, ANY_METHOD, Client, Hit, Hits};
use crate::serve::core::{Live, Server};

const ENVOY_PREFIX: &str = "/v1/auth/envoy";

/// How a proxy asks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// With the request's method, host and target in `X-Forwarded-` headers.
    Headers,
    /// The same, but it takes only 403 for a denial.
    Nginx,
    /// With the request's own method and host, and its target after a prefix. Any `X-Forwarded-Method`,
    /// `-Host` or `-Uri` came from the client, and is ignored.
    Envoy,
}

impl Form {
    pub fn is_envoys(path: &str) -> bool {
        path.strip_prefix(ENVOY_PREFIX).is_some_and(|rest| rest.starts_with('/'))
    }
}

/// The rules that apply to the forwarded request.
///
/// A header may be left out only if no enforced rule depends on it. Otherwise that rule would silently never match.
#[inline]
pub fn matches<'a>(
    server: &Server,
    live: &Live,
    peer: IpAddr,
    request: &Request<'a>,
    form: Form,
) -> Result<Hits<'a>, Problem> {
    let forwarded = |name| key_header(name, request.header(name)).map_err(Problem::bad_request);
    let missing = |name| {
        let detail = format!("the rules depend on {name}, which the proxy did not send");
        server.warn("refused a forwarded request", &detail);
        Problem::bad_request(detail)
    };
    let part = |name, is_needed| match forwarded(name)? {
        None if is_needed => Err(missing(name)),
        value => Ok(value.unwrap_or_default()),
    };
    let rules = &live.rules;
    let (method, host, target) = if form == Form::Envoy {
        (Some(request.method.as_bytes()), request.host, &request.target.as_bytes()[ENVOY_PREFIX.len()..])
    } else {
        let method = forwarded("X-Forwarded-Method")?;
        (method, part("X-Forwarded-Host", rules.reads_host)?, part("X-Forwarded-Uri", rules.reads_target)?)
    };
    let hits = rules.matches(&rules::Request {
        client: Client::Address(rules.clients.find_in(peer, |name| request.header(name.as_str()))),
        method: method.unwrap_or(ANY_METHOD),
        host,
        target,
        headers: request.headers,
        is_preflight: is_preflight(
            method.unwrap_or_default(),
            request.headers.iter().map(|header| header.name),
        ),
    });
    let mut hits = hits.map_err(Problem::bad_request)?;
    if method.is_none() {
        let reads_method = |hit: &Hit<_>| rules.list[hit.rule].reads_method();
        if hits.iter().any(|hit| reads_method(hit) && !hit.is_shadow) {
            return Err(missing("X-Forwarded-Method"));
        }
        hits.retain(|hit| !reads_method(hit));
    }
    Ok(hits)
}
