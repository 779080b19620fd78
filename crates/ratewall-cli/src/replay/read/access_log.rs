//! Logs whose fields are set apart by spaces: the common and combined formats, and AWS ALB's.

use memchr::{memchr, memchr_iter, memchr2, memrchr};

use super::fields::{Row, Uses};
use super::problem::Problem;

pub const COMBINED_FIELDS: &str = "vhost ip user time request status bytes referer user_agent \
    forwarded_for extra2 extra3 extra4 extra5 extra6 extra7 extra8 extra9";
pub const ALB_FIELDS: &str = "type time elb client_ip target request_processing_time target_processing_time \
    response_processing_time elb_status_code target_status_code received_bytes sent_bytes request user_agent \
    ssl_cipher ssl_protocol target_group_arn trace_id domain_name chosen_cert_arn matched_rule_priority \
    request_creation_time";

pub fn is_combined(line: &[u8]) -> bool {
    time_brackets(line).is_some_and(|(open, close)| {
        open > 0 && line[open..close].contains(&b':') && line[close..].contains(&b'"')
    })
}

pub fn is_alb(line: &[u8]) -> bool {
    let mut words = words(line);
    matches!(words.next(), Some(b"http" | b"https" | b"h2" | b"grpcs" | b"ws" | b"wss"))
        && words.next().is_some_and(|time| time.ends_with(b"Z"))
}

fn time_brackets(line: &[u8]) -> Option<(usize, usize)> {
    // A user's name may hold brackets, but never a bare quote.
    let before_request = memchr_iter(b']', line).find(|&at| line[at + 1..].starts_with(b" \""));
    let close = before_request.or_else(|| memchr(b']', line))?;
    Some((memrchr(b'[', &line[..close])?, close))
}

/// `[HOST] CLIENT IDENT USER [TIME] "REQUEST" ...`. The line may stop anywhere after its time.
pub fn split_combined(line: &[u8], columns: &[Uses], row: &mut Row) -> Result<(), Problem> {
    let (open, close) = time_brackets(line).ok_or(Problem::Unreadable("no time in square brackets"))?;
    let (host, client, user) = split_who(line[..open].trim_ascii_end());
    if !host.is_empty() {
        row.set(&columns[0], host);
    }
    let rest = &line[close + 1..];
    let rest = &rest[rest.iter().position(|&byte| byte == b'"').unwrap_or(rest.len())..];
    fill(row, &columns[1..], [client, user, &line[open + 1..close]].into_iter().chain(words(rest)));
    Ok(())
}

/// The virtual host, the client and the user.
fn split_who(text: &[u8]) -> (&[u8], &[u8], &[u8]) {
    let first_space = text.iter().position(|&byte| byte == b' ').unwrap_or(text.len());
    let (first, rest) = text.split_at(first_space);
    if let Some(user) = rest.strip_prefix(b" - ") {
        return (b"", first, user);
    }
    // Something comes before the client, so count from the right. A forwarded list is one client.
    let mut spaces = (1..text.len()).rev().filter(|&at| text[at] == b' ' && text[at - 1] != b',');
    let (Some(before_user), Some(before_ident)) = (spaces.next(), spaces.next()) else {
        return (b"", first, b"");
    };
    let start = spaces.next().map_or(0, |space| space + 1);
    let host = if start == first_space + 1 { first } else { b"" };
    (host, &text[start..before_ident], &text[before_user + 1..])
}

pub fn split_alb(line: &[u8], columns: &[Uses], row: &mut Row) -> Result<(), Problem> {
    if !is_alb(line) {
        return Err(Problem::Unreadable("it does not start with a request type and a time"));
    }
    // The client's port follows an IPv6 address with no brackets to tell them apart.
    fn without_port(client: &[u8]) -> &[u8] {
        &client[..memrchr(b':', client).unwrap_or(client.len())]
    }
    fill(
        row,
        columns,
        words(line).enumerate().map(|(place, word)| if place == 3 { without_port(word) } else { word }),
    );
    Ok(())
}

fn fill<'a>(row: &mut Row, columns: &[Uses], values: impl Iterator<Item = &'a [u8]>) {
    columns.iter().zip(values).for_each(|(uses, value)| row.set(uses, value));
}

/// Splits at spaces, but not within quotes.
fn words(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (word, rest) = match text.trim_ascii_start() {
            [] => return None,
            [b'"', quoted @ ..] => quoted.split_at(closing_quote(quoted).unwrap_or(quoted.len())),
            bare => bare.split_at(bare.iter().position(|&byte| byte == b' ').unwrap_or(bare.len())),
        };
        text = rest.get(1..).unwrap_or_default();
        Some(word)
    })
}

fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}
