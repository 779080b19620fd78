//! Keeping every admitted charge through a failover.
//!
//! A round ends with a `WAIT` for all the replicas that are in step, since any of them may be
//! promoted. When one does not acknowledge, either it has been promoted, and the round's charges
//! may be lost, or it has died or hung, and they are safe. Only the topology can say which.
//!
//! A replica that lags is not waited for, but it too may be promoted. It then leaves its primary, so
//! while one lags, a round also ends by counting the replicas.

use std::time::Duration;

use redis::{Cmd, Value};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::connection::{Connection, Outcome, in_time};
use super::info::Info;
use super::node::Node;
use crate::Error;

/// How long each `WAIT` for a further replica lasts.
const WATCH_PERIOD: Duration = Duration::from_secs(1);
/// The least time between two of those.
const WATCH_PAUSE: Duration = Duration::from_millis(250);
/// Gives the connection a write that replicas must acknowledge, and leaves no key.
const WRITE: &str = "redis.call('SET', KEYS[1], '') return redis.call('DEL', KEYS[1])";

pub(super) fn wait(replicas: usize, timeout: Duration) -> Cmd {
    redis::cmd("WAIT").arg(replicas).arg(timeout.as_millis().max(1) as u64).take()
}

pub(super) fn count_connected() -> Cmd {
    redis::cmd("INFO").arg("replication").take()
}

/// Whether a round may be answered, given the `outcome` of its [`count_connected`].
async fn confirm_none_promoted(node: &Node, connection: &Connection, outcome: Outcome) -> Result<(), Error> {
    let info = Info::new(outcome.unwrap_or(Value::Nil));
    let Some(connected) = info.replica_count() else { return Ok(()) };
    if !node.has_more_replicas_than(connected) {
        // A replica that has long been silent will be dropped one day, and that is no sign of a failover.
        node.forget_replicas_beyond(info.live_replica_count());
    } else if node.is_being_replaced(Some(connected)).await {
        return Err(give_up(node, connection));
    }
    Ok(())
}

/// Stops using a primary that is being replaced.
fn give_up(node: &Node, connection: &Connection) -> Error {
    connection.retire();
    node.set_health(Err(node.failing_over()));
    node.failing_over()
}

/// The replicas of one primary.
pub(super) struct Replicas {
    in_step: watch::Sender<usize>,
}

impl Replicas {
    pub(super) fn new(in_step: usize) -> Self {
        Self { in_step: watch::Sender::new(in_step) }
    }

    /// How many a round must wait for.
    pub(super) fn in_step(&self) -> usize {
        *self.in_step.borrow()
    }

    /// Whether a round may be answered, given the `outcomes` that follow its script calls:
    /// that of its [`wait`] unless it `wanted` no replica, and then that of any [`count_connected`].
    pub(super) async fn confirm(
        &self,
        node: &Node,
        connection: &Connection,
        wanted: usize,
        mut outcomes: impl Iterator<Item = Outcome>,
    ) -> Result<(), Error> {
        if wanted > 0 {
            self.confirm_acknowledged(node, connection, wanted, outcomes.next()).await?;
        }
        let Some(counted) = outcomes.next() else { return Ok(()) };
        confirm_none_promoted(node, connection, counted).await
    }

    async fn confirm_acknowledged(
        &self,
        node: &Node,
        connection: &Connection,
        wanted: usize,
        outcome: Option<Outcome>,
    ) -> Result<(), Error> {
        match outcome.map(|outcome| outcome.map(count)) {
            Some(Ok(acknowledged)) if acknowledged >= wanted => return Ok(()),
            Some(Ok(acknowledged)) if !node.is_being_replaced(connected_to(connection).await).await => {
                self.in_step.send_replace(acknowledged);
                return Ok(());
            }
            // The next connection finds that `WAIT` is refused now, and goes without.
            Some(Err(reply)) if reply.code() == "NOPERM" => {
                connection.retire();
                return Ok(());
            }
            _ => {}
        }
        Err(give_up(node, connection))
    }

    /// Counts each replica in as soon as it has caught up, on a connection that no round needs. Never returns.
    pub(super) async fn watch(&self, node: &Node) {
        let (mut most, mut changes) = (0, self.in_step.subscribe());
        loop {
            let in_step = *changes.borrow_and_update();
            most = in_step.max(most);
            // Only hanging up ends a `WAIT` early, so each new count has a new connection.
            tokio::select! {
                more = more_in_step(node, in_step, in_step < most) => match more {
                    Ok(count) => {
                        node.note_replicas(count);
                        self.in_step.send_replace(count);
                    }
                    Err(_) => sleep(WATCH_PAUSE).await,
                },
                _ = changes.changed() => {}
            }
        }
    }
}

/// How many replicas the primary has, if it says.
async fn connected_to(primary: &Connection) -> Option<usize> {
    Info::new(primary.query(&count_connected()).await.ok()?.ok()?).replica_count()
}

/// Waits until more than `in_step` replicas keep up, and says how many do.
async fn more_in_step(node: &Node, in_step: usize, is_one_missing: bool) -> Result<usize, Error> {
    let connection = node.connect().await?;
    let acknowledgements = async |with_write: bool, timeout: Duration| {
        let mut commands = redis::pipe();
        if with_write {
            commands.cmd("EVAL").arg(WRITE).arg(1).arg(node.probe_key());
        }
        commands.add_command(wait(in_step + 1, timeout));
        let outcomes =
            in_time(&node.address, on_time(&connection, timeout, connection.send(&commands))).await?;
        let replies: Result<Vec<_>, _> = outcomes.collect();
        replies
            .map(|mut replies| replies.pop().map_or(0, count))
            .map_err(|reply| reply.into_error(&node.address))
    };
    loop {
        let started = Instant::now();
        // Without a new write, a replica that has hung would count for what it acknowledged before.
        let acknowledged = acknowledgements(is_one_missing, WATCH_PERIOD).await?;
        node.note_replicas(acknowledged);
        if acknowledged > in_step {
            // A replica that is slower than this would soon be counted out again.
            let prompt = acknowledgements(true, node.deployment.patience() / 2).await?;
            if prompt > in_step {
                return Ok(prompt);
            }
        }
        sleep_until(started + WATCH_PAUSE).await;
    }
}

fn count(reply: Value) -> usize {
    if let Value::Int(count) = reply { count.try_into().unwrap_or(0) } else { 0 }
}

/// Runs `exchange`, which ends with a `WAIT` of `patience` on `connection`. Redis notices that a `WAIT`
/// has run out only when something wakes it, which on an idle server can take 100 ms, so this wakes it.
pub(super) async fn on_time<T>(
    connection: &Connection,
    patience: Duration,
    exchange: impl Future<Output = T>,
) -> T {
    let nudge = async {
        sleep(patience + patience / 8 + Duration::from_millis(2)).await;
        let _ = connection.query(&wait(0, patience)).await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        outcome = exchange => outcome,
        never = nudge => never,
    }
}
