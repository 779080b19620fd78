//! The paths that common backends take a request's target to mean.
//!
//! Backends disagree on dots, escapes, backslashes and more, and ratewall cannot know which one
//! it guards. So an odd target has several readings: each a decoded path such as `/a/b` or `/a/b/`.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memmem, memrchr};
use smallvec::{SmallVec, smallvec};

/// A set of the habits below, which is one way to read a path.
type Habits = u16;

/// The path ends at a `#`.
const FRAGMENT: Habits = 1;
/// `\` is a slash.
const BACKSLASH: Habits = 1 << 1;
/// `%2F` is a slash, and with [`BACKSLASH`] so is `%5C`.
const ESCAPED_SLASH: Habits = 1 << 2;
/// `.` and `..` are resolved.
const DOTS: Habits = 1 << 3;
/// Slashes in a row are one, even before dots are resolved.
const MERGE: Habits = 1 << 4;
/// In `//x/login`, `x` is a host.
const AUTHORITY: Habits = 1 << 5;
/// A segment ends at a `;`, as in `/login;jsessionid=1`.
const PARAMETERS: Habits = 1 << 6;
/// The whole path ends at a `;`.
const SEMICOLON: Habits = 1 << 7;
/// Latin-1 spaces at the end are dropped.
const TRIM: Habits = 1 << 8;
/// The path ends with a slash. Given `//user@host/api`, Express hands a router on `/api` some other path.
const MOUNTED: Habits = 1 << 9;
/// Needless escapes stay, so `/%6Cogin` is not `/login`.
const VERBATIM: Habits = 1 << 10;

const CLEAN: Habits = ESCAPED_SLASH | MERGE | DOTS;
const USUAL: Habits = FRAGMENT | PARAMETERS | CLEAN;

const BACKENDS: [Habits; 16] = [
    USUAL,                                             // Tomcat, Jetty
    FRAGMENT | CLEAN,                                  // nginx, Apache
    CLEAN,                                             // Go's path.Clean
    FRAGMENT | MERGE | DOTS,                           // Rack::Protection
    0,                                                 // Express, chi
    FRAGMENT,                                          // Rails, axum
    ESCAPED_SLASH,                                     // gin, wsgiref
    FRAGMENT | ESCAPED_SLASH | TRIM,                   // Flask, Django, FastAPI
    FRAGMENT | PARAMETERS,                             // Spring
    FRAGMENT | SEMICOLON,                              // Fastify
    FRAGMENT | BACKSLASH | TRIM,                       // Express, given a `#` or a space
    FRAGMENT | BACKSLASH | TRIM | AUTHORITY | MOUNTED, // the same, given `//user@host`
    FRAGMENT | DOTS,                                   // Kestrel
    FRAGMENT | BACKSLASH | CLEAN,                      // IIS
    FRAGMENT | BACKSLASH | DOTS,                       // new URL(origin + target)
    FRAGMENT | BACKSLASH | DOTS | AUTHORITY,           // new URL(target, origin)
];

/// No two are the same, and an ordinary path has one.
pub type Readings<'a> = SmallVec<[Cow<'a, [u8]>; 1]>;

/// Every reading of `target`, the [usual](usual_reading) one first. An empty target has an empty one.
#[inline]
pub fn readings(target: &[u8]) -> Readings<'_> {
    let path = raw_path(target);
    if is_plain(path) { smallvec![path.into()] } else { odd_readings(path) }
}

/// Decoded, with no `;parameters` and no empty or dot segment.
pub fn usual_reading(target: &[u8]) -> Vec<u8> {
    read(raw_path(target), USUAL)
}

/// The reading of a router that compares a path before it decodes it, as Express does, if the path has a
/// needless escape. It reaches no route that the other readings miss, but can miss one that they reach.
#[inline]
pub fn verbatim_reading(target: &[u8]) -> Option<Vec<u8>> {
    let path = raw_path(target);
    let mut escaped = memchr_iter(b'%', path).filter_map(|place| escaped_byte(&path[place..]));
    escaped.any(is_unreserved).then(|| read(path, VERBATIM))
}

/// The path with single slashes.
pub fn squeezed(path: &[u8]) -> Cow<'_, [u8]> {
    if memmem::find(path, b"//").is_none() {
        return path.into();
    }
    let mut squeezed = path.to_vec();
    squeezed.dedup_by(|byte, before| (*byte, *before) == (b'/', b'/'));
    squeezed.into()
}

