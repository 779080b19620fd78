//! The gRPC listener: its bytes, its guards and its bounds.

use std::process::Command;

use futures_util::future::join_all;
use ratewall_testkit::grpc::{Client, Reply, SHOULD_RATE_LIMIT, field, framed, request};

use crate::PROGRAM;
use crate::service::{Service, hourly, shop};

const CHECK: &str = "/grpc.health.v1.Health/Check";
const OK: u8 = 1;
const OVER_LIMIT: u8 = 2;

async fn start(count: u32, args: &[&str]) -> (Service, Client) {
    let service = Service::start(&shop(&[&hourly("key: user", count)]), args);
    let client = Client::connect(service.grpc_port).await;
    (service, client)
}

#[tokio::test]
async fn an_answer_has_envoys_field_numbers_and_shares_its_count_with_json() {
    let file =
        shop(&["key: user, metadata: {a: b}, rate_limit: {name: n, unit: week, requests_per_unit: 3}"]);
    let service = Service::start(&file, &[]);
    let limit = [&[8, 3, 16, 7], &field(3, b"n")[..]].concat();
    let status = [&[8, OK], &field(2, &limit)[..], &[24, 2], &field(4, &[8, 0x80, 0xF5, 0x24])].concat();
    let member = |name, value: Vec<u8>| field(1, &[field(1, name), field(2, &value)].concat());
    let metadata = member(b"metadata", field(5, &member(b"a", field(3, b"b"))));
    let expected = framed(&[&[8, OK], &field(2, &status)[..], &field(6, &metadata)].concat());
    assert_eq!(Client::connect(service.grpc_port).await.ask(b"alice").await.body, expected);
    assert_eq!(service.passes(&["user=alice"]), 2);
}

#[tokio::test]
async fn more_calls_than_a_connection_takes_at_once_get_exactly_the_limit() {
    let (_service, client) = start(1000, &[]).await;
    // The first answer comes after the server's settings.
    assert_eq!(client.ask(b"bob").await.code(), OK);
    let replies = join_all((0..3000).map(|_| client.ask(b"alice"))).await;
    assert_eq!(replies.iter().filter(|reply| reply.code() == OK).count(), 1000);
}

#[tokio::test]
async fn no_value_that_a_client_can_send_makes_a_call_fail() {
    let (_service, client) = start(1, &[]).await;
    for value in [&b"\xff\0\r\n"[..], b"", &[b'x'; 1_000_000]] {
        assert_eq!([client.ask(value).await.code(), client.ask(value).await.code()], [OK, OVER_LIMIT]);
    }
}

#[tokio::test]
async fn a_message_may_come_in_pieces() {
    let (_service, client) = start(1, &[]).await;
    let (response, mut stream) = client.open(SHOULD_RATE_LIMIT, None).await;
    for piece in request(b"alice").chunks(3) {
        stream.send_data(piece.to_vec().into(), false).unwrap();
        assert_eq!(client.call(CHECK, None, framed(&[])).await.code(), OK);
    }
    stream.send_data(Vec::new().into(), true).unwrap();
    assert_eq!([Reply::of(response).await.code(), client.ask(b"alice").await.code()], [OK, OVER_LIMIT]);
}

