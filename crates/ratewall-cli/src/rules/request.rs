//! A request as the rules see it, whether it is live or a line of a log.

use std::net::IpAddr;

pub use httparse::Header;
use ratewall::http::parse_address;

/// The method that matches every rule's.
pub const ANY_METHOD: &[u8] = b"*";

/// Parts that are not known are empty.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub client: Client<'a>,
    pub method: &'a [u8],
    pub host: &'a [u8],
    /// As sent: still encoded, and with its query.
    pub target: &'a [u8],
    pub headers: &'a [Header<'a>],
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
        // Most names end the search at their first letter, which is far cheaper than a failed parse.
        let before_zone = text.trim_ascii().iter().take_while(|&&byte| byte != b'%');
        let is_plausible = before_zone.clone().all(|byte| byte.is_ascii_hexdigit() || b".:[]".contains(byte));
        is_plausible.then(|| parse_address(text)).flatten().map_or(Self::Name(text), Self::Address)
    }
}
