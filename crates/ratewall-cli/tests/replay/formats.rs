//! Every kind of file gives the same requests.

use std::fs::File;

use crate::{Folder, assert_mentions, combined, gzip};

const LOGIN_RULE: &str = r#"
[[rule]]
name = "login"
match = { method = "POST", path = "/login" }
key = "ip"
limit = "5/min"
"#;

#[test]
fn each_servers_log_is_read_with_no_flags() {
    let lines = [
        r#"192.0.2.1 - - [16/Nov/2023:13:00:00 +0100] "POST /login HTTP/1.0" 200 5"#,
        r#"192.0.2.1 - - [16/Nov/2023:12:00:00 +0000] "POST /login" 200 5"#,
        r#"192.0.2.1 - - [16/Nov/2023:12:00:00 +0000] "POST //login?a=\"b\" HTTP/1.1" 200 5 "-" "Mozil"#,
        r#"192.0.2.1 - a [1] b [16/Nov/2023:12:00:00 +0000] "POST /login HTTP/1.1" 200 - "-" "-" "10.0.0.1" 0.2"#,
        r#"192.0.2.1 - - [16/Nov/2023:12:00:00 +0000] "POST /login HTTP/1.1" 200 5 "-" "-" 7 "a@file" "http://b" 0ms"#,
        r#"example.com:443 192.0.2.1 - - [16/Nov/2023:12:00:00 +0000] "POST /login HTTP/1.1" 200 5 "-" "-""#,
        r#"Nov 16 12:00:00 web nginx[7]: 192.0.2.1 - - [2023-11-16T12:00:00Z] "POST /login HTTP/1.1" 200 5"#,
        r#"203.0.113.9, 192.0.2.1 - - [16/Nov/2023:12:00:00 +0000] "POST /login HTTP/1.1" 200 5"#,
        r#"https 2023-11-16T12:00:00.000000Z app/lb/1 192.0.2.1:2817 10.0.0.1:80 0.0 0.1 0.0 200 200 34 366 "POST https://example.com:443/login HTTP/1.1" "curl/8.0" - -"#,
        r#"{"level":"info","ts":1700136000.0,"request":{"remote_ip":"10.0.0.1","client_ip":"192.0.2.1","method":"POST","uri":"/login","headers":{}},"status":200}"#,
        r#"{"ClientAddr":"192.0.2.1:4711","RequestMethod":"POST","RequestPath":"/login","StartUTC":"2023-11-16T12:00:00Z","time":"2023-11-16T12:00:09Z"}"#,
        r#"{"time_local":"16/Nov/2023:12:00:00 +0000","remote_addr":"::ffff:192.0.2.1","request":"POST /login HTTP/1.1"}"#,
        "timestamp,method,path,ip\n1700136000000,POST,/login,192.0.2.1",
    ];
    for line in lines {
        let folder = Folder::with_log(line).with("rules", LOGIN_RULE);
        assert_eq!(
            folder.decisions("log --rules rules"),
            ["2023-11-16T12:00:00Z,192.0.2.1,1,true,4,0"],
            "{line}"
        );
    }
}

#[test]
fn a_csv_as_a_spreadsheet_saves_it_gives_the_same_result() {
    let clean = "time,key,cost\n2023-11-16T12:00:00Z,zoë,2\n2023-11-16T12:00:01Z,zoë,2\n";
    let expected = ["2023-11-16T12:00:00Z,zoë,2,true,1,0", "2023-11-16T12:00:01Z,zoë,2,false,1,59000"];
    let saved = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.replace(',', "\t"),
        clean.replace(',', ", ").replace("zoë", "\"zoë\""),
        format!("sep=;\n{}", clean.replace(',', ";").replace(";2\n", ";2,0\n")),
        format!("API calls,,\nDate,2023-11-17,by,the,team\n\n{}", clean.replace('\n', "\n,,\n\n")),
        clean.replace("time,key,cost", " Time ,KEY,Cost,"),
        clean.replace("time", "date,time").replace('T', ","),
        clean.replace("2023-11-16T", "16.11.2023 ").replace('Z', ""),
    ];
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in saved.map(String::into_bytes).into_iter().chain([utf16]) {
        let folder = Folder::with_log(&text);
        assert_eq!(folder.decisions("log --limit 3/min"), expected, "{}", text.escape_ascii());
        assert_eq!(folder.json("log --limit 3/min")["skipped"], 0);
    }
}

