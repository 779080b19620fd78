//! One round trip: requests packed into script calls, and their answers handed out.
//!
//! A request is sent again only after `NOSCRIPT`, `MOVED` or `ASK`, which each say that it did not run.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use redis::{Pipeline, Value};
use tokio::time::timeout_at;

use super::error::{ErrorReply, not_redis, unavailable};
use super::link::Link;
use super::node::Node;
use super::replication;
use super::request::{Request, fail_all};
use super::slots::hashed_part;
use crate::redis::batch;

/// The keys that fill a batch. Redis serves nobody else during a script, which this keeps under a millisecond.
pub(super) const MAX_BATCH: usize = 128;
/// Nodes that disagree about a slot could pass a request back and forth.
const MAX_REDIRECTS: u8 = 16;

/// The requests of one script call.
type Batch = Vec<Request>;

pub(super) async fn send(node: Arc<Node>, link: Arc<Link>, requests: Vec<Request>) {
    let Some(deadline) = requests.iter().map(|request| request.deadline).max() else { return };
    let is_sharded = node.deployment.is_sharded.load(Relaxed);
    let batches = if is_sharded { batches_by_key(requests) } else { full_batches(requests) };
    let exchanges = async {
        let not_run = exchange(&node, &link, batches, false).await;
        exchange(&node, &link, not_run, true).await;
    };
    // Each caller has timed out by then. The peer may be gone without a word, so start afresh.
    if timeout_at(deadline, exchanges).await.is_err() && !link.connection.is_retired() {
        link.connection.retire();
        node.set_health(Err(unavailable(format!("Redis at {} does not answer", node.address))));
    }
}

fn full_batches(requests: Vec<Request>) -> Vec<Batch> {
    let (mut batches, mut key_count) = (Vec::<Batch>::new(), 0);
    for request in requests {
        match batches.last_mut() {
            Some(batch) if key_count < MAX_BATCH => key_count += batch.push_mut(request).keys.len(),
            _ => key_count = batches.push_mut(vec![request])[0].keys.len(),
        }
    }
    batches
}

/// A batch for each key. Even the keys of one slot cannot share one, since a slot that is moving would refuse it.
fn batches_by_key(requests: Vec<Request>) -> Vec<Batch> {
    let (mut batches, mut open) = (Vec::<Batch>::new(), HashMap::new());
    for request in requests {
        if request.keys[1..].iter().any(|key| hashed_part(key) != hashed_part(&request.keys[0])) {
            request.finish(Err(unavailable("Redis was replaced by a sharded one while this call waited")));
            continue;
        }
        let index = open.entry((request.keys[0].clone(), request.is_asking)).or_insert(batches.len());
        // A moving slot may refuse a request for several keys, and must not take plain checks down with it.
        let is_alike = |batch: &Batch| (batch[0].keys.len() > 1) == (request.keys.len() > 1);
        match batches.get_mut(*index).filter(|batch| batch.len() < MAX_BATCH && is_alike(batch)) {
            Some(batch) => batch.push(request),
            None => {
                *index = batches.len();
                batches.push(vec![request]);
            }
        }
    }
    batches
}

/// Returns the batches that did not run because the server lacks the script. A retry sends its text with each.
async fn exchange(node: &Node, link: &Link, batches: Vec<Batch>, is_retry: bool) -> Vec<Batch> {
    let mut not_run = Vec::new();
    if batches.is_empty() {
        return not_run;
    }
    let ((mut commands, layouts), connection) =
        (script_calls(node, link, &batches, is_retry), &link.connection);
    let (replicas_wanted, patience) = (link.replicas_in_step(), node.deployment.patience());
    if replicas_wanted > 0 {
        commands.add_command(replication::wait(replicas_wanted, patience));
    }
    let has_laggard =
        link.replicas.is_some() && link.answers_info && node.has_more_replicas_than(replicas_wanted);
    if has_laggard {
        commands.add_command(replication::count_connected());
    }
    let sent = if replicas_wanted == 0 {
        connection.send(&commands).await
    } else {
        replication::on_time(connection, patience, connection.send(&commands)).await
    };
    let mut outcomes = match sent {
        Ok(outcomes) => outcomes,
        Err(error) => {
            fail_all(batches.into_iter().flatten(), &error);
            return not_run;
        }
    };
    let mut ran = Vec::with_capacity(batches.len());
    for (batch, layout) in batches.into_iter().zip(layouts) {
        match outcomes.nth(batch[0].is_asking.into()).unwrap_or(Ok(Value::Nil)) {
            Ok(reply) => ran.push((batch, layout.answers(&reply))),
            Err(reply) if reply.code() == "NOSCRIPT" && !is_retry => not_run.push(batch),
            Err(reply) => redirect_or_fail(node, link, batch, reply),
        }
    }
    let kept = match &link.replicas {
        Some(replicas) => replicas.confirm(node, connection, replicas_wanted, outcomes).await,
        None => Ok(()),
    };
    for (batch, answers) in ran {
        match (&kept, answers) {
            (Ok(()), Some(answers)) => {
                batch.into_iter().zip(answers).for_each(|(request, answer)| request.finish(Ok(answer)));
            }
            (Ok(()), None) => fail_all(batch, &unavailable(not_redis(&node.address))),
            (Err(error), _) => fail_all(batch, error),
        }
    }
    not_run
}

fn script_calls(
    node: &Node,
    link: &Link,
    batches: &[Batch],
    is_retry: bool,
) -> (Pipeline, Vec<batch::Layout>) {
    let (mut commands, mut layouts) = (Pipeline::with_capacity(batches.len() + 1), Vec::new());
    // A link's first call loads the script, which unlike `SCRIPT LOAD` needs no further permission.
    let mut with_text = !link.has_sent_script.swap(true, Relaxed) || is_retry;
    for batch in batches {
        if batch[0].is_asking {
            commands.cmd("ASKING");
        }
        let requests = batch.iter().map(|request| (&request.keys[..], &request.payload[..]));
        let (command, layout) = batch::command(requests, node.deployment.topology.is_cluster(), with_text);
        commands.add_command(command);
        layouts.push(layout);
        with_text = is_retry;
    }
    (commands, layouts)
}

fn redirect_or_fail(node: &Node, link: &Link, batch: Batch, reply: ErrorReply) {
    let Some(address) = node.redirect(&reply) else {
        return fail_all(batch, &node.on_error_reply(&link.connection, reply));
    };
    let is_asking = reply.code() == "ASK";
    if !is_asking {
        node.deployment.in_doubt.notify_one();
    }
    for request in batch {
        if request.redirects == MAX_REDIRECTS {
            request
                .finish(Err(unavailable("the nodes of the Redis Cluster disagree about who serves a slot")));
        } else {
            let request = Request { redirects: request.redirects + 1, is_asking, ..request };
            let _ = node.deployment.reroute.send((request, Some(address.clone())));
        }
    }
}
