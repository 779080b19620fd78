//! What a middleware's options have set.

use std::fmt;
use std::sync::Arc;

use super::check::EncodedKey;
use super::framework::Framework;
use super::plan::Plan;
use crate::http::{ClientAddress, KeyHeader, XRateLimit};
use crate::{AnyLimiter, Decision, Error};

type Request<'a, F> = <F as Framework>::Request<'a>;
type Hook<F, T> = Arc<dyn Fn(&Request<'_, F>) -> T + Send + Sync>;
/// Encodes the request's key at once, so that a key of any type needs no allocation.
type KeyOf<F> = Arc<dyn Fn(&Request<'_, F>, &AnyLimiter) -> Option<EncodedKey> + Send + Sync>;
type CountIf<F> = Arc<dyn Fn(&<F as Framework>::ResponseHead) -> bool + Send + Sync>;
type OnDenial<F> = Arc<dyn Fn(&Request<'_, F>, &Decision) -> <F as Framework>::Refusal + Send + Sync>;
type Inspect<F> = Arc<dyn Fn(&Request<'_, F>, Result<&Decision, &Error>) + Send + Sync>;

#[derive(Clone)]
pub(in crate::http) struct Settings<F: Framework> {
    pub key: KeySource<F>,
    pub clients: ClientAddress,
    pub default_plan: Plan,
    pub plan: Option<Hook<F, Option<Plan>>>,
    pub cost: Option<Hook<F, u64>>,
    pub skip: Option<Hook<F, bool>>,
    pub count_if: Option<CountIf<F>>,
    pub on_denial: Option<OnDenial<F>>,
    pub inspect: Option<Inspect<F>>,
    pub x_ratelimit: Option<XRateLimit>,
    pub is_shadow: bool,
}

/// Whatever the source, a request that has no key is counted by its address.
#[derive(Clone)]
pub(in crate::http) enum KeySource<F: Framework> {
    Address,
    Header(KeyHeader),
    Closure(KeyOf<F>),
}

impl<F: Framework> Settings<F> {
    pub fn new(limiter: AnyLimiter, key: KeySource<F>) -> Arc<Self> {
        Arc::new(Self {
            key,
            clients: ClientAddress::default(),
            default_plan: Plan::new("default", limiter),
            plan: None,
            cost: None,
            skip: None,
            count_if: None,
            on_denial: None,
            inspect: None,
            x_ratelimit: None,
            is_shadow: false,
        })
    }
}

impl<F: Framework> fmt::Debug for Settings<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("default_plan", &self.default_plan)
            .field("clients", &self.clients)
            .field("is_shadow", &self.is_shadow)
            .finish_non_exhaustive()
    }
}
