//! Tells a file's format from its first lines, and splits lines into fields.

use anyhow::bail;
use itertools::Itertools;

use super::fields::{Fields, Row, TIME, Uses};
use super::problem::Problem;
use super::source::Chunk;
use super::table::{Header, Rows, unquoted};
use super::time::TimeParser;
use super::{access_log, json_lines};

/// How many lines have a say in the format.
const VOTING_LINES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Combined,
    Alb,
    JsonLines,
    Csv { delimiter: u8, header_line: u64 },
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Combined => "access log",
            Self::Alb => "AWS ALB log",
            Self::JsonLines => "JSON Lines",
            Self::Csv { .. } => "CSV",
        }
    }
}

pub struct Format {
    pub kind: Kind,
    /// The fields: in order for all but JSON, where they are those of the first lines.
    pub names: Vec<String>,
    /// What each field is used for, as far as the last that is used.
    columns: Vec<Uses>,
}

impl Format {
    fn new(kind: Kind, names: Vec<String>, fields: &Fields) -> Self {
        let mut columns: Vec<_> = names.iter().map(|name| fields.uses(name)).collect();
        // The combined format's first field is optional, and so always looked at.
        columns.truncate(columns.iter().rposition(|uses| !uses.is_empty()).unwrap_or(0) + 1);
        Self { kind, names, columns }
    }

    pub fn detect(sample: &Chunk, fields: &Fields, times: &mut TimeParser<'_>) -> anyhow::Result<Self> {
        let lines = || sample.lines().map(|(_, line)| line);
        let votes = |fits: fn(&[u8]) -> bool| lines().take(VOTING_LINES).filter(|line| fits(line)).count();
        let json = votes(|line| json_lines::names(line).is_some());
        let (combined, alb) = (votes(access_log::is_combined), votes(access_log::is_alb));
        let most = json.max(combined).max(alb);
        let listed = |names: &str| names.split_whitespace().map(str::to_owned).collect();
        let first_line = lines().next().unwrap_or_default();

        let header = Header::find(sample, fields, times).filter(|header| {
            // Without a time field, it is taken for CSV only so that its fields can be listed.
            let is_name = |name: &String| name.len() < 80 && !name.contains(['{', '"', '\0', '\u{fffd}']);
            let is_header =
                header.names.iter().all(is_name) && (header.names.len() > 1 || !first_line.contains(&b' '));
            let has_time = fields.best(TIME, &header.names).is_some();
            if has_time { json == 0 && (most == 0 || is_header) } else { most == 0 && is_header }
        });
        let (kind, names) = match header {
            _ if matches!(first_line, [b'[' | b'{'] | [b'[', b'{', ..]) => {
                bail!(
                    "expected JSON Lines, with one whole object on each line; jq -c '.[]' makes that of an array"
                )
            }
            Some(Header { delimiter, names, line }) => (Kind::Csv { delimiter, header_line: line }, names),
            None if most == 0 => bail!(
                "no line can be read; expected a common or combined access log, an AWS ALB log, JSON Lines, \
                 or CSV with a header row, as plain text or gzip"
            ),
            None if most == json => {
                (Kind::JsonLines, lines().filter_map(json_lines::names).flatten().unique().collect())
            }
            None if most == alb => (Kind::Alb, listed(access_log::ALB_FIELDS)),
            None => (Kind::Combined, listed(access_log::COMBINED_FIELDS)),
        };
        Ok(Self::new(kind, names, fields))
    }

    /// Fills `row` from each line in turn, and passes it on with the line's number.
    pub fn split(
        &self,
        chunk: &Chunk,
        fields: &Fields,
        row: &mut Row,
        mut take: impl FnMut(u64, Result<&Row, Problem>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if let Kind::Csv { delimiter, header_line } = self.kind {
            let mut rows = Rows::new(chunk, delimiter);
            while let Some((number, cells)) = rows.next() {
                if number > header_line {
                    take(number, cells.and_then(|cells| self.fill(row, cells)).map(|()| &*row))?;
                }
            }
            return Ok(());
        }
        let mut json = json_lines::Field::default();
        chunk.lines().try_for_each(|(number, line)| {
            row.clear();
            let split = match self.kind {
                Kind::Combined => access_log::split_combined(line, &self.columns, row),
                Kind::Alb => access_log::split_alb(line, &self.columns, row),
                _ => json.split(line, fields, row),
            };
            take(number, split.map(|()| &*row))
        })
    }

    fn fill(&self, row: &mut Row, cells: &csv::ByteRecord) -> Result<(), Problem> {
        if (self.names.len()..cells.len()).any(|extra| !cells[extra].trim_ascii().is_empty()) {
            return Err(Problem::Unreadable("it has more fields than the header"));
        }
        row.clear();
        self.columns.iter().zip(cells).for_each(|(uses, cell)| row.set(uses, unquoted(cell)));
        Ok(())
    }
}
