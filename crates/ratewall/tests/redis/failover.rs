//! Failovers under load lose no admitted charge, and a replica in trouble fails no call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ratewall::{RedisLimiter, RedisStore};
use ratewall_testkit::{Redis, RedisCluster, RedisFront, RedisSentinel, eventually};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::topologies::holder;
use crate::{calls_of, limiter, recovered};

const LIMIT: u64 = 1_000_000_000;
/// Long enough that a busy machine neither times a call out nor makes a replica look hung.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Callers that keep checking one key.
struct Load {
    limiter: RedisLimiter,
    tally: Arc<Tally>,
    callers: JoinSet<()>,
    runtime: Runtime,
}

#[derive(Default)]
struct Tally {
    admitted: AtomicU64,
    failed: AtomicU64,
    is_stopped: AtomicBool,
}

impl Load {
    fn start(url: &str, timeout: Duration) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let store = runtime.block_on(RedisStore::builder(url).timeout(timeout).connect()).unwrap();
        let limiter = store.limiter("api", format!("{LIMIT}/hour").parse().unwrap());
        let (tally, mut callers) = (Arc::<Tally>::default(), JoinSet::new());
        for _ in 0..8 {
            let (limiter, tally) = (limiter.clone(), tally.clone());
            let caller = async move {
                while !tally.is_stopped.load(SeqCst) {
                    let is_admitted =
                        limiter.check("alice").await.is_ok_and(|decision| decision.is_allowed());
                    (if is_admitted { &tally.admitted } else { &tally.failed }).fetch_add(1, SeqCst);
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
            };
            callers.spawn_on(caller, runtime.handle());
        }
        let load = Self { limiter, tally, callers, runtime };
        load.await_progress();
        load
    }

    fn await_progress(&self) {
        let goal = self.tally.admitted.load(SeqCst) + 200;
        eventually("checks are admitted", || self.tally.admitted.load(SeqCst) >= goal);
    }

    /// Whether the next checks wait for a replica. A few `WAIT`s are only the watch for one to come.
    fn is_waiting(&self, primary: &Redis) -> bool {
        let before = calls_of(primary, "wait");
        self.await_progress();
        calls_of(primary, "wait") - before >= 20
    }

    fn await_waiting(&self, primary: &Redis) {
        eventually("the replica is waited for", || self.is_waiting(primary));
    }

    /// Waits until one of `replicas` is the primary and decides checks. Replication alone runs no script.
    fn await_takeover(&self, replicas: &[Redis]) {
        let has_taken_over =
            |replica: &Redis| replica.info("role") == "master" && calls_of(replica, "time") > 3;
        eventually("a replica has taken over", || replicas.iter().any(has_taken_over));
        self.await_progress();
    }

    /// Stops it, and returns how many checks failed. Each of those may have been charged once.
    fn assert_nothing_lost(self) -> u64 {
        self.tally.is_stopped.store(true, SeqCst);
        self.runtime.block_on(self.callers.join_all());
        let (admitted, failed) = (self.tally.admitted.load(SeqCst), self.tally.failed.load(SeqCst));
        let used =
            LIMIT - self.runtime.block_on(recovered(async || self.limiter.peek("alice").await)).remaining();
        assert!(
            (admitted..=admitted + failed).contains(&used),
            "{used} used, {admitted} admitted, {failed} failed"
        );
        failed
    }
}

fn begin_failover(sentinel: &Redis) {
    eventually("the failover begins", || sentinel.try_run::<()>("SENTINEL FAILOVER main").is_ok());
}

/// Keeps a Sentinel from calling off a failover because a server that the test holds, or the Sentinel itself, is slow.
fn make_patient(sentinel: &Redis) {
    sentinel.run::<()>("SENTINEL SET main down-after-milliseconds 60000 failover-timeout 60000");
    // Before Redis 7 there is no such setting.
    let _ = sentinel.try_run::<()>("SENTINEL DEBUG TILT-TRIGGER 60000");
}

