//! A request as the rules see it, whether it is live or a line of a log.

use std::borrow::Cow;
use std::net::IpAddr;

pub use httparse::Header;
use memchr::{memchr, memchr2};
use ratewall::http::parse_address;

use super::spelling::respelled;

/// The method that matches every rule's.
pub const ANY_METHOD: &[u8] = b"*";

/// Rails, Laravel, ASP.NET and others let these name the method to route by.
const METHOD_HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
/// PHP reads a dot in a name as `_`, and drops leading spaces.
const METHOD_PARAMETERS: [&str; 2] = ["_method", ".method"];

/// Parts that are not known are empty.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub client: Client<'a>,
    pub method: &'a [u8],
    pub host: &'a [u8],
    /// As sent: still encoded, and with its query.
    pub target: &'a [u8],
    pub headers: &'a [Header<'a>],
    /// Whether it is a CORS preflight, which a rule keyed by a header or a cookie that it lacks skips.
    pub is_preflight: bool,
}

impl<'a> Request<'a> {
    /// Each decoded value of the query parameters whose names pass `is_wanted`.
    pub(super) fn parameters(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = Cow<'a, [u8]>> {
        let target = &self.target[..memchr(b'#', self.target).unwrap_or(self.target.len())];
        let query = memchr(b'?', target).map_or(&[][..], |mark| &target[mark + 1..]);
        form_urlencoded::parse(query).filter(move |(name, _)| is_wanted(name)).map(|(_, value)| match value {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        })
    }

    /// The method that a header or the query asks a backend to use in place of the real one.
    /// It is [`ANY_METHOD`] if they name several, since backends differ on which wins.
    #[inline]
    pub(super) fn method_override(&self) -> Option<Cow<'a, [u8]>> {
        // Without an `h` or an escape, a target cannot spell `_method`.
        let may_be_in_query = memchr2(b'h', b'%', self.target).is_some() && self.target.contains(&b'?');
        let is_named = may_be_in_query || self.headers.iter().any(is_method_header);
        if is_named { self.named_method() } else { None }
    }

    fn named_method(&self) -> Option<Cow<'a, [u8]>> {
        let in_headers = self.headers.iter().filter(|header| is_method_header(header));
        let in_query = self.parameters(|name| METHOD_PARAMETERS.contains(&name.trim_start()));
        let mut named = (in_headers.map(|header| header.value.into()).chain(in_query))
            .map(|method| respelled(method, |method| method.trim_ascii().into()))
            .filter(|method| !method.is_empty());
        let first = named.next()?;
        let is_one = !first.contains(&b',') && named.all(|other| other.eq_ignore_ascii_case(&first));
        Some(if is_one { first } else { ANY_METHOD.into() })
    }

    /// Each value of a cookie, as sent. HTTP/2 clients send several `Cookie` headers.
    pub(super) fn cookies(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let headers = self.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("cookie"));
        headers.flat_map(|header| header.value.split(|&byte| byte == b';')).filter_map(move |pair| {
            pair.trim_ascii().strip_prefix(name.as_bytes())?.trim_ascii().strip_prefix(b"=")
        })
    }
}

/// CGI and its heirs read `_` in a header's name as `-`.
#[inline]
fn is_method_header(header: &Header<'_>) -> bool {
    let spelling =
        || header.name.bytes().map(|byte| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() });
    METHOD_HEADERS.iter().any(|name| name.len() == header.name.len() && spelling().eq(name.bytes()))
}

#[derive(Clone, Copy)]
pub enum Client<'a> {
    /// The whole address, from behind any trusted proxies.
    Address(IpAddr),
    /// A host name, or whatever else a log or a caller knows a client by.
    Name(&'a [u8]),
}

impl<'a> Client<'a> {
    #[inline]
    pub fn parse(text: &'a [u8]) -> Self {
        // Most names show themselves in two letters, which is far cheaper than a failed parse.
        let mut start = text.trim_ascii_start().iter().take(2);
        let is_plausible = start.all(|byte| byte.is_ascii_hexdigit() || matches!(byte, b'.' | b':' | b'['));
        is_plausible.then(|| parse_address(text)).flatten().map_or(Self::Name(text), Self::Address)
    }
}
