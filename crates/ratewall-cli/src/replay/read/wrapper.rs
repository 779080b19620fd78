//! Takes off what Docker, Kubernetes, syslog, grep and terminals put around a log's lines.

use std::borrow::Cow;

use memchr::{memchr, memmem};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::source::{Chunk, VOTING_LINES};

const ESCAPE: u8 = 0x1b;
/// Stands for a line of Docker's that is not whole, and fits no format. Its JSON could pass for a client's name.
const DAMAGED: &[u8] = b"?";
/// As in `grep -Hn` of `kubectl logs --prefix --timestamps` of a program that writes syslog's lines.
const MAX_PREFIXES: usize = 5;

/// Gives what follows the prefix, if the line starts with it.
type Prefix = fn(&[u8]) -> Option<&[u8]>;
/// Those that start with a time come before the time alone.
const PREFIXES: [Prefix; 6] = [compose, kubectl, container_runtime, syslog, new_syslog, timestamp];
/// These could as well be the start of a key, such as `acme.com:alice`.
const DOUBTFUL_PREFIXES: [Prefix; 2] = [file_name, line_number];

#[derive(Clone, Default)]
pub struct Wrappers {
    is_docker_json: bool,
    /// Outermost first.
    prefixes: Vec<Prefix>,
    pub is_doubtful: bool,
}

impl Wrappers {
    /// Each way to unwrap the sample, with the text that it gives, from the fewest prefixes to the most.
    /// What looks like a prefix may be the log's own first field, so only the format can settle it.
    pub fn candidates(sample: &Chunk) -> Vec<(Self, Chunk)> {
        let sample = sample.head(VOTING_LINES);
        let is_docker_json = sample.has_mostly(|line| docker_message(line).is_some());
        let (mut wrappers, mut candidates) = (Self { is_docker_json, ..Self::default() }, Vec::new());
        loop {
            let text = wrappers.unwrap(sample.clone());
            let is_usual =
                |prefix: &Prefix| text.has_mostly(|line| prefix(line).is_some() && !starts_as_ipv6(line));
            let sure = PREFIXES.into_iter().find(is_usual);
            let next = sure.or_else(|| DOUBTFUL_PREFIXES.into_iter().find(is_usual));
            candidates.push((wrappers.clone(), text));
            let Some(next) = next.filter(|_| wrappers.prefixes.len() < MAX_PREFIXES) else {
                return candidates;
            };
            wrappers.is_doubtful |= sure.is_none();
            wrappers.prefixes.push(next);
        }
    }

    /// Each line keeps its number.
    pub fn unwrap(&self, mut chunk: Chunk) -> Chunk {
        drop_byte_order_marks(&mut chunk.text);
        if self.is_docker_json {
            chunk = chunk.map_lines(|line| docker_message(line).unwrap_or(DAMAGED.into()));
        }
        drop_colours(&mut chunk.text);
        if self.prefixes.is_empty() {
            return chunk;
        }
        chunk.map_lines(|line| {
            self.prefixes.iter().fold(line, |line, prefix| prefix(line).unwrap_or(line)).into()
        })
    }
}

/// `{"log":"MESSAGE\n","stream":…}`
fn docker_message(line: &[u8]) -> Option<Cow<'_, [u8]>> {
    #[derive(Deserialize)]
    struct Entry {
        log: String,
        #[serde(rename = "stream")]
        _stream: IgnoredAny,
    }
    let object = Some(line).filter(|line| line.starts_with(b"{"))?;
    let mut message = serde_json::from_slice::<Entry>(object).ok()?.log.into_bytes();
    message.truncate(memchr(b'\n', &message).unwrap_or(message.len()));
    Some(message.into())
}

/// Drops a terminal's escape sequences. One that is cut short ends with its line.
pub fn drop_colours(text: &mut Vec<u8>) {
    if memchr(ESCAPE, text).is_some() {
        let plain = |line| match memchr(ESCAPE, line) {
            Some(_) => Cow::Owned(anstream::adapter::strip_bytes(line).into_vec()),
            None => Cow::Borrowed(line),
        };
        *text = text.split(|&byte| byte == b'\n').map(plain).collect::<Vec<_>>().join(&b'\n');
    }
}

/// Files that were joined, as by `cat`, keep theirs.
fn drop_byte_order_marks(text: &mut Vec<u8>) {
    const MARK: &[u8] = "\u{feff}".as_bytes();
    if memmem::find(text, MARK).is_some() {
        let ends = memmem::find_iter(text, MARK).chain([text.len()]);
        let mut start = 0;
        *text = ends
            .flat_map(|end| &text[std::mem::replace(&mut start, end + MARK.len())..end])
            .copied()
            .collect();
    }
}

