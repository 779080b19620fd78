//! A connection that is fit for rounds, and what was learnt of its server on the way.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use redis::{Cmd, Value};
use tokio::time::{Instant, sleep};

use super::connection::{Connection, in_time};
use super::info::Info;
use super::node::Node;
use super::replication::{self, Replicas};
use crate::{Error, ErrorKind};

const PERMISSIONS: &str = include_str!("../script/permissions.lua");
/// How long requests are held for a new primary before they fail, and how often to look meanwhile.
const FAILOVER_HOLD: Duration = Duration::from_secs(3);
const FAILOVER_POLL: Duration = Duration::from_millis(50);

pub(super) struct Link {
    pub(super) connection: Connection,
    pub(super) answers_info: bool,
    /// None if the URL says not to wait for them, or the server refuses `WAIT`.
    pub(super) replicas: Option<Replicas>,
    pub(super) has_sent_script: AtomicBool,
}

impl Link {
    pub(super) async fn open(node: &Node) -> Result<Self, Error> {
        let (mut connection, started) = (node.connect().await?, Instant::now());
        loop {
            let info = try_command(node, &mut connection, &redis::cmd("INFO")).await?.map(Info::new);
            let can_wait = node.deployment.waits_for_replicas
                && try_command(node, &mut connection, &replication::wait(0, Duration::ZERO)).await?.is_some();
            let is_replica = info.as_ref().is_some_and(Info::is_replica);
            let connected = info.as_ref().and_then(Info::replica_count);
            // This comes after `INFO`, so that no promotion can have lowered the count of replicas unseen.
            if node.deployment.topology.is_standalone()
                || !(is_replica || node.is_being_replaced(connected).await)
            {
                in_time(&node.address, inspect(node, &connection, info.as_ref())).await?;
                // Guessing too many costs one round a delay. Guessing too few could lose charges.
                let replicas = can_wait.then(|| connected.unwrap_or(1));
                return Ok(Self {
                    connection,
                    answers_info: info.is_some(),
                    replicas: replicas.map(Replicas::new),
                    has_sent_script: AtomicBool::new(false),
                });
            }
            if started.elapsed() >= FAILOVER_HOLD {
                return Err(node.failing_over());
            }
            node.deployment.in_doubt.notify_one();
            sleep(FAILOVER_POLL).await;
        }
    }

    pub(super) fn replicas_in_step(&self) -> usize {
        self.replicas.as_ref().map_or(0, Replicas::in_step)
    }
}

/// Runs a command that the server may refuse. twemproxy does so by hanging up, which
/// counts as a refusal when it happens twice running; `connection` is then a new one.
async fn try_command(
    node: &Node,
    connection: &mut Connection,
    command: &Cmd,
) -> Result<Option<Value>, Error> {
    for _ in 0..2 {
        match in_time(&node.address, connection.query(command)).await {
            Ok(Ok(reply)) => return Ok(Some(reply)),
            Ok(Err(reply)) if reply.is_rejection() => break,
            Ok(Err(reply)) => return Err(reply.into_error(&node.address)),
            Err(_) if connection.is_retired() => *connection = node.connect().await?,
            Err(silence) => return Err(silence),
        }
    }
    Ok(None)
}

/// Fails if the server could not decide, or would not keep the counts.
async fn inspect(node: &Node, connection: &Connection, info: Option<&Info>) -> Result<(), Error> {
    // Some services refuse a script that has no key.
    let permissions = redis::cmd("EVAL").arg(PERMISSIONS).arg(1).arg(node.probe_key()).take();
    if let Err(reply) = connection.query(&permissions).await?
        && node.redirect(&reply).is_none()
    {
        return Err(node.on_error_reply(connection, reply));
    }
    if node.deployment.topology.is_standalone() {
        let is_sharded = is_sharded(node, connection, info.is_some()).await?;
        node.deployment.is_sharded.store(is_sharded, Relaxed);
    }
    info.map_or(Ok(()), |info| info.check_eviction(node))
}

/// Whether one address hides several servers. Some refuse a script whose keys are apart, but a proxy may
/// just send it where its first key lives. So one script writes many keys, and each is then deleted by itself.
async fn is_sharded(node: &Node, connection: &Connection, answers_info: bool) -> Result<bool, Error> {
    const KEYS: usize = 32;
    const WRITE_ALL: &str =
        "for _, key in ipairs(KEYS) do redis.call('SET', key, '', 'PX', 10000) end return 1";
    let keys: Vec<_> = (0..KEYS).map(|_| node.probe_key()).collect();
    let mut commands = redis::pipe();
    commands.cmd("EVAL").arg(WRITE_ALL).arg(KEYS).arg(&keys);
    keys.iter().for_each(|key| _ = commands.cmd("DEL").arg(key));
    let (mut is_sharded, mut could_write) = (false, true);
    for outcome in connection.send(&commands).await? {
        match outcome {
            Ok(deleted) => is_sharded |= deleted != Value::Int(1) && could_write,
            Err(reply) if matches!(reply.code(), "CROSSSLOT" | "ERR") => is_sharded = true,
            Err(reply) => match node.on_error_reply(connection, reply) {
                error if error.kind() == ErrorKind::InvalidStore || connection.is_retired() => {
                    return Err(error);
                }
                // Being out of memory, say, may pass.
                _ => could_write = false,
            },
        }
    }
    // Proxies that route by the first key do not answer `INFO`.
    Ok(is_sharded || !(could_write || answers_info))
}
