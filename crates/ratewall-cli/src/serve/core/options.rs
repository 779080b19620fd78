//! What a caller may add to a rule and a key, and the bounds on it. Every protocol has the same.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use ratewall::Policy;

use super::error::DecideError;

const MAX_WAIT_MS: u64 = 60_000;
const MAX_POLICY_BYTES: usize = 512;

/// A call's options, each as the caller wrote it.
#[derive(Clone, Copy, Default)]
pub struct Options<'t> {
    pub plan: Option<&'t [u8]>,
    /// A policy for this call, which wins over a plan.
    pub limit: Option<&'t [u8]>,
    pub anchor: Option<&'t [u8]>,
    /// What a reset is to forget: one limit, or `block`.
    pub only: Option<&'t [u8]>,
}

pub fn wait_of(milliseconds: u64) -> Result<Duration, DecideError> {
    let wait = (milliseconds <= MAX_WAIT_MS).then_some(Duration::from_millis(milliseconds));
    wait.ok_or_else(|| DecideError::bad_input(format_args!("a wait is at most {MAX_WAIT_MS} ms")))
}

pub(super) fn anchor_of(text: &[u8]) -> Result<SystemTime, DecideError> {
    let time = str::from_utf8(text).ok().and_then(|text| text.trim().parse::<Timestamp>().ok());
    time.and_then(|time| time.try_into().ok()).ok_or_else(|| {
        DecideError::bad_input(
            r#"the anchor must be an RFC 3339 time with its offset, such as "2027-01-31T09:30:00Z""#,
        )
    })
}

/// `option` names the text in an error.
pub(super) fn policy_of(option: &str, text: &[u8]) -> Result<Policy, DecideError> {
    if text.len() > MAX_POLICY_BYTES {
        return Err(DecideError::bad_input(format_args!("\"{option}\" is at most {MAX_POLICY_BYTES} bytes")));
    }
    let policy = String::from_utf8_lossy(text).parse();
    policy.map_err(|error| DecideError::bad_input(format_args!("\"{option}\": {error}")))
}
