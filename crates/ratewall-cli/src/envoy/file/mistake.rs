//! What is wrong in a file, and where.

use std::fmt;

use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, Location, MessageFormatter, UserMessageFormatter};

pub const MAX_MEBIBYTES: usize = 16;
pub const MAX_NODES: usize = 2_000_000;
pub const MAX_NESTING: usize = 64;

/// It never quotes a descriptor's value, which may be an API key.
pub struct Mistake {
    line: u64,
    column: u64,
    message: String,
}

impl Mistake {
    pub fn at(place: Location, message: impl Into<String>) -> Self {
        Self { line: place.line().max(1), column: place.column().max(1), message: message.into() }
    }

    /// `before` is the text that comes before the mistake.
    pub fn after(before: &str, message: &str) -> Self {
        let (line, last) = before.split('\n').enumerate().last().unwrap_or_default();
        Self { line: line as u64 + 1, column: last.chars().count() as u64 + 1, message: message.to_owned() }
    }
}

impl From<Error> for Mistake {
    fn from(error: Error) -> Self {
        let message = match error.original_error() {
            Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
                format!("lists and mappings nest at most {MAX_NESTING} deep")
            }
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => format!(
                "with their aliases written out, the files hold at most {MAX_NODES} items and {MAX_MEBIBYTES} MiB"
            ),
            Error::InvalidScalar { ty: "boolean", .. } => "write true or false".to_owned(),
            Error::UnknownAnchor { .. } => {
                r#"no anchor has this name; a value that starts with * needs quotes, as in "*.pdf""#
                    .to_owned()
            }
            Error::Unexpected { expected, .. } => {
                format!(
                    "expected {expected}; check the indentation, and that a plain space follows each : and -"
                )
            }
            cause => UserMessageFormatter.format_message(cause).into_owned(),
        };
        Self::at(error.location().unwrap_or(Location::UNKNOWN), message)
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.line, self.column, self.message.replace(char::is_control, " "))
    }
}
