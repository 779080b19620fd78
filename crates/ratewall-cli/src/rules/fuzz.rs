//! What holds for any target that a client sends.

use std::sync::LazyLock;

use super::reading::{checked_readings, usual_reading};
use super::spelling::{normal_cookie, normal_host, normal_path};
use super::{Client, Request, Rules};

static LOGIN: LazyLock<Rules> = LazyLock::new(|| {
    let text = r#"rule = [{ name = "a", match = { path = "/a/in" }, key = "path", limit = "1/s" }]"#;
    Rules::parse(text.as_bytes()).unwrap()
});

/// No reading is lost, each has one key whatever its case, and a rule applies if any of them is its path.
pub fn path(target: &[u8]) {
    let (shown, readings) = (target.escape_ascii(), checked_readings(target));
    for reading in &readings {
        let key = normal_path(reading, false);
        assert_eq!(normal_path(&key, false), key, "{shown}");
        assert_eq!(normal_path(&reading.to_ascii_uppercase(), false), key, "{shown}");
    }
    let usual = usual_reading(target);
    let mut segments = usual[1..].split_inclusive(|&byte| byte == b'/');
    assert!(!segments.any(|segment| matches!(segment, b"/" | b"./" | b"../" | b"." | b"..")), "{shown}");

    let client = Client::Name(b"a");
    let request = Request { client, method: b"GET", host: b"", target, headers: &[], is_preflight: false };
    let is_limited = LOGIN.matches(&request).is_ok_and(|hits| !hits.is_empty());
    let is_named = readings.iter().any(|reading| reading.eq_ignore_ascii_case(b"/a/in"));
    assert!(is_limited || !is_named, "{shown}");

    assert_eq!(normal_host(&target.to_ascii_uppercase()), normal_host(target), "{shown}");
    assert!(normal_cookie(target).len() <= target.len(), "{shown}");
}
