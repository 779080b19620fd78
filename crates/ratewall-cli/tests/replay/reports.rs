//! The report in each of its forms.

use serde_json::json;

use crate::{Folder, assert_mentions, combined};

const HOSTILE_KEY: &str = "=</script><img src=x onerror=alert(1)>\u{1b}[2J\u{202e}";

/// One client sends ten at 0:57 and twelve at 1:00, and another sends one.
fn edge(client: &str) -> Folder {
    let rows = [format!("57,{client}\n").repeat(10), format!("60,{client}\n").repeat(12)].concat();
    Folder::with_log(format!("time,key\n0,quiet\n{rows}soon,quiet\n"))
}

#[test]
fn the_comparison_shows_which_algorithms_hold_at_the_edge() {
    let report = edge("a").json("log --limit 10/min --compare");
    let results = report["results"].as_array().unwrap();
    let figures =
        results.iter().map(|result| ["name", "allowed", "denied", "worst_window"].map(|name| &result[name]));
    assert_eq!(
        json!(figures.collect::<Vec<_>>()),
        json!([
            ["strict-window", 11, 12, [10]],
            ["sliding-log", 11, 12, [10]],
            ["fixed-window", 21, 2, [20]],
            ["sliding-counter", 11, 12, [10]],
            ["token-bucket", 11, 12, [10]],
        ])
    );
    assert!(results.iter().all(|result| result["state_bytes"].as_u64() > Some(0)), "{report}");
}

#[test]
fn the_terminal_report_says_who_was_denied_and_when() {
    let (report, _) = edge("a").run("log --limit 10/min --compare --suggest", 0);
    let report = report.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    assert_mentions(
        &report,
        &[
            "23 requests from 2 clients, 1970-01-01T00:00:00Z to 1970-01-01T00:01:00Z; 1 line skipped",
            "denied 12 (52.2%)",
            "clients affected 1 (50.0%) of 2",
            "10 in 60 s against a limit of 10, ending 1970-01-01T00:00:57Z: a",
            "allowed │▁ █ │ peak 10",
            "12 22 a\n",
            "100% 0 22/min",
            "fixed-window 21 2 1 20 ",
        ],
    );
}

#[test]
fn decisions_give_each_requests_figures() {
    let folder = Folder::with_log("time,key\n0.0005,a\n30,a\n60.0005,a\n");
    folder.run("log --limit 1/min --decisions out.csv", 0);
    let expected = "time,key,cost,allowed,remaining,retry_after_ms
1970-01-01T00:00:00.0005Z,a,1,true,0,0
1970-01-01T00:00:30Z,a,1,false,0,30001
1970-01-01T00:01:00.0005Z,a,1,true,0,0
";
    assert_eq!(folder.read("out.csv"), expected);
}

#[test]
fn a_key_stays_text_in_the_terminal_the_csv_and_the_page() {
    let folder = edge(HOSTILE_KEY);
    let (report, _) = folder.run("log --limit 10/min --html page --decisions csv", 0);
    for text in [&report, &folder.read("page"), &folder.read("csv")] {
        assert!(text.contains("onerror") && !text.contains(['\u{1b}', '\u{202e}']), "{text}");
    }
    assert!(!folder.read("page").contains("<img"));
    assert_mentions(&folder.read("csv"), &[",'=</script>"]);
}

#[test]
fn the_same_log_gives_the_same_report_on_every_run() {
    let line = |number: u32| combined(&format!("host{}", number % 301), number / 10, "GET /");
    let folder = Folder::with_log((0..12_000).map(line).collect::<String>());
    let run = || folder.json("log --limit 1/min --compare --suggest");
    assert_eq!(run(), run());
}

#[test]
#[ignore = "needs chromium and node"]
fn the_page_shows_the_same_figures_in_chromium() {
    let folder = edge(HOSTILE_KEY);
    folder.run("log --limit 10/min --compare --suggest --html report.html", 0);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/replay/page.test.js");
    let output = folder.command("node").arg(script).output().expect("node runs; see scripts/test");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
