//! The server's CPU time for each command of the Redis protocol, beside Redis's own `INCR` and
//! throttlecrab-server. `bench-resp [ordinary | few | million | other | verbs | store]` runs one set of tables.

use std::any::Any;
use std::process::Stdio;

use ratewall_bench::samples::{median, median_and_spread};
use ratewall_bench::servers::{cpu_time, on_core, start_throttlecrab, throttlecrab_server};
use ratewall_testkit::{Process, Serve, free_port};

const CONNECTIONS: u32 = 50;
/// The contenders take short turns, so that a change in the machine's speed falls on all.
const ROUNDS: usize = 5;
const TURN_SECONDS: f64 = 0.5;

/// redis-benchmark puts 12 random digits in it.
const KEY: &str = "key:__rand_int__";
/// A burst that no key uses up, and a refill too slow for any key to be forgotten.
const AMPLE_BUCKET: &str = "100000 10 3600";

struct Contender {
    name: &'static str,
    process: u32,
    port: u16,
    command: String,
    /// The server, and any folder that it keeps its counts in.
    _running: Box<dyn Any>,
}

fn redis(key: &str) -> Contender {
    let (mut command, port) = (on_core(0, "redis-server"), free_port());
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]).stdout(Stdio::null());
    let process = Process::listening(&mut command, port);
    Contender {
        name: "redis-server `INCR`",
        process: process.0.id(),
        port,
        command: format!("INCR {key}"),
        _running: Box::new(process),
    }
}

fn throttlecrab(key: &str) -> Contender {
    let port = free_port();
    let process = start_throttlecrab(&mut on_core(0, throttlecrab_server()), "redis", port);
    Contender {
        name: "throttlecrab-server",
        process: process.0.id(),
        port,
        command: format!("THROTTLE {key} {AMPLE_BUCKET}"),
        _running: Box::new(process),
    }
}

fn ratewall(name: &'static str, command: String, args: &[&str]) -> Contender {
    limited(name, "100000/min", command, args)
}

fn limited(name: &'static str, policy: &str, command: String, args: &[&str]) -> Contender {
    let port = free_port();
    let mut serve = on_core(0, "ratewall");
    serve.args(["serve", "--limit", policy, "--resp", &port.to_string()]).args(args);
    let server = Serve::spawn(&mut serve, None);
    Contender { name, process: server.process.0.id(), port, command, _running: Box::new(server) }
}

fn all(key: &str) -> Vec<Contender> {
    vec![
        redis(key),
        ratewall("ratewall `RW.CHECK`", format!("RW.CHECK default {key}"), &[]),
        ratewall("ratewall `CL.THROTTLE`", format!("CL.THROTTLE {key} {AMPLE_BUCKET}"), &[]),
        throttlecrab(key),
    ]
}

