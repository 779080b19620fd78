//! Four processes on one key admit exactly the limit.
//!
//! Each test runs itself again as each of its clients.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use ratewall_testkit::{Process, Redis, RedisCluster};

use crate::limiter;
use crate::topologies::Migration;

const LIMIT: usize = 1500;
/// Each of four clients makes `STEPS` times `AT_ONCE` checks.
const STEPS: usize = 10;
const AT_ONCE: usize = 60;
const CLIENT_OF: &str = "RATEWALL_TEST_CLIENT_OF";

/// In a client: for each byte that the test sends, makes some checks and prints how many were allowed.
async fn serve_if_client(policy: &str) {
    let Ok(url) = std::env::var(CLIENT_OF) else { return };
    let limiter = limiter(&url, policy).await;
    while std::io::stdin().read_exact(&mut [0]).is_ok() {
        let mut allowed = 0;
        for _ in 0..AT_ONCE / 5 {
            for reply in [(); 5].map(|()| limiter.check("everyone")) {
                allowed += usize::from(reply.await.unwrap().is_allowed());
            }
        }
        println!("\nallowed {allowed}");
    }
    std::process::exit(0);
}

/// How many checks the clients get through. `meanwhile` runs during each step.
fn admitted(test: &str, url: &str, mut meanwhile: impl FnMut(usize)) -> usize {
    let mut clients = [(); 4].map(|()| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--ignored", "--nocapture", "--exact", &format!("sharing::{test}")])
            .env(CLIENT_OF, url);
        let mut client = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        (BufReader::new(client.0.stdout.take().unwrap()).lines(), client)
    });
    let mut total = 0;
    for step in 0..STEPS {
        for (_, client) in &mut clients {
            client.0.stdin.as_mut().unwrap().write_all(b".").unwrap();
        }
        meanwhile(step);
        for (lines, _) in &mut clients {
            let count = lines.find_map(|line| line.unwrap().strip_prefix("allowed ")?.parse::<usize>().ok());
            total += count.expect("no check fails");
        }
    }
    total
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn on_one_server() {
    serve_if_client(&format!("{LIMIT}/hour")).await;
    let redis = Redis::start();
    assert_eq!(admitted("on_one_server", &redis.url(), |_| {}), LIMIT);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn on_three_nodes() {
    serve_if_client(&format!("{LIMIT}/hour")).await;
    let cluster = RedisCluster::start(3);
    assert_eq!(admitted("on_three_nodes", &cluster.url(), |_| {}), LIMIT);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn while_the_slot_moves_from_node_to_node() {
    let policy = format!("{LIMIT}/hour");
    serve_if_client(&policy).await;
    let cluster = RedisCluster::start(3);
    assert!(limiter(&cluster.url(), &policy).await.check("everyone").await.unwrap().is_allowed());
    let mut migration = Some(Migration::begin(&cluster));
    let meanwhile = |step| match step % 5 {
        2 => migration.as_ref().unwrap().move_key(),
        3 => migration.take().unwrap().finish(),
        4 => migration = Some(Migration::begin(&cluster)),
        _ => {}
    };
    assert_eq!(admitted("while_the_slot_moves_from_node_to_node", &cluster.url(), meanwhile), LIMIT - 1);
}
