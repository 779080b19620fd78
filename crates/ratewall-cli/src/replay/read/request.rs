//! From a line's fields to the request that the server would have seen.

use std::borrow::Cow;
use std::net::IpAddr;

use http::HeaderName;
use memchr::{memchr, memchr3_iter, memmem, memrchr};
use ratewall::http::ClientAddress;
use smallvec::SmallVec;

use super::fields::{
    CLIENT_HEADER, COOKIE, FORWARDED, Fields, HOST, KEY, METHOD, PEER, QUERY, REQUEST_LINE, Row, TARGET,
};
use crate::rules::{Client, Header, Request};

/// The line's key or, without one, its address as the server would find it.
pub fn client<'a>(row: &'a Row, fields: &Fields, clients: &ClientAddress) -> Option<Client<'a>> {
    let key = row.get(KEY).and_then(|key| {
        if fields.is_keyed_by_forwarded {
            nearest_untrusted(key, clients)
        } else {
            Some(client_in(key, clients))
        }
    });
    key.or_else(|| match row.get(PEER).map(|peer| without_prefix(client_in(peer, clients))) {
        Some(Client::Address(peer)) => Some(behind(peer, row.get(FORWARDED), row, clients)),
        // Envoy and Heroku log the peer only as the list's last hop.
        None => {
            last_hop(row.get(FORWARDED)?).map(|(earlier, peer)| behind(peer, Some(earlier), row, clients))
        }
        name => name,
    })
}

/// No host name ends in an address, so what comes before one was put there by a tool such as `grep -C` or `cat -n`.
#[inline]
fn without_prefix(peer: Client<'_>) -> Client<'_> {
    /// More than any address takes, with its port and the separator before it.
    const LONGEST: usize = 64;
    let Client::Name(name) = peer else { return peer };
    let name = &name[name.len().saturating_sub(LONGEST)..];
    let mut ends =
        memchr3_iter(b':', b'-', b'\t', name).map(|separator| Client::parse(&name[separator + 1..]));
    ends.find(|end| matches!(end, Client::Address(_))).unwrap_or(peer)
}

/// The client that `peer` stands for, if it is a trusted proxy.
#[inline]
fn behind(peer: IpAddr, forwarded: Option<&[u8]>, row: &Row, clients: &ClientAddress) -> Client<'static> {
    let is_own = |name: &HeaderName| clients.client_header_name() == Some(name.as_str());
    Client::Address(
        clients.find_in(peer, |name| if is_own(name) { row.get(CLIENT_HEADER) } else { forwarded }),
    )
}

/// Whether `text` is an address, or a list that ends in one.
pub fn is_addresses(text: &[u8]) -> bool {
    last_hop(text).is_some()
}

/// An address, a list of forwarded addresses, or a name.
fn client_in<'a>(text: &'a [u8], clients: &ClientAddress) -> Client<'a> {
    let is_address = |hop| matches!(Client::parse(hop), Client::Address(_));
    match Client::parse(text) {
        name @ Client::Name(_)
            if text.contains(&b',') && text.split(|&byte| byte == b',').all(is_address) =>
        {
            nearest_untrusted(text, clients).unwrap_or(name)
        }
        client => client,
    }
}

/// Whoever wrote the list's last hop is believed.
fn nearest_untrusted(hops: &[u8], clients: &ClientAddress) -> Option<Client<'static>> {
    last_hop(hops).map(|(earlier, last)| Client::Address(clients.find(last, [earlier])))
}

/// The hops before a list's last, and its last.
fn last_hop(hops: &[u8]) -> Option<(&[u8], IpAddr)> {
    let (earlier, last) = hops.split_at(memrchr(b',', hops).map_or(0, |comma| comma + 1));
    let Client::Address(last) = Client::parse(last) else { return None };
    Some((earlier, last))
}

/// Passes on the request that a line tells of.
#[inline]
pub fn with_request<T>(
    row: &Row,
    client: Client<'_>,
    fields: &Fields,
    take: impl FnOnce(&Request<'_>) -> T,
) -> T {
    let mut request_line = row.get(REQUEST_LINE).unwrap_or_default().split(|&byte| byte == b' ');
    let (method, target) = (request_line.next(), request_line.find(|word| !word.is_empty()));
    let method = row.get(METHOD).or(method).unwrap_or_default();
    let target: Cow<'_, [u8]> = match (row.get(TARGET).or(target).unwrap_or_default(), row.get(QUERY)) {
        (path, Some(query)) if !path.contains(&b'?') => {
            [path, b"?", query.strip_prefix(b"?").unwrap_or(query)].concat().into()
        }
        (target, _) => target.into(),
    };
    let mut cookies = Vec::new();
    for (role, name) in fields.cookies() {
        row.get(role)
            .into_iter()
            .for_each(|value| cookies.extend([name.as_bytes(), b"=", value, b";"].concat()));
    }
    let mut headers = SmallVec::<[_; 4]>::new();
    for (role, name) in fields.headers() {
        match row.get(role) {
            Some(value) if name == COOKIE && fields.cookies().next().is_some() => {
                push_cookies(&mut cookies, value)
            }
            value => headers.extend(value.map(|value| Header { name, value })),
        }
    }
    headers.extend((!cookies.is_empty()).then(|| Header { name: COOKIE, value: &cookies }));
    take(&Request {
        client,
        method,
        host: row.get(HOST).or_else(|| host_in(&target)).unwrap_or_default(),
        target: &target,
        headers: &headers,
        // Few logs have the header that would settle it.
        is_preflight: method == b"OPTIONS",
    })
}

/// IIS writes the space after a semicolon as `+`, and CloudFront as `%20` or `%2520`.
fn push_cookies(cookies: &mut Vec<u8>, header: &[u8]) {
    for pair in header.split(|&byte| byte == b';') {
        let bare = ["+", "%20", "%2520"].into_iter().find_map(|space| pair.strip_prefix(space.as_bytes()));
        cookies.extend_from_slice(bare.unwrap_or(pair));
        cookies.push(b';');
    }
}

/// The host of a target that is a whole URL, as ALB's are.
fn host_in(target: &[u8]) -> Option<&[u8]> {
    if matches!(target, [] | [b'/', ..]) {
        return None;
    }
    let rest = &target[memmem::find(target, b"://")? + 3..];
    Some(&rest[..memchr(b'/', rest).unwrap_or(rest.len())])
}
