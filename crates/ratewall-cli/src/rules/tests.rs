use ratewall::Limiter;

use super::*;

fn rules(text: &str) -> Rules {
    Rules::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error}"))
}

/// Rules keyed by address, each a name and the inside of its `match`.
fn matching(matches: &[(&str, &str)]) -> Rules {
    let rule = |(name, matcher): &(&str, &str)| {
        format!("[[rule]]\nname = '{name}'\nmatch = {{ {matcher} }}\nkey = 'ip'\nlimit = '1/min'\n")
    };
    rules(&matches.iter().map(rule).collect::<String>())
}

/// A request from a line such as `192.0.2.1 GET example.com /`.
fn request<'a>(line: &'a str, headers: &'a [Header<'a>]) -> Request<'a> {
    let [client, method, host, target] = line.split(' ').map(str::as_bytes).collect::<Vec<_>>()[..] else {
        panic!("{line}")
    };
    Request { client: Client::parse(client), method, host, target, headers }
}

fn matched(rules: &Rules, line: &str) -> String {
    let hits = rules.matches(&request(line, &[])).unwrap();
    hits.iter().map(|hit| &*rules.list[hit.rule].name).collect::<Vec<_>>().join(" ")
}

#[test]
fn paths_match_exactly_below_a_prefix_or_through_a_wildcard() {
    let rules = matching(&[
        ("root", "path = '/'"),
        ("login", "path = '/login/'"),
        ("api", "path = ['/api/*', '/api/v1/*']"),
        ("posts", "path = '/api/*/posts'"),
        ("all", "path = '/*'"),
    ]);
    let cases = [
        ("/", "root all"),
        ("/a/../%6Cogin/?x", "login all"),
        ("/login/more", "all"),
        ("/api", "all"),
        ("/apix/a", "all"),
        ("/api/a", "api all"),
        ("/api/v1/posts", "api posts all"),
        ("/api/v1/posts/7", "api all"),
        ("/login;jsessionid=1", "login all"),
        ("/api/a%2Fb/posts", "api posts all"),
        ("/api/a%2f..%2f..%2flogin", "login api all"),
        ("/api/..;/login", "login api all"),
        ("/api/../login", "login all"),
    ];
    for (target, names) in cases {
        assert_eq!(matched(&rules, &format!("::1 GET h {target}")), names, "{target}");
    }
    assert_eq!(matched(&matching(&[("root", "path = '/'")]), "::1 GET h /a"), "");
}

#[test]
fn punctuation_that_real_paths_and_hosts_have_is_matched() {
    let paths = "path = ['/v1/jobs:run', '/odata/$batch', '/%3Aid'], host = ['[::1]:80', 'my_app']";
    let rules = matching(&[("odd", paths)]);
    for line in ["::1 GET [::1] /v1/jobs:run", "::1 GET my_app /odata/$batch", "::1 GET my_app /:id"] {
        assert_eq!(matched(&rules, line), "odd", "{line}");
    }
}

#[test]
fn hosts_and_methods_narrow_a_match() {
    let rules = matching(&[
        ("www", "host = 'WWW.example.com:443', path = '/a'"),
        ("below", "host = '*.example.com'"),
        ("writes", "method = ['post', 'PUT']"),
    ]);
    assert_eq!(matched(&rules, "::1 GET www.EXAMPLE.com.:80 /a"), "www below");
    assert_eq!(matched(&rules, "::1 POST a.b.example.com /a"), "below writes");
    assert_eq!(matched(&rules, "::1 put example.com /a"), "writes");
    assert_eq!(matched(&rules, "::1 GET badexample.com /a"), "");
}

#[test]
fn exempt_addresses_and_rules_without_a_key_match_nothing() {
    let rules = rules(
        "[[rule]]\nname = 'a'\nkey = 'global'\nlimit = '1/s'\nexempt = ['10.1.0.0/16', '2001:db8::7']\n\
         [[rule]]\nname = 'by-name'\nlimit = '1/s'",
    );
    let names = ["10.1.2.3", "2001:db8::7", "2001:db8::8"]
        .map(|client| matched(&rules, &format!("{client} GET h /")));
    assert_eq!(names, ["", "", "a"]);
}

