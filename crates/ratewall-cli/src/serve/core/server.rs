//! The state that all connections share, and its upkeep.

use std::fmt::Display;
use std::sync::{Arc, Mutex, OnceLock};

use arc_swap::{ArcSwap, Guard};
use foldhash::{HashMap, HashSet};
use ratewall::program::Verb;
use ratewall::{AnyLimiter, Limit, Limiter, OnStoreError, Policy};

use super::action::Action;
use super::error::DecideError;
use super::live::Live;
use super::live_domains::{DomainSettings, LiveDomains};
use super::metrics::Metrics;
use super::receipt::Receipts;
use super::rule_limiter::{RuleLimiter, RuleState};
use super::secrets::Secrets;
use super::store::Store;
use super::token::Token;
use super::waiters::Waiters;
use crate::envoy::Domain;
use crate::rules::{Rule, Rules};

pub struct Server {
    pub store: Store,
    pub metrics: Metrics,
    pub token: Option<Token>,
    pub receipts: Receipts,
    pub waiters: Waiters,
    live: ArcSwap<Live>,
    domains: ArcSwap<LiveDomains>,
    /// Removed rules and domains that still have keys, so that one that is cut and pasted back gives no fresh quota.
    retired: Mutex<HashMap<Box<str>, AnyLimiter>>,
    /// The rule that is in no file, and holds `CL.THROTTLE`'s buckets.
    built_in: OnceLock<Arc<RuleLimiter>>,
    warnings: Limiter,
}

impl Server {
    pub fn new(rules: Rules, store: Store, token: Option<Token>, max_connections: u32) -> Self {
        let metrics = Metrics::new(store.is_shared());
        let shared = if let Store::Redis(redis) = &store { Some(redis.clone()) } else { None };
        let live = Live::new(rules, &metrics, |rule| store.open(&rule.name, rule.policies[0].clone()));
        Self {
            live: ArcSwap::from_pointee(live),
            domains: ArcSwap::default(),
            retired: Mutex::default(),
            receipts: Receipts { secrets: Secrets::new(shared, store.kept_secret()) },
            waiters: Waiters::new(max_connections, store.is_shared()),
            built_in: OnceLock::new(),
            warnings: Limiter::new(Limit::per_minute(3).into()),
            store,
            metrics,
            token,
        }
    }

    /// The rules in force. Hold them for a request or a batch, not while a connection is idle.
    #[inline]
    pub fn live(&self) -> Guard<Arc<Live>> {
        self.live.load()
    }

    /// Envoy's limits in force. Hold them as briefly as the rules.
    #[inline]
    pub fn domains(&self) -> Guard<Arc<LiveDomains>> {
        self.domains.load()
    }

    /// A verb on the charge that a receipt names.
    pub fn action_on_receipt<'a>(
        &self,
        live: &'a Live,
        text: &[u8],
        verb: Verb,
    ) -> Result<Action<'a>, DecideError> {
        let unknown =
            || DecideError::UnknownReceipt("this receipt is damaged, or is from another store".to_owned());
        Ok(live.action_on(self.receipts.open(text).ok_or_else(unknown)?, verb))
    }

    /// Whether a request that failed with `error` should be read once more. If it has a receipt that this
    /// server could not open, this first asks a shared store for the secret that is in use there.
    pub async fn may_retry(&self, error: &DecideError) -> Result<bool, DecideError> {
        let is_unknown = matches!(error, DecideError::UnknownReceipt(_));
        let Some(refresh) = is_unknown.then(|| self.receipts.secrets.refresh()).flatten() else {
            return Ok(false);
        };
        refresh.await.map(|()| true).map_err(|error| self.store_error(error))
    }

    pub fn open_built_in(
        &self,
        name: &str,
        policy: Policy,
        on_store_error: OnStoreError,
    ) -> Arc<RuleLimiter> {
        let rule = RuleState::new(name, false, &self.metrics);
        let limiter = self.store.open(name, policy).on_store_error(on_store_error);
        self.built_in.get_or_init(|| RuleLimiter::new(rule.into(), limiter).into()).clone()
    }

    /// The rule of `CL.THROTTLE`'s buckets, if the Redis protocol is served.
    pub fn throttle_rule(&self) -> Option<&RuleState> {
        self.built_in.get().map(|limiter| &*limiter.rule)
    }

    /// Has every waiter answered at once, and `/readyz` say no.
    pub fn begin_stop(&self) {
        self.waiters.release();
    }

    pub fn is_stopping(&self) -> bool {
        self.waiters.are_released()
    }

    /// A rule keeps its usage for as long as it keeps its name.
    pub fn replace_rules(&self, rules: Rules) {
        self.free_expired();
        let mut retired = self.retired.lock().expect("no reload panicked");
        retired.extend(self.live().first_limiters().map(|old| (old.rule.name.clone(), old.limiter.clone())));
        let open = |rule: &Rule| {
            retired
                .remove(&*rule.name)
                .unwrap_or_else(|| self.store.open(&rule.name, rule.policies[0].clone()))
        };
        self.live.store(Arc::new(Live::new(rules, &self.metrics, open)));
        retired.keys().for_each(|name| self.metrics.forget(name));
    }

    /// A domain keeps its usage for as long as it keeps its name.
    pub fn replace_domains(&self, files: Vec<Domain>, settings: DomainSettings) {
        let (mut retired, old) = (self.retired.lock().expect("no reload panicked"), self.domains.load_full());
        retired.extend(old.first_limiters().map(|old| (old.rule.name.clone(), old.limiter.clone())));
        let open = |name: &str, policy| retired.remove(name).unwrap_or_else(|| self.store.open(name, policy));
        let new = Arc::new(LiveDomains::new(files, settings, &self.metrics, open));
        self.domains.store(new.clone());
        let kept: HashSet<_> = new.rules().map(|rule| &rule.name).collect();
        old.rules()
            .filter(|rule| !kept.contains(&rule.name))
            .for_each(|rule| self.metrics.forget(&rule.name));
    }

    /// Frees every expired key, and the removed rules that have none left. It blocks.
    pub fn free_expired(&self) {
        self.first_limiters(&self.live(), &self.domains()).for_each(|one| one.limiter.drop_expired());
        self.retired.lock().expect("no reload panicked").retain(|_, limiter| {
            limiter.drop_expired();
            limiter.key_count() > 0
        });
    }

    /// One limiter on each set of keys that is in use.
    fn first_limiters<'a>(
        &'a self,
        live: &'a Live,
        domains: &'a LiveDomains,
    ) -> impl Iterator<Item = &'a RuleLimiter> {
        live.first_limiters().chain(domains.first_limiters()).chain(self.built_in.get().map(Arc::as_ref))
    }

    /// The metrics, in Prometheus's text format. It blocks.
    pub fn scrape(&self) -> String {
        self.free_expired();
        self.metrics.waiters.set(self.waiters.count() as i64);
        let (live, domains) = (self.live(), self.domains());
        let limiters = self.first_limiters(&live, &domains);
        self.metrics.scrape(limiters.map(|one| (&*one.rule.name, one.limiter.key_count())))
    }

    /// Logs something that may happen on every request, but only a few times a minute.
    #[cold]
    pub fn warn(&self, what: &'static str, cause: impl Display) {
        if self.warnings.check(what).is_allowed() {
            tracing::warn!(%cause, "{what}");
        }
    }

    /// Notes a failure of the store in the log.
    #[cold]
    pub(super) fn store_error(&self, error: ratewall::Error) -> DecideError {
        self.warn("the store could not decide", &error);
        DecideError::Store(error)
    }
}