fn await_order_to_promote(sentinel: &Redis) {
    eventually("the Sentinel has ordered the promotion", || {
        let state = sentinel.run::<Vec<String>>("SENTINEL MASTER main");
        !state.iter().any(|word| ["wait_start", "select_slave", "send_slaveof_noone"].contains(&&**word))
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_planned_sentinel_failover_loses_nothing_though_the_url_does_not_name_its_leader() {
    let servers = RedisSentinel::with(2, 3);
    let load = Load::start(&servers.url(), TIMEOUT);
    begin_failover(&servers.sentinels[2]);
    load.await_takeover(&servers.replicas);
    load.assert_nothing_lost();
}

/// The leader saves its configuration just after the promotion, which a slow disk can drag out.
#[test]
#[ignore = "needs redis-server"]
fn a_planned_sentinel_failover_loses_nothing_though_its_leader_stalls_after_the_promotion() {
    let servers = RedisSentinel::with(1, 3);
    let (leader, replica) = (&servers.sentinels[2], &servers.replicas[0]);
    let load = Load::start(&servers.url(), TIMEOUT / 2);
    make_patient(leader);
    begin_failover(leader);
    // Holding the replica keeps the leader from seeing the promotion, and so from telling the others.
    replica.process.signal("STOP");
    await_order_to_promote(leader);
    leader.process.signal("STOP");
    replica.process.signal("CONT");
    std::thread::sleep(Duration::from_millis(1300));
    leader.process.signal("CONT");
    load.await_takeover(&servers.replicas);
    load.assert_nothing_lost();
}

#[test]
#[ignore = "needs redis-server"]
fn a_planned_failover_to_a_replica_that_is_not_waited_for_loses_nothing_after_the_promotion() {
    let (servers, runtime) = (RedisSentinel::start(), Runtime::new().unwrap());
    let (sentinel, replica) = (&servers.sentinels[0], &servers.replicas[0]);
    let store = runtime.block_on(RedisStore::builder(&servers.url()).timeout(TIMEOUT / 5).connect()).unwrap();
    let limiter = store.limiter("api", format!("{LIMIT}/hour").parse().unwrap());
    let is_admitted = |key| runtime.block_on(limiter.check(key)).is_ok_and(|decision| decision.is_allowed());
    assert!(runtime.block_on(recovered(async || limiter.check("bob").await)).is_allowed());
    make_patient(sentinel);
    replica.process.signal("STOP");
    eventually("the replica is no longer waited for", || is_admitted("bob"));
    begin_failover(sentinel);
    await_order_to_promote(sentinel);
    replica.process.signal("CONT");
    eventually("the replica has left", || servers.primary.info("connected_slaves") == "0");
    let mut admitted = 0;
    eventually("the replica has taken over", || {
        admitted += u64::from(is_admitted("alice"));
        calls_of(replica, "time") > 3
    });
    let used = LIMIT - runtime.block_on(recovered(async || limiter.peek("alice").await)).remaining();
    assert!(used >= admitted, "{used} used, {admitted} admitted");
}

#[test]
#[ignore = "needs redis-server"]
fn a_client_that_starts_during_a_sentinel_failover_loses_nothing() {
    let servers = RedisSentinel::start();
    begin_failover(&servers.sentinels[0]);
    eventually("the replica is promoted", || servers.replicas[0].info("role") == "master");
    let load = Load::start(&servers.url(), TIMEOUT);
    load.await_takeover(&servers.replicas);
    load.assert_nothing_lost();
}

#[test]
#[ignore = "needs redis-server"]
fn a_sentinel_primary_that_dies_or_hangs_loses_nothing() {
    for signal in ["KILL", "STOP"] {
        let servers = RedisSentinel::start();
        let load = Load::start(&servers.url(), TIMEOUT / 2);
        servers.primary.process.signal(signal);
        load.await_takeover(&servers.replicas);
        load.assert_nothing_lost();
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_replica_that_hangs_or_dies_fails_no_call_and_is_waited_for_again_when_it_is_back() {
    let mut servers = RedisSentinel::start();
    let load = Load::start(&servers.url(), TIMEOUT);
    servers.replicas[0].process.signal("STOP");
    eventually("the hung replica is not waited for", || !load.is_waiting(&servers.primary));
    servers.replicas[0].process.signal("CONT");
    load.await_waiting(&servers.primary);
    servers.replicas[0].kill();
    eventually("the dead replica is not waited for", || !load.is_waiting(&servers.primary));
    servers.replicas[0].restart();
    load.await_waiting(&servers.primary);
    assert_eq!(load.tally.failed.load(SeqCst), 0);

    begin_failover(&servers.sentinels[0]);
    load.await_takeover(&servers.replicas);
    load.assert_nothing_lost();
}

#[test]
#[ignore = "needs redis-server"]
fn a_frozen_host_with_a_replica_and_a_sentinel_fails_no_call_when_the_replica_is_dropped() {
    let servers = RedisSentinel::with(1, 3);
    let load = Load::start(&servers.url(), TIMEOUT / 2);
    [&servers.replicas[0], &servers.sentinels[2]].iter().for_each(|frozen| frozen.process.signal("STOP"));
    let lag = || servers.primary.info("slave0").rsplit('=').next().unwrap().parse::<u64>().unwrap();
    eventually("the replica has long been silent", || lag() > 6);
    load.await_progress();
    servers.primary.run::<()>("CLIENT KILL TYPE replica");
    load.await_progress();
    assert_eq!(load.assert_nothing_lost(), 0);
}

/// Three primaries, and as the last node a replica of the one that holds the load's key, whose index is returned.
fn cluster_with_replica() -> (RedisCluster, usize) {
    let (mut cluster, runtime) = (RedisCluster::start(3), Runtime::new().unwrap());
    let finder = runtime.block_on(limiter(&cluster.url(), "1/hour"));
    assert!(runtime.block_on(finder.check("alice")).is_ok());
    let primary = holder(&cluster);
    assert!(runtime.block_on(finder.reset("alice")).unwrap());
    cluster.add_replica(primary);
    (cluster, primary)
}

/// The URL names only the node that is going to fail.
fn load_on(primary: &Redis, timeout: Duration) -> Load {
    Load::start(&primary.url().replace("redis:", "redis+cluster:"), timeout)
}

#[test]
#[ignore = "needs redis-server"]
fn a_planned_cluster_failover_of_any_kind_loses_nothing() {
    let ((cluster, mut primary), mut replica) = (cluster_with_replica(), 3);
    let load = load_on(&cluster.nodes[primary], TIMEOUT);
    // Each node stands for election once. On a second try within seconds, Redis counts the first one's votes.
    for command in ["CLUSTER FAILOVER", "CLUSTER FAILOVER FORCE", "CLUSTER FAILOVER TAKEOVER"] {
        cluster.await_replica(primary, replica);
        load.await_waiting(&cluster.nodes[primary]);
        cluster.nodes[replica].run::<()>("CONFIG RESETSTAT");
        cluster.nodes[replica].run::<()>(command);
        load.await_takeover(&cluster.nodes[replica..=replica]);
        (primary, replica) = (replica, primary);
    }
    load.assert_nothing_lost();
}

#[test]
#[ignore = "needs redis-server"]
fn a_cluster_primary_that_dies_loses_nothing_and_its_hung_replica_fails_no_call() {
    let (cluster, primary) = cluster_with_replica();
    let (primary, replica) = (&cluster.nodes[primary], &cluster.nodes[3]);
    let load = load_on(primary, TIMEOUT);
    replica.process.signal("STOP");
    load.await_progress();
    replica.process.signal("CONT");
    load.await_waiting(primary);
    assert_eq!(load.tally.failed.load(SeqCst), 0);

    primary.process.signal("KILL");
    load.await_takeover(&cluster.nodes[3..]);
    load.assert_nothing_lost();
}

#[test]
#[ignore = "needs redis-server"]
fn a_cluster_primary_that_hangs_loses_nothing_and_is_not_waited_on_for_the_topology() {
    let (cluster, primary) = cluster_with_replica();
    let load = load_on(&cluster.nodes[primary], TIMEOUT / 10);
    cluster.nodes[primary].process.signal("STOP");
    eventually("the replica is promoted", || cluster.nodes[3].info("role") == "master");
    let (promoted, admitted) = (Instant::now(), load.tally.admitted.load(SeqCst));
    eventually("checks are admitted", || load.tally.admitted.load(SeqCst) > admitted);
    // The margin is for a busy machine, and is less than the time that a hung node is given to answer.
    assert!(promoted.elapsed() < Duration::from_millis(2500), "back after {:?}", promoted.elapsed());
    println!("back {:?} after the promotion", promoted.elapsed());
    load.assert_nothing_lost();
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_answer_waits_for_the_replica_unless_the_url_says_not_to() {
    let primary = Redis::start();
    let replica = primary.start_replica();
    let hasty = limiter(&format!("{}?wait_for_replicas=false", primary.url()), "10/hour").await;
    assert!(hasty.check("alice").await.is_ok());
    assert_eq!(calls_of(&primary, "wait"), 0);

    let careful = limiter(&primary.url(), "10/hour").await;
    replica.process.signal("STOP");
    let started = Instant::now();
    assert!(careful.check("alice").await.is_ok());
    assert!(started.elapsed() >= Duration::from_millis(500));
}

#[test]
#[ignore = "needs redis-server"]
fn a_replica_that_joins_later_is_waited_for_however_distant_the_primary_is() {
    let primary = Redis::start();
    // Each `WAIT` takes longer to reach the primary than a replica is given to answer it.
    let front = RedisFront::rewriting(&primary, |words| {
        if words[0] == b"WAIT" {
            std::thread::sleep(Duration::from_millis(600));
        }
    });
    let runtime = Runtime::new().unwrap();
    let limiter = runtime.block_on(limiter(&front.url(), "1000000/hour"));
    let _replica = primary.start_replica();
    eventually("checks wait for it", || {
        let started = Instant::now();
        assert!(runtime.block_on(limiter.check("alice")).is_ok());
        started.elapsed() >= Duration::from_millis(600)
    });
}
