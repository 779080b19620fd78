//! The report for a terminal.

use std::io::{self, Write};

use indicatif::DecimalBytes;
use itertools::Itertools;

use super::{LimitReport, Report, RuleReport};
use crate::replay::label::{count, counted, printable};
use crate::replay::read::FileSummary;

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MAX_KEY_LETTERS: usize = 80;
/// Beyond this many, files are summed up, and their skipped lines are only counted.
const MAX_FILES: usize = 10;

/// What standard error gets, so that it is seen whatever becomes of the report.
pub fn write_warnings(out: &mut dyn Write, report: &Report<'_>) -> io::Result<()> {
    let mut with_skips = report.files.iter().filter(|file| file.lines.skipped > 0);
    for file in with_skips.by_ref().take(MAX_FILES) {
        writeln!(out, "warning: {}: skipped {}", file.name, counted(file.lines.skipped, "line"))?;
        for skipped in &file.lines.first_skipped {
            writeln!(out, "  line {}: {}", skipped.line, skipped.reason)?;
        }
    }
    if let more @ 1.. = with_skips.count() {
        writeln!(out, "warning: skipped lines in {}; --json lists them", counted(more as u64, "more file"))?;
    }
    report.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {warning}"))
}

pub fn write_text(out: &mut dyn Write, report: &Report<'_>) -> io::Result<()> {
    let Report { requests, keys, skipped, start, end, .. } = report;
    let skipped =
        if *skipped > 0 { format!("; {} skipped", counted(*skipped, "line")) } else { String::new() };
    writeln!(
        out,
        "{} from {}, {start} to {end}{skipped}",
        counted(*requests, "request"),
        counted(*keys, "client")
    )?;
    for file in report.files.iter().take(MAX_FILES) {
        writeln!(out, "  {}: {}", file.name, describe(file))?;
    }
    if report.files.len() > MAX_FILES {
        writeln!(out, "  and {}", counted((report.files.len() - MAX_FILES) as u64, "more file"))?;
    }
    if report.rules.len() > 1 {
        writeln!(
            out,
            "All rules together: {} allowed, {} denied",
            count(report.allowed),
            share(report.denied, *requests)
        )?;
    }
    for (place, rule) in report.rules.iter().enumerate() {
        let shadow = if rule.shadow { " (shadow: denies nothing)" } else { "" };
        writeln!(out, "\nRule {}: {}{shadow}", printable(rule.name.as_bytes()), rule.policy)?;
        if rule.keys == 0 {
            writeln!(out, "  matched no request")?;
            continue;
        }
        write_totals(out, rule)?;
        write_chart(out, report, rule)?;
        write_most_denied(out, rule)?;
        rule.limits.iter().try_for_each(|limit| write_suggestions(out, limit))?;
        write_comparison(out, report, place)?;
    }
    Ok(())
}

fn describe(file: &FileSummary) -> String {
    let Some(format) = file.format else { return "empty".into() };
    let field = |name: &Option<String>| name.as_ref().map(|name| printable(name.as_bytes()));
    let time = field(&file.time_field).map(|name| format!("time = {name}"));
    let key = field(&file.key_field)
        .map_or("no key field, so one key for all (see --key)".into(), |name| format!("key = {name}"));
    let cost = field(&file.cost_field).map(|name| format!("cost = {name}"));
    [Some(format.into()), time, Some(key), cost].into_iter().flatten().join(", ")
}

fn write_totals(out: &mut dyn Write, rule: &RuleReport) -> io::Result<()> {
    let matched = rule.allowed + rule.denied + rule.denied_by_other_rules;
    writeln!(out, "  allowed           {}", share(rule.allowed, matched))?;
    writeln!(out, "  denied            {}", share(rule.denied, matched))?;
    if rule.denied_by_other_rules > 0 {
        writeln!(out, "  denied by others  {}", share(rule.denied_by_other_rules, matched))?;
    }
    writeln!(out, "  clients affected  {} of {}", share(rule.keys_denied, rule.keys), count(rule.keys))?;
    for limit in &rule.limits {
        let kind = if limit.is_override { "an override" } else { "a limit" };
        write!(
            out,
            "  worst window      {} in {} against {kind} of {}",
            count(limit.worst),
            limit.window,
            count(limit.count)
        )?;
        match (&limit.worst_key, &limit.worst_end) {
            (Some(key), Some(end)) => writeln!(out, ", ending {end}: {}", key_text(key))?,
            _ => writeln!(out)?,
        }
    }
    Ok(())
}

