//! Handing each call to the lane of the server that holds its keys.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::RwLock;
use redis::Value;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};

use super::connection::{self, Connector};
use super::lane::{Lane, Node};
use super::target::{Address, Layout, Target};
use super::topology::{Owners, Topology, slot_of};
use super::{Call, Settings, unavailable};
use crate::{Error, ErrorKind, Reply};

/// Nodes that disagree about a slot could pass a call back and forth.
const MAX_REDIRECTS: u8 = 16;

pub(in crate::redis) struct Router {
    connector: Connector,
    settings: Settings,
    is_cluster: bool,
    runtime: Handle,
    routes: RwLock<Routes>,
    /// Has the topology asked for again.
    in_doubt: Arc<Notify>,
}

#[derive(Default)]
struct Routes {
    /// In the order of the slots.
    owners: Vec<(RangeInclusive<u16>, Lane)>,
    lanes: HashMap<Address, Lane>,
}

impl Router {
    pub(in crate::redis) async fn connect(url: &str, settings: Settings) -> Result<Arc<Self>, Error> {
        let Target { layout, addresses, login, tls } = Target::parse(url)?;
        let connector = Connector { login, tls: tls.as_ref().map(connection::tls).transpose()? };
        let is_cluster = matches!(layout, Layout::Cluster);
        let mut topology = Topology::new(layout, addresses, connector.clone());
        let owners = topology.discover().await?;
        let (routes, in_doubt) = Default::default();
        let router =
            Arc::new(Self { connector, settings, is_cluster, runtime: Handle::current(), routes, in_doubt });
        // A Cluster has answered already, and one node that is down must not keep us from the others.
        if !is_cluster {
            let node = router.node(&owners[0].1);
            let connection = node.open().await?;
            router
                .routes
                .write()
                .lanes
                .insert(owners[0].1.clone(), Lane::start(node, Some(connection), &router.runtime));
        }
        router.set_owners(owners);
        tokio::spawn(topology.follow(Arc::downgrade(&router), router.in_doubt.clone()));
        Ok(router)
    }

    pub(in crate::redis) fn is_cluster(&self) -> bool {
        self.is_cluster
    }

    pub(in crate::redis) fn runtime(&self) -> &Handle {
        &self.runtime
    }

    /// When a call that is made now must have ended.
    pub(in crate::redis) fn deadline(&self) -> Instant {
        Instant::now() + self.settings.timeout
    }

    pub(in crate::redis) fn timed_out(&self) -> Error {
        Error::new(
            ErrorKind::StoreTimeout,
            format!("Redis did not answer within {:?}", self.settings.timeout),
        )
    }

    /// Queues a call at once.
    pub(in crate::redis) fn submit(
        self: &Arc<Self>,
        keys: Vec<String>,
        request: Vec<u8>,
    ) -> impl Future<Output = Result<Value, Error>> + use<> {
        let (answer, answered) = oneshot::channel();
        let (deadline, slot) = (self.deadline(), if self.is_cluster { slot_of(&keys[0]) } else { 0 });
        let call = Call { keys, request, deadline, redirects: 0, is_asking: false, answer };
        let owners = &self.routes.read().owners;
        match owners.get(owners.partition_point(|(slots, _)| *slots.end() < slot)) {
            Some((slots, lane)) if slots.contains(&slot) => lane.push(call),
            _ => call.finish(Err(unavailable(format!("no node of the Redis Cluster serves slot {slot}")))),
        }
        self.by_deadline(deadline, answered)
    }

    /// Runs `work` to its end, whether or not the reply is awaited or comes in time.
    pub(in crate::redis) fn detach<T: Send + 'static>(
        self: &Arc<Self>,
        deadline: Instant,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Reply<T> {
        let (answer, answered) = oneshot::channel();
        self.runtime.spawn(async move { answer.send(work.await).is_ok() });
        Reply::pending(self.by_deadline(deadline, answered))
    }

    fn by_deadline<T>(
        self: &Arc<Self>,
        deadline: Instant,
        answered: oneshot::Receiver<Result<T, Error>>,
    ) -> impl Future<Output = Result<T, Error>> + use<T> {
        // The timer is this runtime's, so the caller needs none.
        let _entered = self.runtime.enter();
        let (answered, router) = (timeout_at(deadline, answered), self.clone());
        async move {
            match answered.await {
                Ok(Ok(answer)) => answer,
                Ok(Err(_)) if Instant::now() < deadline => {
                    Err(unavailable("the runtime that connected to Redis has shut down"))
                }
                _ => Err(router.timed_out()),
            }
        }
    }

    /// Passes on a call that a node did not run, because its slot is at `address`.
    pub(super) fn redirect(self: &Arc<Self>, call: Call, address: &Address, is_asking: bool) {
        if call.redirects == MAX_REDIRECTS {
            return call
                .finish(Err(unavailable("the nodes of the Redis Cluster disagree about who serves a slot")));
        }
        self.lane(&mut self.routes.write(), address).push(Call {
            redirects: call.redirects + 1,
            is_asking,
            ..call
        });
    }

    pub(super) fn set_owners(self: &Arc<Self>, mut owners: Owners) {
        owners.sort_by_key(|(slots, _)| *slots.start());
        let routes = &mut *self.routes.write();
        routes.lanes.retain(|address, _| owners.iter().any(|(_, owner)| owner == address));
        routes.owners =
            owners.into_iter().map(|(slots, address)| (slots, self.lane(routes, &address))).collect();
    }

    fn lane(self: &Arc<Self>, routes: &mut Routes, address: &Address) -> Lane {
        let lane = routes.lanes.entry(address.clone());
        lane.or_insert_with(|| Lane::start(self.node(address), None, &self.runtime)).clone()
    }

    fn node(self: &Arc<Self>, address: &Address) -> Node {
        Node {
            address: address.clone(),
            connector: self.connector.clone(),
            max_queued: self.settings.max_queued,
            is_cluster: self.is_cluster,
            router: Arc::downgrade(self),
            in_doubt: self.in_doubt.clone(),
        }
    }
}