#[test]
fn a_missing_value_is_keyed_by_the_client_which_no_value_can_pose_as() {
    let rules = rules("[[rule]]\nname = 'a'\nkey = ['header:X-Key', 'query:user']\nlimit = '1/min'");
    let limiter = Limiter::new(rules.list[0].policies[0].clone());
    let is_new = |line, value: &str| {
        let headers = [Header { name: "x-KEY", value: value.as_bytes() }];
        limiter.check(&rules.matches(&request(line, &headers)).unwrap()[0].key).is_allowed()
    };
    assert!(is_new("192.0.2.1 GET h /?user=a+b", "k"));
    assert!(!is_new("192.0.2.2 GET h /?x=1&us%65r=a%20b", " k "));
    assert!(is_new("192.0.2.1 GET h /?user=", ""));
    assert!(!is_new("::ffff:192.0.2.1 GET h /", ""));
    assert!(is_new("192.0.2.1 GET h /", "192.0.2.1"));
    assert!(is_new("host.example GET h /", ""));
    assert!(is_new("host.example GET h /", "host.example"));
    assert!(rules.matches(&request("::1 GET h /?user=a&user=b", &[])).is_err());
    assert!(rules.matches(&request("::1 GET h /", &[Header { name: "x-key", value: b"k" }; 2])).is_err());
}

#[test]
fn an_override_follows_the_key_as_it_is_counted() {
    let rules = rules(
        "ipv6_prefix = 64\n[[rule]]\nname = 'a'\nkey = 'ip'\nlimit = '1/s'\n\
         overrides = { '2001:db8::1' = '2/s', '192.0.2.1' = '2/s', 'partner' = '3/s' }",
    );
    let policies = ["2001:db8::2", "2001:db8:0:1::1", "::ffff:192.0.2.1", "partner"].map(|client| {
        let policy = rules.matches(&request(&format!("{client} GET h /"), &[])).unwrap()[0].policy;
        rules.list[0].policies[policy].to_string()
    });
    assert_eq!(policies, ["2/s", "1/s", "2/s", "3/s"]);
}

#[test]
fn rules_are_charged_all_or_nothing_and_a_shadow_never_denies() {
    let rules = rules(
        "[[rule]]\nname = 'shadow'\nkey = 'global'\nlimit = '3/hour'\nshadow = true\n\
         [[rule]]\nname = 'site'\nkey = 'global'\nlimit = '10/hour'\n\
         [[rule]]\nname = 'user'\nkey = 'ip'\nlimit = '2/hour'",
    );
    let limiters = Limiters::new(&rules, |rule| Limiter::new(rule.policies[0].clone()).into());
    let mut charged = [0; 3];
    let mut passes = |line| {
        let hits = rules.matches(&request(line, &[])).unwrap();
        let count = |hit: &Hit<_>, _: &_, was_charged| charged[hit.rule] += usize::from(was_charged);
        limiters.decide_in_memory(&hits, 1, count).unwrap()
    };
    assert_eq!((0..10).filter(|_| passes("192.0.2.1 GET h /")).count(), 2);
    assert_eq!((0..10).filter(|_| passes("192.0.2.2 GET h /")).count(), 2);
    assert_eq!(charged, [3, 4, 4]);
    assert_eq!(limiters.get(1, 0).peek_n((), 1).now().unwrap().unwrap().remaining(), 6);
}

