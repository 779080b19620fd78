//! Reads a rules file, and says where and how to fix a bad one.

mod check;
mod field;
mod pattern;
mod shape;
mod size;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};

use super::Rules;
use field::Fault;
use size::MAX_MEBIBYTES;

impl Rules {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let (name, mut bytes) = (path.display(), Vec::new());
        File::open(path)
            .and_then(|file| file.take((MAX_MEBIBYTES << 20) + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {name}"))?;
        ensure!(
            bytes.len() as u64 <= MAX_MEBIBYTES << 20,
            "{name}: a rules file is at most {MAX_MEBIBYTES} MiB"
        );
        Self::parse(&bytes).map_err(|error| {
            let is_envoys = bytes.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"domain:"));
            let hint = "; a file for Envoy's service goes with --envoy-config, and its name ends in .yaml";
            anyhow!("{name}:{error}{}", if is_envoys { hint } else { "" })
        })
    }

    /// An error starts with its line and column.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        let rules = if is_malformed {
            let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            Err(Fault { offset, message: "this is not UTF-8; save the file as UTF-8".to_owned() })
        } else {
            size::check_text(&text)
                .and_then(|()| toml::from_str(&text).map_err(|error| Fault::of_toml(&error, &text)))
                .and_then(check::rules)
        };
        rules.map_err(|Fault { offset, message }| {
            let before = &text[..text.floor_char_boundary(offset)];
            let line = before.matches('\n').count() + 1;
            let column = before.chars().rev().take_while(|&letter| letter != '\n').count() + 1;
            format!("{line}:{column}: {}", message.replace(char::is_control, " "))
        })
    }
}

impl Fault {
    fn of_toml(error: &toml::de::Error, text: &str) -> Self {
        let offset = error.span().map_or(0, |span| span.start);
        let is_misplaced = |setting| error.message().starts_with(&format!("unknown field `{setting}`"));
        let next = text.get(offset..).and_then(|rest| rest.chars().next());
        let message = if ["trusted_proxies", "client_header", "ipv6_prefix"].into_iter().any(is_misplaced) {
            "this setting is for the whole file; move it above the first [[rule]]".to_owned()
        } else if is_misplaced("exact") {
            r#"this belongs inside the match, as in match = { path = "/login", exact = true }"#.to_owned()
        } else if let Some(odd @ ('\u{a0}' | '\u{2000}'..='\u{202f}' | '\u{3000}')) = next {
            // Text pasted from a page or a document has these, and they look like the plain ones.
            format!(
                "{}; there is a U+{:04X} here, so retype it as a plain space or quote",
                error.message(),
                u32::from(odd)
            )
        } else if ["invalid float", "invalid boolean"].iter().any(|start| error.message().starts_with(start))
        {
            // TOML takes a bare `ip` for a mistyped `inf`.
            r#"text needs quotes, as in "ip"; only numbers, true and false have none"#.to_owned()
        } else {
            without_keys(error.message())
        };
        Self { offset, message }
    }
}

/// Serde quotes what it did not expect, which may be an API key in the wrong place.
fn without_keys(message: &str) -> String {
    const LONGEST_TYPO: usize = 18;
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.to_owned() };
    let is_typo = |name: &str| {
        let name = name.trim_matches('`');
        name.len() <= LONGEST_TYPO
            && name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(&byte))
    };
    let found = match found.strip_prefix("unknown field ") {
        Some(name) if !is_typo(name) => "unknown field",
        None if found.starts_with("invalid type: string") => "invalid type: string",
        _ => found,
    };
    format!("{found}, expected {expected}")
}
