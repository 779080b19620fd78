//! Opening a Redis that release 0.1.0 filled.

use ratewall::{AnyLimiter, Limiter, ManualClock, Receipt};
use ratewall_testkit::{Redis, RedisCluster};

use super::traffic::{GAP, cases};

fn bytes(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

async fn assert_opens_whole(redis: &Redis, url: &str) {
    let (mut connection, mut answers) = (redis.connection().unwrap(), Vec::new());
    for line in include_str!("state.txt").lines().filter(|line| !line.starts_with('#')) {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["ANSWERED", remaining, receipt] => answers.push((remaining, bytes(receipt))),
            [command, ref names @ .., value] => {
                redis::cmd(command).arg(names).arg(bytes(value)).exec(&mut connection).unwrap();
            }
            _ => panic!("{line}"),
        }
    }
    let (key_count, clock) = (|| redis.run::<Vec<String>>("KEYS rw:*:*").len(), ManualClock::new());
    assert_eq!([key_count(), answers.len()], [cases().len(); 2]);
    let store = crate::patient(url).clock(clock.clone()).connect().await.unwrap();

    for (case, (remaining, receipt)) in cases().into_iter().zip(answers) {
        let (name, key) = (case.name, &*case.key);
        let model = AnyLimiter::from(Limiter::builder(case.policy.clone()).clock(clock.clone()).build());
        let models_receipt = case.send(&model, &clock).await;
        let upgraded = store.limiter(name, case.policy.clone());

        let usage = upgraded.usage(key).await.unwrap();
        let found: Vec<_> = usage.limits().iter().map(|limit| limit.remaining().to_string()).collect();
        assert_eq!(found.join(","), remaining, "{name}");
        assert!(usage.limits().iter().all(|limit| limit.used() > 0), "{name}");

        let refunded = upgraded.refund(Receipt::from_bytes(receipt.try_into().unwrap()), 1).await;
        assert_eq!([refunded, model.refund(models_receipt, 1).await], [Ok(1), Ok(1)], "{name}");

        // Until all of the old usage has left its hour, each part of it leaves when it should.
        for request in 0..270 {
            clock.advance(GAP);
            let cost = if request % 10 == 0 { 600 } else { 1 };
            let (got, expected) = (upgraded.check_n(key, cost).await, model.check_n(key, cost).await);
            assert_eq!(got.unwrap().standings(), expected.unwrap().standings(), "{name}, request {request}");
        }
    }
    assert_eq!(key_count(), cases().len(), "this release names the keys as that one did");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_state_of_release_0_1_0_opens_whole_on_one_server() {
    let redis = Redis::start();
    assert_opens_whole(&redis, &redis.url()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_state_of_release_0_1_0_opens_whole_on_a_cluster() {
    let cluster = RedisCluster::start(1);
    assert_opens_whole(&cluster.nodes[0], &cluster.url()).await;
}
