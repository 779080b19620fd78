//! Every part of a request that a rule can go by is read from a log.

use serde_json::json;

use crate::{Folder, assert_mentions, combined};

fn rule(settings: &str) -> String {
    format!("[[rule]]\nname = 'a'\nlimit = '1/min'\n{settings}")
}

/// The key of each request, which is empty if the rule does not apply.
fn keys(log: &str, rules: &str) -> Vec<String> {
    let folder = Folder::with_log(log).with("rules", rules);
    assert_eq!(folder.json("log --rules rules")["warnings"], json!([]), "{log}");
    folder.keys("log --rules rules")
}

fn requests(requests: &[&str]) -> String {
    requests.iter().map(|request| combined("c", 1, request)).collect()
}

/// A line of Caddy's log for each list of headers.
fn caddy(peer: &str, method: &str, headers: &[&str]) -> String {
    let line = |headers| {
        format!(
            r#"{{"ts":1.5,"request":{{"remote_ip":"{peer}","method":"{method}","headers":{{{headers}}}}}}}"#
        )
    };
    headers.iter().map(|headers| line(headers) + "\n").collect()
}

#[test]
fn an_exception_spares_only_what_every_reading_spares() {
    let log =
        requests(&["GET /healthz", "GET /static/a.css", "GET /static/../login", "GET /", "DELETE /healthz"]);
    let except = "key = 'ip'\nexcept = { method = 'GET', path = ['/healthz', '/static/*'] }";
    assert_eq!(keys(&log, &rule(except)), ["", "", "c", "c", "c"]);
}

#[test]
fn exact_turns_off_the_other_spellings() {
    let log = requests(&["GET /login", "GET /LOGIN", "GET /login.json", "HEAD /login"]);
    let matching = |more| rule(&format!("key = 'ip'\nmatch = {{ method = 'GET', path = '/login'{more} }}"));
    assert_eq!(keys(&log, &matching("")), ["c"; 4]);
    assert_eq!(keys(&log, &matching(", exact = true")), ["c", "", "", ""]);
}

#[test]
fn keys_by_path_host_and_method_have_one_spelling() {
    let log = "time,ip,method,url\n1,c,GET,https://Shop.Example:443/a\n2,c,get,http://shop.example//%41?b\n";
    assert_eq!(keys(log, &rule("key = ['host', 'method', 'path', 'ip']")), ["shop.example GET /a c"; 2]);
}

#[test]
fn a_path_with_two_readings_is_charged_under_both_and_is_one_request() {
    let log = requests(&["GET /a/../b", "GET /b"]);
    let report =
        Folder::with_log(log).with("rules", rule("key = 'path'")).json("log --rules rules --suggest");
    let result = &report["results"][0];
    assert_eq!([&result["allowed"], &result["denied"], &result["most_denied"][0]["requests"]], [1, 1, 2]);
    assert_eq!(result["limits"][0]["suggestions"][2]["policy"], "2/min");
}

