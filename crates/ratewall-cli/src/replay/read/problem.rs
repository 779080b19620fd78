//! Why a line gave no request.

/// No message repeats a line's text, which may hold a secret, beyond a date or a number.
#[derive(Debug, PartialEq, Eq)]
pub enum Problem {
    /// The line is counted and reported, and the rest are read.
    Unreadable(&'static str),
    /// The line has two readings. Skipping it would leave a file that is read in part and by a guess.
    Ambiguous(String),
}