fn main() {
    let wanted = std::env::args().nth(1);
    let wants = |tables: &str| wanted.as_deref().is_none_or(|wanted| wanted == tables);
    println!(
        "{CONNECTIONS} connections, the server on one core and redis-benchmark on another; medians of {ROUNDS}"
    );
    // At a million commands a second, a key has about 3, 12 and 3 entries in these windows,
    // and nearly every check adds one and drops one.
    for (title, keys, policy) in
        [("10,000", 10_000, "120/25ms"), ("10,000", 10_000, "120/100ms"), ("1,000,000", 1_000_000, "120/6s")]
    {
        if wants("ordinary") {
            let contenders =
                [redis(KEY), limited("ratewall `RW.CHECK`", policy, format!("RW.CHECK default {KEY}"), &[])];
            contenders.iter().for_each(|contender| _ = contender.run(keys, 256, 5 * keys));
            table(&format!("{title} keys at {policy}, pipeline of 16"), &contenders, keys, 16);
        }
    }
    for (tables, title, keys) in [("few", "10,000 keys", 10_000), ("million", "1,000,000 keys", 1_000_000)] {
        if wants(tables) {
            let contenders = all(KEY);
            for contender in &contenders {
                // This meets 95% of the keys. throttlecrab-server is quick only in a long pipeline.
                contender.run(keys, 256, 3 * keys);
            }
            table(&format!("{title}, pipeline of 16"), &contenders, keys, 16);
            table(&format!("{title}, no pipeline"), &contenders, keys, 1);
        }
    }
    if wants("other") {
        let key = format!("tenant:0123456789abcdef:{KEY}");
        let mut contenders = all(&key);
        contenders.extend([
            ratewall("`RW.CHECK` with a receipt", format!("RW.CHECK default {key} WITHRECEIPT"), &[]),
            ratewall("`CL.THROTTLE`, denied", format!("CL.THROTTLE {key} 0 1 3600"), &[]),
            ratewall("`CL.THROTTLE`, 10,000 rates", format!("CL.THROTTLE {key} __rand_int__ 10 3600"), &[]),
        ]);
        table("10,000 keys of 40 bytes, pipeline of 16", &contenders, 10_000, 16);
    }
    if wants("verbs") {
        let check = format!("RW.CHECK default {KEY}");
        let nine = format!("RW.CHECKALL {}", vec![format!("default {KEY}"); 9].join(" AND "));
        let contenders = [
            ratewall("`RW.CHECK`", check.clone(), &[]),
            ratewall("with a `LIMIT`", format!("{check} LIMIT 200000/min"), &[]),
            ratewall("`RW.CHECKALL` of nine", nine, &[]),
            ratewall("`RW.USAGE`", format!("RW.USAGE default {KEY}"), &[]),
            limited("fixed window", "100000/day fixed-window", check.clone(), &[]),
            limited("calendar month", "100000/month", check.clone(), &[]),
            limited("with an `ANCHOR`", "100000/month", format!("{check} ANCHOR 2020-01-31T09:30:00Z"), &[]),
        ];
        table("By verb and kind of limit, 10,000 keys, pipeline of 16", &contenders, 10_000, 16);
    }
    if wants("store") {
        let store = redis(KEY);
        let url = format!("redis://127.0.0.1:{}", store.port);
        let name = "ratewall `RW.CHECK`, without Redis's time";
        let contenders = [ratewall(name, format!("RW.CHECK default {KEY}"), &["--store", &url])];
        table("On a Redis store on the same core, pipeline of 16", &contenders, 10_000, 16);
    }
}

struct Turn {
    cpu_micros: f64,
    per_second: f64,
    p99_ms: f64,
}

impl Contender {
    /// redis-benchmark fails if any reply is an error.
    fn run(&self, keys: u32, pipeline: u32, requests: u32) -> Turn {
        let requests = requests.next_multiple_of(CONNECTIONS * pipeline);
        let Self { port, command, .. } = self;
        let words = format!(
            "--csv -h 127.0.0.1 -p {port} -c {CONNECTIONS} -r {keys} -P {pipeline} -n {requests} {command}"
        );
        let before = cpu_time(self.process);
        let output = on_core(1, "redis-benchmark").args(words.split(' ')).output().expect("it runs");
        let used = cpu_time(self.process) - before;
        let text = String::from_utf8_lossy(&output.stdout);
        let figures: Vec<f64> = text.lines().last().unwrap_or("").split('"').flat_map(str::parse).collect();
        let [per_second, _mean, _least, _p50, _p95, p99_ms, _most] = figures[..] else {
            panic!("{} failed: {output:?}", self.name)
        };
        Turn { cpu_micros: used.as_secs_f64() * 1e6 / f64::from(requests), per_second, p99_ms }
    }
}

/// A first turn warms each contender and sizes its later ones, and is not counted.
fn table(title: &str, contenders: &[Contender], keys: u32, pipeline: u32) {
    let size =
        |contender: &Contender| (contender.run(keys, pipeline, 30_000).per_second * TURN_SECONDS) as u32;
    let mut turns: Vec<_> = contenders.iter().map(|contender| (size(contender), Vec::new())).collect();
    for _ in 0..ROUNDS {
        for (contender, (requests, turns)) in contenders.iter().zip(&mut turns) {
            turns.push(contender.run(keys, pipeline, *requests));
        }
    }
    println!("\n| {title} | CPU µs | least to most | thousands a second | p99 ms |\n|---|--:|--:|--:|--:|");
    for (contender, (_, turns)) in contenders.iter().zip(&turns) {
        let each = |figure: fn(&Turn) -> f64| turns.iter().map(figure).collect::<Vec<_>>();
        println!(
            "| {} | {} | {:.0} | {:.2} |",
            contender.name,
            median_and_spread(&each(|turn| turn.cpu_micros)),
            median(each(|turn| turn.per_second)) / 1e3,
            median(each(|turn| turn.p99_ms)),
        );
    }
}
