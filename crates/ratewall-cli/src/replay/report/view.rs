//! The report in words and tables. The terminal and the page both lay this out, and format no figure.

use indicatif::DecimalBytes;
use itertools::Itertools;
use serde::Serialize;

use super::chart::Chart;
use super::files::{self, Warning};
use super::table::{Cell, Table};
use super::{LimitReport, Report, RuleReport};
use crate::replay::label::{count, counted, percent, share, shortened};
use crate::replay::traffic::Subject;

#[derive(Serialize)]
pub struct View {
    pub headline: String,
    /// How many requests and clients there were, and when.
    pub extent: String,
    pub files: Vec<String>,
    pub warnings: Vec<Warning>,
    /// A row for each rule, if there are several.
    pub overview: Option<Table>,
    pub cards: Vec<Card>,
}

/// What one rule did.
#[derive(Serialize)]
pub struct Card {
    pub name: String,
    pub policy: String,
    /// What the rule counts, by what, and on which requests.
    pub scope: String,
    /// `None` if it matched no request.
    pub body: Option<Body>,
}

#[derive(Serialize)]
pub struct Body {
    pub figures: Vec<Figure>,
    pub worst_windows: Vec<Cell>,
    pub chart: Chart,
    pub tables: Vec<Table>,
}

#[derive(Serialize)]
pub struct Figure {
    pub name: String,
    pub value: String,
    /// As in `(8.8%) of 1,656`.
    pub note: String,
}

impl View {
    pub fn new(report: &Report<'_>) -> Self {
        let Report { requests, keys, skipped, start, end, rules, .. } = report;
        let mut extent =
            format!("{} from {}, {start} to {end}", counted(*requests, "request"), counted(*keys, "client"));
        if *skipped > 0 {
            extent += &format!("; {} skipped", counted(*skipped, "line"));
        }
        let unit = files::cost_name(report.files);
        Self {
            headline: headline(report),
            extent,
            files: files::describe(report.files),
            warnings: files::warnings(report),
            overview: (rules.len() > 1).then(|| overview(rules)),
            cards: (0..rules.len()).map(|place| card(report, place, unit.as_deref())).collect(),
        }
    }
}

fn headline(report: &Report<'_>) -> String {
    let of_all = |denied| format!("{} of {}", count(denied), counted(report.requests, "request"));
    let enforced = format!("{} would have been denied", of_all(report.denied));
    let shadows = report.rules.iter().filter(|rule| rule.shadow);
    let Some(most) = shadows.clone().max_by_key(|rule| rule.denied) else { return enforced };
    let which = match shadows.count() {
        1 => format!("shadow rule {:?}", most.name),
        _ => format!("the strictest shadow rule, {:?},", most.name),
    };
    if report.rules.iter().all(|rule| rule.shadow) {
        format!("If enforced, {which} would deny {}", of_all(most.denied))
    } else {
        format!("{enforced}; if enforced, {which} would deny {}", count(most.denied))
    }
}

impl RuleReport {
    fn matched(&self) -> u64 {
        self.allowed + self.denied + self.denied_by_other_rules
    }

    fn subjects(&self) -> &'static str {
        if self.subject == Subject::Key { "keys" } else { "clients" }
    }

    fn own_limits(&self) -> impl Iterator<Item = &LimitReport> {
        self.limits.iter().filter(|limit| !limit.is_override)
    }
}

fn overview(rules: &[RuleReport]) -> Table {
    let row = |rule: &RuleReport| {
        vec![
            Cell::text(if rule.shadow { format!("{} (shadow)", rule.name) } else { rule.name.clone() }),
            Cell::text(rule.policy.clone()),
            Cell::figure(count(rule.matched())),
            Cell::figure(share(rule.denied, rule.matched())),
            Cell::figure(format!("{} of {} {}", count(rule.keys_denied), count(rule.keys), rule.subjects())),
        ]
    };
    Table::new("Rules", ["rule", "policy", "matched", "denied", "affected"], rules.iter().map(row))
}

