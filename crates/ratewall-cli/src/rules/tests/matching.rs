use super::*;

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
        ("/api/../login", "login api all"),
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

/// Asserts which of these requests, each a method and a target, the only rule applies to.
#[track_caller]
fn assert_applies(rules: &Rules, to: &[&str], not_to: &[&str]) {
    for (requests, applies) in [(to, true), (not_to, false)] {
        for request in requests {
            let line = format!("::1 {}", request.replacen(' ', " h ", 1));
            assert_eq!(!matched(rules, &line).is_empty(), applies, "{request}");
        }
    }
}

#[test]
fn a_rule_applies_if_any_backend_would_route_the_request_there() {
    let spellings = [
        "/LOGIN",
        "/login.json",
        "/Login.XML/",
        "/login\\#",
        "//x/login",
        "/\\x/login",
        "///x/login",
        "//login",
        "/login//",
        "/./login/.",
        "/a%2f..%2flogin",
        "/a;b/..;/login",
        "/login;a/b",
        "/a\\..\\login",
        "/a%5C..%5Clogin",
        "/a#/../login",
        "/login/a//../..",
        "login",
        "http://example.com:80/login",
    ];
    let others = [
        "/logins",
        "/login/help",
        "/x/login",
        "/login.",
        "/login.a.b",
        "/login.json/a",
        "/login%23",
        "/%256Cogin",
    ];
    let rules = matching(&[("login", "path = '/login'")]);
    for (targets, names) in [(&spellings[..], "login"), (&others, "")] {
        for target in targets {
            assert_eq!(matched(&rules, &format!("::1 POST h {target}")), names, "{target}");
        }
    }
    assert_applies(
        &matching(&[("api", "path = '/api/*'")]),
        &["GET /api/", "GET /api/search/..", "GET /api\\search#", "GET /API/a", "GET //u@x/api#"],
        &["GET /api", "GET /api.json", "GET /apix/a", "GET /v1/api/a"],
    );
    assert_applies(
        &matching(&[("posts", "path = '/users/*/posts'")]),
        &["GET /users/../posts", "GET /users//posts", "GET /users/a#b/posts", "GET /users/a\\b/posts"],
        &["GET /users/posts", "GET /users/7/8/posts"],
    );
    assert_applies(&matching(&[("cafe", "path = '/Café'")]), &["GET /CAF%C3%89"], &["GET /cafe"]);
}

#[test]
fn exact_heeds_case_and_suffix_and_leaves_out_head() {
    let loose = ["HEAD /Export", "GET /export", "GET /Export.csv"];
    assert_applies(&matching(&[("a", "method = 'GET', path = '/Export'")]), &loose, &["POST /Export"]);
    let exact = matching(&[("a", "method = 'GET', path = '/Export', exact = true")]);
    assert_applies(&exact, &["GET /Export/", "GET //x/%45xport", "GET /a/../Export"], &loose);
    assert_applies(&matching(&[("a", "method = 'HEAD'")]), &["HEAD /"], &["GET /"]);
}

#[test]
fn an_exception_applies_only_if_every_backend_would_route_the_request_there() {
    let except =
        |fields| rules(&format!("[[rule]]\nname = 'a'\nkey = 'ip'\nlimit = '1/s'\nexcept = {{ {fields} }}"));
    assert_applies(
        &except("path = ['/healthz', '/ready/', '/static/*', '/café']"),
        &[
            "GET /",
            "GET ",
            "GET /HEALTHZ",
            "GET /healthz.json",
            "GET /healthz/",
            "GET /ready",
            "GET /%68ealthz",
            "GET //healthz",
            "GET /a/../healthz",
            "GET /healthz;a",
            "GET /static/../%68ealthz",
            "GET /healthz#/../admin",
            "GET /static",
            "GET /static/",
            "GET /static/../admin",
            "GET /static/..%2Fadmin",
            "GET /static/..;/admin",
            "GET /static/..\\admin",
        ],
        &[
            "GET /healthz?a=..",
            "POST /ready/",
            "GET /static/A%20b%7E.js",
            "GET /static/a/../b",
            "GET /caf%C3%A9",
        ],
    );
    assert_applies(&except("path = '/'"), &["GET /a", "GET "], &["GET /"]);
    assert_applies(&except("method = 'GET', path = '/a'"), &["HEAD /a", "* /a", "GET /b"], &["GET /a"]);
    assert_applies(&except("host = 'H:80'"), &[], &["GET /"]);
    assert_applies(&except("host = 'other'"), &["GET /"], &[]);
}

#[test]
fn a_method_override_is_a_second_reading_of_the_method() {
    let rules = rules(
        "[[rule]]\nname = 'delete'\nkey = 'ip'\nlimit = '1/s'\nmatch = { method = 'DELETE', path = '/a' }\n\
         [[rule]]\nname = 'post'\nkey = 'ip'\nlimit = '1/s'\nmatch.method = 'POST'\n\
         [[rule]]\nname = 'not-post'\nkey = 'ip'\nlimit = '1/s'\nexcept.method = 'POST'",
    );
    let cases = [
        ("/a", "X-HTTP-Method-Override: DELETE", "delete post not-post"),
        ("/a", "x_http_method: delete", "delete post not-post"),
        ("/a", "X-Method-Override: PUT, DELETE", "delete post not-post"),
        ("/a?_method=DELETE", "A: b", "delete post not-post"),
        ("/a?x=1&%5Fmet%68od=%44elete+", "A: b", "delete post not-post"),
        ("/a?+.method=DELETE", "A: b", "delete post not-post"),
        ("/a?_method=PUT&_method=DELETE", "A: b", "delete post not-post"),
        ("/a?_method=DELETE", "X-HTTP-Method: PUT", "delete post not-post"),
        ("/b?_method=DELETE", "A: b", "post not-post"),
        ("/a?_method=put", "X-HTTP-Method: PUT", "post not-post"),
        ("/a?_method=post", "A: b", "post"),
        ("/a?_method=&method=DELETE", "X-Method: DELETE", "post"),
    ];
    for (target, header, names) in cases {
        let (line, (name, value)) = (format!("::1 POST h {target}"), header.split_once(": ").unwrap());
        let headers = [Header { name, value: value.as_bytes() }];
        let hits = rules.matches(&request(&line, &headers)).unwrap();
        let matched: Vec<_> = hits.iter().map(|hit| &*rules.list[hit.rule].name).collect();
        assert_eq!(matched.join(" "), names, "{target} {header}");
    }
}
