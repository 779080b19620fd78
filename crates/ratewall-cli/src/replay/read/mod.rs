//! Reads logs into [`Traffic`]: bytes to chunks, chunks to fields, fields to requests.

mod clues;
mod detect;
mod fields;
mod file;
mod format;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod json_lines;
mod known;
mod log_format;
mod number;
mod pattern;
mod problem;
mod request;
mod source;
mod table;
mod time;
mod w3c;
mod warnings;
mod wrapper;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use indicatif::ProgressBar;
use itertools::Itertools;
use rayon::prelude::*;

use super::args::Args;
use super::collect::Collector;
use super::memory::Budget;
use super::traffic::Traffic;
use crate::rules::Rules;
use crate::simulate::Micros;
use detect::{EXPECTED, detect};
use fields::{Fields, Role, TIME};
pub use file::FileSummary;
use file::Reader;
pub use log_format::Pattern;
use source::Source;

/// The first line that `--decisions` writes, by which such a file is told from a log.
pub const DECISIONS_HEADER: &str = "time,key,cost,allowed,remaining,retry_after_ms";

pub struct Log {
    pub traffic: Traffic,
    /// Earliest first.
    pub files: Vec<FileSummary>,
    pub start: Micros,
    pub end: Micros,
    /// Ways in which the figures may not mean what they seem to.
    pub warnings: Vec<String>,
}

pub fn read(args: &Args, rules: &Rules, progress: &ProgressBar) -> anyhow::Result<Log> {
    let (fields, collector) = (Fields::new(args, rules), Collector::new(rules, Budget::new(args)));
    let reader = Reader { args, rules, fields: &fields, collector: &collector };
    let read_file = |(number, path): (usize, &PathBuf)| {
        let source = Source::open(path, progress).map_err(anyhow::Error::from);
        source
            .and_then(|source| reader.read(number as u32, name_of(path), source))
            .with_context(|| name_of(path))
    };
    let files: Vec<_> = args.files.par_iter().enumerate().map(read_file).collect();
    let files: Vec<_> = files.into_iter().try_collect()?;

    // Ties in time go by file, in an order that does not depend on how the files were given.
    let (numbers, files): (Vec<_>, Vec<_>) =
        files.into_iter().enumerate().sorted_by_key(|(_, file)| file.lines.span).unzip();
    let spans = files.iter().filter_map(|file| file.lines.span);
    let Some((start, end)) = spans.flat_map(<[_; 2]>::from).minmax().into_option() else {
        bail!("{}: no requests; {EXPECTED}", files[0].name);
    };
    let has = |role: Role| files.iter().any(|file| file.has(role));
    if let (Some((_, name)), Some(file)) = (fields::chosen(args).find(|&(role, _)| !has(role)), files.last())
    {
        bail!("{}: {}", file.name, file.lacks(&format!("value for the field {name:?}")));
    }

    let traffic = collector.finish(&numbers);
    let warnings = warnings::about_keys(&files)
        .into_iter()
        .chain(warnings::about_rules(rules, &fields, has))
        .chain(warnings::about_unit(start, end).filter(|_| args.time_unit.is_none()))
        .chain(warnings::about_rounding(&traffic, rules))
        .collect();
    Ok(Log { traffic, files, start, end, warnings })
}

/// Whether `path` is a file of requests, other than an earlier run's decisions.
pub fn is_log(path: &Path, args: &Args, rules: &Rules) -> bool {
    if path == "-" || !path.is_file() {
        return false;
    }
    let source = Source::open(path, &ProgressBar::hidden()).ok();
    let Some(sample) = source.and_then(|mut source| source.next_chunk().ok()?) else { return false };
    let is_report = [DECISIONS_HEADER, "<"].iter().any(|start| sample.text.starts_with(start.as_bytes()));
    let fields = Fields::new(args, rules);
    !is_report
        && detect(&sample, args, &fields).is_ok_and(|format| fields.best(TIME, &format.names).is_some())
}

fn name_of(path: &Path) -> String {
    if path == "-" {
        "standard input".into()
    } else {
        crate::printable::printable(path.as_os_str().as_encoded_bytes())
    }
}