#[test]
fn a_csv_is_read_alike_whether_or_not_it_has_a_quote() {
    let rows =
        "title\n\nnote\ttime\tkey\r\n\t1\ta\n\t\t\n \n\tsoon\ta\r\n\r\n\t2\t b \t\n\t3\tc\td\nNOTE\t4\tc";
    let [plain, quoted] =
        ["x", "\"x\""].map(|note| Folder::with_log(rows.replace("NOTE", note)).json("log --limit 1/min"));
    assert_eq!(
        [&plain["requests"], &plain["keys"], &plain["files"][0]["first_skipped"][1]["line"]],
        [3, 3, 10]
    );
    assert_eq!(plain, quoted);
}

#[test]
fn flags_name_the_fields() {
    let json = r#"{"at":1500,"user":{"id":12345678901234567891},"usage":{"tokens":7}}"#;
    let flags = "log --limit 10/min --time at --time-unit ms --key user.id --cost usage.tokens";
    for text in [json, "at,user.id,usage.tokens\n1500,12345678901234567891,7"] {
        assert_eq!(
            Folder::with_log(text).decisions(flags),
            ["1970-01-01T00:00:01.5Z,12345678901234567891,7,true,3,0"]
        );
    }
    let log =
        Folder::with_log(combined("a", 0, "GET /").replace("- -", "- alice") + &combined("b", 0, "GET /"));
    assert_eq!(log.keys("log --limit 10/min --key user"), ["alice", "b"]);
    assert_eq!(log.column("log --limit 10/min --cost bytes", 2), ["512", "512"]);
}

#[test]
fn with_no_key_field_all_requests_share_one_key() {
    let report = Folder::with_log("time,note\n1,a\n2,b\n").json("log --limit 1/min");
    assert_eq!([&report["keys"], &report["denied"]], [1, 1]);
}