#[tokio::test]
async fn a_bad_call_gets_a_status_and_the_connection_goes_on() {
    let (service, client) = start(1, &[]).await;
    let good = request(b"alice");
    let mut bad = vec![
        (Vec::new(), 3, "exactly one whole message"),
        (good[..good.len() - 1].to_vec(), 3, "exactly one whole message"),
        (good.repeat(2), 3, "exactly one whole message"),
        ([&[1], &good[1..]].concat(), 12, "without compression"),
        ([&[2], &good[1..]].concat(), 12, "without compression"),
        (framed(b"\xff\xff"), 3, "failed to decode"),
        (framed(&[]), 3, "the domain is empty"),
        (framed(&[field(1, b"shop"), field(2, &[]).repeat(10_000)].concat()), 3, "1 to 256 descriptors"),
    ];
    // Together these are more than the connection's window, which must come back.
    bad.extend(vec![(request(&[b'x'; 1 << 20]), 8, "at most 1 MiB"); 6]);
    for (body, status, cause) in bad {
        let reply = client.call(SHOULD_RATE_LIMIT, None, body).await;
        assert!(reply.status == status && reply.detail.contains(cause), "{reply:?} is not {cause:?}");
    }
    let old = "/envoy.service.ratelimit.v2.RateLimitService/ShouldRateLimit";
    assert_eq!(client.call(old, None, good).await.status, 12);
    assert_eq!(client.ask(b"alice").await.code(), OK);
    assert_eq!(service.server.metric(r#"ratewall_grpc_errors_total{code="8"}"#), Some(6.0));
}

#[tokio::test]
async fn calls_that_envoy_gave_up_on_do_not_end_the_connection() {
    let (_service, client) = start(1, &[]).await;
    for _ in 0..20 {
        let streams = join_all((0..100).map(|_| client.open(SHOULD_RATE_LIMIT, None))).await;
        assert_eq!(client.call(CHECK, None, framed(&[])).await.code(), OK);
        streams.into_iter().for_each(|(_, mut stream)| stream.send_reset(h2::Reason::CANCEL));
    }
    assert_eq!(client.ask(b"alice").await.code(), OK);
}

#[tokio::test]
async fn a_slow_message_times_out_and_an_idle_connection_is_closed_politely() {
    let (_service, client) = start(1, &["--request-timeout", "2", "--idle-timeout", "2"]).await;
    let (response, _stream) = client.open(SHOULD_RATE_LIMIT, None).await;
    assert_eq!(Reply::of(response).await.status, 4);
    client.connection.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_connection_over_the_cap_is_told_so() {
    let (service, first) = start(1, &["--max-connections", "1"]).await;
    assert_eq!(first.ask(b"alice").await.code(), OK);
    let refusal = Client::connect(service.grpc_port).await.connection.await.unwrap().unwrap_err();
    assert!(refusal.to_string().contains("too many connections"), "{refusal}");
    assert_eq!(service.server.get("/healthcheck", &[]).status, 200);
}

#[tokio::test]
async fn the_token_is_needed_for_decisions_and_not_for_health() {
    let mut command = Command::new(PROGRAM);
    command.arg("serve").env("RATEWALL_TOKEN", "secret");
    let service = Service::spawn(&shop(&[&hourly("key: user", 1)]), &mut command, None);
    let client = Client::connect(service.grpc_port).await;
    for offered in [None, Some("Bearer wrong"), Some("secret")] {
        assert_eq!(client.call(SHOULD_RATE_LIMIT, offered, request(b"alice")).await.status, 16);
    }
    assert_eq!(service.ask(&["user=alice"]).status, 401);
    assert_eq!(client.call(SHOULD_RATE_LIMIT, Some("Bearer secret"), request(b"alice")).await.code(), OK);
    assert_eq!(client.call(CHECK, None, framed(&field(1, b"ratelimit"))).await.code(), OK);
    assert_eq!(client.call(CHECK, None, framed(&field(1, b"other"))).await.status, 5);
}

#[cfg(unix)]
#[tokio::test]
async fn a_stop_tells_health_watchers_and_finishes_the_calls_in_progress() {
    let (mut service, client) = start(1, &[]).await;
    let (call, mut unsent) = client.open(SHOULD_RATE_LIMIT, None).await;
    let (watch, mut stream) = client.open("/grpc.health.v1.Health/Watch", None).await;
    stream.send_data(framed(&[]).into(), true).unwrap();
    let mut statuses = watch.await.unwrap().into_body();
    assert_eq!(statuses.data().await.unwrap().unwrap(), framed(&[8, 1]));
    service.server.process.signal("TERM");
    assert_eq!(statuses.data().await.unwrap().unwrap(), framed(&[8, 2]));
    unsent.send_data(request(b"alice").into(), true).unwrap();
    assert_eq!(Reply::of(call).await.code(), OK);
    client.connection.await.unwrap().unwrap();
    assert!(service.server.process.0.wait().unwrap().success());
}
