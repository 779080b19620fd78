//! Two servers on Redis, through one failover after another. Between failovers one server is killed.

use std::thread::sleep;
use std::time::{Duration, Instant};

use ratewall_testkit::{Redis, RedisCluster, RedisSentinel};

use crate::levels::Level;
use crate::replicated::Replicated;
use crate::run::{Run, patiently};
use crate::server::Server;

const KILLED: &str = "primary killed";
const PLANNED: &str = "planned failover";
const HUNG: &str = "primary hung";
const SERVER_KILLED: &str = "server killed";

/// The shortest that gives a replica the longest time to acknowledge, since other tests keep the machine busy.
/// One that takes longer is no longer waited for, and a failover to it may then lose charges.
const STORE_TIMEOUT: &str = "2500";
/// Time for the servers to notice a replica that has caught up.
const CALM: Duration = Duration::from_millis(1500);
/// A Cluster gives a planned failover five seconds.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(6);

#[test]
#[ignore = "needs redis-server"]
fn every_promise_holds_on_sentinel_through_failovers() {
    let redis = RedisSentinel::with(1, 3);
    // An old primary then rejoins after two seconds, not ten, and a stalled Sentinel rests for three, not thirty.
    for sentinel in &redis.sentinels {
        sentinel.run::<()>("SENTINEL DEBUG INFO-PERIOD 1000 PUBLISH-PERIOD 500 TILT-PERIOD 3000");
    }
    soak("sentinel", redis);
}

#[test]
#[ignore = "needs redis-server"]
fn every_promise_holds_on_cluster_through_failovers() {
    // A replica that moved to another primary would break up the pairs.
    let mut cluster = RedisCluster::with_config(3, || "cluster-allow-replica-migration no".into());
    (0..3).for_each(|primary| cluster.add_replica(primary));
    for replica in &cluster.nodes[3..] {
        replica.run::<()>("CONFIG SET cluster-allow-replica-migration no");
        replica.run::<()>("CONFIG REWRITE");
    }
    soak("cluster", cluster);
}

fn soak(name: &'static str, mut redis: impl Replicated) {
    // A long run has the machine to itself, so it keeps the default.
    let is_long = std::env::var_os("RATEWALL_SOAK_SECONDS").is_some();
    let timeout: &[&str] = if is_long { &[] } else { &["--store-timeout", STORE_TIMEOUT] };
    let mut servers = [(); 2].map(|()| Server::start(&[&["--store", &redis.url()], timeout].concat()));
    let mut run = Run::start(name, &servers, &[KILLED, PLANNED, HUNG, SERVER_KILLED]);
    let mut levels = [
        Level::new("the server that is never killed", 2 << 20, 0),
        Level::new("the largest Redis", 1 << 20, 4 << 10),
    ];
    let pairs = redis.pairs();
    for (round, fault) in [KILLED, PLANNED, HUNG].into_iter().cycle().enumerate() {
        pairs.iter().for_each(|pair| _ = await_roles(&mut redis, *pair));
        servers.iter_mut().for_each(Server::change_rules);
        servers[1].serve.restart();
        run.recover_from(SERVER_KILLED);
        sleep(CALM);
        levels[0].sample(servers[0].serve.process.anonymous_bytes());
        levels[1].sample(redis.nodes().iter().map(|node| memory_of(node)).max().unwrap());

        // Each pair meets each fault in turn.
        let roles = await_roles(&mut redis, pairs[(round + round / 3) % pairs.len()]);
        fail_over(&mut redis, roles, fault);
        run.recover_from(fault);
        if run.is_over(&levels) {
            break;
        }
    }
    assert!(servers[0].serve.log().contains("reloaded"), "{}", servers[0].serve.log());
    run.finish(&servers[0], &levels);
}

/// The pair's primary and its replica, once that has all that the primary wrote.
fn await_roles(redis: &mut impl Replicated, pair: [usize; 2]) -> [usize; 2] {
    let mut roles = pair;
    patiently("the replica is in step", || {
        if !redis.is_primary(roles[0], None) {
            roles.reverse();
        }
        let is_agreed = redis.is_primary(roles[0], None);
        let nodes = redis.nodes();
        is_agreed && is_in_step(nodes[roles[0]], nodes[roles[1]])
    });
    roles
}

fn is_in_step(primary: &Redis, replica: &Redis) -> bool {
    // What the replica has acknowledged, in the primary's answer to `ROLE`.
    let offsets = || {
        let (_, written, replicas): (String, u64, Vec<Vec<String>>) = primary.try_run("ROLE").ok()?;
        let own = replicas.iter().find(|own| own[1] == replica.port.to_string())?;
        Some((written, own[2].parse::<u64>().ok()?))
    };
    let Some((written, _)) = offsets() else { return false };
    sleep(Duration::from_millis(100));
    offsets().is_some_and(|(_, acknowledged)| acknowledged >= written.max(1))
}

fn fail_over(redis: &mut impl Replicated, [primary, replica]: [usize; 2], fault: &str) {
    match fault {
        KILLED => redis.nodes()[primary].kill(),
        HUNG => redis.nodes()[primary].process.signal("STOP"),
        _ => {}
    }
    let mut next_request = Instant::now();
    patiently("the replica has taken over", || {
        let has_taken_over = redis.is_primary(replica, Some(primary));
        if !has_taken_over && fault == PLANNED && Instant::now() >= next_request {
            redis.ask_to_promote(replica);
            next_request = Instant::now() + ASK_AGAIN_AFTER;
        }
        has_taken_over
    });
    match fault {
        KILLED => redis.nodes()[primary].restart(),
        HUNG => redis.nodes()[primary].process.signal("CONT"),
        _ => {}
    }
}

/// Without the backlog for replicas, which fills up to a fixed size.
fn memory_of(node: &Redis) -> u64 {
    let [used, backlog] = ["used_memory", "mem_total_replication_buffers"]
        .map(|field| node.info(field).parse::<u64>().unwrap());
    used.saturating_sub(backlog)
}
