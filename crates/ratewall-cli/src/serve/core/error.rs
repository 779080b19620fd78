//! Why a request has no answer.

use std::fmt;

/// The message holds no key.
#[derive(Debug)]
pub enum DecideError {
    BadInput(String),
    /// Bad input, unless another server has changed the secret: see [`Server::may_retry`](super::Server::may_retry).
    UnknownReceipt(String),
    Store(ratewall::Error),
}

impl DecideError {
    #[cold]
    pub fn bad_input(message: impl ToString) -> Self {
        Self::BadInput(message.to_string())
    }

    /// There is no rule or plan called `name`, or none was named.
    #[cold]
    pub(super) fn unknown<'n>(
        kind: &str,
        name: Option<&[u8]>,
        known: impl ExactSizeIterator<Item = &'n str>,
    ) -> Self {
        const LISTED: usize = 10;
        let problem = name.map_or_else(
            || format!("name a {kind}"),
            |name| format!("unknown {kind} \"{}\"", name[..name.len().min(64)].escape_ascii()),
        );
        let (count, names) = (known.len(), known.take(LISTED).collect::<Vec<_>>().join(", "));
        Self::BadInput(match count {
            0 => format!("{problem}; this server was started with no --limit or --rules"),
            1..=LISTED => format!("{problem}; the {kind}s are: {names}"),
            _ => format!("{problem}; the {kind}s are: {names} and {} more", count - LISTED),
        })
    }

    /// Names the entry of a list that was bad.
    #[cold]
    pub fn within(self, entry: impl fmt::Display) -> Self {
        match self {
            Self::BadInput(message) => Self::BadInput(format!("{entry}: {message}")),
            Self::UnknownReceipt(message) => Self::UnknownReceipt(format!("{entry}: {message}")),
            Self::Store(_) => self,
        }
    }
}

impl fmt::Display for DecideError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadInput(message) | Self::UnknownReceipt(message) => f.write_str(message),
            Self::Store(error) => error.fmt(f),
        }
    }
}
