//! A file's format, and how it splits lines into fields.

use anyhow::ensure;
use itertools::Itertools;

use super::fields::{Fields, Row, TIME, Uses, plain};
use super::log_format::Pattern;
use super::pattern::Matcher;
use super::problem::Problem;
use super::source::Chunk;
use super::wrapper::Wrappers;
use super::{json_lines, table, w3c};

/// How many cells of a row are looked for in the header, which bounds the time that a very wide file takes.
const SEARCHED_COLUMNS: usize = 16;
const MISFIT: Problem = Problem::Unreadable("it does not fit the format");

pub struct Format {
    pub name: &'static str,
    pub wrappers: Wrappers,
    pub layout: Layout,
    /// The fields of the first lines.
    pub names: Vec<String>,
}

pub enum Layout {
    Patterns(Vec<Pattern>),
    W3c,
    JsonLines,
    Csv { delimiter: u8, header_line: u64 },
}

impl Format {
    pub fn of_patterns(name: &'static str, wrappers: &Wrappers, patterns: Vec<Pattern>) -> Self {
        let names = patterns.iter().flat_map(Pattern::names).unique().map(str::to_owned).collect();
        Self { name, wrappers: wrappers.clone(), layout: Layout::Patterns(patterns), names }
    }

    /// Fills `row` from each line in turn, and passes it on with the line's number.
    ///
    /// `names` are the columns where the chunk starts.
    pub fn split(
        &self,
        chunk: Chunk,
        names: &[String],
        fields: &Fields,
        row: &mut Row,
        mut take: impl FnMut(u64, Result<&Row, Problem>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let chunk = self.wrappers.unwrap(chunk);
        match &self.layout {
            Layout::Patterns(patterns) => {
                let matchers = patterns.iter().map(|pattern| Matcher::new(pattern, fields)).collect_vec();
                chunk.lines().try_for_each(|(number, line)| {
                    row.clear();
                    let fits = matchers.iter().any(|matcher| matcher.split(line, row));
                    take(number, if fits { Ok(row) } else { Err(MISFIT) })
                })
            }
            Layout::W3c => {
                let (mut names, mut matcher) = (names.to_vec(), None);
                chunk.lines().try_for_each(|(number, line)| {
                    if line.starts_with(b"#") {
                        w3c::names(line).into_iter().for_each(|new| (names, matcher) = (new, None));
                        return Ok(());
                    }
                    row.clear();
                    let columns =
                        matcher.get_or_insert_with(|| Matcher::new(&w3c::pattern(&names, line), fields));
                    let fits = columns.split(line, row);
                    take(number, if fits { Ok(row) } else { Err(MISFIT) })
                })
            }
            Layout::JsonLines => {
                let mut json = json_lines::Field::default();
                chunk.lines().try_for_each(|(number, line)| {
                    row.clear();
                    take(number, json.split(line, fields, row).map(|()| &*row))
                })
            }
            &Layout::Csv { delimiter, header_line } => {
                let columns = names.iter().map(|name| fields.uses(name)).collect_vec();
                let time_column = fields.best(TIME, names);
                let plain_names = names.iter().map(|name| plain(name)).collect_vec();
                table::for_each_row(&chunk, delimiter, |number, cells| {
                    if number <= header_line {
                        return Ok(());
                    }
                    // Files that were joined keep their headers.
                    if let Some(header) =
                        cells.as_ref().ok().and_then(|cells| header_in(cells, time_column, &plain_names))
                    {
                        let is_same = header == plain_names;
                        ensure!(
                            is_same,
                            "line {number}: this header has other columns; give each file by itself"
                        );
                        return Ok(());
                    }
                    take(number, cells.and_then(|cells| fill(row, &columns, cells)).map(|()| &*row))
                })
            }
        }
    }
}

/// The plain names in a row that has no time, but has the time column's name and one more of `names`.
#[inline]
fn header_in(cells: &[&[u8]], time_column: Option<usize>, names: &[String]) -> Option<Vec<String>> {
    if cells.get(time_column?).is_some_and(|time| time.iter().any(u8::is_ascii_digit)) {
        return None;
    }
    let own = cells.iter().map(|cell| plain(&String::from_utf8_lossy(cell))).collect_vec();
    let time = &names[time_column?];
    let has_more = || {
        own.iter().take(SEARCHED_COLUMNS).any(|name| !name.is_empty() && name != time && names.contains(name))
    };
    (own == names || (own.contains(time) && has_more())).then_some(own)
}

fn fill(row: &mut Row, columns: &[Uses], cells: &[&[u8]]) -> Result<(), Problem> {
    if cells.iter().skip(columns.len()).any(|extra| !extra.trim_ascii().is_empty()) {
        return Err(Problem::Unreadable("it has more fields than the header"));
    }
    row.clear();
    columns.iter().zip(cells).for_each(|(uses, cell)| row.set(uses, cell));
    Ok(())
}
