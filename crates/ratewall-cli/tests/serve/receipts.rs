//! The secret that servers on one Redis seal their receipts with.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ratewall_testkit::{Redis, eventually};
use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};

use super::*;

fn start(redis: &Redis) -> Serve {
    on(&redis.url(), &rule("api", "1000/hour", "on_store_error = 'allow'"))
}

fn receipt(server: &Serve) -> Value {
    let mut receipt = Value::Null;
    eventually("Redis decides", || {
        receipt = server.post("/v1/check", ALICE).json()["receipt"].take();
        receipt.is_string()
    });
    receipt
}

fn refund(server: &Serve, receipt: Value) -> HttpResponse {
    call(server, "refund", json!({"receipt": receipt}))
}

#[test]
#[ignore = "needs redis-server"]
fn a_receipt_cannot_be_made_without_the_secret_in_the_store() {
    let (redis, other_redis) = (Redis::start(), Redis::start());
    let server = start(&redis);
    let real = receipt(&server);
    let cipher = |secret: &[u8]| LessSafeKey::new(UnboundKey::new(&AES_128_GCM, secret).unwrap());
    let secret: Vec<u8> = redis.run("GET rw:secret");

    let mut bytes = BASE64.decode(real.as_str().unwrap().strip_prefix("api.").unwrap()).unwrap();
    let (id, sealed) = bytes.split_first_chunk_mut::<12>().unwrap();
    let nonce = || Nonce::assume_unique_for_key(*id);
    let contents = cipher(&secret).open_in_place(nonce(), Aad::from("api"), sealed).unwrap();
    for guess in [b"ratewall receipt", &[0; 16]] {
        let mut forged = contents.to_vec();
        cipher(guess).seal_in_place_append_tag(nonce(), Aad::from("api"), &mut forged).unwrap();
        let forged = format!("api.{}", BASE64.encode([&id[..], &forged].concat()));
        assert_problem(&refund(&server, json!(forged)), 400, "damaged");
    }
    assert_problem(&refund(&server, receipt(&start(&other_redis))), 400, "another store");
    assert_eq!(refund(&start(&redis), real).json()["refunded"], 1);
}

#[test]
#[ignore = "needs redis-server"]
fn servers_that_started_without_redis_honour_each_others_first_receipts() {
    let mut redis = Redis::start();
    redis.kill();
    let (one, other) = (start(&redis), start(&redis));
    assert_eq!(one.post("/v1/check", ALICE).json()["degraded"], true);
    redis.restart();
    let (from_one, from_other) = (receipt(&one), receipt(&other));
    assert_eq!(
        [refund(&other, from_one), refund(&one, from_other)].map(|one| one.json()["refunded"].take()),
        [1, 1]
    );
}

#[test]
#[ignore = "needs redis-server"]
fn servers_agree_again_after_redis_loses_its_data() {
    let redis = Redis::start();
    let old = start(&redis);
    let from_before = receipt(&old);
    redis.run::<()>("FLUSHALL");
    // A server that never knew the old secret stores one of its own.
    let new = start(&redis);
    assert_eq!(refund(&old, receipt(&new)).json()["refunded"], 1);
    assert_eq!(refund(&new, receipt(&old)).json()["refunded"], 1);
    assert_eq!(refund(&old, from_before).json()["refunded"], 0);

    // One that is handed no stranger's receipt notices by itself.
    redis.run::<()>("FLUSHALL");
    let newest = start(&redis);
    receipt(&newest);
    eventually("the old server has the new secret", || refund(&newest, receipt(&old)).status == 200);
}

#[test]
#[ignore = "needs redis-server"]
fn a_server_that_never_ran_a_receipts_policy_settles_its_cost_and_frees_its_slot() {
    let redis = Redis::start();
    let old = on(&redis.url(), &rule("api", "100/hour, 1 concurrent lease 10min", ""));
    let new = on(&redis.url(), &rule("api", "100/hour, 1 concurrent lease 10min, 500/day", ""));
    let settled = call(&new, "settle", json!({"receipt": receipt(&old), "cost": 40}));
    assert_eq!(settled.json()["settled"], true);
    assert_eq!(used(&new, json!({"key": "alice"})), [40, 0, 0]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_receipt_of_the_local_fallback_is_settled_only_by_the_server_that_counted_it() {
    let mut redis = Redis::start();
    let [giver, other] = [(); 2].map(|()| {
        Serve::with_rules(
            PROGRAM,
            &rule("api", "10/hour", "on_store_error = 'local'"),
            &["--store", &redis.url()],
        )
    });
    assert_eq!(refund(&other, receipt(&giver)).status, 200, "they share a secret");
    redis.kill();
    let mut answer = giver.post("/v1/check", ALICE).json();
    assert_eq!(answer["degraded"], true);
    let body = json!({"receipt": answer["receipt"].take(), "cost": 4});
    let settled = |server| call(server, "settle", body.clone()).json()["settled"].take();
    assert_eq!([settled(&other), settled(&giver), settled(&giver)], [false, true, false]);
    assert_eq!(remaining(&giver, "api", json!("alice")), 6);
}
