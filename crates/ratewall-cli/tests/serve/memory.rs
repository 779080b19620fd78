//! What many rules make the server hold. Resident memory is read from Linux's /proc.

use std::fs;

use ratewall_testkit::eventually;

use super::*;

fn rules(prefix: &str, count: usize) -> String {
    (0..count)
        .map(|number| rule(&format!("{prefix}-{number}"), "5/s, 50/min, 500/hour, 5000/day", ""))
        .collect()
}

fn megabytes(server: &Serve, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.process.0.id())).unwrap();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")).unwrap();
    kilobytes.trim().parse::<u64>().unwrap() >> 10
}

#[test]
fn ten_thousand_idle_rules_take_under_100_megabytes() {
    let resident = megabytes(&with_rules(&rules("r", 10_000)), "VmRSS:");
    assert!(resident < 100, "{resident} MB");
}

#[test]
fn rules_that_are_renamed_again_and_again_leave_nothing_behind() {
    let mut command = std::process::Command::new(PROGRAM);
    // Otherwise glibc keeps one reload's freed memory for each thread that happens to run one, until the next sweep.
    command.arg("serve").env("MALLOC_ARENA_MAX", "1");
    let server = Serve::spawn(&mut command, Some(&rules("v0", 1000)));
    let resident_after = |versions: std::ops::RangeInclusive<u32>| {
        for version in versions {
            let next = server.rules_file().with_extension("next");
            fs::write(&next, rules(&format!("v{version}"), 1000)).unwrap();
            fs::rename(next, server.rules_file()).unwrap();
            server.process.signal("HUP");
            eventually("it reloads", || remaining(&server, &format!("v{version}-0"), json!("a")) == 5);
        }
        megabytes(&server, "VmRSS:")
    };
    let (early, late) = (resident_after(1..=10), resident_after(11..=40));
    assert!(late < early + 15, "from {early} to {late} MB");
}

#[test]
fn many_scrapes_at_once_take_no_more_memory_than_a_few() {
    let server = with_rules(&rules("r", 2000));
    let peak_after = |scrapes: usize| {
        let mut clients: Vec<_> = (0..scrapes).map(|_| server.connect()).collect();
        clients.iter_mut().for_each(|client| client.send("GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n"));
        std::thread::scope(|scope| {
            for client in &mut clients {
                scope.spawn(|| assert!(client.response().unwrap().body.contains("r-1999")));
            }
        });
        megabytes(&server, "VmHWM:")
    };
    let (few, many) = (peak_after(4), peak_after(50));
    assert!(many < few + 40, "from {few} to {many} MB");
}
