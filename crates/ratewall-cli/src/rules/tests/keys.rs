use super::*;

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

fn keyed_by(key: &str) -> Rules {
    rules(&format!("[[rule]]\nname = 'a'\nlimit = '1/s'\nkey = {key}"))
}

/// The request's keys, with `+` between the parts of each. Its headers are lines such as `A: b`.
fn keys(rules: &Rules, line: &str, headers: &[&str]) -> Result<Vec<String>, Repeated> {
    let headers = headers.iter().map(|line| line.split_once(": ").unwrap());
    let headers: Vec<_> = headers.map(|(name, value)| Header { name, value: value.as_bytes() }).collect();
    let part = |part: &KeyPart<'_>| match part {
        KeyPart::Address(address) => address.to_string(),
        KeyPart::Text(text) | KeyPart::StandIn(text) => String::from_utf8_lossy(text).into(),
    };
    let hits = rules.matches(&request(line, &headers))?;
    Ok(hits.iter().map(|hit| hit.key.0.iter().map(part).collect::<Vec<_>>().join("+")).collect())
}

#[test]
fn every_spelling_of_a_method_host_and_path_gives_one_key() {
    let rules = keyed_by("['method', 'host', 'path']");
    for line in ["GET a.test /a/b", "head A.test.:80 /A/%62.json/?c", "get a.test /a//b.tar.gz"] {
        assert_eq!(keys(&rules, &format!("::1 {line}"), &[]).unwrap(), ["GET+a.test+/a/b"], "{line}");
    }
    let exact = keyed_by("['method', 'path']\nmatch.exact = true");
    assert_eq!(keys(&exact, "::1 head h /A/%62.json/", &[]).unwrap(), ["HEAD+/A/b.json"]);
}

#[test]
fn a_path_that_backends_read_differently_is_charged_to_each_reading() {
    let rules = keyed_by("'path'");
    assert_eq!(keys(&rules, "::1 GET h //x/login", &[]).unwrap(), ["/x/login", "/login"]);
    assert_eq!(keys(&rules, "::1 GET h /a/../b", &[]).unwrap(), ["/b", "/a/../b"]);
    assert_eq!(
        keys(&keyed_by("'ip'\nmatch.path = '/*'"), "192.0.2.1 GET h //x/login", &[]).unwrap().len(),
        1
    );
}

#[test]
fn a_request_that_overrides_its_method_is_charged_to_both() {
    let rules = keyed_by("'method'");
    assert_eq!(keys(&rules, "::1 POST h /?_method=put", &[]).unwrap(), ["POST", "PUT"]);
    assert_eq!(keys(&rules, "::1 GET h /", &["X-HTTP-Method-Override: HEAD"]).unwrap(), ["GET"]);
    assert!(keys(&rules, "::1 POST h /?_method=put", &["X-HTTP-Method: DELETE"]).is_err());
}

#[test]
fn a_cookie_is_one_key_however_it_is_sent() {
    let key = |headers: &[&str]| keys(&keyed_by("'cookie:sid'"), "192.0.2.1 GET h /", headers);
    let spellings: [&[_]; 4] = [
        &["Cookie: sid=a=b"],
        &["cookie: xsid=1;sid2=2; sid = \"a=b\" ;c"],
        &["Cookie: c=d", "Cookie: sid=%61%3Db"],
        &["Cookie: sid=a=b; sid=a=b"],
    ];
    for headers in spellings {
        assert_eq!(key(headers).unwrap(), ["a=b"], "{headers:?}");
    }
    for lacking in ["Cookie: SID=a", "Cookie: sid=", "X-Cookie: sid=a"] {
        assert_eq!(key(&[lacking]).unwrap(), ["192.0.2.1"]);
    }
    assert!(key(&["Cookie: sid=a; sid=b"]).is_err());
}

#[test]
fn an_override_meets_every_spelling_of_its_key() {
    let cases = [
        ("header:authorization", "bearer K", "/", Header { name: "Authorization", value: b"BEARER  K" }),
        ("header:x-api-key", "k", "/", Header { name: "X_Api_Key", value: b"k" }),
        ("cookie:sid", "a%3Ab", "/", Header { name: "Cookie", value: b"sid=a:b" }),
        ("path", "/Report.csv", "/report/", httparse::EMPTY_HEADER),
        ("host", "H:80", "/", httparse::EMPTY_HEADER),
        ("method", "get", "/", httparse::EMPTY_HEADER),
    ];
    for (source, name, target, header) in cases {
        let rules = keyed_by(&format!("'{source}'\noverrides = {{ '{name}' = '0/s' }}"));
        let (line, headers) = (format!("::1 GET h {target}"), [header]);
        assert_eq!(rules.matches(&request(&line, &headers)).unwrap()[0].policy, 1, "{source}");
    }
}

#[test]
fn a_preflight_skips_only_the_rules_whose_key_it_cannot_carry() {
    let count = |key, headers| keys(&keyed_by(key), "::1 OPTIONS h /", headers).unwrap().len();
    assert_eq!(["'header:authorization'", "['ip', 'cookie:sid']"].map(|key| count(key, &[])), [0, 0]);
    assert_eq!(["'ip'", "'query:user'", "'header:origin'"].map(|key| count(key, &["Origin: a"])), [1, 1, 1]);
}