fn write_chart(out: &mut dyn Write, report: &Report<'_>, rule: &RuleReport) -> io::Result<()> {
    writeln!(out, "\n  Requests in each {} from {}", report.timeline.step, report.timeline.start)?;
    for (name, counts) in [("allowed", &rule.allowed_over_time), ("denied", &rule.denied_over_time)] {
        let most = counts.iter().copied().max().unwrap_or(0);
        let bars: String =
            counts.iter().map(|count| BARS[(count * 8).div_ceil(most.max(1)) as usize]).collect();
        writeln!(out, "  {name:7} │{bars}│ peak {}", count(most))?;
    }
    Ok(())
}

fn write_most_denied(out: &mut dyn Write, rule: &RuleReport) -> io::Result<()> {
    if rule.most_denied.is_empty() {
        return Ok(());
    }
    let rows = rule
        .most_denied
        .iter()
        .map(|client| vec![count(client.denied), count(client.requests), key_text(&client.key)]);
    // The key comes last, so that letters of any width leave the columns straight.
    write_table(out, ["denied", "requests", "most-denied clients"].map(String::from).into(), rows, 2)
}

fn write_suggestions(out: &mut dyn Write, limit: &LimitReport) -> io::Result<()> {
    if limit.suggestions.is_empty() {
        return Ok(());
    }
    let rows = limit.suggestions.iter().map(|suggestion| {
        vec![
            format!("{}%", suggestion.untouched_percent),
            count(suggestion.keys_denied as u64),
            suggestion.limit.clone(),
        ]
    });
    write_table(out, ["clients untouched", "affected", "smallest limit"].map(String::from).into(), rows, 2)
}

fn write_comparison(out: &mut dyn Write, report: &Report<'_>, place: usize) -> io::Result<()> {
    if report.algorithms.is_empty() {
        return Ok(());
    }
    let windows = report.rules[place].limits.iter().filter(|limit| !limit.is_override);
    let mut header = ["algorithm", "allowed", "denied", "clients affected"].map(String::from).to_vec();
    header.extend(windows.map(|limit| format!("most in any {}", limit.window)).chain(["peak state".into()]));
    let rows = report.algorithms.iter().map(|algorithm| {
        let rule = &algorithm.rules[place];
        let figures =
            [rule.allowed, rule.denied, rule.keys_denied].into_iter().chain(rule.worst_window.clone());
        let state = rule.state_bytes.map(|bytes| DecimalBytes(bytes).to_string());
        [algorithm.name.into()].into_iter().chain(figures.map(count)).chain(state).collect()
    });
    write_table(out, header, rows, 0)
}

/// The column `text_column` is set to the left, and the figures to the right.
fn write_table(
    out: &mut dyn Write,
    header: Vec<String>,
    rows: impl Iterator<Item = Vec<String>>,
    text_column: usize,
) -> io::Result<()> {
    let rows = [header].into_iter().chain(rows).collect_vec();
    writeln!(out)?;
    for row in &rows {
        let mut cells = row.iter().enumerate().map(|(column, cell)| {
            let width = rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
            if column == text_column { format!("{cell:width$}") } else { format!("{cell:>width$}") }
        });
        writeln!(out, "  {}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

/// As in `588 (2.9%)`. Rounding never turns a few into none, or most into all.
fn share(part: u64, whole: u64) -> String {
    let percent = match 100.0 * part as f64 / whole as f64 {
        _ if part == 0 || part == whole => return count(part),
        ..0.1 => "under 0.1".into(),
        99.9.. => "over 99.9".into(),
        percent => format!("{percent:.1}"),
    };
    format!("{} ({percent}%)", count(part))
}

fn key_text(key: &str) -> String {
    match key.char_indices().nth(MAX_KEY_LETTERS) {
        Some((end, _)) => format!("{}…", &key[..end]),
        None if key.is_empty() => "(all requests)".into(),
        None => key.into(),
    }
}
