//! Connections and HTTP/1, for the commands that listen. Nothing here knows of rate limits.

pub mod connection;
pub mod figures;
pub mod http;
pub mod overflow;
pub mod threads;

use std::net::{SocketAddr, ToSocketAddrs};

/// Reads an address to listen on. A bare port is on loopback.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = match text.parse::<u16>() {
        Ok(port) => ("127.0.0.1", port).to_socket_addrs(),
        Err(_) => text.to_socket_addrs(),
    };
    let first = found.ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    first.ok_or("write an address and a port, such as 127.0.0.1:8080, 0.0.0.0:8080 or [::1]:8080")
}
