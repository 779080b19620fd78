//! What every protocol shares: the rules in force, the verbs, receipts, metrics and the token.

mod call;
mod key_text;
mod live;
mod metrics;
mod receipt;
mod store;
mod token;

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use arc_swap::{ArcSwap, Guard};
use ratewall::{AnyLimiter, Limit, Limiter};

use crate::rules::Rules;
pub use call::{Answer, Fault, Pending, Verb};
pub use key_text::KeyText;
pub use live::Live;
pub use metrics::{Metrics, RuleCounters};
use receipt::Receipts;
pub use store::Store;
pub use token::Token;

pub struct Server {
    pub store: Store,
    pub metrics: Metrics,
    pub token: Option<Token>,
    live: ArcSwap<Live>,
    receipts: Receipts,
    warnings: Limiter,
    other_limiter: OnceLock<(&'static str, AnyLimiter)>,
}

impl Server {
    pub fn new(rules: Rules, store: Store, token: Option<Token>) -> Self {
        let metrics = Metrics::new(store.is_shared());
        Self {
            live: ArcSwap::from_pointee(Live::new(rules, None, &store, &metrics)),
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

    /// A rule keeps its usage for as long as it keeps its name. Calls must not overlap.
    pub fn replace_rules(&self, rules: Rules) {
        let live = Live::new(rules, Some(&self.live.load_full()), &self.store, &self.metrics);
        self.live.store(Arc::new(live));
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
