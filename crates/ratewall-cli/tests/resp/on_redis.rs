//! What only the Redis store brings.

use ratewall_testkit::{Redis, eventually};

use crate::Server;

fn on(redis: &Redis) -> Server {
    Server::start(&["--store", &redis.url(), "--store-timeout", "30000"])
}

#[test]
#[ignore = "needs redis-server"]
fn a_pipeline_shares_script_calls_and_keeps_its_order() {
    let redis = Redis::start();
    let server = on(&redis);
    let replies: Vec<_> = (1..=1000).map(|used| format!("[1 1000000 {} *", 1_000_000 - used)).collect();
    let script: Vec<_> = replies.iter().map(|reply| ("RW.CHECK bulk alice", reply.as_str())).collect();
    server.connect().expect_pipelined(&script);
    let calls = redis.info("cmdstat_evalsha");
    let calls: u32 = calls.strip_prefix("calls=").unwrap().split(',').next().unwrap().parse().unwrap();
    assert!(calls <= 250, "{calls} script calls for 1,000 checks");
}

#[test]
#[ignore = "needs redis-server"]
fn two_servers_share_a_bucket() {
    let redis = Redis::start();
    let (one, other) = (on(&redis), on(&redis));
    one.connect().expect(&[("CL.THROTTLE alice 1 1 3600 2", "[0 2 0 *")]);
    other.connect().expect(&[("CL.THROTTLE alice 1 1 3600", "[1 2 0 *"), ("DEL alice", "1")]);
    one.connect().expect(&[("CL.THROTTLE alice 1 1 3600", "[0 2 1 *")]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_lost_store_is_an_error_unless_the_server_is_told_otherwise() {
    let mut redis = Redis::start();
    let strict = on(&redis);
    let lenient = Server::without_rules(&["--store", &redis.url(), "--on-store-error", "local"]);
    let mut client = strict.connect();
    redis.kill();
    client.expect_pipelined(&[
        ("RW.CHECK api alice", "UNAVAILABLE *"),
        ("CL.THROTTLE alice 0 1 3600", "UNAVAILABLE *"),
        ("DEL alice", "UNAVAILABLE *"),
        ("PING", "PONG"),
    ]);
    lenient
        .connect()
        .expect(&[("CL.THROTTLE alice 0 1 3600", "[0 1 0 *"), ("CL.THROTTLE alice 0 1 3600", "[1 1 0 *")]);
    redis.restart();
    eventually("the store is back", || client.ask("RW.CHECK api alice").starts_with("[1 10 9 "));
}
