//! One primary, and what it shares with the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Notify, mpsc, watch};

use super::address::Address;
use super::connection::{Connection, Connector};
use super::error::{ErrorReply, unavailable};
use super::request::Request;
use super::slots::probe_key;
use super::topology::Topology;
use crate::Error;

/// How long to wait for word of a failover once a replica has left its primary, as a promoted one does.
/// The servers that know are saving their configuration just then, and are silent until the disk is done.
const PATIENCE_AFTER_DEPARTURE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub(in crate::redis) struct Settings {
    pub(in crate::redis) timeout: Duration,
    pub(in crate::redis) max_queued: usize,
}

/// All the servers behind one URL.
pub(super) struct Deployment {
    pub(super) settings: Settings,
    pub(super) connector: Connector,
    pub(super) topology: Topology,
    pub(super) allows_eviction: bool,
    pub(super) waits_for_replicas: bool,
    /// Whether two keys may be on different servers. For a standalone URL, true until the server has shown otherwise.
    pub(super) is_sharded: AtomicBool,
    /// Hands requests that have not run back to the router.
    pub(super) reroute: mpsc::UnboundedSender<Rerouted>,
    /// Has the router ask for the topology again.
    pub(super) in_doubt: Notify,
    /// Wakes the callers that wait for a queue to shorten.
    pub(super) dequeued: Notify,
}

/// A request, and the node that it is for if a redirect named one.
pub(super) type Rerouted = (Request, Option<Address>);

impl Deployment {
    /// How long to wait for a replica, or for word of a failover. A request may
    /// sit through both, behind a round that does the same, and still be in time.
    pub(super) fn patience(&self) -> Duration {
        (self.settings.timeout / 5).clamp(Duration::from_millis(2), Duration::from_millis(500))
    }
}

pub(super) struct Node {
    pub(super) address: Address,
    pub(super) deployment: Arc<Deployment>,
    /// How the last attempt to use it went, once there has been one.
    health: watch::Sender<Option<Result<(), Error>>>,
    /// How many replicas it had when it was last known to be the primary.
    replicas_known: AtomicUsize,
}

impl Node {
    pub(super) fn new(address: Address, deployment: Arc<Deployment>) -> Self {
        Self { address, deployment, health: watch::Sender::new(None), replicas_known: AtomicUsize::new(0) }
    }

    pub(super) async fn connect(&self) -> Result<Connection, Error> {
        self.deployment.connector.open(&self.address).await
    }

    /// A key that this node serves and nothing else uses.
    pub(super) fn probe_key(&self) -> String {
        probe_key(&self.deployment.topology.slots_of(&self.address))
    }

    /// Whether another server is taking this one's place, or has taken it.
    /// `connected` is how many replicas it has now, if it says.
    pub(super) async fn is_being_replaced(&self, connected: Option<usize>) -> bool {
        let Deployment { topology, connector, .. } = &*self.deployment;
        let known = self.replicas_known.load(Relaxed);
        let connected = connected.unwrap_or(known);
        let patience = if connected < known { PATIENCE_AFTER_DEPARTURE } else { self.deployment.patience() };
        let is_replaced = topology.is_replacing(&self.address, connector, patience).await;
        if !is_replaced {
            self.replicas_known.store(connected, Relaxed);
        }
        is_replaced
    }

    /// Whether it was last known to have more than `count` replicas that could take its place.
    pub(super) fn has_more_replicas_than(&self, count: usize) -> bool {
        !self.deployment.topology.is_standalone() && self.replicas_known.load(Relaxed) > count
    }

    /// Notes that it has had at least this many replicas.
    pub(super) fn note_replicas(&self, count: usize) {
        self.replicas_known.fetch_max(count, Relaxed);
    }

    pub(super) fn forget_replicas_beyond(&self, count: usize) {
        self.replicas_known.fetch_min(count, Relaxed);
    }

    pub(super) fn failing_over(&self) -> Error {
        unavailable(format!("Redis at {} is not the primary, or is being replaced", self.address))
    }

    /// The node that `reply` sends a command on to, if this is a Cluster.
    pub(super) fn redirect(&self, reply: &ErrorReply) -> Option<Address> {
        reply.redirect(&self.address).filter(|_| self.deployment.topology.is_cluster())
    }

    /// Acts on a command's failure on `connection`, and explains it.
    pub(super) fn on_error_reply(&self, connection: &Connection, reply: ErrorReply) -> Error {
        self.deployment.in_doubt.notify_one();
        if reply.calls_for_reconnect() {
            connection.retire();
        }
        match reply.code() {
            "READONLY" if !self.deployment.topology.is_standalone() => self.failing_over().caused_by(reply),
            _ => reply.into_error(&self.address),
        }
    }

    pub(super) fn set_health(&self, health: Result<(), Error>) {
        if health.is_err() {
            self.deployment.in_doubt.notify_one();
            self.deployment.dequeued.notify_waiters();
        }
        self.health.send_replace(Some(health));
    }

    pub(super) fn is_healthy(&self) -> bool {
        matches!(*self.health.borrow(), Some(Ok(())))
    }

    pub(super) fn is_failing(&self) -> bool {
        matches!(*self.health.borrow(), Some(Err(_)))
    }

    /// Waits until there has been an attempt to use it.
    pub(super) async fn health(&self) -> Result<(), Error> {
        let mut health = self.health.subscribe();
        let known = health.wait_for(Option::is_some).await.expect("the sender is here");
        known.clone().expect("it was waited for")
    }
}
