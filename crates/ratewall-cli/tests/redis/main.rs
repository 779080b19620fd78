//! Several `ratewall serve` processes on one Redis.

use ratewall_testkit::{Redis, RedisCluster, Serve};

fn assert_two_servers_admit_100_of_400(store: &str) {
    let args = ["--limit", "100/min", "--store", store, "--store-timeout", "60000"];
    let servers = [(); 2].map(|()| Serve::start(env!("CARGO_BIN_EXE_ratewall"), &args));
    let mut clients: Vec<_> = servers.iter().cycle().take(400).map(Serve::connect).collect();
    let body = r#"{"key":"alice"}"#;
    let head =
        format!("POST /v1/check HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {}\r\n\r\n", body.len());
    // Every request is sent before any answer is read.
    clients.iter_mut().for_each(|client| client.send(format!("{head}{body}")));
    let (allowed, denied): (Vec<_>, Vec<_>) = clients
        .iter_mut()
        .map(|client| client.response().unwrap())
        .partition(|response| response.status == 200);

    let mut remaining: Vec<_> =
        allowed.iter().map(|response| response.json()["remaining"].as_u64().unwrap()).collect();
    remaining.sort_unstable();
    assert_eq!(remaining, Vec::from_iter(0..100));
    assert!(denied.iter().all(|response| response.status == 429));
}

#[test]
#[ignore = "needs redis-server"]
fn two_servers_on_one_redis_admit_exactly_100_of_400_simultaneous_requests() {
    assert_two_servers_admit_100_of_400(&Redis::start().url());
}

#[test]
#[ignore = "needs redis-server"]
fn two_servers_on_one_cluster_admit_exactly_100_of_400_simultaneous_requests() {
    assert_two_servers_admit_100_of_400(&RedisCluster::start(3).url());
}
