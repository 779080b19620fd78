//! Reading the YAML, through `ratewall validate`.

use std::process::Command;

use tempfile::TempDir;

use crate::PROGRAM;
use crate::service::{Service, hourly, shop};

/// What is printed for a folder of these files: a description, or an error.
fn validate(files: &[(&str, &[u8])]) -> Result<String, String> {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    let target = if let [(name, _)] = files { name } else { "." };
    let output = Command::new(PROGRAM).args(["validate", target]).current_dir(&folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    assert!(matches!(output.status.code(), Some(0 | 2)), "{output:?}");
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn validate_one(file: &str) -> Result<String, String> {
    validate(&[("a.yaml", file.as_bytes())])
}

#[test]
fn validate_says_how_every_key_was_understood() {
    let file = shop(&[
        &hourly("key: customer, value: secret-1", 5),
        &hourly("key: customer, value: secret-2", 5),
        &hourly(
            "key: path, value: '/a/*', share_threshold: true, detailed_metric: true, shadow_mode: true",
            6,
        ),
        "key: plan, value: pro, value_to_metric: true, descriptors: [{key: user, quota_mode: true, metadata: {a: 1}, \
         rate_limit: {unit: Month, requests_per_unit: 7}}]",
        "key: staff, rate_limit: {name: free, unlimited: true, replaces: [name: paid]}",
    ]);
    let expected = "a.yaml is valid: 1 domain\n\
        \x20 envoy:shop:customer       5/hour (2 descriptors)\n\
        \x20 envoy:shop:path=/a/*      6/hour (shadow)\n\
        \x20 envoy:shop:plan=pro.user  7/30day (quota)\n\
        \x20 envoy:shop:free           unlimited (replaces paid)\n";
    assert_eq!(validate_one(&file).unwrap(), expected);
}

#[test]
fn a_mistake_is_given_its_line_and_its_fix() {
    let second = |descriptor| shop(&["key: first, value: secret", descriptor]);
    for (file, place, fix) in [
        (second("key: a, rate_limits: {}"), ":4:", "`rate_limit`,"),
        (second("key: a, rate_limit: {unit: hour, shadow_mode: true}"), ":4:", "unknown field `shadow_mode`"),
        (second("key: first, value: secret"), ":4:", "line 3 has the same key and value"),
        (second("key: ''"), ":4:", "the key is empty"),
        (second("value: a"), ":4:", "key"),
        (second("key: a, rate_limit: {unit: minutes}"), ":4:", "second, minute, hour"),
        (second("key: a, rate_limit: {requests_per_unit: 1}"), ":4:", "needs a unit"),
        (second("key: a, rate_limit: {unit: day, unlimited: true}"), ":4:", "has no unit"),
        (second("key: a, rate_limit: {unit: day, requests_per_unit: -1}"), ":4:", "from 0 to 4294967295"),
        (second("key: a, rate_limit: {unit: day, requests_per_unit: 4294967296}"), ":4:", "from 0 to"),
        (second("key: a, rate_limit: {unit: day, name: n, replaces: [name: n]}"), ":4:", "replace itself"),
        (second("key: a, rate_limit: {unit: day, replaces: [name: '']}"), ":4:", "name the limit"),
        (second("key: a, value: b, share_threshold: true"), ":4:", "needs a value with a *"),
        (second("key: a, value: *.pdf"), ":4:", "needs quotes"),
        (second("key: a, shadow_mode: maybe"), ":4:", "true or false"),
        (second("key: a, key: b"), ":4:", "key"),
        ("domain: a\ndescriptors:\n\t- key: b\n".to_owned(), ":3:", "tab"),
        ("domain: a\n---\ndomain: b\n".to_owned(), ":3:", "a file of its own"),
        ("domain:\u{a0}a\n".to_owned(), ":1:", "a plain space"),
        ("domain: ''\n".to_owned(), ":1:", "a domain is"),
        ("# nothing\n".to_owned(), ":1:", "domain: shop"),
    ] {
        let error = validate_one(&file).unwrap_err();
        assert!(error.contains(&format!("a.yaml{place}")) && error.contains(fix), "{file}: {error}");
        assert!(!error.contains("secret"), "{error}");
    }
    assert!(
        validate(&[("a.yml", b"domain: a\n# caf\xe9\n")])
            .unwrap_err()
            .contains("a.yml:2:6: this is not UTF-8")
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let file = shop(&[&hourly("key: user", 5)]);
    let utf16 = [0xFEFF].into_iter().chain(file.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let texts = [format!("\u{feff}{}", file.replace('\n', "\r\n")), format!("---\n{file}\n---\n")];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(validate(&[("a.yaml", &bytes)]), validate_one(&file));
    }
}

#[test]
fn a_count_is_any_number_that_is_whole() {
    let read = |count| {
        validate_one(&shop(&[&format!("key: a, rate_limit: {{unit: day, requests_per_unit: {count}}}")]))
    };
    for count in ["1500000", "1_500_000", "1.5e+06", "1500000.0", "'1500000'"] {
        assert!(read(count).unwrap().ends_with(" 1500000/day\n"), "{count}");
    }
    // YAML's versions disagree on whether 010 is eight or ten.
    for count in ["1.5", "1e10", "'1,000'", "ten", "010", "[1]"] {
        assert!(read(count).unwrap_err().contains(":3:"), "{count}");
    }
}

#[test]
fn a_value_is_the_text_that_was_written() {
    let values = ["007", "1.50", "true", "no", "0x10", "1e3"];
    let descriptors = values.map(|value| hourly(&format!("key: k, value: {value}"), 1));
    let service = Service::start(&shop(&descriptors.each_ref().map(String::as_str)), &[]);
    assert_eq!(values.map(|value| service.passes(&[&format!("k={value}")])), [1; 6]);
}

#[test]
fn a_folder_is_read_whole_but_for_hidden_names() {
    let (a, b) = (&b"domain: a"[..], &b"domain: b"[..]);
    let files = [("a.yaml", a), ("more/config", b), ("..data/a.yaml", a), (".a.yaml.swp", b"\xff")];
    assert!(validate(&files).unwrap().contains("2 domains"));
    let error = validate(&[("a.yaml", a), ("b.yaml", a)]).unwrap_err();
    assert!(error.contains("b.yaml:1:9: ./a.yaml has the same domain"), "{error}");
    assert!(validate(&[]).unwrap_err().contains("holds no files"));
}

#[test]
fn one_anchor_may_serve_a_long_list() {
    let first = "key: k, rate_limit: &usual {unit: hour, requests_per_unit: 5}".to_owned();
    let others = (1..2000).map(|number| format!("key: k, value: {number}, rate_limit: {{<<: *usual}}"));
    let descriptors: Vec<_> = [first].into_iter().chain(others).collect();
    let file = shop(&descriptors.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(validate_one(&file).unwrap().contains("5/hour (2000 descriptors)"));
}

#[test]
fn aliases_and_nesting_cannot_blow_a_file_up() {
    let long_text = format!("a: &a {}, b: [{}]", "x".repeat(100_000), "*a, ".repeat(1000));
    let level = |depth: usize| format!("n{depth}: &n{depth} [{}]", format!("*n{}, ", depth - 1).repeat(10));
    let doubling =
        format!("n0: &n0 {}, {}", "x".repeat(1000), (1..12).map(level).collect::<Vec<_>>().join(", "));
    for metadata in [long_text, doubling] {
        let error = validate_one(&shop(&[&format!("key: k, metadata: {{{metadata}}}")])).unwrap_err();
        assert!(error.contains("with their aliases written out"), "{error}");
    }
    let deep = shop(&[&format!("{}key: k{}", "key: k, descriptors: [{".repeat(100), "}]".repeat(100))]);
    assert!(validate_one(&deep).unwrap_err().contains("nest at most 64"));

    let half = |domain| {
        let metadata = format!("a: &a {}, b: [{}]", "x".repeat(100_000), "*a, ".repeat(100));
        shop(&[&format!("key: k, metadata: {{{metadata}}}")]).replace("shop", domain).into_bytes()
    };
    assert!(validate(&[("a.yaml", &half("a"))]).is_ok());
    assert!(validate(&[("a.yaml", &half("a")), ("b.yaml", &half("b"))]).unwrap_err().contains("b.yaml:3:"));
}
