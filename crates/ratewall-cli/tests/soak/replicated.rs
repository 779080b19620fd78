//! Redis with replicas, and how to tell and change who is the primary.

use ratewall_testkit::{Redis, RedisCluster, RedisSentinel};

/// Primaries that have one replica each. Roles are always looked up, since a busy machine can cause failovers too.
pub trait Replicated {
    fn url(&self) -> String;
    fn nodes(&mut self) -> Vec<&mut Redis>;
    /// The indexes in `nodes` of each primary and its replica, in either order.
    fn pairs(&self) -> Vec<[usize; 2]>;
    /// Whether all who have a say, but for the node `away`, take the node `index` for a primary.
    fn is_primary(&self, index: usize, away: Option<usize>) -> bool;
    /// Asks for a planned failover, which may be refused or come to nothing.
    fn ask_to_promote(&self, replica: usize);
}

impl Replicated for RedisSentinel {
    fn url(&self) -> String {
        self.url()
    }

    fn nodes(&mut self) -> Vec<&mut Redis> {
        vec![&mut self.primary, &mut self.replicas[0]]
    }

    fn pairs(&self) -> Vec<[usize; 2]> {
        vec![[0, 1]]
    }

    fn is_primary(&self, index: usize, _: Option<usize>) -> bool {
        let port = [self.primary.port, self.replicas[0].port][index];
        let named_by =
            |sentinel: &Redis| sentinel.run::<(String, u16)>("SENTINEL GET-MASTER-ADDR-BY-NAME main").1;
        self.sentinels.iter().all(|sentinel| named_by(sentinel) == port)
    }

    fn ask_to_promote(&self, replica: usize) {
        let sentinel = self.sentinels.last().unwrap();
        let (_, port): (String, u16) = sentinel.run("SENTINEL GET-MASTER-ADDR-BY-NAME main");
        // Asking again once it has switched would switch back.
        if port != [self.primary.port, self.replicas[0].port][replica] {
            let _ = sentinel.try_run::<()>("SENTINEL FAILOVER main");
        }
    }
}

impl Replicated for RedisCluster {
    fn url(&self) -> String {
        self.url()
    }

    fn nodes(&mut self) -> Vec<&mut Redis> {
        self.nodes.iter_mut().collect()
    }

    fn pairs(&self) -> Vec<[usize; 2]> {
        let primaries = self.nodes.len() / 2;
        (0..primaries).map(|index| [index, index + primaries]).collect()
    }

    fn is_primary(&self, index: usize, away: Option<usize>) -> bool {
        let address = format!(":{}@", self.nodes[index].port);
        let agrees = |node: &Redis| {
            let known = node.try_run::<String>("CLUSTER NODES").unwrap_or_default();
            // A line ends with the slots that its node serves, if any.
            known.lines().any(|line| line.contains(&address) && line.split(' ').count() > 8)
        };
        self.nodes.iter().enumerate().all(|(own, node)| Some(own) == away || agrees(node))
    }

    fn ask_to_promote(&self, replica: usize) {
        let _ = self.nodes[replica].try_run::<()>("CLUSTER FAILOVER");
    }
}
