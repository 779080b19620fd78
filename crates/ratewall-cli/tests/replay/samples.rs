//! Each file in samples/ holds the same three requests, as one server logs them.

use std::fs;

use serde_json::json;

use crate::{Folder, assert_mentions, gzip};

const RULES: &str = r#"
[[rule]]
name = "all"
key = "ip"
limit = "1/min"

[[rule]]
name = "login"
match = { method = "POST", path = "/login" }
key = "ip"
limit = "5/min"
"#;

fn samples() -> Vec<(String, String)> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/replay/samples")).unwrap();
    let read = |file: fs::DirEntry| {
        (file.file_name().display().to_string(), fs::read_to_string(file.path()).unwrap())
    };
    let samples: Vec<_> = files.map(Result::unwrap).map(read).collect();
    assert_eq!(samples.len(), 14);
    samples
}

fn sample(name: &str) -> String {
    samples().into_iter().find(|sample| sample.0 == name).unwrap().1
}

#[track_caller]
fn assert_holds_the_three_requests(text: impl AsRef<[u8]>, flags: &[&str]) {
    let folder = Folder::with_log(&text).with("rules", RULES);
    let output = folder.replay("log --rules rules --json").args(flags).output().unwrap();
    let shown = format!("{}\n{}", text.as_ref().escape_ascii(), output.stderr.escape_ascii());
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).expect(&shown);
    let [all, login] = [&report["results"][0], &report["results"][1]];
    assert_eq!(
        json!([
            report["requests"],
            report["keys"],
            report["allowed"],
            all["most_denied"][0]["key"],
            report["warnings"]
        ]),
        json!([3, 2, 2, "192.0.2.1", []]),
        "{shown}"
    );
    assert_eq!([&login["allowed"], &login["denied_by_other_rules"]], [1, 1], "{shown}");
    assert!(report["start"].as_str().unwrap().starts_with("2026-03-09T14:30:00"), "{shown}");
}

