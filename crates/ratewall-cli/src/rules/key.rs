//! What a rule counts by, and the key that this gives for one request.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use itertools::Itertools;
use ratewall::http::{ClientAddress, KeyHeader};
use ratewall::{Key, KeyEncoder};
use smallvec::SmallVec;

use super::reading::readings;
use super::spelling::{normal_cookie, normal_host, normal_method, normal_path, respelled};
use super::{Client, Request};

/// One entry of a rule's `key`. `global` adds nothing to a key, so it has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    Ip,
    Header(KeyHeader),
    Query(Box<str>),
    Cookie(Box<str>),
    /// A request whose path has several readings has a key for each.
    Path,
    Host,
    /// A request that overrides its method has a key for both.
    Method,
}

impl KeySource {
    /// Its value in `request`, or `None` where the client's address stands in.
    /// `method` and `path` are one reading of the request, and `is_exact` is the rule's.
    #[inline]
    pub(super) fn value<'a>(
        &self,
        request: &Request<'a>,
        (method, path): (&Cow<'a, [u8]>, &Cow<'a, [u8]>),
        is_exact: bool,
    ) -> Result<Option<Cow<'a, [u8]>>, Repeated> {
        let repeated = || Repeated(self.clone());
        let value = match self {
            Self::Ip => None,
            Self::Header(header) => {
                let headers = request.headers.iter().map(|header| (header.name, header.value));
                header.find(headers).map_err(|_| repeated())?
            }
            Self::Query(name) => {
                request.parameters(|own| own == &**name).at_most_one().map_err(|_| repeated())?
            }
            // A browser sends a cookie twice if it was set for two paths or domains.
            Self::Cookie(name) => {
                request.cookies(name).map(normal_cookie).dedup().at_most_one().map_err(|_| repeated())?
            }
            Self::Path => Some(respelled(path.clone(), |path| normal_path(path, is_exact))),
            Self::Host => Some(normal_host(request.host)),
            Self::Method => Some(respelled(method.clone(), |method| normal_method(method, is_exact))),
        };
        Ok(value.filter(|value| !value.is_empty()))
    }

    /// The value that a request has if it sends `text`, for callers and overrides that name one.
    #[inline]
    pub fn value_named<'a>(&self, text: Cow<'a, [u8]>, is_exact: bool) -> Cow<'a, [u8]> {
        match self {
            Self::Ip | Self::Query(_) => text,
            Self::Header(header) => respelled(text, |text| header.key(text)),
            Self::Cookie(_) => respelled(text, normal_cookie),
            Self::Path => {
                let usual = respelled(text, |text| readings(text).swap_remove(0));
                respelled(usual, |path| normal_path(path, is_exact))
            }
            Self::Host => respelled(text, normal_host),
            Self::Method => respelled(text, |text| normal_method(text, is_exact)),
        }
    }

    /// Whether a browser leaves it out of a CORS preflight.
    pub(super) fn is_absent_from_preflights(&self) -> bool {
        matches!(self, Self::Header(_) | Self::Cookie(_))
    }
}

impl FromStr for KeySource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) =
            text.split_once(':').map_or((text, None), |(kind, name)| (kind, Some(name.trim())));
        match (kind.trim().to_ascii_lowercase().as_str(), name) {
            ("ip", None) => Ok(Self::Ip),
            ("path", None) => Ok(Self::Path),
            ("host", None) => Ok(Self::Host),
            ("method", None) => Ok(Self::Method),
            ("cookie", Some(name)) if !name.is_empty() && !name.contains([',', ';', '=', ' ']) => {
                Ok(Self::Cookie(name.into()))
            }
            ("header", Some(name)) => KeyHeader::new(name)
                .map(Self::Header)
                .map_err(|_| format!("{name:?} is not a header name; write it as in \"header:x-api-key\"")),
            ("query", Some(name)) if !name.is_empty() && !name.contains(',') => Ok(Self::Query(name.into())),
            _ => Err(format!(
                "{text:?} is not a key; use \"ip\", \"header:NAME\", \"query:NAME\", \"cookie:NAME\", \
                 \"path\", \"host\", \"method\", \"global\" or a list of them"
            )),
        }
    }
}

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip => f.write_str("ip"),
            Self::Header(header) => write!(f, "header:{}", header.name()),
            Self::Query(name) => write!(f, "query:{name}"),
            Self::Cookie(name) => write!(f, "cookie:{name}"),
            Self::Path => f.write_str("path"),
            Self::Host => f.write_str("host"),
            Self::Method => f.write_str("method"),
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
    /// A client known only by name, standing in for a missing value.
    StandIn(Cow<'a, [u8]>),
}

impl<'a> KeyPart<'a> {
    /// The part that a caller names by `text`: the one that a request with that value would have.
    #[inline]
    pub fn named(text: &'a [u8], source: &KeySource, is_exact: bool, clients: &ClientAddress) -> Self {
        match source {
            KeySource::Ip => Self::of_client(Client::parse(text), source, clients),
            _ => Self::Text(source.value_named(text.into(), is_exact)),
        }
    }

    #[inline]
    pub fn of_client(client: Client<'a>, source: &KeySource, clients: &ClientAddress) -> Self {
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

impl RuleKey<'_> {
    pub fn to_static(&self) -> RuleKey<'static> {
        RuleKey(self.0.iter().cloned().map(KeyPart::into_owned).collect())
    }
}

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
