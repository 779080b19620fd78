//! Cluster and Sentinel: finding the primaries, and spreading keys over them.

use std::time::Duration;

use ratewall::RedisLimiter;
use ratewall_testkit::{Redis, RedisCluster, RedisSentinel, free_port};

use crate::connecting::assert_limits;
use crate::{limiter, only_key};

fn keys_in(node: &Redis) -> usize {
    node.run::<Vec<String>>("KEYS rw:api:*").len()
}

pub fn holder(cluster: &RedisCluster) -> usize {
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
    send(299).await;
    migration.move_key();
    send(100).await;
    migration.finish();
    send(100).await;
    assert_eq!(limiter.peek("alice").await.unwrap().remaining(), 500);
    assert_eq!(to.run::<String>(&kind), "hash");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nodes_that_announce_an_unknown_host_name_are_reached_by_their_address() {
    let cluster = RedisCluster::with_config(2, || "cluster-preferred-endpoint-type hostname".into());
    let limiter = limiter(&cluster.url(), "5/hour").await;
    assert_eq!(limiter.check("alice").await.unwrap().remaining(), 4);
    // Redirects name the node `?` too.
    let migration = Migration::begin(&cluster);
    migration.move_key();
    assert_eq!(limiter.check("alice").await.unwrap().remaining(), 3);
    migration.finish();
    assert_eq!(limiter.check("alice").await.unwrap().remaining(), 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_sentinel_that_names_a_replica_or_a_dead_server_or_hangs_is_passed_over() {
    let servers = RedisSentinel::start();
    let misled = [servers.replicas[0].port, free_port()].map(|port| RedisSentinel::watch(port, 2));
    let hung = RedisSentinel::watch(free_port(), 2);
    hung.process.signal("STOP");
    for first in misled.iter().chain([&hung]) {
        assert_limits(&servers.url().replace("://", &format!("://127.0.0.1:{},", first.port))).await;
    }
    assert_eq!(keys_in(&servers.primary), 3);
}
