//! Connections and HTTP/1, for the commands that listen. Nothing here knows of rate limits.

pub mod connection;
pub mod http;
