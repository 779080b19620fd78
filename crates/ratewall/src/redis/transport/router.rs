//! Handing each request to the lane of the primary that holds its keys, and following the topology.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::{Mutex, RwLock};
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::address::Address;
use super::connection::Connector;
use super::error::{most_telling, unavailable};
use super::lane::Lane;
use super::node::{Deployment, Node, Rerouted, Settings};
use super::request::Request;
use super::slots::{ALL_SLOTS, Owners, Slots, slot_of};
use super::tls;
use super::topology::Topology;
use super::url::{DeploymentKind, RedisUrl};
use crate::redis::answer::Answer;
use crate::{Error, ErrorKind, Reply};

/// A primary that Sentinel has replaced takes writes until it is told, so only asking reveals the change.
const ASK_EVERY: Duration = Duration::from_secs(1);
/// The rest between questions while a node is failing.
const ASK_AT_MOST_EVERY: Duration = Duration::from_millis(100);

pub(in crate::redis) struct Router {
    deployment: Arc<Deployment>,
    runtime: Handle,
    routes: RwLock<Routes>,
}

#[derive(Default)]
struct Routes {
    /// In the order of the slots. Empty until the topology is known.
    owners: Vec<(Slots, Lane)>,
    /// Those of the owners, and of any node that a redirect has named since.
    lanes: HashMap<Address, Lane>,
    /// Why the topology is not known, once it has been asked for.
    failure: Option<Error>,
    /// The requests that were made before it was first asked for.
    early: Mutex<Vec<Request>>,
}

impl Router {
    /// Fails unless some primary is fit for use and none is set up wrongly.
    pub(in crate::redis) async fn connect(url: &str, settings: Settings) -> Result<Arc<Self>, Error> {
        let (router, rerouted) = Self::new(url, settings)?;
        let Deployment { topology, connector, .. } = &*router.deployment;
        router.set_owners(Ok(topology.find_owners(connector, false).await?));
        router.follow(rerouted);
        let healths = router.owners_healths().await;
        let is_any_healthy = healths.iter().any(Result::is_ok);
        let errors = healths.into_iter().filter_map(Result::err);
        match errors.reduce(|first, second| most_telling(Some(first), second)) {
            Some(error) if !is_any_healthy || error.kind() == ErrorKind::InvalidStore => Err(error),
            _ => Ok(router),
        }
    }

    /// Waits until each owner has been tried, starting again if a failover changes the owners meanwhile.
    async fn owners_healths(&self) -> Vec<Result<(), Error>> {
        let owners = || Vec::from_iter(self.routes.read().owners.iter().map(|(_, lane)| lane.node.clone()));
        loop {
            let tried = owners();
            let healths = join_all(tried.iter().map(|node| node.health())).await;
            if tried.iter().map(Arc::as_ptr).eq(owners().iter().map(Arc::as_ptr)) {
                return healths;
            }
        }
    }

    /// Fails only for a URL that is malformed or names files that cannot be used.
    pub(in crate::redis) fn connect_lazy(url: &str, settings: Settings) -> Result<Arc<Self>, Error> {
        let (router, rerouted) = Self::new(url, settings)?;
        if let Topology::Standalone(address) = &router.deployment.topology {
            router.set_owners(Ok(vec![(ALL_SLOTS, address.clone())]));
        }
        router.follow(rerouted);
        Ok(router)
    }

    fn new(url: &str, settings: Settings) -> Result<(Arc<Self>, mpsc::UnboundedReceiver<Rerouted>), Error> {
        let RedisUrl { kind, seeds, login, tls, allows_eviction, waits_for_replicas } = RedisUrl::parse(url)?;
        let connector =
            Connector { login, tls: tls.map(|files| tls::connector(&files, &seeds)).transpose()? };
        let (reroute, rerouted) = mpsc::unbounded_channel();
        let deployment = Arc::new(Deployment {
            settings,
            is_sharded: AtomicBool::new(!matches!(kind, DeploymentKind::Sentinel { .. })),
            topology: Topology::new(kind, seeds, &connector),
            connector,
            allows_eviction,
            waits_for_replicas,
            reroute,
            in_doubt: Notify::new(),
            dequeued: Notify::new(),
        });
        Ok((Arc::new(Self { deployment, runtime: Handle::current(), routes: RwLock::default() }), rerouted))
    }

    /// Whether two keys may be on different servers, so that a request must be for one key.
    /// That is so on a Cluster, and behind one address that hides several servers.
    pub(in crate::redis) fn is_sharded(&self) -> bool {
        self.deployment.is_sharded.load(Relaxed)
    }

    /// Whether slots may be seen to move from node to node.
    pub(in crate::redis) fn is_redis_cluster(&self) -> bool {
        self.deployment.topology.is_cluster()
    }

    pub(in crate::redis) fn is_reachable(&self) -> bool {
        let owners = &self.routes.read().owners;
        !owners.is_empty() && owners.iter().all(|(_, lane)| lane.node.is_healthy())
    }

