//! Tells a file's format from its first lines.

use std::sync::LazyLock;

use anyhow::{bail, ensure};
use itertools::Itertools;

use super::fields::{FORWARDED, Fields, PEER, TIME};
use super::format::{Format, Layout};
use super::known::{TEXT_FORMATS, TextFormat};
use super::log_format::Pattern;
use super::pattern::Matcher;
use super::source::Chunk;
use super::table::Header;
use super::time::TimeParser;
use super::wrapper::Wrappers;
use super::{json_lines, request, w3c};
use crate::replay::Args;

pub const EXPECTED: &str = "expected a server's access log (common, combined, W3C, HAProxy, Envoy, AWS or \
    Heroku), JSON Lines, or CSV with rows below a header, as plain text or gzip; for other text, give --pattern";

/// A format that has the first say, however few of the lines are its own.
const OUTRIGHT: usize = usize::MAX;

static USUAL_FIELDS: LazyLock<Fields> = LazyLock::new(Fields::usual);
static KNOWN: LazyLock<[Known; TEXT_FORMATS.len()]> =
    LazyLock::new(|| TEXT_FORMATS.each_ref().map(Known::new));

pub fn detect(sample: &Chunk, args: &Args, fields: &Fields) -> anyhow::Result<Format> {
    if let Some(packing) = sample.packing() {
        bail!("its format is {packing}; give the logs in it as plain text or gzip");
    }
    let candidates = Wrappers::candidates(sample);
    if let Some(pattern) = &args.pattern {
        return by_pattern(pattern, &candidates, args, fields);
    }
    let plain = &candidates[0].1;
    let first_line = plain.lines().next().unwrap_or_default().1;
    ensure!(
        !matches!(first_line, [b'[' | b'{'] | [b'[', b'{', ..]),
        "expected JSON Lines, with one whole object on each line; jq -c '.[]' makes that of an array"
    );
    // Of equals, the one with the most taken off, since a prefix can pass for a field.
    let voted = candidates.iter().filter_map(|(wrappers, text)| vote(wrappers, text, args));
    let voted = voted.max_by_key(|(votes, _)| *votes).map(|(_, format)| format);

    let has = |header: &Header, role| fields.best(role, &header.names).is_some();
    let headers = candidates.iter().filter_map(|(wrappers, text)| {
        Some((wrappers, Header::find(text, fields, &mut TimeParser::new(args))?))
    });
    let header =
        headers.rev().max_by_key(|(_, header)| (has(header, TIME), fields.client(&header.names).is_some()));
    let header = header.filter(|(_, header)| {
        let is_name = |name: &String| name.len() < 80 && !name.contains(['{', '"', '\0', '\u{fffd}']);
        let is_header =
            header.names.iter().all(is_name) && (header.names.len() > 1 || !first_line.contains(&b' '));
        match voted.as_ref().map(|format| &format.layout) {
            // Without a time field, it is taken for CSV only so that its fields can be listed.
            None => is_header || has(header, TIME),
            Some(Layout::Patterns(_)) => is_header && has(header, TIME),
            Some(_) => false,
        }
    });
    match (header, voted) {
        (Some((wrappers, Header { delimiter, names, line })), _) => {
            let layout = Layout::Csv { delimiter, header_line: line };
            Ok(Format { name: "CSV", wrappers: wrappers.clone(), layout, names })
        }
        (None, Some(format)) if matches!(format.layout, Layout::JsonLines) => {
            // Lines of JSON need not all have the same fields.
            let text = format.wrappers.unwrap(sample.clone());
            let names = text.lines().filter_map(|(_, line)| json_lines::names(line)).flatten().unique();
            Ok(Format { names: names.collect(), ..format })
        }
        (None, Some(format)) => Ok(format),
        (None, None) => bail!("no line can be read; {EXPECTED}"),
    }
}

fn by_pattern(
    pattern: &Pattern,
    candidates: &[(Wrappers, Chunk)],
    args: &Args,
    fields: &Fields,
) -> anyhow::Result<Format> {
    let matchers = [Matcher::new(pattern, fields)];
    let votes = |text| readable_lines(text, &matchers, fields, true, args);
    let best = candidates.iter().max_by_key(|(wrappers, text)| (votes(text), !wrappers.is_doubtful));
    let (wrappers, _) = best.expect("the text as it is");
    Ok(Format::of_patterns("log", wrappers, vec![pattern.clone()]))
}

/// The format that the most lines fit, and how many do.
fn vote(wrappers: &Wrappers, text: &Chunk, args: &Args) -> Option<(usize, Format)> {
    let of_layout = |name, layout, names| Format { name, wrappers: wrappers.clone(), layout, names };
    if let Some(names) = text.lines().find_map(|(_, line)| w3c::names(line)) {
        return Some((OUTRIGHT, of_layout("W3C log", Layout::W3c, names)));
    }
    let json = text.lines().filter(|(_, line)| json_lines::is_object(line)).count();
    let (votes, known) =
        KNOWN.iter().rev().map(|known| (known.votes(text, args), known)).max_by_key(|it| it.0)?;
    match votes.max(json) {
        0 => None,
        most if most == json => Some((json, of_layout("JSON Lines", Layout::JsonLines, Vec::new()))),
        _ => Some((votes, Format::of_patterns(known.format.name, wrappers, known.patterns.clone()))),
    }
}

struct Known {
    format: &'static TextFormat,
    patterns: Vec<Pattern>,
    matchers: Vec<Matcher>,
}

impl Known {
    fn new(format: &'static TextFormat) -> Self {
        let parse = |text: &&str| text.parse().expect("the known patterns are valid");
        let patterns: Vec<_> = format.patterns.iter().map(parse).collect();
        let matchers = patterns.iter().map(|pattern| Matcher::new(pattern, &USUAL_FIELDS)).collect();
        Self { format, patterns, matchers }
    }

    fn votes(&self, text: &Chunk, args: &Args) -> usize {
        match readable_lines(text, &self.matchers, &USUAL_FIELDS, self.format.has_host_names, args) {
            1.. if self.format.outranks_others => OUTRIGHT,
            lines => lines,
        }
    }
}

/// How many lines fit, with a time and a client where the pattern has them.
fn readable_lines(
    text: &Chunk,
    matchers: &[Matcher],
    fields: &Fields,
    has_names: bool,
    args: &Args,
) -> usize {
    let (mut row, mut parsers) = (fields.row(), [TimeParser::default(), TimeParser::new(args)]);
    let is_readable = |(_, line): &(u64, &[u8])| {
        row.clear();
        let fits = matchers.iter().any(|matcher| matcher.split(line, &mut row));
        let is_time = |time| parsers.iter_mut().any(|parser| parser.is_time(time));
        let client = row.get(PEER).or(row.get(FORWARDED));
        fits && row.get(TIME).is_some_and(is_time) && (has_names || client.is_none_or(request::is_addresses))
    };
    text.lines().filter(is_readable).count()
}
