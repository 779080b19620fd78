//! A policy, bound to a name in a store.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::answer::Answered;
use super::call::Call;
use super::deny_cache::DenyCache;
use super::names;
use super::transport::Router;
use crate::clock::{Clock, Micros};
use crate::key::StoredKey;
use crate::scopes::Scopes;
use crate::step::Step;
use crate::wait::Lines;
use crate::{Error, ErrorKind, Policy, Reply};

/// The start of 2150. The script's numbers are exact until a 100-year wait from then.
const LAST_TIME: Micros = 5_680_281_600_000_000;

pub(super) type Steps = Vec<(Arc<Binding>, Step)>;

/// What the limiters of one store share.
pub(super) struct Shared {
    pub(super) router: Arc<Router>,
    /// Redis is told the time only if this is manual.
    pub(super) clock: Clock,
    pub(super) max_local_keys: Option<usize>,
    pub(super) lines: Lines,
    pub(super) deny_cache: Option<Arc<DenyCache>>,
}

impl Shared {
    pub(super) fn start_call(&self) -> Call {
        Call::new(&self.clock)
    }

    /// Sends a call on its way. The reply has an answer for each step, unless one failed.
    pub(super) fn send(&self, call: Call) -> Reply<Vec<Answered>> {
        if call.clock > Some(LAST_TIME) {
            let message = "on Redis, a manual clock must stand before the year 2150";
            return Reply::ready(Err(Error::new(ErrorKind::InvalidStore, message)));
        }
        let answers = self.router.submit(call.keys, call.payload);
        Reply::pending(async move { answers.await?.into_iter().collect() })
    }

    /// Forgets the key's cached denials and wakes its waiters, just after sending a call that may make room.
    /// There is no need to await that call, since their checks reach Redis after it.
    pub(super) fn expect_room(&self, key: StoredKey) {
        self.deny_cache.iter().for_each(|cache| cache.forget(key));
        self.lines.wake_first(key);
    }
}

pub(super) struct Binding {
    pub(super) store: Arc<Shared>,
    pub(super) prefix: String,
    pub(super) policy: Policy,
    pub(super) scope: u64,
    /// Shared with the plans that are made from it.
    scopes: Arc<Scopes>,
    pub(super) turn_tag: u64,
    /// Tells bindings apart within this process.
    pub(super) id: u64,
}

impl Binding {
    pub(super) fn new(store: Arc<Shared>, prefix: String, policy: Policy) -> Self {
        Self::among(Arc::default(), store, prefix, policy)
    }

    pub(super) fn with_policy(&self, policy: Policy) -> Self {
        Self::among(self.scopes.clone(), self.store.clone(), self.prefix.clone(), policy)
    }

    fn among(scopes: Arc<Scopes>, store: Arc<Shared>, prefix: String, policy: Policy) -> Self {
        let id = BuildHasherDefault::<DefaultHasher>::new().hash_one((&prefix, &policy));
        let (scope, turn_tag) = (names::scope(&prefix, &policy), names::turn_tag(&policy));
        scopes.add(scope, &policy);
        Self { store, prefix, policy, scope, scopes, turn_tag, id }
    }

    /// The step as it applies here, unless it has another limiter's receipt.
    pub(super) fn honour(&self, step: Step) -> Option<Step> {
        self.scopes.honour(step, self.scope, &self.policy)
    }

    pub(super) fn key_name(&self, step: &Step) -> String {
        names::key_name(&self.prefix, step.key)
    }
}
