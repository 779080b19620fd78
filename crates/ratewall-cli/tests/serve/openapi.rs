//! Holds the OpenAPI file to the server: every response that it lists is seen, and is as described.

use std::collections::BTreeSet;
use std::process::Command;

use ratewall_testkit::Redis;

use super::*;

const TOKEN: &str = "Authorization: Bearer t";
const ENVOY_AUTH: &str = "/v1/auth/envoy/{target}";

struct Audit {
    document: Value,
    /// Each a path and a status.
    seen: BTreeSet<(String, String)>,
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

impl Audit {
    fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        node["$ref"].as_str().map_or(node, |link| self.document.pointer(&link[1..]).expect(link))
    }

    /// Covers the keywords that the file uses to shape a value.
    fn fits(&self, value: &Value, schema: &Value) -> bool {
        let schema = self.resolve(schema);
        let list = |keyword| schema[keyword].as_array().into_iter().flatten();
        if schema["oneOf"].is_array() {
            return list("oneOf").filter(|choice| self.fits(value, choice)).count() == 1;
        }
        let (kind, inside_fits) = match value {
            Value::Null => ("null", true),
            Value::Bool(_) => ("boolean", true),
            Value::Number(number) => ("integer", number.is_u64()),
            Value::String(_) => ("string", true),
            Value::Array(items) => ("array", items.iter().all(|item| self.fits(item, &schema["items"]))),
            Value::Object(object) => {
                let fits = |(name, member)| match schema["properties"].get::<&String>(name) {
                    Some(schema) => self.fits(member, schema),
                    None => schema["additionalProperties"] != false,
                };
                let has = |name: &Value| object.contains_key(name.as_str().unwrap());
                ("object", object.iter().all(fits) && list("required").all(has))
            }
        };
        inside_fits && (schema["type"] == kind || list("type").any(|own| own == kind))
    }

    fn ask(&mut self, server: &Serve, path: &str, headers: &[&str], body: &str) -> HttpResponse {
        let (method, operation) = members(&self.document["paths"][path]).next().expect(path);
        let response = server.connect().request(&method.to_uppercase(), path, headers, body);
        let described = self.resolve(&operation["responses"][response.status.to_string()]);
        assert!(described.is_object(), "{path} does not list {response:?}");
        for name in ["RateLimit", "RateLimit-Policy", "Retry-After"] {
            assert!(
                response.header(&name.to_lowercase()).is_none() || described["headers"][name].is_object(),
                "{path} {name}"
            );
        }
        if let Some(content_type) = response.header("content-type").and_then(|value| value.split(';').next())
        {
            let value = if content_type.ends_with("json") { response.json() } else { json!(response.body) };
            assert!(self.fits(&value, &described["content"][content_type]["schema"]), "{path} {response:?}");
        }
        self.seen.insert((path.to_owned(), response.status.to_string()));
        response
    }

    /// Sends each route its own example, well and badly.
    fn ask_every_route(&mut self, server: &Serve, receipt: &str) {
        for (path, item) in members(&self.document["paths"].clone()) {
            let content = &item["post"]["requestBody"]["content"]["application/json"];
            assert!(content.is_null() || self.fits(&content["example"], &content["schema"]), "{path}");
            let example = content["example"].to_string().replace("RECEIPT", receipt);
            for headers in [&[TOKEN][..], &[TOKEN], &[], &[TOKEN, "Origin: null"], &["X-Forwarded-Uri: /"; 2]]
            {
                self.ask(server, path, headers, &example);
            }
            if path == ENVOY_AUTH {
                self.ask(server, path, &["Host: a", "Host: b"], "");
            }
            if !content.is_null() {
                self.ask(server, path, &[TOKEN], "{");
                self.ask(server, path, &[TOKEN], &" ".repeat(20_000));
            }
        }
    }

