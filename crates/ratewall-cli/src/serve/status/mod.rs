//! What whoever is on call sees: whether this server is ready, what each rule has done, and whom it denied.

mod client;
pub mod page;
mod report;

use std::sync::Arc;
use std::time::Duration;

use ratewall::OnStoreError;
use tokio::time::Instant;

use super::ServeArgs;
use super::core::Server;

const MINUTE: Duration = Duration::from_secs(60);

pub struct Status {
    server: Arc<Server>,
    started: Instant,
    shows_all_keys: bool,
    /// What `--on-store-error` says for Envoy's limits and `CL.THROTTLE`, which are in no rules file.
    on_store_error: OnStoreError,
}

impl Status {
    pub fn new(server: Arc<Server>, args: &ServeArgs) -> Self {
        let on_store_error = args.on_store_error.unwrap_or_default();
        Self { server, started: Instant::now(), shows_all_keys: args.show_keys, on_store_error }
    }

    /// Ends each minute of the rules' histories.
    pub async fn keep_time(self: Arc<Self>) {
        let mut minutes = tokio::time::interval_at(self.started + MINUTE, MINUTE);
        loop {
            minutes.tick().await;
            let server = self.server.clone();
            let _ = tokio::task::spawn_blocking(move || server.metrics.next_minute()).await;
        }
    }

    /// Says why no checks should be sent to this server, if none should.
    pub fn readiness(&self) -> Result<(), &'static str> {
        if self.server.is_stopping() {
            Err("the server is stopping")
        } else if !self.server.store.is_reachable() && self.needs_store() {
            Err("the store is away, and every rule's on_store_error is \"deny\"")
        } else {
            Ok(())
        }
    }

    /// Whether every check would get a 503 without the store. All the servers of a store lose it together,
    /// so one that left its load balancer sooner would fail the very rules that are meant to carry on.
    fn needs_store(&self) -> bool {
        let live = self.server.live();
        let rules = &live.rules.list;
        // `--resp` always brings `CL.THROTTLE`, so it counts only on a server that has no rules.
        let only_throttles = self.server.throttle_rule().is_some() && rules.is_empty();
        let has_others = only_throttles || self.server.domains().rules().next().is_some();
        let enforced = rules.iter().filter(|rule| !rule.is_shadow).map(|rule| rule.on_store_error);
        let mut actions = enforced.chain(has_others.then_some(self.on_store_error)).peekable();
        actions.peek().is_some() && actions.all(|action| action == OnStoreError::Deny)
    }
}
