//! Where the counts are kept.

use std::time::Duration;

use anyhow::Context;
use ratewall::{AnyLimiter, ErrorKind, Limiter, Policy, RedisStore};

use crate::failure::Failure;
use crate::serve::ServeArgs;

pub enum Store {
    Memory { max_keys: usize },
    Redis(RedisStore),
}

impl Store {
    pub async fn connect(args: &ServeArgs) -> Result<Self, Failure> {
        let max_keys = args.max_keys as usize;
        if args.store == "memory" {
            return Ok(Self::Memory { max_keys });
        }
        let redis = RedisStore::builder(&args.store)
            .timeout(Duration::from_millis(args.store_timeout.into()))
            .deny_cache(args.deny_cache)
            .max_local_keys(max_keys)
            .connect()
            .await;
        let is_bad_input = redis.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidStore);
        redis.map(Self::Redis).context("--store").map_err(if is_bad_input {
            Failure::Input
        } else {
            Failure::System
        })
    }

    /// Whether other processes may use it too.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Redis(_))
    }

    /// A limiter whose keys are its own. In memory each call starts afresh, so keep the result.
    /// Names that are not rules' have a colon, which no rule's has.
    pub fn open(&self, name: &str, policy: Policy) -> AnyLimiter {
        match self {
            Self::Memory { max_keys } => Limiter::builder(policy).max_keys(*max_keys).build().into(),
            Self::Redis(redis) => redis.limiter(name, policy).into(),
        }
    }
}
