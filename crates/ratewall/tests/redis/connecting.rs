//! URLs, passwords and settings: the right ones work, and a wrong one fails at start-up.

use std::error::Error;

use ratewall::{ErrorKind, RedisStore};
use ratewall_testkit::{Redis, RedisCluster, RedisFront, RedisSentinel, free_port};

use crate::{limiter, on_clock};

const PASSWORD: &str = "hunter2";

pub async fn assert_refused(url: &str, cause: &str) -> ErrorKind {
    let error = crate::patient(url).connect().await.expect_err(url);
    assert!(error.to_string().contains(cause), "{url}: {error}");
    for error in std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()) {
        assert!(!format!("{error} {error:?}").contains("hunter"), "{error}");
    }
    error.kind()
}

pub async fn assert_limits(url: &str) {
    let limiter = limiter(url, "1/min").await;
    let key = fastrand::u64(..);
    assert!(limiter.check(key).await.unwrap().is_allowed());
    assert!(!limiter.check(key).await.unwrap().is_allowed());
}

#[tokio::test]
async fn a_malformed_url_is_explained_and_never_quoted() {
    for (url, cause) in [
        ("", "must begin with redis://"),
        ("127.0.0.1:1", "must begin with redis://"),
        ("http://:hunter2@127.0.0.1:1", "must begin with redis://"),
        ("redis://", "no host"),
        ("redis://:hunter2@127.0.0.1:99999", "port"),
        ("redis://user:hunter2", "port"),
        ("redis://hunter2@127.0.0.1:1", "follows a colon"),
        ("redis://:hunter/2@127.0.0.1:1", "%2F"),
        ("redis://:hunter#2@127.0.0.1:1", "%23"),
        ("redis://:hunter%ff@127.0.0.1:1", "%25"),
        ("redis://127.0.0.1:1/hunter2", "database must be a number"),
        ("redis://127.0.0.1:1?password=hunter2", "the options are"),
        ("redis://127.0.0.1:1?allow_eviction=hunter2", "allow_eviction=true or"),
        ("redis://127.0.0.1:1,127.0.0.1:2", "several hosts"),
        ("redis://127.0.0.1:1?ca=ca.pem", "rediss"),
        ("rediss://127.0.0.1:1?cert=client.pem", "go together"),
        ("rediss://127.0.0.1:1?ca=no-such.pem", "no-such.pem"),
        ("rediss://127.0.0.1:1?ca=Cargo.toml", "no PEM certificate"),
        ("redis+sentinel://:hunter2@127.0.0.1:1", "name the primary"),
        ("redis+unix://redis.sock", "whole path"),
    ] {
        assert_eq!(assert_refused(url, cause).await, ErrorKind::InvalidStore);
    }
    assert!(!format!("{:?}", RedisStore::builder("redis://:hunter2@127.0.0.1:1")).contains("hunter"));
}

#[tokio::test]
async fn a_server_that_is_not_there_is_named() {
    let address = format!("127.0.0.1:{}", free_port());
    for scheme in ["redis", "redis+cluster"] {
        let kind = assert_refused(&format!("{scheme}://:{PASSWORD}@{address}"), &address).await;
        assert_eq!(kind, ErrorKind::StoreUnavailable);
    }
    let error = RedisStore::connect(&format!("redis://{address}")).await.unwrap_err();
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    assert_eq!(cause.map(std::io::Error::kind), Some(std::io::ErrorKind::ConnectionRefused));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_password_must_be_right() {
    let redis = Redis::with_config("requirepass hunter/2@");
    let url = |credentials: &str| format!("redis://{credentials}127.0.0.1:{}", redis.port);
    assert_limits(&url(":hunter%2F2%40@")).await;
    assert_limits(&format!(" {}/\n", url("default:hunter%2F2@@"))).await;
    assert_refused(&url(":hunter3@"), "refused the user name or password").await;
    assert_refused(&url(""), "needs a password").await;

    let open = Redis::start();
    let quoting =
        RedisFront::refusing(&open, |words| (words[0] == b"AUTH").then_some("ERR hunter2 is wrong"));
    assert_refused(&quoting.url().replace("//", "//:hunter2@"), "refused the user name or password").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_with_too_many_clients_is_an_outage_and_not_a_wrong_password() {
    let redis = Redis::start();
    let _client = redis.connection().unwrap();
    redis.run::<()>(&format!("CONFIG SET maxclients 1 requirepass {PASSWORD}"));
    let kind = assert_refused(&redis.url().replace("//", "//:hunter2@"), "max number of clients").await;
    assert_eq!(kind, ErrorKind::StoreUnavailable);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_documented_permissions_are_enough() {
    let manual = include_str!("../../../../docs/redis.md");
    let rule = manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    let redis = Redis::start();
    redis.run::<()>(&rule.replace("PASSWORD", PASSWORD));
    let url = |user: &str| format!("redis://{user}:{PASSWORD}@127.0.0.1:{}/2", redis.port);
    let (log, clock) = on_clock(&url("ratewall"), "300/3min sliding-log").await;
    let strict = log.with_policy("1000/min".parse().unwrap());
    for _ in 0..400 {
        clock.advance(std::time::Duration::from_millis(600));
        for reply in [log.check("alice"), strict.check("bob"), strict.check("bob")] {
            assert!(reply.await.unwrap().is_allowed());
        }
    }
    assert!(log.reset("alice").await.unwrap());
    assert!(redis.info("db2").starts_with("keys=") && redis.info("db0").is_empty());

    redis.run::<()>(&format!("ACL SETUSER elsewhere on >{PASSWORD} ~other:* +@all"));
    redis.run::<()>(&format!("ACL SETUSER unscripted on >{PASSWORD} ~* +@all -@scripting"));
    redis.run::<()>(&format!("ACL SETUSER reader on >{PASSWORD} ~* +@all -hset"));
    for user in ["elsewhere", "unscripted", "reader"] {
        assert_eq!(assert_refused(&url(user), "permission").await, ErrorKind::InvalidStore);
    }
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_unix_socket_serves() {
    let directory = tempfile::tempdir().unwrap();
    let socket = directory.path().join("redis.sock");
    let redis = Redis::with_config(&format!("unixsocket {socket:?}"));
    redis.run::<()>("PING");
    assert_limits(&format!("redis+unix://{}?db=3", socket.display())).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_url_must_name_the_right_kind_of_server() {
    let (cluster, watched) = (RedisCluster::start(2), RedisSentinel::start());
    assert_refused(&cluster.nodes[0].url(), "use redis+cluster://").await;
    assert_refused(&watched.primary.url().replace("redis:", "redis+cluster:"), "cluster support disabled")
        .await;
    assert_refused(&watched.replicas[0].url(), "use the primary").await;
    assert_refused(&watched.url().replace("main", "other"), "knows no primary called \"other\"").await;
    assert_refused(&format!("{}/99", watched.primary.url()), "DB index").await;
    assert_eq!(assert_refused(&watched.sentinels[0].url(), "unknown command").await, ErrorKind::InvalidStore);
    // One address that answers is enough.
    let dead = format!("://127.0.0.1:{},", free_port());
    assert_limits(&cluster.url().replace("://", &dead)).await;
    assert_limits(&watched.url().replace("://", &dead)).await;

    watched.sentinels[0].run::<()>(&format!("ACL SETUSER default >{PASSWORD}+&="));
    assert_refused(&watched.url(), "needs a password").await;
    assert_limits(&format!("{}/1?sentinel_password={PASSWORD}+%26=", watched.url())).await;
}
