//! Reads one file, on every core, and accounts for each of its lines.

use std::sync::Arc;

use anyhow::bail;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;

use super::detect::detect;
use super::fields::{self, COST, DATE, Fields, HOST, LOGGER, Role, Row, TIME};
use super::format::{Format, Layout};
use super::known::OTHER_LOGGERS;
use super::number::parse_cost;
use super::problem::Problem;
use super::source::{Chunk, Source};
use super::time::TimeParser;
use super::{clues, request, w3c};
use crate::replay::Args;
use crate::replay::collect::{Batch, Collector};
use crate::replay::traffic::Origin;
use crate::rules::{Client, Request, Rules};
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
    /// Why the requests may not be keyed by their clients.
    #[serde(skip)]
    pub doubt: Option<String>,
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
    /// In a field of its own, or in a whole URL.
    #[serde(skip)]
    pub has_host: bool,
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
        self.has_host |= other.has_host;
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
    /// Whether any line had a field for `role`.
    pub fn has(&self, role: Role) -> bool {
        self.lines.has_field.get(role) == Some(&true) || (role == HOST && self.lines.has_host)
    }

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
        let format = detect(&sample, self.args, self.fields)?;
        source.honours_quotes = matches!(format.layout, Layout::Csv { .. });
        let field = |place: Option<usize>| place.map(|place| format.names[place].clone());
        let mut summary = FileSummary {
            name,
            format: Some(format.name),
            time_field: field(self.fields.best(TIME, &format.names)),
            key_field: field(self.fields.client(&format.names)),
            cost_field: field(self.fields.best(COST, &format.names)),
            field_names: format.names.clone(),
            ..FileSummary::default()
        };
        let parser = ChunkParser {
            reader: self,
            format: &format,
            file,
            has_keys: summary.key_field.is_some() || self.args.key.is_some(),
            has_costs: summary.cost_field.is_some() || self.args.cost_field().is_some(),
        };
        let mut names: Arc<[String]> = format.names.as_slice().into();
        let mut with_names = |chunk: Chunk| {
            let changed = matches!(format.layout, Layout::W3c)
                .then(|| w3c::last_names(&chunk.text, &format.wrappers))
                .flatten();
            let after = changed.map_or_else(|| names.clone(), Arc::from);
            (chunk, std::mem::replace(&mut names, after))
        };
        let first = parser.parse(with_names(sample.clone()), &mut self.collector.batch())?;
        // A JSON field may be missing from the first lines and yet come later.
        if first.requests == 0 || !matches!(format.layout, Layout::JsonLines) {
            self.require_fields(&summary)?;
        }
        if let (0, [Skipped { line, reason }, ..]) = (first.requests, first.first_skipped.as_slice()) {
            bail!("no line of this {} can be read; line {line}: {reason}", format.name);
        }
        if self.args.time.is_none() {
            clues::check_time(summary.time_field.as_deref(), first.span)?;
        }
        if self.args.key.is_none() && clues::needs_clients(self.rules) {
            summary.doubt = clues::check_key(&format, &sample, self.fields)?;
        }
        let rest = std::iter::from_fn(|| source.next_chunk().transpose())
            .map(|chunk| chunk.map(&mut with_names))
            .par_bridge()
            .map_init(|| self.collector.batch(), |batch, chunk| parser.parse(chunk?, batch))
            .try_reduce(Lines::default, |one, other| Ok(one.merge(other)))?;
        summary.lines = first.merge(rest);
        Ok(summary)
    }

    fn require_fields(&self, summary: &FileSummary) -> anyhow::Result<()> {
        for (role, name) in fields::chosen(self.args) {
            if self.fields.best(role, &summary.field_names).is_none() {
                bail!(summary.lacks(&format!("field {name:?}")));
            }
        }
        if summary.time_field.is_none() {
            // A shorter number may be a column's name, such as a year.
            let is_value =
                |name: &String| name.len() >= 8 && TimeParser::new(self.args).is_time(name.as_bytes());
            if summary.field_names.iter().any(is_value) {
                bail!(
                    "its first row holds values, where the header should be; grep drops a header, and sort moves it"
                );
            }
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
    /// The chunk comes with the columns that hold where it starts.
    fn parse(&self, (chunk, names): (Chunk, Arc<[String]>), batch: &mut Batch<'_>) -> anyhow::Result<Lines> {
        let (mut lines, mut times, mut row) =
            (Lines::default(), TimeParser::new(self.reader.args), self.reader.fields.row());
        self.format.split(chunk, &names, self.reader.fields, &mut row, |line, row| {
            let Ok(short_line) = line.try_into() else { bail!("it has more than {} lines", u32::MAX) };
            let origin = Origin { file: self.file, line: short_line };
            match row.and_then(|row| self.add(row, origin, &mut times, batch, &mut lines)) {
                Ok(()) => {}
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
        lines: &mut Lines,
    ) -> Result<(), Problem> {
        let Reader { rules, fields, .. } = self.reader;
        let is_other = |logger: &[u8]| OTHER_LOGGERS.iter().any(|other| logger.starts_with(other.as_bytes()));
        if row.get(LOGGER).is_some_and(is_other) {
            return Err(Problem::Unreadable("it is a message about a request, not the access log's entry"));
        }
        let time = row.get(TIME).ok_or(Problem::Unreadable("it has no time"))?;
        let time = times.parse_with_date(time, row.get(DATE))?;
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
        let add = |request: &Request<'_>| {
            lines.has_host |= !request.host.is_empty();
            rules.matches(request).as_deref().map(|hits| batch.add(time, cost, origin, client, hits)).is_ok()
        };
        if !request::with_request(row, client, fields, add) {
            return Err(Problem::Unreadable("it repeats something that a rule is keyed by"));
        }
        lines.requests += 1;
        lines.cover((time, time));
        Ok(())
    }
}
