//! Finds where each HTTP/1 request ends. `httparse` reads the head; a request whose
//! length could be read in two ways is refused, and its connection closed.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use http::StatusCode;
use httparse::{Header, Status};

use super::problem::Problem;

pub const MAX_HEADERS: usize = 128;
/// Twice what nginx lets a client send.
const MAX_HEAD: usize = 64 << 10;
/// As sent, with any chunk sizes.
const MAX_BODY: usize = 16 << 10;
/// Of one request, as its lines and chunks arrive.
const MAX_PARSES: usize = 1024;

pub struct Request<'a> {
    pub method: &'a str,
    /// The path and query, even if a whole URL was sent.
    pub target: &'a str,
    /// From that URL, or else from `Host`, which HTTP/1.0 may leave out.
    pub host: &'a [u8],
    pub headers: &'a [Header<'a>],
    pub body: Cow<'a, [u8]>,
    pub is_http_1_0: bool,
    pub keeps_alive: bool,
    /// The bytes of input that it took.
    pub length: usize,
}

impl<'a> Request<'a> {
    #[inline]
    pub fn path(&self) -> &'a str {
        match self.target.bytes().position(|byte| byte == b'?').unwrap_or(self.target.len()) {
            0 => "/",
            end => &self.target[..end],
        }
    }

    /// Each value of a header.
    #[inline]
    pub fn header<'n>(&self, name: &'n str) -> impl DoubleEndedIterator<Item = &'a [u8]> + use<'a, 'n> {
        self.headers
            .iter()
            .filter(move |header| is_same_name(header.name.as_bytes(), name.as_bytes()))
            .map(|header| header.value)
    }

    #[inline]
    fn has_word(&self, name: &'static str, word: &[u8]) -> bool {
        let mut words = self.header(name).flat_map(|value| value.split(|&byte| byte == b','));
        words.any(|own| own.trim_ascii().eq_ignore_ascii_case(word))
    }
}

/// Ignores letter case, eight bytes at a time. A proxy's headers are alike for their first twelve.
#[inline]
fn is_same_name(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len() && has_same_letters(one, other)
}

/// The names have one length. Out of line, so that the test of their lengths is inlined.
#[inline(never)]
fn has_same_letters(one: &[u8], other: &[u8]) -> bool {
    let lower_case = |word: &[u8; 8]| {
        let word = u64::from_le_bytes(*word);
        // A name is ASCII, so no sum carries into the next byte.
        let reaches = |byte: u8| word + u64::from_le_bytes([0x80 - byte; 8]);
        word | ((reaches(b'A') & !reaches(b'Z' + 1) & u64::from_le_bytes([0x80; 8])) >> 2)
    };
    let (Some(end), Some(other_end)) = (one.last_chunk(), other.last_chunk()) else {
        return one.eq_ignore_ascii_case(other);
    };
    let mut words = one.as_chunks().0.iter().zip(other.as_chunks().0);
    lower_case(end) == lower_case(other_end) && words.all(|(one, other)| lower_case(one) == lower_case(other))
}

pub enum Parsed<'a> {
    Whole(Request<'a>),
    Part,
    /// The client will send the body once it is told to go on.
    AwaitsContinue,
}

/// What is known of a request that has partly arrived, so that one
/// sent a byte at a time is not parsed again for each.
#[derive(Default)]
pub struct Unfinished {
    seen: usize,
    parses: usize,
    /// It cannot change until it is this long or, if `ends_with_line`, has another line.
    parse_at: usize,
    ends_with_line: bool,
    has_head: bool,
}

impl Unfinished {
    /// `input` starts with the same request as at the last call, unless that was whole.
    #[inline]
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        headers: &'a mut [MaybeUninit<Header<'a>>],
    ) -> Result<Parsed<'a>, Problem> {
        let fresh = &input[std::mem::replace(&mut self.seen, input.len())..];
        if input.len() < self.parse_at && !(self.ends_with_line && fresh.contains(&b'\n')) {
            return Ok(Parsed::Part);
        }
        self.parses += 1;
        if self.parses > MAX_PARSES {
            return Err(malformed("it comes in too many pieces"));
        }
        let mut head = httparse::Request::new(&mut []);
        let within_limit = &input[..input.len().min(MAX_HEAD)];
        let head_length = match head.parse_with_uninit_headers(within_limit, headers) {
            Ok(Status::Complete(length)) => length,
            Ok(Status::Partial) if input.len() < MAX_HEAD => {
                (self.parse_at, self.ends_with_line) = (MAX_HEAD, true);
                return Ok(Parsed::Part);
            }
            Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                let detail =
                    format!("a request has at most {MAX_HEADERS} headers, in {} KiB", MAX_HEAD >> 10);
                return Err(Problem::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, detail));
            }
            Err(error) => return Err(malformed(error)),
        };
        let mut request = Request {
            method: head.method.unwrap_or_default(),
            target: head.path.unwrap_or_default(),
            host: &[],
            is_http_1_0: head.version == Some(0),
            headers: head.headers,
            body: Cow::Borrowed(&[]),
            keeps_alive: false,
            length: head_length,
        };
        (request.host, request.target) = host_and_target(&request)?;
        let rest = &input[head_length..];
        let length = body_length(&request)?;
        let body = match length {
            Some(length) => rest.get(..length).map(|body| (body.into(), length)),
            None => unchunk(rest)?.map(|(body, length)| (body.into(), length)),
        };
        let Some((body, body_length)) = body else {
            (self.parse_at, self.ends_with_line) =
                (head_length + length.unwrap_or(MAX_BODY), length.is_none());
            let is_first = !std::mem::replace(&mut self.has_head, true);
            let awaits = is_first && !request.is_http_1_0 && request.has_word("expect", b"100-continue");
            return Ok(if awaits { Parsed::AwaitsContinue } else { Parsed::Part });
        };
        request.body = body;
        request.length += body_length;
        request.keeps_alive = !request.has_word("connection", b"close")
            && (!request.is_http_1_0 || request.has_word("connection", b"keep-alive"));
        *self = Self::default();
        Ok(Parsed::Whole(request))
    }
}

