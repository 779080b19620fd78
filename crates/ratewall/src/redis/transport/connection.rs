//! Opening a connection to one server, and putting its errors into words.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, RedisConnectionInfo, RedisError};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};

use super::target::{Address, TlsFiles};
use super::{invalid, unavailable};
use crate::{Error, ErrorKind};

/// Long enough for a TLS handshake across the world. Calls keep their own timeout meanwhile.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Connection {
    redis: MultiplexedConnection,
    /// Owned here, so that a connection that closed while idle is replaced before a call is lost to it.
    driver: JoinHandle<()>,
    is_retired: AtomicBool,
}

impl Connection {
    pub(super) fn redis(&self) -> MultiplexedConnection {
        self.redis.clone()
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_retired.load(Relaxed) && !self.driver.is_finished()
    }

    /// Has later calls use a new connection.
    pub(super) fn retire(&self) {
        self.is_retired.store(true, Relaxed);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

#[derive(Clone)]
pub(super) struct Connector {
    pub(super) login: RedisConnectionInfo,
    pub(super) tls: Option<TlsConnector>,
}

impl Connector {
    pub(super) async fn open(&self, address: &Address) -> Result<Connection, Error> {
        self.connect(address).await.map_err(|error| self.explain(address, &error))
    }

    async fn connect(&self, address: &Address) -> Result<Connection, RedisError> {
        match address {
            Address::Tcp(host, port) => {
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
                stream.set_nodelay(true)?;
                let Some(tls) = &self.tls else { return self.log_in(stream).await };
                let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
                self.log_in(tls.connect(name, stream).await?).await
            }
            #[cfg(unix)]
            Address::Unix(path) => self.log_in(tokio::net::UnixStream::connect(path).await?).await,
            #[cfg(not(unix))]
            Address::Unix(_) => Err(io::Error::from(io::ErrorKind::Unsupported).into()),
        }
    }

    async fn log_in(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Result<Connection, RedisError> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (redis, driver) = MultiplexedConnection::new_with_config(&self.login, stream, config).await?;
        Ok(Connection { redis, driver: tokio::spawn(driver), is_retired: AtomicBool::new(false) })
    }

    /// Names the cause and the server, and no password or key.
    pub(super) fn explain(&self, address: &Address, error: &RedisError) -> Error {
        let mut cause = match (error.code(), error.detail()) {
            (Some(code), Some(detail)) => format!("{code} {detail}"),
            _ => error.to_string(),
        };
        // Redis quotes the arguments of a command that it does not know, and the place in a script.
        for tail in [", with args", " script: "] {
            cause.truncate(cause.find(tail).unwrap_or(cause.len()));
        }
        let says = |word| cause.contains(word);
        let (kind, advice) = match error.kind() {
            redis::ErrorKind::AuthenticationFailed => {
                return invalid(format!("Redis at {address} refused the user name or password"));
            }
            _ if says("NOAUTH") => {
                return invalid(format!("Redis at {address} needs a password, and the URL has none for it"));
            }
            _ if says("OOM ") => (ErrorKind::StoreFull, ""),
            _ if says("CROSSSLOT") || says("MOVED") => {
                (ErrorKind::InvalidStore, "; for a Cluster, use redis+cluster://")
            }
            _ if says("READONLY") => (ErrorKind::InvalidStore, "; use the primary"),
            _ if [
                "NOPERM",
                "certificate",
                "Certificate",
                "unknown command",
                "cluster support disabled",
                "DB index",
            ]
            .into_iter()
            .any(says) =>
            {
                (ErrorKind::InvalidStore, "")
            }
            _ if error.is_connection_dropped() && !error.is_connection_refusal() && self.tls.is_none() => {
                (ErrorKind::StoreUnavailable, "; if it expects TLS, use rediss://")
            }
            _ => (ErrorKind::StoreUnavailable, ""),
        };
        Error::new(kind, format!("Redis at {address}: {cause}{advice}"))
    }

    /// Gives up on `opening` a connection and first using it after [`CONNECT_TIMEOUT`].
    pub(super) async fn in_time<T>(
        &self,
        address: &Address,
        opening: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::time::timeout(CONNECT_TIMEOUT, opening).await.unwrap_or_else(|_| {
            let advice = if self.tls.is_some() { "; if it does not use TLS, use redis://" } else { "" };
            Err(unavailable(format!("Redis at {address} did not answer within {CONNECT_TIMEOUT:?}{advice}")))
        })
    }
}

/// Trusts the `ca` file if there is one, and otherwise what the system does.
pub(super) fn tls(files: &TlsFiles) -> Result<TlsConnector, Error> {
    let unusable =
        |path: &str, cause: &dyn Display| invalid(format!("cannot use {path:?} for TLS to Redis: {cause}"));
    let certificates = |path: &str| {
        let read: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
        match read.map_err(|error| unusable(path, &error))? {
            none if none.is_empty() => Err(unusable(path, &"it holds no PEM certificate")),
            certificates => Ok(certificates),
        }
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &files.ca {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    // Naming the provider keeps this working in a program that also links another.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_root_certificates(roots);
    let config = match (&files.cert, &files.key) {
        (None, None) => config.with_no_client_auth(),
        (Some(cert), Some(key)) => {
            let private = PrivateKeyDer::from_pem_file(key).map_err(|error| match error {
                rustls::pki_types::pem::Error::Io(error) => unusable(key, &error),
                _ => unusable(key, &"it holds no unencrypted PEM private key"),
            })?;
            config
                .with_client_auth_cert(certificates(cert)?, private)
                .map_err(|error| unusable(key, &error))?
        }
        _ => return Err(invalid("invalid Redis URL: cert and key go together")),
    };
    Ok(Arc::new(config).into())
}
