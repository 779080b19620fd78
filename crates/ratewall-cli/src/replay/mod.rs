//! `ratewall replay`: what a limit would have done to the requests in a log.
//!
//! [`read`] turns files into [`traffic`], [`decide`] runs that through the
//! server's rules and the real engine, and [`report`] says what happened.

mod args;
mod at_risk;
mod collect;
mod decide;
mod keys;
mod label;
mod memory;
mod read;
mod report;
mod suggest;
mod tally;
mod timeline;
mod traffic;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use ratewall::{Algorithm, Policy};
use rayon::prelude::*;

use crate::failure::Failure;
use crate::rules::Rules;
pub use args::Args;
use decide::Pass;
#[cfg(feature = "fuzzing")]
pub use read::fuzz;
use report::Report;
use timeline::Timeline;

/// Smaller logs are done before a progress bar could be read.
const BYTES_WORTH_A_BAR: u64 = 8 << 20;

enum Output {
    Html,
    Decisions,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let rules = args.rules.load()?;
    check(args, &rules).map_err(Failure::Input)?;
    let progress = progress_bar(args);
    let log = read::read(args, &rules, &progress).map_err(Failure::Input)?;

    let algorithms = if args.compare { &Algorithm::ALL[..] } else { &[] };
    let passes = 1 + algorithms.len() + usize::from(args.suggest) + usize::from(args.decisions.is_some());
    let requests = log.traffic.request_count() as u64;
    progress.set_style(progress_style("deciding {wide_bar} {percent}%"));
    progress.set_length(requests * passes as u64);
    progress.reset();

    let timeline = Timeline::covering(log.start, log.end);
    let pass = Pass { traffic: &log.traffic, rules: &rules, timeline, algorithm: None, progress: &progress };
    let compare = |&algorithm: &Algorithm| (algorithm, Pass { algorithm: Some(algorithm), ..pass }.run());
    let (tally, compared) = rayon::join(|| pass.run(), || algorithms.par_iter().map(compare).collect());
    let mut report = Report::new(&log, &rules, timeline, tally, compared);
    if args.suggest {
        report.suggest(|place, subjects| suggest::suggest(&log.traffic, place, &rules.list[place], subjects));
        progress.inc(requests);
    }

    // A warning that cannot be shown is no reason to withhold the report.
    let _ = progress.suspend(|| report::write_warnings(&mut io::stderr(), &report));
    // A closed pipe ends the program, so what goes to standard output goes last.
    let html = args.html.as_deref().map(|path| (path, Output::Html));
    let decisions = args.decisions.as_deref().map(|path| (path, Output::Decisions));
    for (path, output) in decisions.into_iter().chain(html).sorted_by_key(|&(path, _)| path == "-") {
        write_to(path, |out| match output {
            Output::Html => progress.suspend(|| report::write_html(out, &report)),
            Output::Decisions => report::write_decisions(out, &log.traffic, &rules, &progress),
        })?;
    }
    progress.finish_and_clear();
    if !outputs(args).any(|path| path == "-") {
        let write = if args.json { report::write_json } else { report::write_text };
        write_to(Path::new("-"), |out| write(out, &report))?;
    }
    // Freeing a million keys one by one takes longer than exiting does.
    drop(report);
    std::mem::forget(log);
    Ok(())
}

fn outputs(args: &Args) -> impl Iterator<Item = &Path> {
    [&args.decisions, &args.html].into_iter().flatten().map(|path| path.as_path())
}

/// Refuses what would hang, count a request twice or destroy a file.
fn check(args: &Args, rules: &Rules) -> anyhow::Result<()> {
    ensure!(
        rules.list.iter().any(|rule| rule.key.is_some()),
        "no rule has a key, so none applies to a log; add one such as key = \"ip\""
    );
    for rule in rules.list.iter().filter(|rule| rule.key.is_some()) {
        if let Some(limit) = rule.policies.iter().flat_map(Policy::limits).find(|limit| limit.is_concurrent())
        {
            bail!(
                "\"{limit}\" cannot be replayed, since a log does not say which requests were in flight together; \
                 take it out of the policy, or try a rate such as \"{}/s\" in its place",
                limit.count()
            );
        }
    }
    ensure!(
        !(args.files.iter().any(|path| path == "-") && io::stdin().is_terminal()),
        "name a log to read, or pipe one in: ratewall replay access.log --limit 10/min"
    );
    if let Some(path) =
        args.files.iter().duplicates_by(|path| path.canonicalize().unwrap_or(path.into())).next()
    {
        bail!("{} is given twice", path.display());
    }
    ensure!(outputs(args).all_unique(), "--decisions and --html name the same file");
    ensure!(
        !(args.json && outputs(args).any(|path| path == "-")),
        "only one of the reports can go to standard output"
    );
    let inputs = args.files.iter().chain(&args.rules.rules).filter(|input| input.is_file());
    for (output, input) in outputs(args)
        .filter(|output| output.is_file())
        .flat_map(|output| inputs.clone().map(move |input| (output, input)))
    {
        let is_same = same_file::is_same_file(output, input).unwrap_or(false);
        ensure!(!is_same, "{} is an input, and writing to it would destroy it", output.display());
    }
    // `--html access.log*` takes the first log for the report's name.
    if let Some(log) = outputs(args).find(|output| read::is_log(output, args, rules)) {
        bail!("{} is a log, and writing to it would destroy it; give the report another name", log.display());
    }
    Ok(())
}

/// Draws on standard error if that is a terminal.
fn progress_bar(args: &Args) -> ProgressBar {
    let size = |path: &std::path::PathBuf| Some(path.metadata().ok().filter(|file| file.is_file())?.len());
    let bar = match args.files.iter().map(size).sum() {
        Some(..BYTES_WORTH_A_BAR) => ProgressBar::hidden(),
        Some(bytes) => {
            ProgressBar::new(bytes).with_style(progress_style("reading {wide_bar} {bytes} of {total_bytes}"))
        }
        None => ProgressBar::no_length().with_style(progress_style("reading {bytes}")),
    };
    bar.with_finish(ProgressFinish::AndClear)
}

fn progress_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are valid")
}

/// Writes to a file, or to standard output for `-`.
fn write_to(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let failed = || {
        format!("cannot write to {}", if path == "-" { Path::new("standard output") } else { path }.display())
    };
    let out: Box<dyn Write> = if path == "-" {
        Box::new(io::stdout().lock())
    } else {
        Box::new(File::create(path).with_context(failed).map_err(Failure::Input)?)
    };
    let mut out = BufWriter::new(out);
    write(&mut out).and_then(|()| out.flush()).with_context(failed).map_err(Failure::System)
}