/// As RFC 9112 has them, in section 3.2.
#[inline]
fn host_and_target<'a>(request: &Request<'a>) -> Result<(&'a [u8], &'a str), Problem> {
    let mut hosts = request.header("host");
    let host = match (hosts.next(), hosts.next()) {
        (Some(host), None) if is_host(host) => host,
        (None, _) if request.is_http_1_0 => &[],
        _ => return Err(malformed("it needs one Host header, with a host and perhaps a port")),
    };
    if request.target.starts_with('/') {
        return Ok((host, request.target));
    }
    let is_http = |scheme: &str| scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https");
    let Some((_, url)) = request.target.split_once("://").filter(|(scheme, _)| is_http(scheme)) else {
        return Ok((host, request.target));
    };
    let (host, target) = url.split_at(url.find(['/', '?']).unwrap_or(url.len()));
    if host.is_empty() || !is_host(host.as_bytes()) {
        return Err(malformed("its URL needs a host, and no user name"));
    }
    Ok((host.as_bytes(), target))
}

#[inline]
fn is_host(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_alphanumeric() || b".:-_[]~%!$&'()*+,;=".contains(byte))
}

/// `None` if the body is in chunks.
#[inline]
fn body_length(request: &Request<'_>) -> Result<Option<usize>, Problem> {
    let (mut lengths, mut codings) = (request.header("content-length"), request.header("transfer-encoding"));
    match (lengths.next(), codings.next(), lengths.next().or(codings.next())) {
        (None, None, _) => Ok(Some(0)),
        (Some(digits), None, None) if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => {
            btoi::btou(digits).ok().filter(|&length| length <= MAX_BODY).map(Some).ok_or_else(too_large)
        }
        (None, Some(coding), None) if coding.eq_ignore_ascii_case(b"chunked") && !request.is_http_1_0 => {
            Ok(None)
        }
        _ => Err(malformed("it needs one Content-Length that is a number, or Transfer-Encoding: chunked")),
    }
}

/// The body and the bytes that it took, once it is whole. Trailers are refused.
fn unchunk(input: &[u8]) -> Result<Option<(Vec<u8>, usize)>, Problem> {
    let within_limit = &input[..input.len().min(MAX_BODY)];
    let (mut body, mut rest) = (Vec::new(), within_limit);
    let bad_chunk = || malformed("a chunk is not as long as it says");
    while let Status::Complete((line, size)) = httparse::parse_chunk_size(rest).map_err(|_| bad_chunk())? {
        if !rest[0].is_ascii_hexdigit() || rest[..line - 1].contains(&b'\n') {
            return Err(bad_chunk());
        } else if size > MAX_BODY as u64 {
            return Err(too_large());
        }
        let Some((chunk, after)) = rest[line..].split_at_checked(size as usize + 2) else { break };
        if size == 0 && chunk != b"\r\n" {
            return Err(Problem::bad_request("trailers are not accepted; send those fields as headers"));
        }
        body.extend_from_slice(chunk.strip_suffix(b"\r\n").ok_or_else(bad_chunk)?);
        rest = after;
        if size == 0 {
            return Ok(Some((body, within_limit.len() - rest.len())));
        }
    }
    if input.len() < MAX_BODY { Ok(None) } else { Err(too_large()) }
}

fn malformed(cause: impl std::fmt::Display) -> Problem {
    Problem::bad_request(format!("this is not a valid HTTP/1 request: {cause}"))
}

fn too_large() -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a body is at most {} KiB", MAX_BODY >> 10))
}

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
#[cfg(test)]
mod tests;
