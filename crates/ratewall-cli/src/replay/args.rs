//! The command line of `ratewall replay`.

use std::path::PathBuf;

use super::read::Pattern;
use crate::rules::RulesArgs;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ratewall replay /var/log/nginx/access.log* --limit 100/min --suggest
  ratewall replay access.log --rules rules.toml --compare --html report.html
  ratewall replay calls.csv --limit 400000/min --key customer --cost tokens
  docker compose logs nginx | ratewall replay --limit 10/s --pattern '$msec $remote_addr $request_uri'")]
pub struct Args {
    /// Access logs, JSON Lines or CSV, plain or gzip, in any order; - is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub rules: RulesArgs,

    /// The field that says who asked, such as user, x-api-key or forwarded_for [default: key, or the client's address]
    #[arg(long, value_name = "FIELD", help_heading = "Fields")]
    pub key: Option<String>,
    /// The field that says when [default: time, timestamp, ts or the like]
    #[arg(long, value_name = "FIELD", help_heading = "Fields")]
    pub time: Option<String>,
    /// The field that says how much each request costs, such as bytes, or 1 to count requests [default: cost, or 1 each]
    #[arg(long, value_name = "FIELD", help_heading = "Fields")]
    pub cost: Option<Cost>,
    /// The field that has the method, for rules that match by it
    #[arg(long, value_name = "FIELD", help_heading = "Fields")]
    pub method: Option<String>,
    /// The field that has the path, or the whole URL
    #[arg(long, value_name = "FIELD", help_heading = "Fields")]
    pub path: Option<String>,
    /// The field that has the host
    #[arg(long, value_name = "FIELD", help_heading = "Fields")]
    pub host: Option<String>,
    /// How a line of text is laid out, as for nginx's log_format: '$remote_addr [$time_local] "$request"'
    #[arg(long, value_name = "FORMAT", help_heading = "Fields")]
    pub pattern: Option<Pattern>,
    /// The unit of times that are bare numbers [default: by their size]
    #[arg(long, value_name = "UNIT", help_heading = "Fields", ignore_case = true)]
    pub time_unit: Option<TimeUnit>,
    /// How times are written, as for strptime: "%d/%m/%Y %H:%M:%S"
    #[arg(long, value_name = "FORMAT", help_heading = "Fields", conflicts_with = "time_unit")]
    pub time_format: Option<String>,

    /// Run all five algorithms side by side
    #[arg(long, help_heading = "Report")]
    pub compare: bool,
    /// Find the smallest limits that would have left 99%, 99.9% and all of the clients untouched
    #[arg(long, help_heading = "Report")]
    pub suggest: bool,
    /// Print the report as JSON
    #[arg(long, help_heading = "Report")]
    pub json: bool,
    /// Also write the report as one self-contained web page
    #[arg(long, value_name = "FILE", help_heading = "Report")]
    pub html: Option<PathBuf>,
    /// Also write a CSV with each request's decision; - prints it in place of the report
    #[arg(long, value_name = "FILE", help_heading = "Report")]
    pub decisions: Option<PathBuf>,
}

/// What each request costs.
#[derive(Clone)]
pub enum Cost {
    /// 1, whatever fields the log has.
    One,
    Field(String),
}

impl From<String> for Cost {
    fn from(text: String) -> Self {
        if text == "1" { Self::One } else { Self::Field(text) }
    }
}

impl Args {
    pub fn cost_field(&self) -> Option<&str> {
        if let Some(Cost::Field(name)) = &self.cost { Some(name) } else { None }
    }
}

/// The value is the power of ten that makes it microseconds.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TimeUnit {
    #[value(alias = "seconds")]
    S = 6,
    #[value(alias = "milliseconds")]
    Ms = 3,
    #[value(alias = "microseconds", alias = "µs")]
    Us = 0,
    #[value(alias = "nanoseconds")]
    Ns = -3,
}
