//! What a server's `INFO` says about its fitness to keep counts.

use redis::{FromRedisValue, Value};

use super::error::invalid;
use super::node::Node;
use crate::Error;

pub(super) struct Info(String);

impl Info {
    pub(super) fn new(reply: Value) -> Self {
        Self(String::from_redis_value(reply).unwrap_or_default())
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }

    pub(super) fn is_replica(&self) -> bool {
        self.field("role") == Some("slave")
    }

    pub(super) fn replica_count(&self) -> Option<usize> {
        self.field("connected_slaves")?.parse().ok()
    }

    /// How many of its replicas have been heard from in the last five seconds.
    pub(super) fn live_replica_count(&self) -> usize {
        let lags = self
            .0
            .lines()
            .filter(|line| line.starts_with("slave"))
            .filter_map(|line| line.split_once(",lag="));
        lags.filter(|(_, lag)| {
            lag.split(',').next().and_then(|lag| lag.parse().ok()).is_none_or(|lag: u64| lag <= 5)
        })
        .count()
    }

    /// Refuses a server that would evict keys. Ours all expire, so the `volatile` policies reach them too.
    pub(super) fn check_eviction(&self, node: &Node) -> Result<(), Error> {
        let can_fill = self.field("maxmemory") != Some("0");
        match self.field("maxmemory_policy") {
            Some(policy) if policy != "noeviction" && can_fill && !node.deployment.allows_eviction => {
                Err(invalid(format!(
                    "Redis at {} evicts keys when it is full ({policy}), and an evicted key gets its whole quota back; \
                     set its maxmemory-policy to noeviction, or accept that with the URL option allow_eviction=true",
                    node.address
                )))
            }
            _ => Ok(()),
        }
    }
}
