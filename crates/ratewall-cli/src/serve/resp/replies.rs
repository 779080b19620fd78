//! Writes replies in RESP2 or RESP3, which differ here only in nulls and maps.

use std::fmt::Display;

use crate::net::figures;
use crate::serve::core::DecideError;

#[derive(Default)]
pub struct Replies {
    /// The replies that are yet to be sent.
    pub bytes: Vec<u8>,
    pub is_resp3: bool,
}

impl Replies {
    #[inline]
    fn line(&mut self, kind: u8, text: &str) {
        self.bytes.push(kind);
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    fn number(&mut self, kind: &str, number: u64) {
        figures::append::<24>(&mut self.bytes, |out| _ = out.text(kind).number(number).text("\r\n"));
    }

    /// Starts an array of `length` items with the five figures of a check. A `wait` of `None` is −1.
    #[inline(always)]
    pub fn figures(
        &mut self,
        length: u64,
        flag: bool,
        [limit, remaining]: [u64; 2],
        wait: Option<u64>,
        reset: u64,
    ) {
        const NEXT: &str = "\r\n:";
        figures::append::<128>(
            &mut self.bytes,
            #[inline(always)]
            |out| {
                out.text("*").number(length).text(NEXT).number(flag.into()).text(NEXT);
                out.number(limit).text(NEXT).number(remaining).text(NEXT);
                match wait {
                    Some(wait) => out.number(wait),
                    None => out.text("-1"),
                };
                out.text(NEXT).number(reset).text("\r\n");
            },
        );
    }

    pub fn status(&mut self, text: &'static str) {
        self.line(b'+', text);
    }

    /// Clients choose an exception by `code`.
    #[cold]
    pub fn error(&mut self, code: &'static str, message: impl Display) {
        self.line(b'-', &format!("{code} {message}").replace(char::is_control, " "));
    }

    #[cold]
    pub fn undecided(&mut self, error: &DecideError) {
        self.error(if matches!(error, DecideError::Store(_)) { "UNAVAILABLE" } else { "ERR" }, error);
    }

    #[inline]
    pub fn integer(&mut self, number: u64) {
        self.number(":", number);
    }

    pub fn string(&mut self, text: impl AsRef<[u8]>) {
        self.number("$", text.as_ref().len() as u64);
        self.bytes.extend_from_slice(text.as_ref());
        self.bytes.extend_from_slice(b"\r\n");
    }

    pub fn null(&mut self) {
        if self.is_resp3 { self.line(b'_', "") } else { self.line(b'$', "-1") }
    }

    /// Starts an array, whose items are the next `length` replies.
    #[inline]
    pub fn array(&mut self, length: u64) {
        self.number("*", length);
    }

    /// Starts a map, whose names and values are the next replies.
    pub fn map(&mut self, entries: u64) {
        if self.is_resp3 { self.number("%", entries) } else { self.array(2 * entries) }
    }
}