#[test]
fn a_doubtful_key_is_never_taken_silently() {
    let warnings = |log: &str| Folder::with_log(log).run("log --limit 1/min --json", 0).1;
    assert_mentions(&warnings("time,user\n1,a\n2,b\n"), &["all requests share one key", "--key"]);
    let by_site = combined("shop.example", 0, "GET /").replace('\n', " \"192.0.2.1\"\n");
    assert_mentions(&warnings(&by_site), &[r#"taken from "ip""#, r#"addresses are in "forwarded_for""#]);

    for log in ["time,src\n1,192.0.2.1\n", r#"{"time":1,"src":"192.0.2.1:80","agent":"a/1.2.3.4"}"#] {
        let folder =
            Folder::with_log(log).with("rules", "[[rule]]\nname = 'a'\nkey = 'global'\nlimit = '1/min'");
        assert_mentions(&folder.error("log --limit 1/min"), &[r#"addresses in "src";"#, "--key"]);
        assert_eq!(folder.keys("log --limit 1/min --key src"), ["192.0.2.1"]);
        assert_eq!(folder.json("log --rules rules")["allowed"], 1);
    }
}

#[test]
fn colour_codes_are_no_part_of_a_key() {
    let clients = [
        "192.0.2.1",
        "\x1b[1;32m192.0.2.1\x1b[0m",
        // As `grep --color=always`, `tput` and a link write it.
        "\x1b[01;31m\x1b[K192.0.2.1\x1b[m\x1b[K",
        "\x1b[38:5:196m192.0.2.1\x1b(B\x1b[m",
        "\x1b]8;;https://whois.example\x1b\\192.0.2.1\x1b]8;;\x1b\\",
    ];
    let json = |client| format!("{}\n", serde_json::json!({ "time": 1_700_000_001, "ip": client }));
    for lines in [clients.map(|client| combined(client, 0, "GET /")), clients.map(json)] {
        assert_eq!(Folder::with_log(lines.concat()).keys("log --limit 1/min"), ["192.0.2.1"; 5]);
    }
}

#[test]
fn an_escape_sequence_that_is_cut_short_hides_no_later_line() {
    let log = combined("192.0.2.1", 0, "GET /").replace('\n', "\x1b]0;title\n").repeat(3);
    assert_eq!(Folder::with_log(log).keys("log --limit 1/min"), ["192.0.2.1"; 3]);
}

#[test]
fn addresses_are_keyed_as_the_server_keys_them() {
    let clients =
        ["2001:db8:0:1234::1", "2001:db8:0:12ff::2", "::ffff:192.0.2.1", "192.0.2.1:2000", "host.example"];
    let folder = Folder::with_log(clients.map(|client| combined(client, 0, "GET /")).concat());
    let keys = ["2001:db8:0:1200::", "2001:db8:0:1200::", "192.0.2.1", "192.0.2.1", "host.example"];
    assert_eq!(folder.keys("log --limit 1/min"), keys);
    let alb = Folder::with_log(
        "h2 2023-11-16T12:00:00Z lb 2001:db8:0:1234:0:0:0:1:45000 - 0 0 0 200 200 1 2 \"GET / h\"",
    );
    assert_eq!(alb.keys("log --limit 1/min"), ["2001:db8:0:1200::"]);
}

#[test]
fn a_forwarded_address_counts_behind_a_trusted_proxy_or_when_asked_for() {
    let line = |peer, forwarded| combined(peer, 0, "GET /").replace('\n', &format!(" \"{forwarded}\"\n"));
    let forged = "192.0.2.9, 198.51.100.7";
    let folder = Folder::with_log(
        [line("127.0.0.1", forged), line("10.0.0.1", forged), line("10.0.0.2", "-")].concat(),
    );
    assert_eq!(folder.keys("log --limit 1/min"), ["198.51.100.7", "10.0.0.1", "10.0.0.2"]);
    assert_eq!(
        folder.keys("log --limit 1/min --key forwarded_for"),
        ["198.51.100.7", "198.51.100.7", "10.0.0.2"]
    );
}

#[test]
fn rotated_files_come_in_any_order_and_lines_may_be_out_of_order() {
    let older = [combined("b", 5, "GET /"), combined("a", 0, "GET /"), combined("c", 5, "GET /")];
    let folder = Folder::new()
        .with("log.2.gz", [gzip(&older[0]), gzip(older[1..].concat())].concat())
        .with("log.1", combined("d", 5, "GET /") + &combined("e", 9, "GET /"))
        .with("log", "");
    for files in ["log log.1 log.2.gz", "log.2.gz log.1 log"] {
        assert_eq!(folder.keys(&format!("{files} --limit 1/min")), ["a", "b", "c", "d", "e"]);
    }
}

#[test]
fn standard_input_is_read_when_no_file_is_named() {
    let folder = Folder::with_log(gzip(combined("a", 0, "GET /")));
    let input = File::open(folder.0.path().join("log")).unwrap();
    let output = folder.replay("--limit 1/min").stdin(input).output().unwrap();
    assert!(output.stdout.starts_with(b"1 request from 1 client"), "{output:?}");
}

#[test]
fn a_large_csv_keeps_its_quoted_line_breaks_and_its_line_numbers() {
    let row = |time| format!("{time},k{},\"{}\"\r\n", time % 100, "a line\n".repeat(9));
    let text = format!("time,key,note\r\n{}soon,k,\r\n", (0..20_000).map(row).collect::<String>());
    let report = Folder::with_log(text).json("log --limit 1/min");
    assert_eq!([&report["requests"], &report["keys"], &report["skipped"]], [20_000, 100, 1]);
    assert_eq!(report["files"][0]["first_skipped"][0]["line"], 200_002);
}

#[test]
fn a_patterns_time_takes_the_time_of_day_after_its_date() {
    let folder =
        Folder::with_log("2024-01-31 09:00:07 INFO user=al did it\n2024-01-31 12:00:07 WARN user=al again\n");
    for pattern in ["$time $_ user=$user $_", "$date $time $_ user=$user $_"] {
        let mut replay = folder.replay("log --limit 1/hour --key user --json");
        let output = replay.args(["--pattern", pattern]).output().unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!([&report["start"], &report["end"]], ["2024-01-31T09:00:07Z", "2024-01-31T12:00:07Z"]);
    }
}

#[test]
fn a_cost_field_that_holds_money_can_be_passed_over() {
    let folder = Folder::with_log(r#"{"time":"2024-01-31T12:00:01Z","ip":"192.0.2.1","cost":0.002}"#);
    assert!(folder.error("log --limit 1/min").contains("--cost 1 counts requests"));
    assert_eq!(folder.column("log --limit 1/min --cost 1", 2), ["1"]);
}

#[test]
fn a_tar_archive_is_refused_by_name() {
    let folder = Folder::with_log(crate::combined("192.0.2.1", 0, "GET /").repeat(9));
    assert!(folder.command("tar").args(["czf", "logs.tgz", "log"]).status().unwrap().success());
    assert!(folder.error("logs.tgz --limit 1/min").contains("logs.tgz: its format is tar"));
}

#[test]
fn joined_tables_are_read_if_their_headers_agree() {
    let joined =
        |header: &str| Folder::with_log(format!("time,user,ip\n1,al,192.0.2.1\n{header}\n2,al,192.0.2.1\n"));
    let report = joined("Time,user,IP").json("log --limit 1/min");
    assert_eq!([&report["requests"], &report["files"][0]["skipped"]], [2, 0]);
    assert_eq!(joined(",time,192.0.2.1").json("log --limit 1/min")["skipped"], 1);
    assert!(
        joined("time,ip,user").error("log --limit 1/min").contains("line 3: this header has other columns")
    );
}
