//! The connection that limiters share, and its settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::{FromRedisValue, Value};

use super::RedisLimiter;
use super::deny_cache::DenyCache;
use super::transport::{Router, Settings};
use super::wire::{self, Operation, Part};
use crate::clock::{Clock, Micros};
use crate::wait::Lines;
use crate::{Error, ErrorKind, Limit, ManualClock, Policy, Reply};

/// The start of 2150. The script's numbers are exact until a 100-year wait from then.
const LAST_TIME: Micros = 5_680_281_600_000_000;

/// A connection to Redis or Valkey, for any number of limiters. Clones share it, and it reconnects by itself.
///
/// | URL | server |
/// |---|---|
/// | `redis://[[user]:password@]host[:port][/db]` | one server |
/// | `redis+cluster://[[user]:password@]host[:port],…` | a Cluster, by any of its nodes |
/// | `redis+sentinel://[[user]:password@]host[:port],…/name[/db]` | the primary that these Sentinels call `name` |
/// | `redis+unix://[[user]:password@]/path[?db=N]` | one server, by its socket |
///
/// `rediss` in place of `redis` uses TLS. After a `?`, `ca`, `cert` and `key` name PEM files,
/// and `sentinel_user` and `sentinel_password` are for the Sentinels themselves.
///
/// ```no_run
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), ratewall::Error> {
/// use ratewall::{RedisLimiter, RedisStore};
///
/// let store = RedisStore::connect("redis://127.0.0.1").await?;
/// let site = store.limiter("site", "1000/s".parse()?);
/// let users = store.limiter("users", "100/min".parse()?);
/// let decisions = RedisLimiter::check_all(&[(&site, &(), 1), (&users, &"alice", 1)]).await?;
/// assert!(decisions.is_allowed());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RedisStore(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) router: Arc<Router>,
    /// Redis is told the time only if this is manual.
    pub(super) clock: Clock,
    pub(super) max_local_keys: Option<usize>,
    pub(super) lines: Lines,
    pub(super) deny_cache: Option<Arc<DenyCache>>,
}

impl RedisStore {
    /// Connects with the default settings. The connection runs on the Tokio runtime that calls this.
    ///
    /// # Errors
    ///
    /// If the URL, password or certificate is wrong, or the server cannot be reached or will not run the script.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Self::builder(url).connect().await
    }

    /// Starts a connection with other settings.
    pub fn builder(url: &str) -> RedisStoreBuilder {
        let settings = Settings { timeout: Duration::from_millis(500), max_queued: 100_000 };
        RedisStoreBuilder { url: url.into(), settings, deny_cache: false, max_local_keys: None, clock: None }
    }

    /// A limiter on this store. Those with the same `name` share their counts, in every process.
    pub fn limiter(&self, name: &str, policy: Policy) -> RedisLimiter {
        RedisLimiter::new(self.clone(), wire::key_prefix(name), policy)
    }

    pub(super) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Sends a call on its way.
    pub(super) fn call<'a, T: FromRedisValue + Unpin + 'static>(
        &self,
        operation: Operation,
        keys: Vec<String>,
        parts: impl Iterator<Item = Part<'a>>,
    ) -> Reply<T> {
        let time = match &self.0.clock {
            Clock::Manual(clock) => Some(clock.micros()),
            Clock::System(_) => None,
        };
        if time > Some(LAST_TIME) {
            let message = "on Redis, a manual clock must stand before the year 2150";
            return Reply::ready(Err(Error::new(ErrorKind::InvalidStore, message)));
        }
        let request = wire::request(operation, keys.len(), time, parts);
        let answer = self.0.router.submit(keys, request);
        Reply::pending(async move {
            match answer.await? {
                Value::SimpleString(cause) => Err(wire::failure(&cause)),
                value => T::from_redis_value(value).map_err(|_| wire::failure("the answer is malformed")),
            }
        })
    }

    /// Charges two keys for a millisecond, so that a server which can never decide fails at start-up:
    /// a replica, one that denies the user our keys, or a Cluster node that the URL calls a lone server.
    async fn probe(&self) -> Result<(), Error> {
        let limit = Limit::new(crate::policy::MAX_COUNT, Duration::from_millis(1))?;
        let probe = RedisLimiter::new(self.clone(), "rw:probe".into(), limit.into());
        match RedisLimiter::check_all(&[(&probe, &0, 1), (&probe, &1, 1)]).await {
            Err(error) if error.kind() == ErrorKind::InvalidStore => Err(error),
            // Anything else may pass, and meanwhile is for `OnStoreError`.
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}

/// Sets up a [`RedisStore`].
///
/// ```no_run
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), ratewall::Error> {
/// use ratewall::RedisStore;
/// use std::time::Duration;
///
/// let builder = RedisStore::builder("rediss://:secret@cache.example.com");
/// let store = builder.timeout(Duration::from_millis(50)).deny_cache(true).connect().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct RedisStoreBuilder {
    url: String,
    settings: Settings,
    deny_cache: bool,
    max_local_keys: Option<usize>,
    clock: Option<ManualClock>,
}

impl RedisStoreBuilder {
    /// How long a call may take, from the moment it is made; 500 ms unless set, and at most a day.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout.min(Duration::from_secs(86_400));
        self
    }

    /// How many calls may wait to be sent to one server; 100,000 unless set. More fail at once.
    pub fn max_queued(mut self, calls: usize) -> Self {
        self.settings.max_queued = calls.clamp(1, tokio::sync::Semaphore::MAX_PERMITS);
        self
    }

    /// Whether to answer a repeat of a denied check without asking Redis; off unless set.
    ///
    /// A repeat has the same keys and policies and no smaller cost. The denial stands for its wait or
    /// one second, whichever is shorter, so another process's refund or reset can go unnoticed that long.
    pub fn deny_cache(self, deny_cache: bool) -> Self {
        Self { deny_cache, ..self }
    }

    /// The [`max_keys`](crate::LimiterBuilder::max_keys) of each limiter while
    /// [`OnStoreError::Local`](crate::OnStoreError::Local) counts in this process.
    pub fn max_local_keys(self, max_keys: usize) -> Self {
        Self { max_local_keys: Some(max_keys), ..self }
    }

    /// Reads the time from `clock` and not from the server, for tests. It must stand before the year 2150.
    ///
    /// Keys then last a day longer in real time, so that none expires while the clock stands still.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Connects. The connection runs on the Tokio runtime that calls this.
    ///
    /// # Errors
    ///
    /// As [`RedisStore::connect`].
    pub async fn connect(self) -> Result<RedisStore, Error> {
        let router = Router::connect(&self.url, self.settings).await?;
        let clock = self.clock.map_or_else(Clock::system, Clock::Manual);
        let deny_cache = self.deny_cache.then(|| Arc::new(DenyCache::new(clock.clone())));
        let store = RedisStore(Arc::new(Shared {
            router,
            clock,
            max_local_keys: self.max_local_keys,
            lines: Lines::default(),
            deny_cache,
        }));
        store.probe().await?;
        Ok(store)
    }
}

impl fmt::Debug for RedisStoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStoreBuilder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
