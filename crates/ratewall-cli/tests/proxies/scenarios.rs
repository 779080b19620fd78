//! What a visitor must see through any proxy.

use crate::site::{Proxy, Site};

/// Makes each scenario a test of one proxy.
macro_rules! scenarios {
    ($proxy:ident, $needs:literal) => {
        scenarios!($proxy, $needs:
            a_visitor_gets_exactly_the_limit_then_429,
            visitors_at_once_get_exactly_the_limit,
            a_visitor_cannot_forge_an_address,
            rules_see_the_real_method_host_and_path,
            a_key_header_is_counted_and_may_not_be_repeated,
            a_large_body_reaches_the_backend_whole,
            a_browser_is_served,
            the_backends_own_answers_are_kept,
            nothing_passes_while_ratewall_is_down
        );
    };
    ($proxy:ident, $needs:literal: $($name:ident),*) => {$(
        #[test]
        #[ignore = $needs]
        fn $name() {
            crate::scenarios::$name($proxy);
        }
    )*};
}
pub(crate) use scenarios;

pub fn a_visitor_gets_exactly_the_limit_then_429(proxy: Proxy) {
    let site = Site::limited_to(proxy, "3/hour");
    for remaining in [2, 1, 0] {
        let response = site.curl("/page?a=1", &[]);
        assert_eq!((response.status, response.body.as_str()), (200, "GET /page?a=1 0"));
        assert_eq!(response.header("ratelimit-policy"), Some(r#""site";q=3;w=3600"#));
        assert!(response.header("ratelimit").unwrap().starts_with(&format!(r#""site";r={remaining};t="#)));
        assert_eq!(response.header("retry-after"), None);
    }
    let denied = site.curl("/page.html", &[]);
    assert_eq!(denied.status, 429);
    assert!((3300..=3600).contains(&denied.header("retry-after").unwrap().parse().unwrap()));
    assert!(denied.header("ratelimit").unwrap().starts_with(r#""site";r=0;t="#));
    assert_eq!(denied.header("content-type"), Some("application/problem+json"));
    assert!(denied.json()["type"].as_str().unwrap().ends_with("#quota-exceeded"));
    assert_eq!(site.served(), 3);
    assert_eq!(site.curl("/", &["--interface", "127.0.0.3"]).status, 200);
}

pub fn visitors_at_once_get_exactly_the_limit(proxy: Proxy) {
    let site = Site::limited_to(proxy, "10/hour");
    let mut statuses = std::thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(|| site.statuses(["/"; 4], &[])))
            .map(|visits| visits.join().unwrap())
            .concat()
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [[200; 10].as_slice(), &[429; 22]].concat());
    assert_eq!(site.served(), 10);
}

pub fn a_visitor_cannot_forge_an_address(proxy: Proxy) {
    let site = Site::limited_to(proxy, "1/hour");
    let claims = ["X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.2", "Connection: X-Forwarded-For"];
    assert_eq!(claims.map(|claim| site.curl("/", &["-H", claim]).status), [200, 429, 429]);
}

pub fn rules_see_the_real_method_host_and_path(proxy: Proxy) {
    let rules = "[[rule]]\nname = 'login'\nkey = 'ip'\nlimit = '1/hour'\n\
                 match = { method = 'POST', host = 'shop.test', path = '/login' }";
    let site = Site::with_rules(proxy, rules);
    let post = ["-d", "x", "-H", "Host: shop.test"];
    let dodges = ["/login", "//login", "/%6Cogin", "/a/../login", "/login/?x"];
    assert_eq!(site.statuses(dodges, &post), [200, 429, 429, 429, 429]);
    for claim in ["X-Forwarded-Uri: /", "X-Forwarded-Method: GET", "X-Forwarded-Host: other.test"] {
        assert_eq!(site.curl("/login", &[&post[..], &["-H", claim]].concat()).status, 429, "{claim}");
    }
    for (path, options) in [("/other", &post[..]), ("/login", &post[..2]), ("/login", &post[2..])] {
        let unmatched = site.curl(path, options);
        assert_eq!((unmatched.status, unmatched.header("ratelimit")), (200, None), "{path} {options:?}");
        assert!(unmatched.body.contains(path));
    }
}

pub fn a_key_header_is_counted_and_may_not_be_repeated(proxy: Proxy) {
    let site = Site::with_rules(proxy, "[[rule]]\nname = 'api'\nkey = 'header:x-api-key'\nlimit = '1/hour'");
    let keys = ["X-Api-Key: a", "X-Api-Key: b", "X-Api-Key: a"];
    assert_eq!(keys.map(|key| site.curl("/", &["-H", key]).status), [200, 200, 429]);
    assert_eq!(site.curl("/", &["-H", "X-Api-Key: c", "-H", "X-Api-Key: d"]).status, 400);
    assert_eq!(site.served(), 2);
}

pub fn a_large_body_reaches_the_backend_whole(proxy: Proxy) {
    let site = Site::limited_to(proxy, "2/hour");
    let file = site.folder.path().join("upload");
    std::fs::write(&file, vec![b'x'; 3_000_000]).unwrap();
    let upload = ["-T", file.to_str().unwrap(), "-H", "Transfer-Encoding: chunked"];
    assert_eq!(site.curl("/file", &upload[..2]).body, "PUT /file 3000000");
    assert_eq!(site.curl("/file", &upload).body, "PUT /file 3000000");
    assert_eq!(site.curl("/file", &["-d", "x"]).status, 429);
}

pub fn a_browser_is_served(proxy: Proxy) {
    let site = Site::limited_to(proxy, "2/hour");
    let cookie = format!("Cookie: a={}", "x".repeat(7000));
    assert_eq!(site.curl("/", &["-H", "Origin: https://shop.test", "-H", &cookie]).status, 200);
    let upgrade = ["-H", "Connection: Upgrade", "-H", "Upgrade: websocket"];
    assert_eq!(site.statuses(["/", "/"], &upgrade), [200, 429]);
}

pub fn the_backends_own_answers_are_kept(proxy: Proxy) {
    let site = Site::limited_to(proxy, "5/hour");
    let forbidden = site.curl("/forbidden", &[]);
    assert_eq!((forbidden.status, forbidden.body.as_str()), (403, "not yours"));
    let headers = site.curl("/own-limit", &[]).headers;
    assert_eq!(headers.iter().filter(|(name, _)| name == "ratelimit").count(), 2, "{headers:?}");
}

pub fn nothing_passes_while_ratewall_is_down(proxy: Proxy) {
    let mut site = Site::limited_to(proxy, "5/hour");
    site.ratewall.process.0.kill().unwrap();
    site.ratewall.process.0.wait().unwrap();
    assert!(matches!(site.curl("/", &[]).status, 502 | 503));
    assert_eq!(site.served(), 0);
}
