//! What the repository's fuzz targets call. Each panics if a property of its parser does not hold.

pub use crate::net::http::fuzz::request as http;
pub use crate::replay::fuzz::log;
pub use crate::rules::fuzz::path;
pub use crate::serve::{fuzz_grpc as grpc, fuzz_resp as resp};
