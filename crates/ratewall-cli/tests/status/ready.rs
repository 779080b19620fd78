use ratewall_testkit::{eventually, free_port};

use super::*;

#[test]
#[ignore = "needs redis-server"]
fn only_a_server_whose_checks_would_all_fail_is_unready_while_redis_is_away() {
    let mut redis = Redis::start();
    let (url, ports) = (redis.url(), [0; 2].map(|_| free_port().to_string()));
    let strict = rule("a", "") + &rule("b", "shadow = true");
    let lenient = rule("c", "on_store_error = 'local'") + &strict;
    let failing = [
        Serve::with_rules(PROGRAM, &strict, &["--store", &url]),
        Serve::start(PROGRAM, &["--store", &url, "--resp", &ports[0]]),
    ];
    let coping = Serve::with_rules(PROGRAM, &lenient, &["--store", &url, "--resp", &ports[1]]);
    let all_answer = |status| failing.iter().all(|server| server.get("/readyz", &[]).status == status);
    eventually("they are ready", || all_answer(200));

    // No check is sent, since none would reach a server that is not ready.
    redis.kill();
    eventually("they are not ready", || all_answer(503));
    eventually("it knows", || coping.get("/v1/status", &[]).json()["server"]["store_reachable"] == false);
    assert_eq!([coping.get("/readyz", &[]).status, failing[0].get("/healthz", &[]).status], [200, 200]);
    redis.restart();
    eventually("they are ready again", || all_answer(200));
}

#[test]
#[cfg(unix)]
fn a_server_that_is_stopping_is_not_ready() {
    let server = Serve::start(PROGRAM, &["--limit", "1/s"]);
    let mut client = server.connect();
    // The second request is in progress when the signal comes, so its connection is kept.
    client.send("GET /readyz HTTP/1.1\r\nHost: a\r\n\r\nGET /readyz HTTP/1.1\r\n");
    assert_eq!(client.response().unwrap().status, 200);
    server.process.signal("TERM");
    eventually("it is stopping", || server.log().contains("stopping"));
    client.send("Host: a\r\n\r\n");
    assert_eq!(client.response().unwrap().json()["detail"], "the server is stopping");
}
