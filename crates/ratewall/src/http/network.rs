//! Ranges of addresses.

use std::cmp::Reverse;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use crate::{Error, ErrorKind};

/// A range of addresses, written as one address or in CIDR notation.
///
/// ```
/// use ratewall::http::Network;
///
/// let private: Network = "10.0.0.0/8".parse()?;
/// assert!(private.contains("10.1.2.3".parse()?));
/// assert!(private.contains("::ffff:10.1.2.3".parse()?));
/// assert!(!"127.0.0.1".parse::<Network>()?.contains("127.0.0.2".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Network(IpNet);

impl Network {
    /// This machine: `127.0.0.0/8` and `::1`.
    pub const LOOPBACK: [Self; 2] = [
        Self(IpNet::new_assert(IpAddr::V4(std::net::Ipv4Addr::new(127, 0, 0, 0)), 8)),
        Self(IpNet::new_assert(IpAddr::V6(std::net::Ipv6Addr::LOCALHOST), 128)),
    ];

    /// Whether `address` is in the range. An IPv4-mapped address is the IPv4 address.
    #[inline]
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }
}

impl FromStr for Network {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let network =
            text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
                let message = format!(
                    "{text:?} is not an address or a network, such as \"192.0.2.1\" or \"10.0.0.0/8\""
                );
                Error::new(ErrorKind::InvalidNetwork, message)
            })?;
        // Addresses are compared unmapped, so an IPv4-mapped network would otherwise match nothing.
        Ok(Self(match (network, network.network().to_canonical()) {
            (IpNet::V6(mapped), v4 @ IpAddr::V4(_)) => IpNet::new_assert(v4, mapped.prefix_len() - 96),
            _ => network.trunc(),
        }))
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A set of networks that stays quick to search when it holds thousands.
///
/// ```
/// use ratewall::http::Networks;
///
/// let private: Networks = ["10.0.0.0/8", "fd00::/8"].map(str::parse).into_iter().collect::<Result<_, _>>()?;
/// assert!(private.contains("fd00::1".parse()?));
/// assert!(!private.contains("192.0.2.1".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Networks {
    /// Each network's first and last address, in order. None overlap.
    ranges: Box<[(Position, Position)]>,
}

/// An address as a number, with IPv4 before IPv6.
type Position = (bool, u128);

#[inline]
fn position(address: IpAddr) -> Position {
    match address {
        IpAddr::V4(v4) => (false, v4.to_bits().into()),
        IpAddr::V6(v6) => (true, v6.to_bits()),
    }
}

impl Networks {
    /// Whether any of them [contains](Network::contains) `address`.
    #[inline]
    pub fn contains(&self, address: IpAddr) -> bool {
        let address = position(address.to_canonical());
        let nearest = self.ranges.partition_point(|&(_, last)| last < address);
        self.ranges.get(nearest).is_some_and(|&(first, _)| first <= address)
    }

    /// How many there are, not counting those inside another.
    pub fn len(&self) -> usize {
        self.ranges.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }
}

impl FromIterator<Network> for Networks {
    fn from_iter<I: IntoIterator<Item = Network>>(networks: I) -> Self {
        let range = |Network(network)| (position(network.network()), position(network.broadcast()));
        let mut ranges: Vec<_> = networks.into_iter().map(range).collect();
        // Two networks overlap only if one holds the other, and this order puts the larger first.
        ranges.sort_unstable_by_key(|&(first, last)| (first, Reverse(last)));
        ranges.dedup_by(|(_, last), (_, kept_last)| last <= kept_last);
        Self { ranges: ranges.into() }
    }
}