#[test]
fn a_cookie_is_found_in_the_header_or_in_a_field_of_its_own() {
    let w3c = |cookie| format!("#Fields: date time c-ip cs(Cookie)\n2026-03-09 14:30:01 192.0.2.1 {cookie}");
    for log in [
        caddy("192.0.2.1", "GET", &[r#""Cookie":["a=1; sid=s"]"#]),
        r#"{"ts":1,"ip":"192.0.2.1","cookie_sid":"s"}"#.into(),
        r#"{"ts":1,"ip":"192.0.2.1","cookie_sid":"s","http_cookie":"sid=s"}"#.into(),
        r#"{"ts":1,"ClientIP":"192.0.2.1","Cookies":{"sid":"s"}}"#.into(),
        w3c("a=1;+sid=s"),
        w3c("a=1;%20sid=s"),
    ] {
        assert_eq!(keys(&log, &rule("key = 'cookie:sid'")), ["s"], "{log}");
    }
}

#[test]
fn a_query_that_is_logged_apart_from_its_path_is_read() {
    let log = "#Fields: date time c-ip cs-uri-stem cs-uri-query\n2026-03-09 14:30:01 192.0.2.1 /a b=1&k=v";
    assert_eq!(keys(log, &rule("key = 'query:k'")), ["v"]);
}

#[test]
fn the_client_header_is_believed_from_trusted_proxies_only() {
    let rules = format!(
        "trusted_proxies = ['10.0.0.0/8']\nclient_header = 'cf-connecting-ip'\n{}",
        rule("key = 'ip'")
    );
    let forwarded = r#""X-Forwarded-For":["192.0.2.2"]"#;
    let both = format!(r#""Cf-Connecting-Ip":["192.0.2.1"],{forwarded}"#);
    let log = caddy("10.0.0.1", "GET", &[&both, forwarded]) + &caddy("192.0.2.3", "GET", &[&both]);
    assert_eq!(keys(&log, &rules), ["192.0.2.1", "192.0.2.2", "192.0.2.3"]);
    let folder = Folder::with_log(requests(&["GET /"])).with("rules", rules);
    assert_mentions(&folder.run("log --rules rules", 0).1, &["client_header cf-connecting-ip"]);
}

#[test]
fn authorization_has_one_count_however_it_is_spelt_and_a_preflight_has_none() {
    let headers = [r#""Authorization":["Bearer K"]"#, r#""authorization":["bearer   K"]"#];
    let log = caddy("192.0.2.1", "GET", &headers) + &caddy("192.0.2.1", "OPTIONS", &[""]);
    assert_eq!(keys(&log, &rule("key = 'header:authorization'")), ["Bearer K", "Bearer K", ""]);
}

#[test]
fn a_redacted_header_is_one_that_was_not_logged() {
    let redacted = [r#""Authorization":["REDACTED"],"Cookie":["REDACTED"]"#];
    let log = caddy("192.0.2.1", "GET", &redacted) + &caddy("192.0.2.2", "GET", &redacted);
    for key in ["header:authorization", "cookie:sid"] {
        let folder = Folder::with_log(&log).with("rules", rule(&format!("key = '{key}'")));
        assert_eq!(folder.keys("log --rules rules"), ["192.0.2.1", "192.0.2.2"]);
        assert_mentions(&folder.run("log --rules rules", 0).1, &[&format!("keyed by {key}"), "redact"]);
    }
}

#[test]
fn what_only_looks_like_a_prefix_of_greps_stays() {
    let keys = |clients: [&str; 2], start: &str| {
        let log = clients.map(|client| format!("{start}{}", combined(client, 0, "GET /"))).concat();
        Folder::with_log(log).keys("log --limit 1/min")
    };
    let clients = ["2001:db8::1", "2002:db8::1"];
    assert_eq!(keys(clients, ""), ["2001:db8::", "2002:db8::"]);
    for start in ["blog.example.com:443 ", "access.log:"] {
        assert_eq!(keys(clients, start), keys(clients, ""), "{start}");
    }
}

#[test]
fn an_address_is_found_behind_whatever_a_tool_has_put_before_it() {
    let starts = ["", "2:", "3-", "web1:", "web-2.log-7-", "access (1).log:", "     7\t"];
    let log = starts.map(|start| format!("{start}{}", combined("192.0.2.1", 0, "GET /"))).concat();
    assert_eq!(Folder::with_log(log).keys("log --limit 1/min"), ["192.0.2.1"; 7]);
    let name = "host-192.0.2.1.example.com";
    assert_eq!(Folder::with_log(combined(name, 0, "GET /")).keys("log --limit 1/min"), [name]);
}

#[test]
fn a_key_that_starts_as_greps_prefixes_do_stays_whole_under_a_pattern() {
    for keys in [["acme.com:al", "beta.com:al"], ["17:al", "18:al"]] {
        let log = keys.map(|key| format!("{key}|1706702400\n")).concat();
        assert_eq!(Folder::with_log(log).keys("log --limit 1/min --pattern $user|$time --key user"), keys);
    }
}

#[test]
fn an_ipv6_address_is_told_from_a_lines_number() {
    let keys = |clients: [&str; 2]| {
        Folder::with_log(clients.map(|client| combined(client, 0, "GET /")).concat())
            .keys("log --limit 1/min")
    };
    assert_eq!(keys(["2001:db8::1, 127.0.0.1"; 2]), ["2001:db8::"; 2]);
    assert_eq!(keys(["1:2001:db8::1", "2:2001:db8::1"]), ["2001:db8::"; 2]);
    assert_eq!(keys(["0:0:0:0:0:0:0:1"; 2]), keys(["::1"; 2]));
}
