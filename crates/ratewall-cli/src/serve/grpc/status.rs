//! How a call fails.

use std::borrow::Cow;

use http::{HeaderMap, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::serve::core::DecideError;

#[derive(Clone, Copy)]
pub enum Code {
    InvalidArgument = 3,
    DeadlineExceeded = 4,
    NotFound = 5,
    ResourceExhausted = 8,
    Unimplemented = 12,
    Unavailable = 14,
    Unauthenticated = 16,
}

pub struct Status {
    pub code: Code,
    pub message: Cow<'static, str>,
}

impl Status {
    #[cold]
    pub fn new(code: Code, message: impl Into<Cow<'static, str>>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn write(&self, headers: &mut HeaderMap) {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        let message = utf8_percent_encode(&self.message, ESCAPED).to_string();
        headers.insert("grpc-status", (self.code as u16).into());
        headers.insert("grpc-message", HeaderValue::try_from(message).expect("it is printable ASCII"));
    }
}

impl From<DecideError> for Status {
    fn from(error: DecideError) -> Self {
        match error {
            DecideError::BadInput(message) | DecideError::UnknownReceipt(message) => {
                Self::new(Code::InvalidArgument, message)
            }
            DecideError::Store(error) => Self::new(Code::Unavailable, error.to_string()),
        }
    }
}
