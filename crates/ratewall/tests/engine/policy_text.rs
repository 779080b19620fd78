//! What holds for any text that is given as a policy. The `policy` fuzz target shares this file.

use ratewall::{Error, ErrorKind, Policy};

/// A policy prints as text that means the same, and an error ends in an example that is valid.
pub fn checked_parse(text: &str) -> Result<Policy, Error> {
    let parsed = text.parse::<Policy>();
    match &parsed {
        Ok(policy) => assert_eq!(policy.to_string().parse().as_ref(), Ok(policy), "{text:?}"),
        Err(error) => {
            let message = error.to_string();
            assert_eq!(error.kind(), ErrorKind::InvalidPolicy, "{message}");
            assert!(message.rsplit('"').nth(1).unwrap().parse::<Policy>().is_ok(), "{message}");
            assert!(!message.contains(char::is_control), "{message:?}");
        }
    }
    parsed
}
