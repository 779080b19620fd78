//! What every protocol shares. A protocol turns its request into [`Action`]s,
//! passes them to [`Server::decide`], and encodes the [`Answer`]s.

mod action;
mod answer;
mod decide;
mod error;
mod key_text;
mod live;
mod live_domains;
mod live_rule;
mod metrics;
mod options;
mod receipt;
mod recent;
mod rule_limiter;
mod secrets;
mod sent_limiters;
mod server;
mod store;
mod token;
mod verbs;
mod waiters;

pub use action::{Action, MAX_LIST, Role};
pub use answer::{Answer, Answers, milliseconds};
pub use decide::Wants;
pub use error::DecideError;
pub use key_text::KeyText;
pub use live::Live;
pub use live_domains::{DomainSettings, LiveDomain};
pub use options::{Options, wait_of};
pub use receipt::Receipts;
pub use recent::{DENIED_MINUTES, DeniedKey, Minute};
pub use rule_limiter::{RuleLimiter, RuleState};
pub use server::Server;
pub use store::Store;
pub use token::Token;
pub use verbs::block_of;
