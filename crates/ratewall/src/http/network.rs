//! Ranges of addresses.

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
