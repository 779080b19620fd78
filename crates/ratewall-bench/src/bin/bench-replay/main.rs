//! `ratewall replay` against mawk, which only counts each client's lines.
//!
//! `bench-replay [LINES]` runs the largest log at another size than 10 million lines.

mod logs;

use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use logs::Format;
use wait4::Wait4;

const REPLAY: &str = "ratewall replay log --limit 10/min";
const COUNT: &str = "mawk '{n[$1]++}' log";

/// Rules whose keys have nothing in common, so that one core must decide every request.
const MIXED_RULES: &str = r#"
[[rule]]
name = "api"
match = { path = "/api/*" }
key = "ip"
limit = "10/min, 100/hour"

[[rule]]
name = "site"
key = "global"
limit = "100/s"
"#;

struct Measure {
    seconds: f64,
    cpu_seconds: f64,
    megabytes: u64,
    output: String,
}

fn main() -> io::Result<()> {
    let lines: u32 =
        std::env::args().nth(1).map_or(10_000_000, |lines| lines.parse().expect("a number of lines"));
    let folder = tempfile::tempdir()?;
    let (folder, log) = (folder.path(), folder.path().join("log"));

    println!(
        "| log | lines | size | replay | its CPU time | its memory | mawk | its memory | mawk ÷ replay |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    let cases = [
        ("CSV", Format::Csv, lines / 10, "mawk -F, '{n[$2]++}' log"),
        ("JSON Lines", Format::Json, lines / 10, r#"mawk -F'"' '{n[$8]++}' log"#),
        ("combined, gzip", Format::Gzip, lines / 10, "gzip -dc log | mawk '{n[$1]++}'"),
        ("combined", Format::Combined, lines / 10, COUNT),
        ("combined", Format::Combined, lines, COUNT),
    ];
    for (name, format, lines, count) in cases {
        logs::write(&log, format, lines)?;
        let runs = if lines > 1_000_000 { 2 } else { 5 };
        let (replay, mawk) =
            (fastest(runs, folder, &format!("{REPLAY} --json"))?, fastest(runs, folder, count)?);
        let totals = format!(r#""requests":{lines},"keys":{},"skipped":0"#, lines / 10);
        assert!(replay.output.contains(&totals), "{}", replay.output);
        println!(
            "| {name} | {lines} | {} MB | {} | {:.2} s | {} MB | {:.1}x |",
            log.metadata()?.len() / 1_000_000,
            cells(&replay),
            mawk.seconds,
            mawk.megabytes,
            mawk.seconds / replay.seconds
        );
    }

    println!("\n| on the largest log | replay | its CPU time | its memory |\n|---|--:|--:|--:|");
    std::fs::write(folder.join("rules.toml"), MIXED_RULES)?;
    for (name, command) in [
        ("`--compare`", format!("{REPLAY} --compare")),
        ("`--suggest`", format!("{REPLAY} --suggest")),
        ("`--decisions`", format!("{REPLAY} --decisions /dev/null")),
        ("a rule by address and a global one", "ratewall replay log --rules rules.toml".into()),
    ] {
        println!("| {name} | {} |", cells(&fastest(1, folder, &command)?));
    }
    Ok(())
}

fn cells(Measure { seconds, cpu_seconds, megabytes, .. }: &Measure) -> String {
    format!("{seconds:.2} s | {cpu_seconds:.2} s | {megabytes} MB")
}

fn fastest(runs: usize, folder: &Path, command: &str) -> io::Result<Measure> {
    let measures = (0..runs).map(|_| measure(folder, command)).collect::<io::Result<Vec<_>>>()?;
    Ok(measures
        .into_iter()
        .min_by(|one, other| one.seconds.total_cmp(&other.seconds))
        .expect("at least one run"))
}

fn measure(folder: &Path, command: &str) -> io::Result<Measure> {
    let started = Instant::now();
    let mut child =
        Command::new("sh").args(["-c", command]).current_dir(folder).stdout(Stdio::piped()).spawn()?;
    let mut output = String::new();
    child.stdout.take().expect("it is piped").read_to_string(&mut output)?;
    let used = child.wait4()?;
    assert!(used.status.success(), "{command} ended with {}", used.status);
    Ok(Measure {
        seconds: started.elapsed().as_secs_f64(),
        cpu_seconds: (used.rusage.utime + used.rusage.stime).as_secs_f64(),
        megabytes: used.rusage.maxrss / 1_000_000,
        output,
    })
}