#[test]
fn every_format_is_read_with_no_flags_however_the_file_was_saved() {
    for (_, text) in samples() {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for saved in [
            text.clone().into_bytes(),
            text.trim_end().replace('\n', "\r").into_bytes(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            gzip(marked),
        ] {
            assert_holds_the_three_requests(saved, &[]);
        }
    }
}

#[test]
fn every_wrapper_comes_off_every_format() {
    let prefixes = [
        "web-1  | ",
        "\u{1b}[36mweb_1    |\u{1b}[0m 2026-03-09T15:00:00.123456789Z ",
        "[pod/web-5d8f/nginx] ",
        "access.log.1:",
        "2001:",
        "/var/log/httpd/access_log:7:",
        "\u{feff}",
        "2026-03-09T15:00:00.123456789Z stdout F ",
        "Mar  9 15:00:00 edge web[9]: ",
        "<134>Mar 09 15:00:00 web: ",
        "2026-03-09T15:00:00.123456+00:00 edge web: ",
        "<134>1 2026-03-09T15:00:00Z edge web 9 - [origin ip=\"198.51.100.5\"] ",
    ];
    let csv = "key,time,method,path\n192.0.2.1,2026-03-09T14:30:00Z,POST,/login\n\
               192.0.2.1,2026-03-09T14:30:10Z,POST,/login\n192.0.2.2,2026-03-09T14:30:20Z,GET,/about";
    let docker = |line: &str| {
        format!(
            "{}\n",
            json!({"log": format!("{line}\n"), "stream": "stdout", "time": "2026-03-09T15:00:00Z"})
        )
    };
    let combined: String = sample("docker.jsonl")
        .lines()
        .map(|line| {
            serde_json::from_str::<serde_json::Value>(line).unwrap()["log"].as_str().unwrap().to_owned()
        })
        .collect();
    let bare = samples().into_iter().filter(|(name, _)| name != "docker.jsonl").map(|(_, text)| text);
    for text in bare.chain([csv.into(), combined]) {
        for prefix in prefixes {
            assert_holds_the_three_requests(
                text.lines().map(|line| format!("{prefix}{line}\n")).collect::<String>(),
                &[],
            );
        }
        assert_holds_the_three_requests(text.lines().map(docker).collect::<String>(), &[]);
    }
}

#[test]
fn a_rule_by_host_finds_the_one_that_was_asked_for() {
    let rules = "[[rule]]\nname = 'shop'\nmatch = { host = 'shop.example' }\nkey = 'ip'\nlimit = '5/min'";
    let without_hosts = ["api-gateway.jsonl", "docker.jsonl", "haproxy.log", "iis.log", "s3.log"];
    for (name, text) in samples() {
        let report = Folder::with_log(text).with("rules", rules).json("log --rules rules");
        if without_hosts.contains(&name.as_str()) {
            assert_mentions(&report["warnings"].to_string(), &["goes by the host", "--host"]);
        } else {
            assert_eq!(
                json!([report["results"][0]["allowed"], report["warnings"]]),
                json!([3, []]),
                "{name}"
            );
        }
    }
}

#[test]
fn the_variety_of_real_logs_changes_nothing() {
    let app = "2026-03-09T14:30:21+00:00 app[web.1]: 10.1.0.9 - - [09/Mar/2026:14:30:21 +0000] \"GET / HTTP/1.1\" 200 1\n";
    let error =
        r#"caddy  | {"ts":1773066611,"logger":"http.log.error.log0","request":{"client_ip":"192.0.2.3"}}"#;
    let handshake = "Mar  9 14:30:21 edge haproxy[9]: 192.0.2.3:9 [09/Mar/2026:14:30:21.000] web/1: SSL handshake failure";
    for text in [
        sample("heroku.log") + &app.repeat(9),
        sample("heroku.log")
            .replace("at=info", "at=error code=H12 desc=\"Request timeout\"")
            .replace(" fwd=\"", " request_id=a fwd=\"203.0.113.9, "),
        sample("compose-caddy.log") + error,
        sample("docker.jsonl") + &sample("docker.jsonl")[..120],
        "saved from the server\n".to_owned()
            + &sample("docker.jsonl").replace("{\"log", "{\"attrs\":{},\"log"),
        sample("haproxy.log")
            .replace("0/0 \"", "0/0 {shop.example|a b} {} \"")
            .replace(": 192", ": ::ffff:192")
            + handshake,
        sample("iis.log").replace(" - 443", " a=1, 443"),
        sample("envoy.log").replace("\"192.0.2.", "\"203.0.113.9,192.0.2."),
        sample("s3.log").replace("\"demo/1\"", "\"[demo/1 (a)]\" - id= SigV4"),
    ] {
        assert_holds_the_three_requests(text, &[]);
    }
}

#[test]
fn a_pattern_and_flags_read_any_other_log() {
    let requests = [
        ("192.0.2.1", "00", "POST", "login"),
        ("192.0.2.1", "10", "POST", "login"),
        ("192.0.2.2", "20", "GET", "about"),
    ];
    let cases: [(&str, &[&str]); 5] = [
        (
            "9/Mar/2026:14:30:SS +0000 VERB /PAGE HTTP/1.1 WHO",
            &["--pattern", "$time_local $request $remote_addr"],
        ),
        (
            "app | 0.004\t17730666SS.5\tWHO\tVERB https://shop.example/PAGE?a",
            &[
                "--pattern",
                r"$request_time\t$msec\t${remote_addr}\t$request_method $scheme://$host$uri$is_args$args",
            ],
        ),
        (
            r#"10.0.0.1:80, 10.0.0.2:80 "a \" b" WHO [2026-03-09T14:30:SSZ] "VERB /PAGE HTTP/2.0""#,
            &[
                "--pattern",
                "log_format main '$upstream_addr \"$http_user_agent\" '\n  '$remote_addr [$time_iso8601] \"$request\"';",
            ],
        ),
        (
            "who=WHO did=VERB on=/PAGE at=17730666SS",
            &[
                "--pattern",
                "who=$who did=$did on=$on at=$at",
                "--key",
                "who",
                "--time",
                "at",
                "--method",
                "did",
                "--path",
                "on",
            ],
        ),
        (
            r#"{"@timestamp":17730666SS,"ip":"WHO","a":{"did":"VERB","on":"/PAGE"}}"#,
            &["--method", "a.did", "--path", "a.on"],
        ),
    ];
    for (line, flags) in cases {
        let lines = requests.map(|(who, second, verb, page)| {
            line.replace("WHO", who).replace("SS", second).replace("VERB", verb).replace("PAGE", page) + "\n"
        });
        assert_holds_the_three_requests(lines.concat(), flags);
    }
}

#[test]
fn a_w3c_log_may_change_its_fields_anywhere() {
    let part =
        |fields: &str, line: &str| format!("#Fields: {fields}\n{}", format!("{line}\n").repeat(15_000));
    let log = part("date time s-ip c-ip", "2026-03-09 14:30:00 198.51.100.5 192.0.2.1")
        + &part("date time c-ip s-ip", "2026-03-09 14:31:00 192.0.2.1 198.51.100.5")
        + &"2026-03-09 14:32:00 192.0.2.1 198.51.100.5 #Fields: a\n".repeat(25_000);
    let report = Folder::with_log(log).json("log --limit 1/min");
    assert_eq!(
        [&report["requests"], &report["keys"], &report["allowed"], &report["skipped"]],
        [55_000, 1, 3, 0]
    );
}
