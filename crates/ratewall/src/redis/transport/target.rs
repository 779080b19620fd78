//! The store's URL. An error never quotes it, since a mistyped password could be in any part.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use redis::RedisConnectionInfo;
use url::{Host, Url};

use super::invalid;
use crate::Error;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

impl Address {
    /// Another node, as this one names it. No host means this one's.
    pub(super) fn peer(&self, host: &str, port: u16) -> Self {
        match self {
            Self::Tcp(own, _) if host.is_empty() => Self::Tcp(own.clone(), port),
            _ => Self::Tcp(host.into(), port),
        }
    }
}

pub(super) enum Layout {
    Standalone,
    Cluster,
    Sentinel { name: String, login: RedisConnectionInfo },
}

#[derive(Default, PartialEq)]
pub(super) struct TlsFiles {
    pub(super) ca: Option<String>,
    pub(super) cert: Option<String>,
    pub(super) key: Option<String>,
}

pub(super) struct Target {
    pub(super) layout: Layout,
    /// Never empty.
    pub(super) addresses: Vec<Address>,
    pub(super) login: RedisConnectionInfo,
    pub(super) tls: Option<TlsFiles>,
}

fn bad_url(cause: &str) -> Error {
    invalid(format!("invalid Redis URL: {cause}"))
}

impl Target {
    pub(super) fn parse(text: &str) -> Result<Self, Error> {
        let bad_scheme = || {
            bad_url(
                "it must begin with redis://, rediss:// (TLS), redis+cluster://, redis+sentinel:// or redis+unix://",
            )
        };
        let (scheme, rest) = text.trim().split_once("://").ok_or_else(bad_scheme)?;
        let scheme = scheme.to_ascii_lowercase();
        let (protocol, layout) = scheme.split_once('+').unwrap_or((&scheme, ""));
        let uses_tls = match (protocol, layout) {
            ("redis" | "valkey", "" | "cluster" | "sentinel" | "unix") => false,
            ("rediss" | "valkeys", "" | "cluster" | "sentinel") => true,
            _ => return Err(bad_scheme()),
        };
        // A URL proper has one host, so the list is taken out and each is parsed by itself.
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if rest.contains(['@', '#']) {
            return Err(bad_url("in a password, write / as %2F, ? as %3F, # as %23 and @ as %40"));
        }
        let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        // The options are read as a form is, where a + would be a space.
        let rest = rest.replace('+', "%2B");
        let url = Url::parse(&format!("redis://host{rest}")).map_err(|error| bad_url(&error.to_string()))?;

        let (mut tls, mut db, mut sentinel_user, mut sentinel_password) =
            (TlsFiles::default(), None, None, None);
        for (option, value) in url.query_pairs() {
            *match (&*option, layout) {
                ("ca", _) => &mut tls.ca,
                ("cert", _) => &mut tls.cert,
                ("key", _) => &mut tls.key,
                ("db", _) => &mut db,
                ("sentinel_user", "sentinel") => &mut sentinel_user,
                ("sentinel_password", "sentinel") => &mut sentinel_password,
                _ => {
                    return Err(bad_url(
                        "the options are ca, cert, key, db and, with +sentinel, sentinel_user and sentinel_password",
                    ));
                }
            } = Some(value.into_owned());
        }
        if !uses_tls && tls != TlsFiles::default() {
            return Err(bad_url("ca, cert and key are for TLS, so begin it with rediss"));
        }

        let mut path = url.path().trim_matches('/');
        let (layout, addresses) = match layout {
            "unix" if hosts.is_empty() && !path.is_empty() => {
                path = "";
                (Layout::Standalone, vec![Address::Unix(decode(url.path())?.into())])
            }
            "unix" => {
                return Err(bad_url("give the socket's whole path, as in redis+unix:///run/redis.sock"));
            }
            "cluster" => (Layout::Cluster, addresses(hosts, 6379)?),
            "sentinel" => {
                let name;
                (name, path) = path.split_once('/').unwrap_or((path, ""));
                if name.is_empty() {
                    return Err(bad_url("name the primary, as in redis+sentinel://host:26379/mymaster"));
                }
                let login = login(sentinel_user.unwrap_or_default(), sentinel_password.unwrap_or_default());
                (Layout::Sentinel { name: decode(name)?, login }, addresses(hosts, 26379)?)
            }
            _ if hosts.contains(',') => {
                return Err(bad_url("several hosts need redis+cluster:// or redis+sentinel://"));
            }
            _ => (Layout::Standalone, addresses(hosts, 6379)?),
        };
        let db: u16 = match db.as_deref().unwrap_or(path) {
            "" => 0,
            number => {
                number.parse().map_err(|_| bad_url("the database must be a number, as in redis://host/0"))?
            }
        };
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        if !user.is_empty() && !credentials.contains(':') {
            return Err(bad_url("a password follows a colon, as in redis://:password@host"));
        }
        let login = login(decode(user)?, decode(password)?).set_db(db.into());
        Ok(Self { layout, addresses, login, tls: uses_tls.then_some(tls) })
    }
}

fn decode(text: &str) -> Result<String, Error> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| bad_url("an escape is not UTF-8; write % itself as %25"))?.into_owned())
}

fn login(user: String, password: String) -> RedisConnectionInfo {
    let login = RedisConnectionInfo::default().set_skip_set_lib_name();
    match (user.is_empty(), password.is_empty()) {
        (true, true) => login,
        (true, false) => login.set_password(password),
        (false, _) => login.set_username(user).set_password(password),
    }
}

fn addresses(hosts: &str, default_port: u16) -> Result<Vec<Address>, Error> {
    let address = |text: &str| {
        let url =
            Url::parse(&format!("redis://{}", text.trim())).map_err(|error| bad_url(&error.to_string()))?;
        let host = match url.host().ok_or_else(|| bad_url("it has no host"))? {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        Ok(Address::Tcp(host, url.port().unwrap_or(default_port)))
    };
    hosts.split(',').map(address).collect()
}
