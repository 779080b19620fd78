//! Reads one file, on every core, and accounts for each of its lines.

use anyhow::bail;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;

use super::fields::{COST, Fields, KEY, PEER, Role, Row, TIME};
use super::format::{Format, Kind};
use super::number::parse_cost;
use super::problem::Problem;
use super::request;
use super::source::{Chunk, Source};
use super::time::TimeParser;
use crate::replay::Args;
use crate::replay::traffic::{Batch, Collector, Origin};
use crate::rules::{Client, Rules};
use crate::simulate::Micros;

/// How many skipped lines of a file are named.
const EXAMPLES: usize = 5;
const MAX_LISTED_FIELDS: usize = 60;

/// What was read from one file.
#[derive(Default, Serialize)]
pub struct FileSummary {
    pub name: String,
    /// `None` for an empty file.
    pub format: Option<&'static str>,
    pub time_field: Option<String>,
    pub key_field: Option<String>,
    pub cost_field: Option<String>,
    #[serde(flatten)]
    pub lines: Lines,
    #[serde(skip)]
    pub field_names: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Lines {
    pub requests: u64,
    pub skipped: u64,
    pub first_skipped: Vec<Skipped>,
    /// The earliest time and the latest.
    #[serde(skip)]
    pub span: Option<(Micros, Micros)>,
    /// By role.
    #[serde(skip)]
    pub has_field: Vec<bool>,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Skipped {
    pub line: u64,
    pub reason: &'static str,
}

impl Lines {
    pub fn merge(mut self, other: Self) -> Self {
        self.requests += other.requests;
        self.skipped += other.skipped;
        self.first_skipped =
            self.first_skipped.into_iter().merge(other.first_skipped).take(EXAMPLES).collect();
        other.span.into_iter().for_each(|span| self.cover(span));
        let either = self.has_field.into_iter().zip_longest(other.has_field);
        self.has_field = either.map(|both| both.reduce(|one, other| one | other)).collect();
        self
    }

    fn cover(&mut self, (start, end): (Micros, Micros)) {
        self.span = Some(self.span.map_or((start, end), |span| (span.0.min(start), span.1.max(end))));
    }
}

impl FileSummary {
    /// The message for a field that the file lacks.
    pub fn lacks(&self, what: &str) -> String {
        let mut names =
            self.field_names.iter().filter(|name| !name.is_empty()).map(|name| format!("{name:.80?}"));
        let listed = names.by_ref().take(MAX_LISTED_FIELDS).join(", ");
        let more = if names.next().is_some() { " and more" } else { "" };
        format!("this {} has no {what}; its fields are {listed}{more}", self.format.unwrap_or("file"))
    }
}

/// What the files of one run share.
pub struct Reader<'a> {
    pub args: &'a Args,
    pub rules: &'a Rules,
    pub fields: &'a Fields,
    pub collector: &'a Collector,
}

impl Reader<'_> {
    pub fn read(&self, file: u32, name: String, mut source: Source) -> anyhow::Result<FileSummary> {
        let Some(sample) =
            source.next_chunk()?.filter(|sample| sample.lines().next().is_some() || !source.is_finished)
        else {
            return Ok(FileSummary { name, ..FileSummary::default() });
        };
        let format = Format::detect(&sample, self.fields, &mut self.times())?;
        source.honours_quotes = matches!(format.kind, Kind::Csv { .. });
        let field =
            |role: Role| self.fields.best(role, &format.names).map(|place| format.names[place].clone());
        let mut summary = FileSummary {
            name,
            format: Some(format.kind.name()),
            time_field: field(TIME),
            key_field: field(KEY).or_else(|| field(PEER)),
            cost_field: field(COST),
            lines: Lines::default(),
            field_names: format.names.clone(),
        };
        let parser = ChunkParser {
            reader: self,
            format: &format,
            file,
            has_keys: summary.key_field.is_some() || self.args.key.is_some(),
            has_costs: summary.cost_field.is_some() || self.args.cost.is_some(),
        };
        let first = parser.parse(&sample, &mut self.collector.batch())?;
        // A JSON field may be missing from the first lines and yet come later.
        if first.requests == 0 || format.kind != Kind::JsonLines {
            self.require_fields(&summary)?;
        }
        if let (0, [Skipped { line, reason }, ..]) = (first.requests, first.first_skipped.as_slice()) {
            bail!("no line of this {} can be read; line {line}: {reason}", format.kind.name());
        }
        let rest = std::iter::from_fn(|| source.next_chunk().transpose())
            .par_bridge()
            .map_init(|| self.collector.batch(), |batch, chunk| parser.parse(&chunk?, batch))
            .try_reduce(Lines::default, |one, other| Ok(one.merge(other)))?;
        summary.lines = first.merge(rest);
        Ok(summary)
    }

    fn times(&self) -> TimeParser<'_> {
        TimeParser::new(self.args.time_unit, self.args.time_format.as_deref())
    }

    fn require_fields(&self, summary: &FileSummary) -> anyhow::Result<()> {
        let Args { time, key, cost, .. } = self.args;
        for (flag, role) in [(time, TIME), (key, KEY), (cost, COST)] {
            if let (Some(name), None) = (flag, self.fields.best(role, &summary.field_names)) {
                bail!(summary.lacks(&format!("field {name:?}")));
            }
        }
        if summary.time_field.is_none() {
            bail!("{}; choose one with --time", summary.lacks("field \"time\""));
        }
        Ok(())
    }
}

struct ChunkParser<'a> {
    reader: &'a Reader<'a>,
    format: &'a Format,
    file: u32,
    has_keys: bool,
    has_costs: bool,
}

impl ChunkParser<'_> {
    fn parse(&self, chunk: &Chunk, batch: &mut Batch<'_>) -> anyhow::Result<Lines> {
        let (mut lines, mut times, mut row) =
            (Lines::default(), self.reader.times(), self.reader.fields.row());
        self.format.split(chunk, self.reader.fields, &mut row, |line, row| {
            let Ok(short_line) = line.try_into() else { bail!("it has more than {} lines", u32::MAX) };
            let origin = Origin { file: self.file, line: short_line };
            match row.and_then(|row| self.add(row, origin, &mut times, batch)) {
                Ok(time) => {
                    lines.requests += 1;
                    lines.cover((time, time));
                }
                Err(Problem::Unreadable(reason)) => {
                    lines.skipped += 1;
                    if lines.first_skipped.len() < EXAMPLES {
                        lines.first_skipped.push(Skipped { line, reason });
                    }
                }
                Err(Problem::Ambiguous(why)) => bail!("line {line}: {why}"),
            }
            Ok(())
        })?;
        batch.flush()?;
        Ok(Lines { has_field: row.has_field, ..lines })
    }

    fn add(
        &self,
        row: &Row,
        origin: Origin,
        times: &mut TimeParser<'_>,
        batch: &mut Batch<'_>,
    ) -> Result<Micros, Problem> {
        let Reader { rules, fields, .. } = self.reader;
        let time = times.parse(row.get(TIME).ok_or(Problem::Unreadable("it has no time"))?)?;
        let client = match request::client(row, fields, &rules.clients) {
            Some(client) => client,
            None if self.has_keys => return Err(Problem::Unreadable("it has no key or client address")),
            None => Client::Name(b""),
        };
        let cost = match row.get(COST) {
            Some(text) => parse_cost(text)?,
            None if self.has_costs => return Err(Problem::Unreadable("it has no cost")),
            None => 1,
        };
        request::with_hits(row, client, fields, rules, |hits| batch.add(time, cost, origin, hits))?;
        Ok(time)
    }
}
