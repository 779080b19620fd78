//! Reads a command's words in turn. No error quotes an argument, which may be a key or the token.

use crate::serve::core::DecideError;

/// The words that may follow a cost.
const KEYWORDS: [&str; 6] = ["WITHRECEIPT", "PLAN", "LIMIT", "ANCHOR", "WAIT", "AND"];

/// Why a command is not run.
pub enum CommandError {
    /// The words do not fit the command, or there is no such command.
    Usage,
    /// A protocol version that this server does not speak.
    Version,
    Undecided(DecideError),
}

impl From<DecideError> for CommandError {
    fn from(error: DecideError) -> Self {
        Self::Undecided(error)
    }
}

/// The words that are yet to be read.
pub struct Arguments<'w, 'a>(pub &'w [&'a [u8]]);

impl<'a> Arguments<'_, 'a> {
    #[inline]
    pub fn word(&mut self) -> Result<&'a [u8], CommandError> {
        self.0.split_off_first().copied().ok_or(CommandError::Usage)
    }

    #[inline]
    pub fn end(&self) -> Result<(), CommandError> {
        if self.0.is_empty() { Ok(()) } else { Err(CommandError::Usage) }
    }

    /// Reads the next word if it is this one.
    #[inline]
    pub fn has(&mut self, keyword: &str) -> bool {
        self.0.first().is_some_and(|word| is_word(word, keyword)) && self.word().is_ok()
    }

    /// Reads a cost, which is 1 if it is left out.
    #[inline]
    pub fn cost(&mut self) -> Result<u64, CommandError> {
        if self.0.is_empty() { Ok(1) } else { Ok(self.number_before(&KEYWORDS, "cost")?.unwrap_or(1)) }
    }

    /// Reads a number that may be left out, at the end or before one of `keywords`.
    #[inline]
    pub fn number_before(&mut self, keywords: &[&str], what: &str) -> Result<Option<u64>, CommandError> {
        match self.0.first() {
            Some(word) if !keywords.iter().any(|keyword| is_word(word, keyword)) => {
                self.unsigned(what).map(Some)
            }
            _ => Ok(None),
        }
    }

    #[inline]
    pub fn unsigned(&mut self, what: &str) -> Result<u64, CommandError> {
        btoi::btou(whole(self.word()?)).map_err(|_| not_a_number(what, 0, u64::MAX))
    }

    #[inline]
    pub fn signed(&mut self, what: &str) -> Result<i64, CommandError> {
        btoi::btoi(whole(self.word()?)).map_err(|_| not_a_number(what, i64::MIN, i64::MAX as u64))
    }
}

#[inline]
pub fn is_word(word: &[u8], upper_case: &str) -> bool {
    word == upper_case.as_bytes() || word.eq_ignore_ascii_case(upper_case.as_bytes())
}

/// Python writes a whole float, such as a timedelta's seconds, with a fraction.
#[inline]
fn whole(word: &[u8]) -> &[u8] {
    word.strip_suffix(b".0").unwrap_or(word)
}

#[cold]
fn not_a_number(what: &str, least: i64, most: u64) -> CommandError {
    DecideError::BadInput(format!("the {what} must be a whole number from {least} to {most}")).into()
}
