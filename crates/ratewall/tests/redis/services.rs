//! Stand-ins for Redis as it is sold. Those that differ only in their certificates are in `tls`.

use std::time::Duration;

use ratewall::{ErrorKind, RedisLimiter};
use ratewall_testkit::{Redis, RedisCluster, RedisFront, Twemproxy};

use crate::connecting::{assert_limits, assert_refused};
use crate::{limiter, on_clock, patient, until};

/// Checks many keys at once, each alone, and two together, and finds one count for each key throughout.
async fn assert_keeps_count(url: &str) {
    let limiter = limiter(url, "3/hour").await;
    for reply in (0..50).map(|key| limiter.check(key)).collect::<Vec<_>>() {
        assert_eq!(reply.await.unwrap().remaining(), 2);
    }
    for key in 0..50 {
        assert_eq!(limiter.check(key).await.unwrap().remaining(), 1);
    }
    for key in 0..25 {
        let both = RedisLimiter::check_all(&[(&limiter, &key, 1), (&limiter, &(key + 25), 1)]);
        assert!(both.await.unwrap().is_allowed());
    }
    for key in 0..50 {
        assert!(!limiter.check(key).await.unwrap().is_allowed());
    }
    let receipt = limiter.check("alice").await.unwrap().into_receipt().unwrap();
    assert_eq!(limiter.refund(receipt, 1).await, Ok(1));
    assert!(limiter.reset(0).await.unwrap());
}

/// A Cluster of one node that tells clients to come through `front`, and the URL for that.
fn announce(node: &Redis, front: &RedisFront) -> String {
    node.run::<()>(&format!("CONFIG SET cluster-announce-port {}", front.port));
    front.url().replace("redis:", "redis+cluster:")
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn elasticache_serverless_refuses_a_script_with_no_key() {
    let node = RedisCluster::start(1).nodes.remove(0);
    let front = RedisFront::refusing(&node, |words| match &words[0][..] {
        b"EVAL" | b"EVALSHA" if words[2] == b"0" => {
            Some("ERR Lua scripts without any input keys are not supported.")
        }
        b"WAIT" | b"CONFIG" | b"ROLE" => Some("ERR unknown command"),
        _ => None,
    });
    for url in [front.url(), announce(&node, &front)] {
        node.run::<()>("FLUSHALL");
        assert_keeps_count(&url).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn azure_enterprise_has_slots_behind_one_address_and_refuses_cluster_commands() {
    let cluster = RedisCluster::start(1);
    cluster.nodes[0].run::<()>("ACL SETUSER default -cluster");
    assert_keeps_count(&cluster.nodes[0].url()).await;
    assert_eq!(assert_refused(&cluster.url(), "use redis://").await, ErrorKind::InvalidStore);
}

#[tokio::test]
#[ignore = "needs redis-server and nutcracker"]
async fn twemproxy_sends_a_script_where_its_first_key_lives_and_hangs_up_on_other_commands() {
    for servers in [1, 3] {
        let proxy = Twemproxy::start(servers);
        assert_keeps_count(&proxy.url()).await;
        assert!(proxy.servers.iter().all(|server| !server.run::<Vec<String>>("KEYS rw:api:*").is_empty()));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn dragonfly_refuses_a_key_that_the_script_did_not_declare() {
    const GUARD: &str = "
        local declared = {}
        for _, key in ipairs(KEYS) do declared[key] = true end
        local function guard(run) return function(command, ...)
          for _, key in ipairs(command == 'MGET' and { ... } or { (...) }) do
            if not declared[key] then error('script tried accessing undeclared key') end
          end
          return run(command, ...)
        end end
        local redis = setmetatable({ call = guard(redis.call), pcall = guard(redis.pcall) }, { __index = redis })
    ";
    let node = RedisCluster::start(1).nodes.remove(0);
    let front = RedisFront::rewriting(&node, |words| {
        if words[0] == b"EVAL" {
            words[1].splice(..0, GUARD.bytes());
        }
    });
    let url = announce(&node, &front);
    assert_keeps_count(&url).await;
    // A long log changes the type of its key.
    let (log, clock) = on_clock(&url, "1000/hour sliding-log").await;
    for remaining in (700..1000).rev() {
        clock.advance(Duration::from_secs(1));
        assert_eq!(log.check("long").await.unwrap().remaining(), remaining);
    }
    let is_hash = |key: &String| node.run::<String>(&format!("TYPE {key}")) == "hash";
    until(|| node.run::<Vec<String>>("KEYS rw:api:*").iter().any(is_hash)).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_service_may_refuse_config_info_and_wait() {
    for refused in ["-info", "-wait", "-info -wait -ping -role"] {
        let primary = Redis::start();
        let _replica = primary.start_replica();
        primary.run::<()>(&format!("ACL SETUSER app on >secret ~* +@all -config {refused}"));
        assert_keeps_count(&primary.url().replace("//", "//app:secret@")).await;
        assert_eq!(crate::calls_of(&primary, "wait") > 50, refused == "-info", "{refused}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_would_evict_is_refused_unless_the_url_accepts_that() {
    let (redis, cluster) = (Redis::start(), RedisCluster::start(2));
    for (url, server) in [(redis.url(), &redis), (cluster.url(), &cluster.nodes[1])] {
        for policy in ["allkeys-lru", "volatile-lru", "volatile-ttl"] {
            server.run::<()>(&format!("CONFIG SET maxmemory 0 maxmemory-policy {policy}"));
            assert_limits(&url).await;
            server.run::<()>("CONFIG SET maxmemory 100mb");
            for fix in ["noeviction", "allow_eviction=true"] {
                assert_eq!(assert_refused(&url, fix).await, ErrorKind::InvalidStore);
            }
            assert_limits(&format!("{url}?allow_eviction=true")).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_is_later_set_to_evict_is_not_used_until_that_is_undone() {
    let redis = Redis::with_config("maxmemory 100mb");
    let store = patient(&redis.url()).connect().await.unwrap();
    let limiter = store.limiter("api", "10/hour".parse().unwrap());
    redis.run::<()>("CONFIG SET maxmemory-policy allkeys-lru");
    until(|| !store.is_reachable()).await;
    assert!(limiter.check("alice").await.unwrap_err().to_string().contains("noeviction"));
    redis.run::<()>("CONFIG SET maxmemory-policy noeviction");
    until(|| store.is_reachable()).await;
    assert_eq!(limiter.check("alice").await.unwrap().remaining(), 9);
}