#[test]
fn a_bad_file_gives_the_line_and_the_fix() {
    let cases = [
        ("limt = '1/s'", "unknown field `limt`, expected one of"),
        ("trusted_proxies = []", "move it above the first [[rule]]"),
        ("match = '/login'", r#"{ method = "POST", path = "/login" }"#),
        ("match = { paths = '/a' }", "unknown field `paths`"),
        ("match = { path = 'login' }", "starts with a slash"),
        ("match = { path = '/api*' }", "whole segment"),
        ("match = { path = '/users/{id}' }", "whole segment"),
        ("match = { path = '/users/:id' }", "whole segment"),
        ("match = { path = '/users/<int:id>' }", "whole segment"),
        ("match = { path = '/(a|b)' }", "whole segment"),
        ("match = { path = '/login$' }", "whole segment"),
        ("match = { path = '/a, /b' }", r#"["/a", "/b"]"#),
        ("match = { path = '/a;b' }", ";parameters"),
        ("match = { method = 'any' }", "leave it out"),
        ("match = { host = '.example.com' }", "not a host"),
        ("match = { host = 'a.example,b.example' }", "not a host"),
        ("exempt = ['secret']", "override"),
        ("overrides = 'secret'", "expected a map"),
        ("overrides = { '10.0.0.*' = '1/s' }", "one address"),
        ("overrides = { '10.0.0.256' = '1/s' }", "one address"),
        ("overrides = { '5/s' = 'secret' }", "key comes first"),
        ("sk_secret_4f9 = '1/s'", "unknown field, expected"),
        ("on_store_error = ignore", "quotes"),
        ("match = { path = '/a?b' }", "without their query"),
        ("match = { path = [] }", "list is empty"),
        ("match = { method = 'GET, PUT' }", r#"["PUT", "POST"]"#),
        ("match = { host = 'https://example.com' }", "not a host"),
        ("exempt = ['10.0.0.0/33']", "10.0.0.0/8"),
        ("on_store_error = 'open'", r#""local""#),
        ("shadow =\u{a0}true", "U+00A0"),
        ("on_store_error = \u{201c}deny\u{201d}", "U+201C"),
        ("overrides = { ' ' = '1/s' }", "empty key"),
        ("shadow = 'yes'", "expected a boolean"),
        ("overrides = { secret = '1/month' }", "30d"),
        ("overrides = { secret = 100 }", r#""100/min""#),
        ("overrides = { 10.0.0.1 = '1/s' }", "needs quotes"),
        ("overrides = { '10.0.0.0/8' = '1/s' }", "exempt"),
        ("overrides = { '::1' = '1/s', '::2' = '2/s' }", "same client"),
        ("overrides = { secret = '1/s', secret = '2/s' }", "duplicate key"),
    ];
    for (line, fix) in cases {
        let text = format!("[[rule]]\nname = 'a'\nkey = 'ip'\nlimit = '1/s'\n{line}\n");
        let error = Rules::parse(text.as_bytes()).err().expect(line);
        assert!(
            error.starts_with("5:") && error.contains(fix) && !error.contains("secret"),
            "{line}: {error}"
        );
    }
    let cases: [(&[u8], _); 10] = [
        (b"", "1:1: there are no rules"),
        (b"[rule]\nname = 'a'", "1:1: invalid type: map, expected [[rule]]"),
        (b"\n[[rule]]\nname = 'a'", "2:1: this rule has no limit"),
        (b"[[rule]]\nname = 'a b'", "2:8: a name is"),
        (b"[[rule]]\nname = 'a'\nlimit = '1/s'\n[[rule]]\nname = 'a'", "5:8: an earlier rule"),
        (
            b"[[rule]]\nname = 'a'\nlimit = '1/s'\nmatch = { path = '/' }",
            "4:9: a rule with a match needs a key",
        ),
        (b"[[rule]]\nname = 'a'\nlimit = '1/s'\nkey = ['ip',\n'cookie:a']", "5:1: \"cookie:a\" is not a key"),
        (b"[[rule]]\nname = 'a'\nlimit = '1/s'\nkey = 'query:a, ip'", "4:7: \"query:a, ip\" is not a key"),
        (b"ipv6_prefix = 300", "1:15: an IPv6 prefix"),
        (b"\n# caf\xe9", "2:6: this is not UTF-8"),
    ];
    for (text, start) in cases {
        let error = Rules::parse(text).err().expect(start);
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn a_small_file_cannot_ask_for_a_huge_index_or_store() {
    let list = |count, item: fn(usize) -> String| (1..=count).map(item).collect::<Vec<_>>().join(",");
    let (hosts, paths) = (list(1001, |n| format!("'h{n}'")), list(1000, |n| format!("'/{n}'")));
    let cases = [
        (format!("match = {{ host = [{hosts}], path = [{paths}] }}"), "hosts times path segments"),
        (format!("match.path = '{}'", "/a".repeat(65)), "64 segments"),
        (format!("overrides = {{ {} }}", list(65, |n| format!("k{n} = '1/{n}s'"))), "64 windows"),
        (format!("exempt = {}", "[".repeat(100_000)), "5:"),
    ];
    for (line, cause) in cases {
        let text = format!("[[rule]]\nname = 'a'\nkey = 'ip'\nlimit = '1/s'\n{line}");
        let error = Rules::parse(text.as_bytes()).err().expect(cause);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_file_as_windows_saves_it_reads_the_same() {
    let text = "\u{feff}[[rule]]\r\nname = 'a'\r\nkey = 'IP'\r\nlimit = '10 per Minute'\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(Rules::parse(bytes).unwrap().list[0].policies[0].to_string(), "10/min");
    }
}