/// The first word, and what follows its space.
fn word(text: &[u8]) -> (&[u8], &[u8]) {
    memchr(b' ', text).map_or((text, &[]), |space| (&text[..space], &text[space + 1..]))
}

/// `logs/access.log.1:`, as grep writes it. In `example.com:443 ` it is a virtual host.
fn file_name(line: &[u8]) -> Option<&[u8]> {
    let (name, rest) = before_colon(line, |byte| byte.is_ascii_alphanumeric() || b"-_./".contains(byte))?;
    let is_name = name.iter().any(u8::is_ascii_alphabetic) && name.iter().any(|byte| b"_./".contains(byte));
    let next = word(rest).0;
    let is_port = next.len() <= 5 && next.iter().all(u8::is_ascii_digit);
    (is_name && !is_port).then_some(rest)
}

/// `12:`, as `grep -n` writes it. In `12:30:00` it is an hour.
fn line_number(line: &[u8]) -> Option<&[u8]> {
    let (number, rest) = before_colon(line, u8::is_ascii_digit)?;
    (!number.is_empty() && !matches!(rest, [b'0'..=b'5', b'0'..=b'9', b':' | b' ', ..])).then_some(rest)
}

/// Whether what could be a line's number is likelier to be the first group of an address.
fn starts_as_ipv6(line: &[u8]) -> bool {
    let Some((first, rest)) = before_colon(line, u8::is_ascii_digit) else { return false };
    let is_usual = matches!(first, [b'2' | b'3', _, _, _] | [b'0', ..]) || line.starts_with(b"64:ff9b:");
    first.is_empty() || (is_usual && before_colon(rest, u8::is_ascii_hexdigit).is_some())
}

/// What is on each side of a colon, if only bytes that `is_such` come before it.
fn before_colon(line: &[u8], is_such: impl Fn(&u8) -> bool) -> Option<(&[u8], &[u8])> {
    let (before, rest) = line.split_at(line.iter().take_while(|byte| is_such(byte)).count());
    Some((before, rest.strip_prefix(b":")?))
}

/// `web-1  | `
fn compose(line: &[u8]) -> Option<&[u8]> {
    let (service, rest) = word(line);
    let is_name = service.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(byte));
    rest.trim_ascii_start().strip_prefix(b"|").filter(|_| is_name).map(<[u8]>::trim_ascii_start)
}

/// `[pod/web-1/nginx] `
fn kubectl(line: &[u8]) -> Option<&[u8]> {
    line.starts_with(b"[pod/").then(|| word(line).1)
}

/// `2026-03-09T14:30:00.12Z `, as `--timestamps` writes it.
fn timestamp(line: &[u8]) -> Option<&[u8]> {
    let (time, rest) = word(line);
    let is_time = matches!(time, [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', ..]);
    (is_time && time.len() <= "2026-03-09T14:30:00.123456789+00:00".len() && !rest.is_empty()).then_some(rest)
}

/// `2026-03-09T14:30:00.12Z stdout F `, in the files under /var/log/pods.
fn container_runtime(line: &[u8]) -> Option<&[u8]> {
    let (stream, rest) = word(timestamp(line)?);
    matches!(stream, b"stdout" | b"stderr").then(|| word(rest).1)
}

/// `Mar  9 14:30:00 edge haproxy[9]: `, also with an ISO time, a priority, or no host.
fn syslog(line: &[u8]) -> Option<&[u8]> {
    let rest = match without_priority(line) {
        [_, _, _, b' ', _, _, b' ', _, _, b':', _, _, b':', rest @ ..] => word(rest).1,
        // A second time is the line's own, not a host.
        other => timestamp(other).filter(|rest| timestamp(rest).is_none())?,
    };
    let first = word(rest);
    [first, word(first.1)].into_iter().find(|(tag, _)| tag.ends_with(b":")).map(|(_, message)| message)
}

/// `<134>1 2026-03-09T14:30:00Z edge nginx 9 - - `, by RFC 5424.
fn new_syslog(line: &[u8]) -> Option<&[u8]> {
    let after_time = timestamp(without_priority(line).strip_prefix(b"1 ")?)?;
    // The host, the program, its process and the message's type.
    let data = (0..4).fold(after_time, |rest, _| word(rest).1);
    data.strip_prefix(b"- ").or_else(|| Some(&data[memmem::find(data, b"] ")? + 2..]))
}

fn without_priority(line: &[u8]) -> &[u8] {
    let end = line.starts_with(b"<").then(|| line.iter().take(5).position(|&byte| byte == b'>')).flatten();
    end.map_or(line, |end| &line[end + 1..])
}
