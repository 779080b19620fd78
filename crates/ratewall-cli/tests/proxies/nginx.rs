use std::path::Path;
use std::process::Command;

use crate::scenarios::scenarios;
use crate::site::Site;

/// Stands in for the system's nginx.conf. One process, so that killing it leaves no workers.
const MAIN: &str = "
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {}
http {
    access_log off;
    types { text/html html; }
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    include site.conf;
}";

fn nginx(folder: &Path, shipped: &dyn Fn(&str) -> String) -> Command {
    for (name, text) in [
        ("nginx.conf", MAIN),
        ("site.conf", &shipped("nginx/site.conf").replace("/var/www/html", "html")),
        ("snippets/ratewall.conf", &shipped("nginx/ratewall.conf")),
        ("html/app/index.html", "the app"),
        ("html/app/no-index/file", ""),
    ] {
        let file = folder.join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    let mut nginx = Command::new("nginx");
    nginx.arg("-p").arg(folder).args(["-c", "nginx.conf", "-e", "stderr"]);
    nginx
}

scenarios!(nginx, "needs nginx and curl");

#[test]
#[ignore = "needs nginx and curl"]
fn its_own_403_stays_a_403() {
    let site = Site::limited_to(nginx, "1/hour");
    assert_eq!(site.statuses(["/app/no-index/"; 2], &[]), [403, 429]);
}

#[test]
#[ignore = "needs nginx and curl"]
fn an_internal_redirect_is_charged_once() {
    let site = Site::limited_to(nginx, "3/hour");
    for (path, remaining) in [("/app/index.html", 2), ("/app/", 1), ("/app/redirected/twice", 0)] {
        let response = site.curl(path, &[]);
        assert_eq!(response.body, "the app", "{path}");
        assert!(response.header("ratelimit").unwrap().starts_with(&format!(r#""site";r={remaining};"#)));
        assert_eq!(response.header("ratelimit-policy"), Some(r#""site";q=3;w=3600"#));
    }
    assert_eq!(site.statuses(["/app/", "/app/redirected/twice"], &[]), [429, 429]);
    assert_eq!(std::fs::read_to_string(site.folder.path().join("error.log")).unwrap(), "");
}

#[test]
#[ignore = "needs nginx and curl"]
fn a_fixed_answer_is_limited_only_behind_try_files() {
    let site = Site::limited_to(nginx, "2/hour");
    let paths = ["/healthz", "/version", "/version", "/version", "/healthz"];
    assert_eq!(site.statuses(paths, &[]), [200, 200, 200, 429, 200]);
}

#[test]
#[ignore = "needs nginx and curl"]
fn the_check_cannot_be_called_from_outside() {
    assert_eq!(Site::limited_to(nginx, "1/hour").curl("/_ratewall", &[]).status, 404);
}

#[test]
#[ignore = "needs nginx and curl"]
fn a_proxy_that_is_not_trusted_gets_500_and_not_429() {
    let rules = "trusted_proxies = ['10.0.0.1']\n[[rule]]\nname = 'site'\nkey = 'ip'\nlimit = '1/hour'";
    assert_eq!(Site::with_rules_file(nginx, rules, &[]).curl("/", &[]).status, 500);
}

#[test]
#[ignore = "needs nginx and curl"]
fn the_older_fields_reach_the_visitor() {
    let rules = "[[rule]]\nname = 'site'\nkey = 'ip'\nlimit = '5/hour'";
    let response = Site::with_rules_file(nginx, rules, &["--x-ratelimit", "seconds"]).curl("/", &[]);
    let fields = ["x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"];
    assert_eq!(fields.map(|name| response.header(name)), ["5", "4", "3600"].map(Some));
}
