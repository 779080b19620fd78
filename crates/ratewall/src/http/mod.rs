//! Rate limiting for HTTP: whose request it is, and what to tell the client.
//!
//! [`ClientAddress`] and [`KeyHeader`] find the key. A [`Report`] turns
//! decisions into response fields, naming each policy by its [`Quota`].
//! With the feature `tower`, `RateLimitLayer` does all that for axum, hyper and tonic.
//! With the feature `actix`, `RateLimitMiddleware` does it for actix-web.

#[cfg(feature = "actix")]
mod actix;
#[cfg(any(feature = "tower", feature = "actix"))]
mod admission;
mod client;
mod fields;
mod header;
mod item;
#[cfg(feature = "tower")]
mod layer;
mod network;
mod quota;
mod report;

#[cfg(feature = "actix")]
pub use actix::RateLimitMiddleware;
#[cfg(any(feature = "tower", feature = "actix"))]
pub use admission::Plan;
pub use client::ClientAddress;
pub use header::{KeyHeader, is_preflight, key_header};
#[cfg(feature = "tower")]
pub use layer::{RateLimit, RateLimitLayer, RequestHead, ResponseBody, ResponseFuture};
pub use network::Network;
pub use quota::Quota;
pub use report::{PROBLEM_JSON, Report, XRateLimit};

// These are for the `ratewall` program, and may change in any release.
#[doc(hidden)]
pub use {client::parse_address, network::Networks};