fn card(report: &Report<'_>, place: usize, unit: Option<&str>) -> Card {
    let rule = &report.rules[place];
    let per = match rule.key.as_slice() {
        [] => "from all clients together".into(),
        // With --key, a rule's `ip` stands for another field.
        parts => format!(
            "per {}",
            parts.iter().map(|part| if part == "ip" { "client" } else { part }).join(" and ")
        ),
    };
    let tables = || [most_denied(rule), suggestions(rule), comparison(report, place, unit)];
    Card {
        name: rule.name.clone(),
        policy: if rule.shadow {
            format!("{} (shadow: denies nothing)", rule.policy)
        } else {
            rule.policy.clone()
        },
        scope: format!("counts {} {per}, on {}", unit.unwrap_or("requests"), rule.matches),
        body: (rule.matched() > 0).then(|| Body {
            figures: figures(rule),
            worst_windows: rule.limits.iter().map(|limit| worst_window(limit, unit)).collect(),
            chart: Chart::new(report.steps, rule),
            tables: tables().into_iter().filter(|table| !table.rows.is_empty()).collect(),
        }),
    }
}

fn figures(rule: &RuleReport) -> Vec<Figure> {
    let figure = |name: &str, part, whole| {
        let note = percent(part, whole).map(|percent| format!("({percent})"));
        let note = note.into_iter().chain([format!("of {}", count(whole))]).join(" ");
        Figure { name: name.into(), value: count(part), note }
    };
    let mut figures =
        vec![figure("allowed", rule.allowed, rule.matched()), figure("denied", rule.denied, rule.matched())];
    if rule.denied_by_other_rules > 0 {
        figures.push(figure("denied by others", rule.denied_by_other_rules, rule.matched()));
    }
    figures.push(figure(&format!("{} affected", rule.subjects()), rule.keys_denied, rule.keys));
    figures
}

fn worst_window(limit: &LimitReport, unit: Option<&str>) -> Cell {
    let worst = [&*count(limit.worst)].into_iter().chain(unit).join(" ");
    let kind = if limit.is_override { "an override" } else { "a limit" };
    let one = if limit.window.starts_with(char::is_alphabetic) { "one " } else { "" };
    let mut text = format!("{worst} in {one}{} against {kind} of {}", limit.window, count(limit.count));
    if let (Some(key), Some(end)) = (&limit.worst_key, &limit.worst_end) {
        text += &format!(", ending {end}: {}", shortened([key.as_str()])[0]);
    }
    Cell::text(text).with_verdict(limit.worst <= limit.count)
}

fn most_denied(rule: &RuleReport) -> Table {
    let keys = shortened(rule.most_denied.iter().map(|client| client.key.as_str()));
    let rows = rule.most_denied.iter().zip(keys).map(|(client, key)| {
        let bar = client.denied as f64 / rule.most_denied[0].denied as f64;
        vec![
            Cell::key(key),
            Cell::figure(count(client.denied)).with_bar(bar),
            Cell::figure(count(client.requests)),
        ]
    });
    Table::new("Who was denied", [&*format!("most-denied {}", rule.subjects()), "denied", "requests"], rows)
}

fn suggestions(rule: &RuleReport) -> Table {
    let rows = rule.limits[0].suggestions.iter().map(|suggestion| {
        let mut affected = count(suggestion.keys_denied as u64);
        if suggestion.keys_denied_by_overrides > 0 {
            affected += &format!(" ({} by overrides)", count(suggestion.keys_denied_by_overrides as u64));
        }
        let untouched = Cell::figure(format!("{}%", suggestion.untouched_percent));
        vec![Cell::key(suggestion.policy.clone()), untouched, Cell::figure(affected)]
    });
    let untouched = format!("{} untouched", rule.subjects());
    Table::new("What the limit could be", ["smallest limit", &untouched, "affected"], rows)
}

fn comparison(report: &Report<'_>, place: usize, unit: Option<&str>) -> Table {
    // Two limits on one window become one under a single algorithm.
    let rule = report.algorithms.first().map_or(&report.rules[place], |algorithm| &algorithm.rules[place]);
    let most = ["most"].into_iter().chain(unit).join(" ");
    let columns =
        ["algorithm".into(), "allowed".into(), "denied".into(), format!("{} affected", rule.subjects())]
            .into_iter()
            .chain(rule.own_limits().map(|limit| format!("{most} in any {}", limit.window)))
            .chain(["peak state".into()]);
    let rows = report.algorithms.iter().map(|algorithm| {
        let rule = &algorithm.rules[place];
        let worst =
            |limit: &LimitReport| Cell::figure(count(limit.worst)).with_verdict(limit.worst <= limit.count);
        [Cell::text(algorithm.name.into())]
            .into_iter()
            .chain([rule.allowed, rule.denied, rule.keys_denied].map(count).map(Cell::figure))
            .chain(rule.own_limits().map(worst))
            .chain([Cell::figure(DecimalBytes(rule.state_bytes.unwrap_or(0)).to_string())])
            .collect()
    });
    Table::new("The five algorithms", columns, rows)
}
