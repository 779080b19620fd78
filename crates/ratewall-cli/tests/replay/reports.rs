//! The report in each of its forms.

use std::process::Output;

use serde_json::json;

use crate::{Folder, assert_mentions, combined};

const HOSTILE_KEY: &str = "=</script><img src=x onerror=alert(1)>\u{9b}2J\u{202e}";

/// One client sends ten at 0:57 and twelve at 1:00, and another sends one.
fn edge(client: &str) -> Folder {
    let rows = [format!("57,{client}\n").repeat(10), format!("60,{client}\n").repeat(12)].concat();
    Folder::with_log(format!("time,key\n0,quiet\n{rows}soon,quiet\n"))
}

/// An hour of heavy traffic, in which three keys that differ only at the end are denied 1, 30 and 100 times.
fn busy_site() -> Folder {
    let rules = "[[rule]]\nname = 'login'\nmatch = { method = 'POST', path = '/login' }\nkey = 'header:x-api-key'\nlimit = '2/min'\n\
                 [[rule]]\nname = 'site'\nkey = 'global'\nlimit = '1000/min, 100000/hour'\n\
                 [[rule]]\nname = 'trial'\nkey = 'global'\nlimit = '10/min'\nshadow = true";
    let noon = 1_700_136_000;
    let browsing =
        (0..12_000).map(|number| format!("{},c{},GET,/,,1\n", noon + number * 3 / 10, number % 500));
    let logins = [(600, 1), (1800, 30), (3000, 100)].map(|(second, denials)| {
        format!("{},c0,POST,/login,{}{denials},2\n", noon + second, "k".repeat(120)).repeat(1 + denials)
    });
    let rows: String = browsing.chain(logins).collect();
    Folder::with_log(format!("time,ip,method,path,x-api-key,tokens\n{rows}")).with("rules", rules)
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
            "requests │▁ ▇ █│ peak 12 at 1970-01-01T00:01:00Z",
            "00:00:00 00:00:15",
            "12 22 a\n",
            "100% 0 22/min",
            "fixed-window 21 2 1 20 ",
        ],
    );
}

#[test]
fn several_rules_are_summed_up_and_each_says_what_it_counts() {
    let (report, _) = busy_site().run("log --rules rules --cost tokens", 0);
    let report = report.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    assert_mentions(
        &report,
        &[
            "131 of 12,134 requests would have been denied; if enforced, shadow rule \"trial\" would deny 11,534",
            "login 2/min 134 131 (97.8%) 3 of 3 keys",
            "counts tokens per header:x-api-key, on POST /login",
            "counts tokens from all clients together, on every request",
            "2 tokens in 60 s against a limit of 2",
            "100 101 kkkk",
            "kkkk100\n",
        ],
    );
}

#[test]
fn hundreds_of_files_make_a_short_list() {
    let names: Vec<_> = (0..288).map(|number| format!("{number:03}.log")).collect();
    let add = |folder: Folder, (name, second): (&String, _)| {
        folder.with(name, combined("a", second, "GET /") + "?")
    };
    let folder = names.iter().zip(0..).fold(Folder::new(), add);
    let (report, warnings) = folder.run(&format!("{} --limit 1/min --html page", names.join(" ")), 0);
    assert_mentions(&report, &["288 files, from 000.log to 287.log: access log"]);
    assert_mentions(&warnings, &["283 more files"]);
    assert!(!folder.read("page").contains("100.log"));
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
        assert!(text.contains("onerror") && !text.contains(['\u{9b}', '\u{202e}']), "{text}");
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
#[ignore = "needs chromium, firefox and node"]
fn the_page_shows_the_same_figures_in_a_browser() {
    let folder = edge(HOSTILE_KEY);
    folder.run("log --limit 10/min --compare --suggest --html edge.html", 0);
    let (site, flags) = (busy_site(), "log --rules rules --cost tokens --compare --suggest");
    let (terminal, _) = site.run(&format!("{flags} --html page"), 0);
    let folder = folder.with("site.html", site.read("page")).with("site.txt", terminal);
    let folder = folder.with("site.json", site.json(flags).to_string());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/replay/page.test.js");
    for browser in ["chromium", "firefox"] {
        let output = folder.command("node").arg(script).env("BROWSER", browser).output();
        let Output { status, stdout, stderr } = output.expect("node runs; see scripts/test");
        assert!(status.success(), "in {browser}: {}", String::from_utf8_lossy(&[stdout, stderr].concat()));
    }
}
