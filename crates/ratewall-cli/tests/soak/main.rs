//! Two servers on a Redis Cluster take mixed load while rules reload, a server
//! is killed and a Redis node is paused. `scripts/soak` runs it for longer.

mod checker;
mod client;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use checker::{Ledger, Promise};
use client::{Client, Ports};
use ratewall_testkit::{RedisCluster, Serve, free_port};

const CLIENTS: u64 = 8;
/// Each cycle has one killed server and one paused node.
const CYCLE: Duration = Duration::from_secs(10);

/// Each reload changes a count, and adds or drops a limit and a rule.
fn rules(reload: u64) -> String {
    let (small, shadow) = match reload % 2 {
        0 => ("10/2s", ""),
        _ => ("8/2s, 900/min", "{ name = 'trial', key = 'global', limit = '5/s', shadow = true }"),
    };
    format!(
        "rule = [
           {{ name = 'small', limit = '{small}' }},
           {{ name = 'tokens', limit = '400/s, 1500/5s' }},
           {{ name = 'exact', limit = '150/3s sliding-log' }},
           {{ name = 'passing', limit = '1/s' }},
           {{ name = 'user', key = 'header:x-user', limit = '20/2s' }},
           {{ name = 'site', key = 'global', limit = '90/2s' }},
           {shadow}
         ]"
    )
}

const PROMISES: [Promise; 7] = [
    Promise::new("small", 10, 2),
    Promise::new("tokens", 400, 1),
    Promise::new("tokens", 1500, 5),
    Promise::new("exact", 150, 3),
    Promise::new("passing", 1, 1),
    Promise::new("user", 20, 2),
    Promise::new("site", 90, 2),
];

fn start_server(cluster: &RedisCluster, ports: &Mutex<Ports>) -> Serve {
    let resp = free_port();
    let args = ["--store", &cluster.url(), "--resp", &format!("127.0.0.1:{resp}")];
    let server = Serve::with_rules(env!("CARGO_BIN_EXE_ratewall"), &rules(0), &args);
    *ports.lock().unwrap() = Ports { http: server.port, resp };
    server
}

/// Ends the load when dropped, so that a failed step cannot leave it running.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn no_key_exceeds_its_limit_and_memory_stays_level() {
    let seconds =
        std::env::var("RATEWALL_SOAK_SECONDS").map_or(30, |text| text.parse().expect("whole seconds"));
    let cycles = (seconds / CYCLE.as_secs()).max(3);
    let cluster = RedisCluster::start(3);
    let ports = [Mutex::default(), Mutex::default()];
    let mut servers = ports.each_ref().map(|ports| start_server(&cluster, ports));
    let (stop, mut memory, mut reloads) = (AtomicBool::new(false), Vec::new(), 0);

    let ledger = std::thread::scope(|scope| {
        let stop_on_drop = StopOnDrop(&stop);
        let (ports, stop) = (&ports, &stop);
        let run = |seed| scope.spawn(move || Client::new(seed, &ports[seed as usize % 2]).run(stop));
        let clients: Vec<_> = (0..CLIENTS).map(run).collect();
        for cycle in 0..cycles {
            let started = Instant::now();
            for second in 0..CYCLE.as_secs() {
                reloads += 1;
                for server in &servers {
                    let staged = server.rules_file().with_extension("new");
                    std::fs::write(&staged, rules(reloads)).unwrap();
                    std::fs::rename(staged, server.rules_file()).unwrap();
                }
                let node = &cluster.nodes[cycle as usize % 3].process;
                match second {
                    1 => {
                        servers[1].process.signal("KILL");
                        servers[1] = start_server(&cluster, &ports[1]);
                    }
                    3 => node.signal("STOP"),
                    5 => node.signal("CONT"),
                    _ => {}
                }
                sleep(Duration::from_secs(second + 1).saturating_sub(started.elapsed()));
            }
            let redis = cluster.nodes.iter().map(|node| node.info("used_memory").parse::<u64>().unwrap());
            memory.push([servers[0].process.resident_bytes(), redis.sum()]);
        }
        drop(stop_on_drop);
        clients.into_iter().map(|client| client.join().unwrap()).fold(Ledger::default(), Ledger::merge)
    });

    println!("{cycles} kills, {cycles} pauses, {reloads} reloads; {ledger}");
    assert!(servers[0].log().contains("reloaded"), "{}", servers[0].log());
    assert!(ledger.unanswered > 0, "the faults never reached a client");
    for promise in PROMISES {
        let worst = ledger.worst_window(&promise);
        println!("{promise}: at most {worst} in any window");
        assert!(worst <= promise.limit, "{promise} let {worst} through");
        assert!(worst * 3 >= promise.limit, "the load never came near {promise}");
    }
    for (index, holder) in ["the server that was never killed", "Redis"].into_iter().enumerate() {
        let peak = |samples: &[[u64; 2]]| samples.iter().map(|sample| sample[index]).max().unwrap();
        let third = memory.len() / 3;
        let (early, late) = (peak(&memory[..third]), peak(&memory[memory.len() - third..]));
        println!("{holder}: {} KiB in the first third, {} KiB in the last", early >> 10, late >> 10);
        assert!(late <= early + early / 4, "{holder} grew");
    }
}
