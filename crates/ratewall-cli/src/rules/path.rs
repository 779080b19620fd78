//! Reduces the many spellings of a path or a host to one, so that none dodges a rule.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memrchr};
use percent_encoding::percent_decode;

/// The path of a request target as `/a/b`, or empty for the root: decoded, with no query,
/// no `;parameters`, no empty or dot segment and no trailing slash.
pub fn normal_path(target: &[u8]) -> Cow<'_, [u8]> {
    let path = raw_path(target);
    if is_normal(path) {
        return Cow::Borrowed(path);
    }
    let mut normal = Vec::with_capacity(path.len() + 1);
    for segment in segments(path) {
        // Java's servers route `/login;jsessionid=1` as `/login`.
        let name = &segment[..memchr(b';', segment).unwrap_or(segment.len())];
        segments(&Cow::from(percent_decode(name))).for_each(|segment| descend(&mut normal, segment));
    }
    Cow::Owned(normal)
}

/// The path as most routers read it, where that may differ: `%2F` and `;` are part of their segment.
/// So `/users/a%2Fb/posts` is one user's posts, and `/api/a%2F..%2F..` is still below `/api`.
pub fn routed_path(target: &[u8]) -> Option<Vec<u8>> {
    let path = raw_path(target);
    let has_slash = path.windows(3).any(|three| three.eq_ignore_ascii_case(b"%2f"));
    (has_slash || path.contains(&b';')).then(|| {
        let mut routed = Vec::with_capacity(path.len() + 1);
        for segment in segments(path) {
            let decoded = Cow::from(percent_decode(segment));
            descend(&mut routed, if decoded.contains(&b'/') { segment } else { &decoded });
        }
        routed
    })
}

#[inline]
fn raw_path(target: &[u8]) -> &[u8] {
    let path = without_origin(&target[..memchr2(b'?', b'#', target).unwrap_or(target.len())]);
    path.strip_suffix(b"/").unwrap_or(path)
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}

fn descend(path: &mut Vec<u8>, segment: &[u8]) {
    match segment {
        b"" | b"." => {}
        b".." => path.truncate(memrchr(b'/', path).unwrap_or(0)),
        _ => path.extend([b"/", segment].into_iter().flatten()),
    }
}

/// May say no to a path that is normal, such as `/.well-known`.
fn is_normal(path: &[u8]) -> bool {
    let is_odd = |(&before, &byte): (&u8, &u8)| {
        matches!(byte, b'%' | b';') | ((before == b'/') & matches!(byte, b'/' | b'.'))
    };
    path.split_first().is_none_or(|(&first, rest)| {
        first == b'/'
            && !path.ends_with(b"/")
            && !path.iter().zip(rest).fold(false, |odd, pair| odd | is_odd(pair))
    })
}

/// A target may be a whole URL, as in `GET http://example.com/login`.
fn without_origin(target: &[u8]) -> &[u8] {
    if target.starts_with(b"/") {
        return target;
    }
    let Some(scheme_end) = memchr::memmem::find(target, b"://") else { return target };
    let rest = &target[scheme_end + 3..];
    &rest[memchr(b'/', rest).unwrap_or(rest.len())..]
}

/// The query string of a request target, without its `?`.
pub fn query(target: &[u8]) -> &[u8] {
    let target = &target[..memchr(b'#', target).unwrap_or(target.len())];
    memchr(b'?', target).map_or(&[], |mark| &target[mark + 1..])
}

/// A host in lower case, without its port or a trailing dot.
pub fn normal_host(host: &[u8]) -> Cow<'_, [u8]> {
    let end = if host.starts_with(b"[") { memchr(b']', host).map(|end| end + 1) } else { memchr(b':', host) };
    let host = &host[..end.unwrap_or(host.len())];
    let host = host.strip_suffix(b".").unwrap_or(host);
    if host.iter().any(u8::is_ascii_uppercase) { host.to_ascii_lowercase().into() } else { host.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_path_dodges_a_rule() {
        let spellings = [
            "/login",
            "//login",
            "/%6Cogin",
            "/a/../login",
            "/login/?x",
            "/login//",
            "/./login/.",
            "/../../login",
            "/a/%2e%2E/login",
            "/a%2f..%2flogin",
            "/login#top",
            "/login;jsessionid=1",
            "/a;b/..;/login",
            "/login?next=/a/../b",
            "login",
            "http://example.com:80/login",
        ];
        for target in spellings {
            assert_eq!(*normal_path(target.as_bytes()), *b"/login", "{target}");
        }
    }

    #[test]
    fn other_paths_stay_apart() {
        let cases =
            [("/", ""), ("", ""), ("/a/..", ""), ("/.git/x", "/.git/x"), ("/%256C", "/%6C"), ("/%z", "/%z")];
        for (target, path) in cases {
            assert_eq!(*normal_path(target.as_bytes()), *path.as_bytes(), "{target}");
        }
    }

    #[test]
    fn a_host_ignores_case_port_and_the_final_dot() {
        assert_eq!(*normal_host(b"API.Example.com.:8443"), *b"api.example.com");
        assert_eq!(*normal_host(b"[2001:DB8::1]:80"), *b"[2001:db8::1]");
    }
}