/// A target may be a whole URL, as in `GET http://example.com/login`.
#[inline]
fn raw_path(target: &[u8]) -> &[u8] {
    let path = before(b'?', target);
    if path.starts_with(b"/") {
        return path;
    }
    let Some(scheme_end) = memmem::find(before(b'#', path), b"://") else { return path };
    let rest = &path[scheme_end + 3..];
    memchr(b'/', rest).map_or(b"/", |slash| &rest[slash..])
}

/// Whether every backend reads it as it is. May say no to one that they do, such as `/.well-known`.
#[inline]
fn is_plain(path: &[u8]) -> bool {
    let is_odd = |(&before, &byte): (&u8, &u8)| {
        matches!(byte, b'%' | b';' | b'#' | b'\\' | 0x80..) | ((before == b'/') & matches!(byte, b'/' | b'.'))
    };
    path.split_first().is_none_or(|(&first, rest)| {
        first == b'/' && !path.iter().zip(rest).fold(false, |odd, pair| odd | is_odd(pair))
    })
}

fn odd_readings(path: &[u8]) -> Readings<'_> {
    let (relevant, mut tried, mut readings) =
        (relevant_habits(path), SmallVec::<[_; 16]>::new(), Readings::new());
    for habits in BACKENDS.map(|habits| habits & relevant) {
        if tried.contains(&habits) {
            continue;
        }
        tried.push(habits);
        let reading = read(path, habits);
        // Many routers merge slashes in the path that their server hands them.
        let merged = if let Cow::Owned(merged) = squeezed(&reading) { Some(merged) } else { None };
        for reading in [reading].into_iter().chain(merged).map(Cow::Owned) {
            if !readings.contains(&reading) {
                readings.push(reading);
            }
        }
    }
    readings
}

/// The habits that could change how this path reads. So `/a%20b` is read once, not once a backend.
fn relevant_habits(path: &[u8]) -> Habits {
    let of_byte = |(place, &byte): (usize, &u8)| match byte {
        b'#' => FRAGMENT,
        b'@' => MOUNTED,
        b';' => PARAMETERS | SEMICOLON,
        b'\\' => BACKSLASH,
        b'.' => DOTS | MERGE,
        b'%' => match escaped_byte(&path[place..]) {
            Some(b'/' | b'\\') => ESCAPED_SLASH | BACKSLASH,
            Some(b'.') => DOTS | MERGE,
            _ => 0,
        },
        _ if is_latin1_space(byte) => TRIM,
        _ => 0,
    };
    let authority = if matches!(path, [b'/' | b'\\', b'/' | b'\\', ..]) { AUTHORITY } else { 0 };
    let relevant = path.iter().enumerate().map(of_byte).fold(authority, |all, habits| all | habits);
    // The usual reading comes first, and must have single slashes.
    relevant | if memmem::find(path, b"//").is_some() || relevant != 0 { MERGE } else { 0 }
}

fn read(mut path: &[u8], habits: Habits) -> Vec<u8> {
    let has = |habit| habits & habit != 0;
    let is_slash = |byte: &u8| *byte == b'/' || (*byte == b'\\' && has(BACKSLASH));
    for (habit, mark) in [(FRAGMENT, b'#'), (SEMICOLON, b';')] {
        path = if has(habit) { before(mark, path) } else { path };
    }
    if has(TRIM) {
        path = &path[..path.iter().rposition(|&byte| !is_latin1_space(byte)).map_or(0, |last| last + 1)];
    }
    let slashes = path.iter().take_while(|byte| is_slash(byte)).count();
    let mut is_mounted = false;
    if has(AUTHORITY) && slashes > 1 {
        let mut parts = path[slashes..].splitn(2, is_slash);
        is_mounted = parts.next().is_some_and(|authority| has(MOUNTED) && authority.contains(&b'@'));
        path = parts.next().unwrap_or_default();
    } else {
        path = &path[slashes.min(1)..];
    }

    let mut reading = Builder { path: Vec::with_capacity(path.len() + 2), start: 1, habits };
    reading.path.push(b'/');
    let (mut place, mut is_in_parameters) = (0, false);
    while let Some(byte) = path.get(place) {
        let escaped = escaped_byte(&path[place..]);
        match escaped {
            _ if is_slash(byte) => {
                is_in_parameters = false;
                reading.end_segment(true);
            }
            _ if is_in_parameters || (*byte == b';' && has(PARAMETERS)) => is_in_parameters = true,
            Some(slash) if is_slash(&slash) && has(ESCAPED_SLASH) => reading.end_segment(true),
            Some(b'/') => reading.path.extend(b"%2F"),
            Some(plain) if has(VERBATIM) && is_unreserved(plain) => {
                reading.path.extend(&path[place..place + 3])
            }
            decoded => reading.path.push(decoded.unwrap_or(*byte)),
        }
        place += if escaped.is_some() { 3 } else { 1 };
    }
    reading.end_segment(is_mounted);
    reading.path
}

