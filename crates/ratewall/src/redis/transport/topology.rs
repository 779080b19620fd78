//! Finding out which server holds which keys, and following that as it changes.

use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};
use std::time::Duration;

use redis::{FromRedisValue, RedisError, Value};
use tokio::sync::Notify;

use super::connection::{Connection, Connector};
use super::target::{Address, Layout};
use super::{Router, invalid};
use crate::Error;

const SLOTS: u16 = 16_384;
/// A primary that Sentinel has replaced takes writes until it is told, so only asking reveals the change.
const ASK_EVERY: Duration = Duration::from_secs(1);
/// The rest between questions while calls are failing.
const ASK_AT_MOST_EVERY: Duration = Duration::from_millis(100);

/// Our keys hold no braces, so the whole name counts.
pub(super) fn slot_of(key: &str) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(key.as_bytes()) % SLOTS
}

/// The primary for each range of slots. A lone server has them all.
pub(super) type Owners = Vec<(RangeInclusive<u16>, Address)>;

pub(super) struct Topology {
    layout: Layout,
    connector: Connector,
    /// Those in the URL.
    seeds: Vec<Address>,
    /// Who may be asked. The first is asked for as long as all goes well.
    informants: Vec<Address>,
    connection: Option<Connection>,
}

impl Topology {
    pub(super) fn new(layout: Layout, seeds: Vec<Address>, mut connector: Connector) -> Self {
        if let Layout::Sentinel { login, .. } = &layout {
            connector.login = login.clone();
        }
        Self { layout, connector, informants: seeds.clone(), seeds, connection: None }
    }

    /// Asks each informant in turn until one answers.
    pub(super) async fn discover(&mut self) -> Result<Owners, Error> {
        let (mut left, connector) = (self.informants.len(), self.connector.clone());
        loop {
            let address = self.informants[0].clone();
            left -= 1;
            match connector.in_time(&address, self.ask(&address)).await {
                Ok(owners) => return Ok(owners),
                Err(error) if left == 0 => return Err(error),
                Err(_) => self.turn_to_next(),
            }
        }
    }

    fn turn_to_next(&mut self) {
        self.connection = None;
        self.informants.rotate_left(1);
    }

    async fn ask(&mut self, address: &Address) -> Result<Owners, Error> {
        let everything = |primary| vec![(0..=SLOTS - 1, primary)];
        match &self.layout {
            Layout::Standalone => Ok(everything(address.clone())),
            Layout::Sentinel { name, .. } => {
                let unknown = invalid(format!("the Sentinel at {address} knows no primary called {name:?}"));
                let question = redis::cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name).take();
                let primary: Option<(String, u16)> = self.query(address, question).await?;
                primary.map(|(host, port)| everything(address.peer(&host, port))).ok_or(unknown)
            }
            Layout::Cluster => {
                let ranges: Vec<Vec<Value>> =
                    self.query(address, redis::cmd("CLUSTER").arg("SLOTS").take()).await?;
                let owners: Owners = ranges.iter().filter_map(|range| owner(address, range)).collect();
                if owners.is_empty() {
                    return Err(invalid(format!("the Cluster node at {address} knows of no slots")));
                }
                let mut known = vec![address.clone()];
                // Keeping the order gives every informant its turn.
                for node in self.informants.iter().chain(owners.iter().map(|(_, node)| node)) {
                    let is_current =
                        self.seeds.contains(node) || owners.iter().any(|(_, owner)| owner == node);
                    if is_current && !known.contains(node) {
                        known.push(node.clone());
                    }
                }
                self.informants = known;
                Ok(owners)
            }
        }
    }

    async fn query<T: FromRedisValue>(
        &mut self,
        address: &Address,
        question: redis::Cmd,
    ) -> Result<T, Error> {
        let connection = match self.connection.take().filter(Connection::is_usable) {
            Some(connection) => connection,
            None => self.connector.open(address).await?,
        };
        let answer: Result<T, RedisError> = question.query_async(&mut connection.redis()).await;
        self.connection = Some(connection);
        answer.map_err(|error| self.connector.explain(address, &error))
    }

    /// Keeps the router up to date for as long as it lives.
    pub(super) async fn follow(mut self, router: Weak<Router>, in_doubt: Arc<Notify>) {
        while !matches!(self.layout, Layout::Standalone) {
            tokio::time::sleep(ASK_AT_MOST_EVERY).await;
            if tokio::time::timeout(ASK_EVERY - ASK_AT_MOST_EVERY, in_doubt.notified()).await.is_ok() {
                // The informant may be the one that is cut off.
                self.turn_to_next();
            }
            let owners = self.discover().await;
            let Some(router) = router.upgrade() else { return };
            if let Ok(owners) = owners {
                router.set_owners(owners);
            }
        }
    }
}

/// Reads one range of the answer to `CLUSTER SLOTS`.
fn owner(informant: &Address, range: &[Value]) -> Option<(RangeInclusive<u16>, Address)> {
    let [first, last, Value::Array(primary), ..] = range else { return None };
    let number = |value| u16::from_redis_value_ref(value).ok();
    let host = String::from_redis_value_ref(primary.first()?).unwrap_or_default();
    Some((number(first)?..=number(last)?, informant.peer(&host, number(primary.get(1)?)?)))
}
