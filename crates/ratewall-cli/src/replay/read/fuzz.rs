//! What holds for any log: nothing panics, and every line is accounted for.

use std::io::Cursor;
use std::sync::{LazyLock, Mutex};

use clap::Parser;

use super::detect::detect;
use super::fields::Fields;
use super::file::Reader;
use super::log_format::Pattern;
use super::source::Source;
use crate::replay::Args;
use crate::replay::collect::Collector;
use crate::replay::memory::Budget;
use crate::rules::Rules;

const RULES: &str = r#"
[[rule]]
name = "narrow"
match = { method = "GET", host = "*.com", path = "/*" }
key = ["query:k", "header:x-key"]
limit = "1/s"
"#;

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    args: Args,
}

/// Reads `text` with any `--pattern` and `--time-format`, and says whether it was taken for a log.
pub fn log(text: &[u8], pattern: Option<&str>, time_format: Option<&str>) -> bool {
    static SETUP: LazyLock<Mutex<(Args, Rules)>> = LazyLock::new(|| {
        let args = CommandLine::parse_from(["replay", "--limit", "1/s"]).args;
        Mutex::new((args, Rules::parse(RULES.as_bytes()).unwrap()))
    });
    let (args, rules) = &mut *SETUP.lock().unwrap();
    let Ok(pattern) = pattern.map(str::parse::<Pattern>).transpose() else { return false };
    (args.pattern, args.time_format) = (pattern, time_format.map(str::to_owned));
    let (fields, collector) = (Fields::new(args, rules), Collector::new(rules, Budget::new(args)));
    let reader = Reader { args, rules, fields: &fields, collector: &collector };
    let source = || Source::new(Cursor::new(text.to_vec()));
    let Ok(Ok(file)) = source().map(|source| reader.read(0, String::new(), source)) else { return false };
    let held: usize = collector.finish(&[0]).request_count();
    assert_eq!(held as u64, file.lines.requests, "{}", text.escape_ascii());
    // These have lines that are headers.
    if !matches!(file.format, None | Some("CSV" | "W3C log")) {
        let mut source = source().unwrap();
        let chunks: Vec<_> = std::iter::from_fn(|| source.next_chunk().unwrap()).collect();
        let wrappers = detect(&chunks[0], args, &fields).unwrap().wrappers;
        let lines: usize = chunks.into_iter().map(|chunk| wrappers.unwrap(chunk).lines().count()).sum();
        assert_eq!(file.lines.requests + file.lines.skipped, lines as u64, "{}", text.escape_ascii());
    }
    true
}

#[cfg(test)]
mod tests {
    const SAMPLES: [&str; 12] = [
        r#"192.0.2.1 - al [16/Nov/2023:12:00:00 +0100] "GET /a/../b?k=1 HTTP/1.1" 200 5 "-" "x \" y" "::1, 10.0.0.1""#,
        r#"example.com:80 127.0.0.1 - - [2023-11-16T12:00:00.5Z] "GET http://example.com/" 200 -"#,
        r#"h2 2023-11-16T12:00:00.1Z lb 2001:db8::1:80 - 0 0 0 200 200 1 2 "GET https://a:443/b HTTP/2.0" "c""#,
        r#"{"ts":1.7e9,"cost":"1.0","request":{"client_ip":"::1","uri":"/\u00e9","headers":{"X-Key":["a","b"]}}}"#,
        r#"<134>Nov 16 12:00:00 a haproxy[9]: ::1:4 [16/Nov/2023:12:00:00.1] a b/c 0/1 200 5 - {d} "GET /a HTTP/1.1""#,
        r#"<134>1 2023-11-16T12:00:00Z a b 9 - [c] [2023-11-16T12:00:00Z] "GET / h" 200 - 0 1 2 3 "::1" "a" "b" "c""#,
        r#"{"log":"\u001b[1m::1\u001b[0m - - [16/Nov/2023:12:00:00 +0000] \"GET /?k=1\" 200 5\n","stream":"stdout"}"#,
        r#"web-1  | 2023-11-16T12:00:00Z heroku[router]: at=info method=GET path="/" host=a.com fwd="::1" dyno=b"#,
        r#"[pod/a/b] 2023-11-16T12:00:00Z stdout F o b [16/Nov/2023:12:00:00 +0000] ::1 - a b c "GET /" 200"#,
        "#Fields: date time c-ip cs-uri-stem cs-uri-query\n2023-11-16 12:00:00 ::1 /a k=1",
        "time,key,cost\n16/11/2023 1:00 PM,\"a,\"\"b\",3",
        "Title\nTIME;IP;Cost\r\n1700000000,5;[::1]:80;1e3",
    ];
    const PIECES: [&str; 16] = [
        "\"",
        "\\",
        "[",
        "]",
        " ",
        ",",
        "\n",
        "\r",
        "{",
        "}",
        ":",
        "-",
        "é",
        "\0",
        "99999999999999999999",
        "e32767",
    ];

    fn damaged(random: &mut fastrand::Rng) -> Vec<u8> {
        let mut text = format!("{}\n", SAMPLES[random.usize(..SAMPLES.len())]).repeat(3).into_bytes();
        for _ in 0..random.usize(1..6) {
            let start = random.usize(..=text.len());
            let end = text.len().min(start + [0, 1, 1, 30][random.usize(..4)]);
            let byte = [random.u8(..)];
            let piece =
                PIECES.get(random.usize(..PIECES.len() + 4)).map_or(&byte[..], |piece| piece.as_bytes());
            text.splice(start..end, piece.iter().copied());
        }
        text
    }

    #[test]
    fn damaged_files_are_read_or_refused_and_no_line_is_lost() {
        let mut random = fastrand::Rng::with_seed(1);
        let files_read = (0..1000).filter(|_| super::log(&damaged(&mut random), None, None)).count();
        assert!(files_read > 500, "only {files_read} files could be read");
    }
}