struct Builder {
    path: Vec<u8>,
    /// Where the last segment of `path` starts, just after a slash.
    start: usize,
    habits: Habits,
}

impl Builder {
    #[inline]
    fn end_segment(&mut self, has_slash: bool) {
        let Self { path, start, habits } = self;
        match &path[*start..] {
            b"" if *habits & MERGE != 0 => {}
            b"." if *habits & DOTS != 0 => path.truncate(*start),
            b".." if *habits & DOTS != 0 => {
                path.truncate(memrchr(b'/', &path[..*start - 1]).unwrap_or(0) + 1)
            }
            _ if has_slash => path.push(b'/'),
            _ => {}
        }
        *start = path.len();
    }
}

/// The byte that `text` starts by escaping, as `%2F` does a slash.
#[inline]
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let &[b'%', high, low, ..] = text else { return None };
    let digit = |byte| char::from(byte).to_digit(16);
    Some((digit(high)? * 16 + digit(low)?) as u8)
}

#[inline]
fn before(mark: u8, text: &[u8]) -> &[u8] {
    &text[..memchr(mark, text).unwrap_or(text.len())]
}

fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)
}

fn is_latin1_space(byte: u8) -> bool {
    matches!(byte, 0x85 | 0xa0)
}

/// The [`readings`], having checked them against every backend's, taken with no shortcut.
#[cfg(any(test, feature = "fuzzing"))]
pub fn checked_readings(target: &[u8]) -> Readings<'_> {
    let (path, readings) = (raw_path(target), readings(target));
    if !path.is_empty() {
        assert_eq!(readings[0], usual_reading(target), "{}", target.escape_ascii());
        let in_full = BACKENDS.map(|habits| read(path, habits));
        let mut expected: Vec<_> = in_full.iter().flat_map(|path| [path.into(), squeezed(path)]).collect();
        let mut found = readings.to_vec();
        expected.sort();
        expected.dedup();
        found.sort();
        assert_eq!(found, expected, "{}", target.escape_ascii());
    }
    readings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(target: &str) -> String {
        let readings = readings(target.as_bytes());
        readings.iter().map(|path| String::from_utf8_lossy(path)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_target_has_a_reading_for_each_way_that_backends_differ() {
        let cases = [
            ("", ""),
            ("/", "/"),
            ("/login/?next=/a/../b", "/login/"),
            ("login", "/login"),
            ("http://example.com:80/login", "/login"),
            ("http://example.com?a", "/"),
            ("/%6Cogin%20%z", "/login %z"),
            ("/%256C", "/%6C"),
            ("/.git/x", "/.git/x"),
            ("/a/%2e%2E/login", "/login /a/../login"),
            ("/../../login/.", "/login/ /../../login/."),
            ("/a//../b", "/b /a//../b /a/../b /a/b"),
            ("/a%2fb", "/a/b /a%2Fb"),
            ("/a;x/b;y", "/a/b /a;x/b;y /a"),
            ("/a\\b#c", "/a\\b /a\\b#c /a/b"),
            ("/a%5Cb", "/a\\b /a/b"),
            ("//x/login", "/x/login //x/login /login"),
        ];
        for (target, paths) in cases {
            assert_eq!(all(target), paths, "{target}");
        }
        assert!(readings(b"/login\xa0").contains(&b"/login".into()));
    }

    #[test]
    fn no_shortcut_loses_or_invents_a_reading() {
        let pieces: Vec<_> =
            b"/ / / a @ . .. \\ # ; %2f %5C %2e %41 % \xa0".split(|&byte| byte == b' ').collect();
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..20_000 {
            let mut path = vec![b'/'];
            (0..random.usize(..8)).for_each(|_| path.extend(pieces[random.usize(..pieces.len())]));
            checked_readings(&path);
        }
    }
}
