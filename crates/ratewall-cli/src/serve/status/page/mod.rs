//! `/status`: one file with no figures in it. Its script asks `/v1/status` for them.

use std::sync::LazyLock;

use itertools::Itertools;
use ring::digest::{SHA256, digest};

use crate::web::{CONTROLS_CSS, DRAW_JS, THEME_CSS};

/// Each after those that it imports. They are joined, so no two may declare one name.
const MODULES: [&str; 7] = [
    DRAW_JS,
    include_str!("api.js"),
    include_str!("words.js"),
    include_str!("summary.js"),
    include_str!("rules.js"),
    include_str!("lookup.js"),
    include_str!("main.js"),
];

pub struct Page {
    pub html: String,
    /// Whole header lines, which let the page run its own script and style and nothing else.
    pub fields: String,
}

pub static PAGE: LazyLock<Page> = LazyLock::new(|| {
    // A browser turns CRLF into LF before it hashes, as `lines` does.
    let style =
        [THEME_CSS, CONTROLS_CSS, include_str!("status.css")].into_iter().flat_map(str::lines).join("\n");
    let script =
        MODULES.into_iter().flat_map(str::lines).filter(|line| !line.starts_with("import ")).join("\n");
    let hash = |text: &str| base64_simd::STANDARD.encode_to_string(digest(&SHA256, text.as_bytes()));
    let inlined = format!("<style>{style}</style>\n<script type=\"module\">{script}</script>");
    Page {
        html: include_str!("index.html").replace("<!-- style and script -->", &inlined),
        fields: format!(
            "content-security-policy: default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; \
             img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
             require-trusted-types-for 'script'\r\n",
            hash(&script),
            hash(&style)
        ),
    }
});
