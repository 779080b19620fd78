//! Cluster and Sentinel: spreading keys, and following a failover.

use std::time::Duration;

use ratewall::{RedisLimiter, RedisStore};
use ratewall_testkit::{Redis, RedisCluster, RedisSentinel, eventually};

use crate::{limiter, only_key, recovered};

fn keys_in(node: &Redis) -> usize {
    node.run::<Vec<String>>("KEYS rw:api:*").len()
}

fn holder(cluster: &RedisCluster) -> usize {
    cluster.nodes.iter().position(|node| keys_in(node) > 0).unwrap()
}

/// The slot of a Cluster's only key, on its way to the next node.
pub struct Migration<'a> {
    cluster: &'a RedisCluster,
    from: &'a Redis,
    to: &'a Redis,
    key: String,
    slot: u16,
}

impl<'a> Migration<'a> {
    pub fn begin(cluster: &'a RedisCluster) -> Self {
        let index = holder(cluster);
        let (from, to) = (&cluster.nodes[index], &cluster.nodes[(index + 1) % cluster.nodes.len()]);
        let key = only_key(from);
        let migration = Self { cluster, from, to, slot: from.run(&format!("CLUSTER KEYSLOT {key}")), key };
        migration.tell(to, "IMPORTING", from);
        migration.tell(from, "MIGRATING", to);
        migration
    }

    fn tell(&self, node: &Redis, state: &str, other: &Redis) {
        node.run::<()>(&format!(
            "CLUSTER SETSLOT {} {state} {}",
            self.slot,
            other.run::<String>("CLUSTER MYID")
        ));
    }

    pub fn move_key(&self) {
        self.from.run::<()>(&format!("MIGRATE 127.0.0.1 {} {} 0 60000", self.to.port, self.key));
    }

    pub fn finish(self) {
        for node in [self.to, self.from].into_iter().chain(&self.cluster.nodes) {
            self.tell(node, "NODE", self.to);
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn keys_spread_over_the_nodes_and_go_straight_to_their_own() {
    let cluster = RedisCluster::start(3);
    let limiter = limiter(&cluster.url(), "5/hour, 9/day token-bucket").await;
    for reply in (0..900).map(|key| limiter.check(format!("{{user}}{key}"))).collect::<Vec<_>>() {
        assert_eq!(reply.await.unwrap().remaining(), 4);
    }
    for node in &cluster.nodes {
        assert!((250..350).contains(&keys_in(node)));
        assert_eq!(node.info("errorstat_MOVED"), "");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn racing_calls_over_several_nodes_leave_only_the_allowed_ones_charged() {
    let cluster = RedisCluster::start(3);
    let store = crate::patient(&cluster.url()).connect().await.unwrap();
    let site = store.limiter("site", "1000/hour".parse().unwrap());
    let users = store.limiter("users", "2/hour".parse().unwrap());
    let replies: Vec<_> =
        (0..200).map(|call| RedisLimiter::check_all(&[(&site, &(), 1), (&users, &(call % 10), 1)])).collect();
    let mut allowed = 0;
    for reply in replies {
        allowed += u64::from(reply.await.unwrap().is_allowed());
    }
    assert_eq!((allowed, site.peek(()).await.unwrap().remaining()), (20, 980));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_log_that_grows_long_while_its_slot_moves_loses_nothing() {
    let cluster = RedisCluster::start(2);
    let (limiter, clock) = crate::on_clock(&cluster.url(), "1000/hour sliding-log").await;
    let send = async |requests| {
        for _ in 0..requests {
            clock.advance(Duration::from_millis(1));
            assert!(limiter.check("alice").await.unwrap().is_allowed());
        }
    };
    send(1).await;
    let migration = Migration::begin(&cluster);
    let (to, kind) = (migration.to, format!("TYPE {}", migration.key));
    send(99).await;
    migration.move_key();
    send(100).await;
    migration.finish();
    send(100).await;
    assert_eq!(limiter.peek("alice").await.unwrap().remaining(), 700);
    assert_eq!(to.run::<String>(&kind), "hash");
}

/// Charges `alice` three times and sees that reach a replica, calls `fail_over`, and then
/// keeps checking until `is_over`. No call may outlast its timeout or be charged twice.
async fn assert_survives(url: &str, replica: &Redis, fail_over: impl FnOnce(), is_over: impl Fn() -> bool) {
    assert!(limiter(url, "1000000/hour").await.check_n("alice", 3).await.unwrap().is_allowed());
    eventually("the charge reaches the replica", || keys_in(replica) == 1);
    let limiter = RedisStore::connect(url).await.unwrap().limiter("api", "1000000/hour".parse().unwrap());
    fail_over();
    let (started, mut calls) = (std::time::Instant::now(), 3);
    while !is_over() {
        assert!(started.elapsed() < Duration::from_secs(90), "the client never reached the new primary");
        let reply = tokio::time::timeout(Duration::from_millis(2500), limiter.check("alice"));
        drop(reply.await.expect("it ends at its timeout"));
        calls += 1;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let used = 1_000_000 - recovered(async || limiter.peek("alice").await).await.remaining();
    assert!((4..=calls).contains(&used), "{used} used by {calls} calls");
}

/// Whether a check has been decided on what was the replica. Replication alone runs no script.
fn has_taken_over(replica: &Redis) -> bool {
    replica.info("role") == "master" && crate::calls_of(replica, "time") > 3
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_sentinel_failover_is_followed_whether_the_primary_dies_hangs_or_carries_on() {
    let follow = |signal: Option<&'static str>| async move {
        let servers = RedisSentinel::start();
        let fail_over = || match signal {
            Some(signal) => servers.primary.process.signal(signal),
            None => {
                eventually("it begins", || servers.sentinel.try_run::<()>("SENTINEL FAILOVER main").is_ok())
            }
        };
        assert_survives(&servers.url(), &servers.replica, fail_over, || has_taken_over(&servers.replica))
            .await;
    };
    for signal in [Some("KILL"), Some("STOP"), None] {
        follow(signal).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_failover_is_followed_whether_the_primary_dies_or_hangs() {
    for signal in ["KILL", "STOP"] {
        let mut cluster = RedisCluster::start(3);
        let finder = limiter(&cluster.url(), "1/hour").await;
        assert!(finder.check("alice").await.is_ok());
        let primary = holder(&cluster);
        assert!(finder.reset("alice").await.unwrap());
        cluster.add_replica(primary);
        // The URL names only the node that fails.
        let (primary, replica) = (&cluster.nodes[primary], &cluster.nodes[3]);
        let url = primary.url().replace("redis:", "redis+cluster:");
        assert_survives(&url, replica, || primary.process.signal(signal), || has_taken_over(replica)).await;
    }
}
