//! What a rule counts by, and the key that this gives for one request.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ratewall::http::{ClientAddress, key_header};
use ratewall::{Key, KeyEncoder};
use smallvec::SmallVec;

use super::{Client, Request, path};

/// One entry of a rule's `key`. `global` adds nothing to a key, so it has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    Ip,
    /// The name is in lower case.
    Header(Box<str>),
    Query(Box<str>),
}

impl KeySource {
    /// Its value in `request`, or `None` where the client's address stands in.
    #[inline]
    pub(super) fn value<'a>(&self, request: &Request<'a>) -> Result<Option<Cow<'a, [u8]>>, Repeated> {
        match self {
            Self::Ip => Ok(None),
            Self::Header(name) => {
                let named = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
                let value = key_header(name, named.map(|header| header.value));
                value.map(|value| value.map(Cow::Borrowed)).map_err(|_| Repeated(self.clone()))
            }
            Self::Query(name) => {
                let mut named =
                    form_urlencoded::parse(path::query(request.target)).filter(|pair| pair.0 == **name);
                match (named.next(), named.next()) {
                    (_, Some(_)) => Err(Repeated(self.clone())),
                    (Some((_, Cow::Borrowed(""))) | None, _) => Ok(None),
                    (Some((_, Cow::Borrowed(text))), _) => Ok(Some(text.as_bytes().into())),
                    (Some((_, Cow::Owned(text))), _) => Ok(Some(text.into_bytes().into())),
                }
            }
        }
    }
}

impl FromStr for KeySource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) =
            text.split_once(':').map_or((text, None), |(kind, name)| (kind, Some(name.trim())));
        match (kind.trim().to_ascii_lowercase().as_str(), name) {
            ("ip", None) => Ok(Self::Ip),
            ("header", Some(name)) => http::HeaderName::from_str(name)
                .map(|name| Self::Header(name.as_str().into()))
                .map_err(|_| format!("{name:?} is not a header name; write it as in \"header:x-api-key\"")),
            ("query", Some(name)) if !name.is_empty() && !name.contains(',') => Ok(Self::Query(name.into())),
            _ => Err(format!(
                "{text:?} is not a key; use \"ip\", \"header:NAME\", \"query:NAME\", \"global\" or a list of them"
            )),
        }
    }
}

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip => f.write_str("ip"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Query(name) => write!(f, "query:{name}"),
        }
    }
}

/// A request gave more than one value for something that it is counted by. The
/// service behind could read the one that was not counted.
#[derive(Debug)]
pub struct Repeated(pub KeySource);

impl fmt::Display for Repeated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the request is counted by {}, which it gives more than once", self.0)
    }
}

impl std::error::Error for Repeated {}

/// One part of a [`RuleKey`]. The kinds never mix, so no header can spend an address's quota.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum KeyPart<'a> {
    /// Cut to its prefix already, if it is IPv6.
    Address(IpAddr),
    Text(Cow<'a, [u8]>),
    /// A client known only by name, standing in for a missing header or parameter.
    StandIn(Cow<'a, [u8]>),
}

impl<'a> KeyPart<'a> {
    /// The part that a caller names by `text`: the one that a request with that value would have.
    #[inline]
    pub fn named(text: &'a [u8], source: &KeySource, clients: &ClientAddress) -> Self {
        match source {
            KeySource::Ip => Self::of_client(Client::parse(text), source, clients),
            _ => Self::Text(text.into()),
        }
    }

    #[inline]
    pub(super) fn of_client(client: Client<'a>, source: &KeySource, clients: &ClientAddress) -> Self {
        match client {
            Client::Address(address) => Self::Address(clients.key(address)),
            Client::Name(name) if *source == KeySource::Ip => Self::Text(name.into()),
            Client::Name(name) => Self::StandIn(name.into()),
        }
    }

    pub fn into_owned(self) -> KeyPart<'static> {
        match self {
            Self::Address(address) => KeyPart::Address(address),
            Self::Text(text) => KeyPart::Text(text.into_owned().into()),
            Self::StandIn(name) => KeyPart::StandIn(name.into_owned().into()),
        }
    }
}

/// A rule's key for one request: a part for each of its [`KeySource`]s.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuleKey<'a>(pub SmallVec<[KeyPart<'a>; 1]>);

impl Key for RuleKey<'_> {
    #[inline]
    fn encode(&self, encoder: &mut KeyEncoder<'_>) {
        for part in &self.0 {
            match part {
                KeyPart::Address(address) => address.encode(encoder),
                KeyPart::Text(text) => text.encode(encoder),
                KeyPart::StandIn(name) => (0_u64, &**name).encode(encoder),
            }
        }
    }
}
