//! The tower middleware.

mod admission;
mod body;
mod builder;
mod charge;
mod future;
mod head;
mod peer;
mod plan;
mod refusal;
mod service;

pub use body::ResponseBody;
pub use builder::RateLimitLayer;
pub use future::ResponseFuture;
pub use head::RequestHead;
pub use plan::Plan;
pub use service::RateLimit;