    /// Returns the audit, and a receipt that the server gave.
    fn of(server: &Serve) -> (Self, String) {
        let mut audit = Self { document: server.get("/openapi.json", &[]).json(), seen: BTreeSet::new() };
        assert_eq!(audit.document["info"]["version"], env!("CARGO_PKG_VERSION"));
        assert_eq!(audit.ask(server, "/v1/peek", &[TOKEN], ALICE).status, 200);
        let receipt =
            audit.ask(server, "/v1/check", &[TOKEN], ALICE).json()["receipt"].as_str().unwrap().to_owned();
        audit.ask(server, "/v1/auth/nginx", &["X-Forwarded-For: 192.0.2.1"], "");
        audit.ask(server, ENVOY_AUTH, &["X-Forwarded-For: 192.0.2.2"], "");
        (audit, receipt)
    }

    #[track_caller]
    fn assert_saw_every(&self, is_wanted: impl Fn(&str) -> bool) {
        for (path, item) in members(&self.document["paths"]) {
            for (status, _) in members(item).flat_map(|(_, operation)| members(&operation["responses"])) {
                assert!(
                    !is_wanted(status) || self.seen.contains(&(path.clone(), status.clone())),
                    "{path} never gave {status}"
                );
            }
        }
    }
}

fn start(store: &str) -> Serve {
    let args = ["serve", "--limit", "1/hour", "--store", store, "--store-timeout", "2000"];
    let envoy = ["--envoy-config", concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/envoy/limits")];
    Serve::spawn(Command::new(PROGRAM).args(args).args(envoy).env("RATEWALL_TOKEN", "t"), None)
}

#[test]
fn every_response_is_as_the_file_describes_it() {
    let server = start("memory");
    let (mut audit, receipt) = Audit::of(&server);
    audit.ask_every_route(&server, &receipt);
    audit.assert_saw_every(|status| status != "503");
}

#[test]
fn lists_and_options_are_as_the_file_describes_them() {
    let server = with_rules(&rule("api", "9/month, 3 concurrent lease 1h", "plans = { pro = '99/month' }"));
    let mut audit = Audit { document: server.get("/openapi.json", &[]).json(), seen: BTreeSet::new() };
    let mut ask = |path: &str, body: Value, status| {
        let content = &audit.document["paths"][path]["post"]["requestBody"]["content"];
        assert!(audit.fits(&body, &content["application/json"]["schema"]), "{path} {body}");
        let response = audit.ask(&server, path, &[], &body.to_string());
        assert_eq!(response.status, status, "{response:?}");
        response.json()
    };
    let options = json!({"key": 7, "plan": "pro", "limit": "5/month", "anchor": "2027-01-31T09:30:00Z"});
    let held =
        ask("/v1/check", json!({"checks": [{"key": "a"}, options], "wait_ms": 1}), 200)["checks"].take();
    ask("/v1/peek", json!({"checks": [{"key": "a", "cost": 10}]}), 429);
    ask("/v1/check", json!({"key": "a", "wait_ms": 0}), 200);
    ask("/v1/usage", options, 200);
    assert_eq!(ask("/v1/renew", json!({"receipt": held[0]["receipt"]}), 200)["renewed"], true);
    ask("/v1/settle", json!({"receipts": [{"receipt": held[1]["receipt"], "cost": 2}]}), 200);
    ask("/v1/reset", json!({"key": "a", "only": "9/month"}), 200);
}

#[test]
#[ignore = "needs redis-server"]
fn every_response_without_the_store_is_as_the_file_describes_it() {
    let mut redis = Redis::start();
    let server = start(&redis.url());
    let (mut audit, receipt) = Audit::of(&server);
    redis.kill();
    audit.ask_every_route(&server, &receipt);
    audit.assert_saw_every(|status| status == "503");
}

#[test]
fn the_file_lists_every_route_that_the_server_has() {
    let source = include_str!("../../src/serve/http/mod.rs");
    let verbs = include_str!("../../src/serve/http/verbs.rs");
    let routes: BTreeSet<_> = source
        .lines()
        .filter_map(|line| Some(line.trim().strip_prefix('"')?.split_once("\" =>")?.0))
        .chain(verbs.lines().filter_map(|line| line.trim().strip_prefix("path: \"")?.strip_suffix("\",")))
        .chain([ENVOY_AUTH])
        .collect();
    let document = with_limit("1/s").get("/openapi.json", &[]).json();
    assert_eq!(routes, members(&document["paths"]).map(|(path, _)| path.as_str()).collect());
}