    /// Waits until no lane is backlogged.
    pub(in crate::redis) async fn ready(&self) {
        let is_backlogged = || self.routes.read().lanes.values().any(Lane::is_backlogged);
        while is_backlogged() {
            let dequeued = self.deployment.dequeued.notified();
            if is_backlogged() {
                dequeued.await;
            }
        }
    }

    pub(in crate::redis) fn runtime(&self) -> &Handle {
        &self.runtime
    }

    pub(in crate::redis) fn timeout(&self) -> Duration {
        self.deployment.settings.timeout
    }

    /// When a request that is made now must have ended.
    pub(in crate::redis) fn deadline(&self) -> Instant {
        Instant::now() + self.timeout()
    }

    pub(in crate::redis) fn timed_out(&self) -> Error {
        Error::new(ErrorKind::StoreTimeout, format!("Redis did not answer within {:?}", self.timeout()))
    }

    /// Queues a request at once.
    pub(in crate::redis) fn submit(
        self: &Arc<Self>,
        keys: Vec<String>,
        payload: Vec<u8>,
    ) -> impl Future<Output = Result<Vec<Answer>, Error>> + use<> {
        let ((answer, answered), deadline) = (oneshot::channel(), self.deadline());
        self.route(
            &self.routes.read(),
            Request { keys, payload, deadline, redirects: 0, is_asking: false, answer },
        );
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

    fn route(&self, routes: &Routes, request: Request) {
        let slot = if self.deployment.topology.is_cluster() { slot_of(&request.keys[0]) } else { 0 };
        let owner = routes.owners.get(routes.owners.partition_point(|(slots, _)| *slots.end() < slot));
        let error = match (owner, &routes.failure) {
            (Some((slots, lane)), _) if slots.contains(&slot) => return lane.push(request),
            _ if !routes.owners.is_empty() => {
                unavailable(format!("no node of the Redis Cluster serves slot {slot}"))
            }
            (_, Some(failure)) => failure.clone(),
            (_, None) => match routes.early.lock() {
                mut early if early.len() < self.deployment.settings.max_queued => return early.push(request),
                early => unavailable(format!("{} calls are already waiting for Redis", early.len())),
            },
        };
        request.finish(Err(error));
    }

    /// Takes in an answer about the topology. A failure leaves the last good one in force.
    fn set_owners(&self, owners: Result<Owners, Error>) {
        let routes = &mut *self.routes.write();
        match owners {
            Ok(owners) => {
                let known = routes.owners.iter().map(|(slots, lane)| (slots, &lane.node.address));
                let is_unchanged = known.eq(owners.iter().map(|(slots, address)| (slots, address)));
                // A node that is taking its first slots over owns none yet, so its lane stays until something changes.
                let is_wanted = |address: &Address, lane: &Lane| {
                    owners.iter().any(|(_, owner)| owner == address)
                        || is_unchanged && !lane.node.is_failing()
                };
                let unwanted = routes.lanes.extract_if(|address, lane| !is_wanted(address, lane));
                unwanted.for_each(|(_, lane)| lane.close());
                routes.owners =
                    owners.into_iter().map(|(slots, address)| (slots, self.lane(routes, address))).collect();
            }
            Err(error) => routes.failure = Some(error),
        }
        std::mem::take(routes.early.get_mut()).into_iter().for_each(|request| self.route(routes, request));
    }

    fn lane(&self, routes: &mut Routes, address: Address) -> Lane {
        let start = |address: &Address| {
            Lane::start(Node::new(address.clone(), self.deployment.clone()), &self.runtime)
        };
        routes.lanes.entry(address).or_insert_with_key(start).clone()
    }

    /// Starts the task that keeps the routes up to date for as long as the router lives.
    fn follow(self: &Arc<Self>, rerouted: mpsc::UnboundedReceiver<Rerouted>) {
        let (router, deployment) = (Arc::downgrade(self), self.deployment.clone());
        if !deployment.topology.is_standalone() {
            self.runtime.spawn(async move {
                tokio::select! {
                    () = follow_topology(&router, &deployment) => {}
                    () = reroute(&router, rerouted) => {}
                }
            });
        }
    }
}

async fn follow_topology(router: &Weak<Router>, deployment: &Deployment) {
    let mut is_in_doubt = false;
    let mut has_asked = router.upgrade().is_some_and(|router| !router.routes.read().owners.is_empty());
    loop {
        if has_asked {
            sleep(ASK_AT_MOST_EVERY).await;
            is_in_doubt = router.upgrade().is_some_and(|router| !router.is_reachable())
                || timeout(ASK_EVERY - ASK_AT_MOST_EVERY, deployment.in_doubt.notified()).await.is_ok();
        }
        let owners = deployment.topology.find_owners(&deployment.connector, is_in_doubt).await;
        let Some(router) = router.upgrade() else { return };
        router.set_owners(owners);
        has_asked = true;
    }
}

async fn reroute(router: &Weak<Router>, mut rerouted: mpsc::UnboundedReceiver<Rerouted>) {
    while let Some((request, address)) = rerouted.recv().await
        && let Some(router) = router.upgrade()
    {
        let routes = &mut router.routes.write();
        match address {
            Some(address) => router.lane(routes, address).push(request),
            None => router.route(routes, request),
        }
    }
}
