//! What every protocol shares: the rules in force, the verbs, receipts, metrics and the token.

mod call;
mod key_text;
mod live;
mod metrics;
mod receipt;
mod retired;
mod store;
mod token;

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use arc_swap::{ArcSwap, Guard};
use ratewall::{AnyLimiter, Limit, Limiter};

use crate::rules::Rules;
pub use call::{Answer, Fault, Pending, Verb};
pub use key_text::KeyText;
pub use live::Live;
pub use metrics::{Metrics, RuleCounters};
use receipt::Receipts;
use retired::Retired;
pub use store::Store;
pub use token::Token;

pub struct Server {
    pub store: Store,
    pub metrics: Metrics,
    pub token: Option<Token>,
    live: ArcSwap<Live>,
    retired: Mutex<Retired>,
    receipts: Receipts,
    warnings: Limiter,
    other_limiter: OnceLock<(&'static str, AnyLimiter)>,
}

impl Server {
    pub fn new(rules: Rules, store: Store, token: Option<Token>) -> Self {
        let metrics = Metrics::new(store.is_shared());
        Self {
            live: ArcSwap::from_pointee(Live::new(rules, &mut Retired::default(), &store, &metrics)),
            retired: Mutex::default(),
            receipts: Receipts::new(&store),
            warnings: Limiter::new(Limit::per_minute(3).into()),
            other_limiter: OnceLock::new(),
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

    /// A rule keeps its usage for as long as it keeps its name.
    pub fn replace_rules(&self, rules: Rules) {
        let mut retired = self.retired();
        self.live().retire(&mut retired);
        self.live.store(Arc::new(Live::new(rules, &mut retired, &self.store, &self.metrics)));
        retired.names().for_each(|name| self.metrics.forget(name));
    }

    /// Frees the keys of removed rules whose usage has expired.
    pub fn free_retired(&self) {
        let expired = self.retired().take_expired(Instant::now());
        if !expired.is_empty() {
            // Millions of keys take a while, and this thread also serves connections.
            tokio::task::spawn_blocking(move || drop(expired));
        }
    }

    fn retired(&self) -> MutexGuard<'_, Retired> {
        self.retired.lock().expect("no reload panicked")
    }

    /// Logs something that may happen on every request, but only a few times a minute.
    #[cold]
    pub fn warn(&self, what: &'static str, cause: impl Display) {
        if self.warnings.check(what).is_allowed() {
            tracing::warn!(%cause, "{what}");
        }
    }

    /// Shows among the rules' key counts that of the one limiter that is no rule's.
    pub fn report_keys(&self, name: &'static str, limiter: AnyLimiter) {
        self.other_limiter.get_or_init(|| (name, limiter));
    }

    /// The metrics, in Prometheus's text format.
    pub async fn scrape(self: &Arc<Self>) -> String {
        /// These take about a millisecond. More would hold up this thread's requests.
        const FEW_RULES: usize = 100;
        if self.live().rules.list.len() <= FEW_RULES {
            return self.scrape_now();
        }
        let server = self.clone();
        tokio::task::spawn_blocking(move || server.scrape_now()).await.unwrap_or_default()
    }

    fn scrape_now(&self) -> String {
        let other = self.other_limiter.get().map(|(name, limiter)| (*name, limiter.key_count()));
        self.metrics.scrape(self.live().key_counts().chain(other))
    }
}
