//! What cannot be read is reported, by cause and place.

use std::io::Read;
use std::process::Stdio;

use crate::{Folder, assert_mentions, combined, gzip};

#[test]
fn unreadable_lines_are_counted_and_the_first_are_named_without_their_text() {
    let good = combined("a", 0, "GET /");
    let text = format!("secret\n{good}\n{}{}{good}", good.replace("Nov", "Now"), "secret\n".repeat(6));
    let folder = Folder::with_log(text);
    let (report, warnings) = folder.run("log --limit 1/min", 0);
    assert_mentions(&report, &["2 requests", "8 lines skipped"]);
    assert_mentions(
        &warnings,
        &["log: skipped 8 lines", "line 1: it does not fit the format", "line 4: the time is not"],
    );
    assert!(!warnings.contains("secret") && !warnings.contains("line 8"), "{warnings}");
}

#[test]
fn a_bad_row_costs_only_itself() {
    let rows = "time,key,cost\n1,a,1\n2,a,-5\n3,a,\n4,,1\n5,a,1,234\n6,\"a,1\n7,a,1\n8,a,1\n";
    let report = Folder::with_log(rows).json("log --limit 9/min");
    assert_eq!([&report["requests"], &report["skipped"]], [3, 5]);
    let skipped = &report["files"][0]["first_skipped"];
    assert_eq!(skipped[4].to_string(), r#"{"line":7,"reason":"a quote is never closed"}"#);
}

#[test]
fn a_file_that_cannot_be_used_is_an_error_that_says_why() {
    let whole = gzip(combined("a", 0, "GET /"));
    let cases: [(&[u8], &str, &[&str]); 21] = [
        (b"", "", &["no requests", "expected"]),
        (b"time,key\n", "", &["no requests"]),
        (b"not a log at all\n", "", &["expected", "combined", "JSON Lines", "CSV"]),
        (b"\x28\xb5\x2f\xfd\0\x01", "", &["zstd", "plain text or gzip"]),
        (b"1706702401,192.0.2.1\n1706702402,192.0.2.1\n", "", &["where the header should be"]),
        (b"1706702401,192.0.2.1\n1706702402,192.0.2.1\n1706702403,a\ntime,ip\n", "", &["header"]),
        (b"[\n{\"time\": 1},\n{\"time\": 2}\n]", "", &["jq"]),
        (b"when,who\n1,a\n", "", &[r#"no field "time""#, r#""when", "who""#, "--time"]),
        (b"time,who\n1,a\n", " --key user", &[r#"no field "user""#, r#""time", "who""#]),
        (br#"{"time":1,"a":{"b":2}}"#, " --cost n", &[r#"no field "n""#, r#""a.b""#]),
        (br#"{"time":1,"ip":"::1"}"#, " --key user", &[r#"field "user""#, r#""ip""#]),
        (b"time\n13/02/2024\n01/02/2024\n", "", &["line 3", r#""01/02/2024" is ambiguous"#, "--time-format"]),
        (b"time\n1/31/24 12:00\n", "", &["line 2", "%y"]),
        (b"time\nsoon\n", "", &["no line of this CSV can be read", "line 2"]),
        (br#"{"when":1,"request_time":0.004}"#, "", &["durations", "--time"]),
        (b"time,ip\n1,a\n", " --path uri", &[r#"no field "uri""#]),
        (b"1 a\n", " --pattern [$msec]", &["line 1: it does not fit"]),
        (b"1;a\n", " --pattern $when;$ip", &[r#"no field "time""#, r#""when", "ip""#]),
        (
            b"[2026-03-09T14:30:00Z] \"GET / h\" 200 - 0 1 2 3 \"-\" \"a\"",
            "",
            &["Envoy log", "no key or client"],
        ),
        (b"time,request\n1,a\n", " --key ?", &[r#""time", "request""#]),
        (&whole[..whole.len() - 12], "", &[]),
    ];
    for (text, flags, parts) in cases {
        let error = Folder::with_log(text).error(&format!("log --limit 1/min{flags}"));
        assert!(error.starts_with("error: log: "), "{error}");
        assert_mentions(&error, parts);
    }
}

#[test]
fn one_bad_file_among_good_ones_is_named() {
    let folder = Folder::with_log(combined("a", 0, "GET /")).with("notes", "call the plumber\n");
    assert_mentions(&folder.error("log notes --limit 1/min"), &["error: notes: "]);
    assert_mentions(&folder.error("log missing --limit 1/min"), &["error: missing: "]);
    assert_mentions(&folder.error("log ./log --limit 1/min"), &["given twice"]);
}

#[test]
fn a_bad_pattern_is_refused_with_its_fix() {
    for (pattern, cause) in
        [("-[]", "single quotes"), ("${a", "never closed"), ("$;", "no name"), ("$a$b", "$a apart from $b")]
    {
        assert_mentions(
            &Folder::new().error(&format!("--limit 1/min --pattern={pattern}")),
            &["--pattern", cause],
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_too_large_for_memory_ends_with_advice() {
    let script = r#"yes "$(printf %04000d 0)" | head -100000 | awk 'NR == 1 { print "time,key" } { print NR "," NR "k" $0 }' |
        (ulimit -d 200000; exec "$0" replay --limit 1/min)"#;
    let mut command = std::process::Command::new("sh");
    command.env("RAYON_NUM_THREADS", "2").args(["-c", script, env!("CARGO_BIN_EXE_ratewall")]);
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["too large for memory", "fewer files"]);
}

#[test]
fn an_endless_line_is_refused() {
    let folder = Folder::with_log(gzip(combined("a", 0, "GET /") + &"x".repeat(18 << 20)));
    assert_mentions(&folder.error("log --limit 1/min"), &["line 2 is longer than 16 MiB"]);
}

#[test]
fn the_largest_times_and_costs_do_not_overflow() {
    let rows = format!("time,cost\n0,1\n9999-12-30T00:00:00Z,{0}\n9999-12-30T00:00:00Z,{0}\n", u64::MAX);
    let folder = Folder::with_log(rows);
    assert_eq!(folder.json("log --limit 1000000000000/366d --compare --suggest")["denied"], 2);
    assert_eq!(folder.column("log --limit 5/min", 5), ["0", "", ""]);
}

#[test]
fn a_report_never_overwrites_an_input() {
    let folder = Folder::with_log("time\n1\n");
    assert_mentions(&folder.error("log --limit 1/min --decisions ./log"), &["is an input"]);
    assert_mentions(&folder.error("log --limit 1/min --html no/page"), &["cannot write to no/page"]);
    assert_eq!(folder.read("log"), "time\n1\n");
}

#[test]
fn a_report_replaces_an_earlier_one_but_not_a_log_that_a_glob_put_after_the_flag() {
    let line = combined("a", 0, "GET /");
    let folder =
        Folder::with_log(&line).with("log.1", &line).with("log.gz", gzip(&line)).with("csv", "time\n1\n");
    for flag in ["--html log.1", "--html log.gz", "--decisions csv"] {
        assert_mentions(&folder.error(&format!("--limit 1/min {flag} log")), &["is a log"]);
    }
    assert_eq!(folder.read("log.1"), line);
    for count in [1, 2] {
        folder.run(&format!("log --limit {count}/min --html page --decisions rows"), 0);
    }
    assert!(folder.read("page").contains("2/min") && folder.read("rows").ends_with("true,1,0\n"));
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_loses_no_file() {
    let folder = Folder::with_log(format!("time\n{}", "1\n".repeat(20_000)));
    let mut command = folder.replay("log --limit 1/min --decisions - --html page");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 4]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    assert!(folder.read("page").ends_with("</html>\n"));
}

#[test]
fn times_that_may_mislead_are_warned_of() {
    let warnings = |rows: &str, limit| {
        Folder::with_log(format!("time\n{rows}")).run(&format!("log --limit {limit}"), 0).1
    };
    assert_mentions(&warnings("1\n2", "5/s"), &["whole seconds", "5/s"]);
    assert_mentions(&warnings("1/31/2024 12:00\n1/31/2024 12:01", "5/min"), &["whole minutes", "5/min"]);
    assert_mentions(&warnings("1.70014E+12\n1.70015E+12", "5/min"), &["rounded to 100 s"]);
    assert_mentions(&warnings("45246.5\n45246.6", "5/min"), &["spreadsheet"]);
    assert_mentions(&warnings("0\n3500000.5", "5/min"), &["1970-02-10", "--time-unit"]);
    assert_eq!(warnings("0\n3500000.5", "5/min --time-unit ms"), "");
    assert_eq!(warnings("1\n2.5", "5/s") + &warnings("1\n2", "5/min"), "");
}
