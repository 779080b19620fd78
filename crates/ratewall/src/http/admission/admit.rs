//! From a request to its admission: the key, the check, and what follows from the decision.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::check::{Check, EncodedKey};
use super::framework::{Framework, Incoming};
use super::in_flight::InFlight;
use super::plan::Plan;
use super::settings::{KeySource, Settings};
use super::{lockout, refusal};
use crate::http::report::Lists;
use crate::http::{Report, is_preflight};
use crate::verbs::Verb;
use crate::{AnyLimiter, Decision, Error, Reply};

/// The rarer cases are boxed, so that the usual one is cheap to move.
pub(in crate::http) enum Admission<F: Framework> {
    Pass(OnResponse<F>),
    Refuse(Box<F::Refusal>),
}

/// What is left to do once the inner service has answered.
#[derive(Default)]
pub(in crate::http) enum OnResponse<F: Framework> {
    #[default]
    Nothing,
    Append(Lists),
    Finish(Box<InFlight<F>>),
}

impl<F: Framework> Settings<F> {
    /// The request's admission or, if the store is in another process, the wait for it.
    #[inline]
    pub fn admit(self: &Arc<Self>, request: &F::Request<'_>) -> Result<Admission<F>, Box<Deciding<F>>> {
        if self.skip.as_ref().is_some_and(|skip| skip(request)) {
            return Ok(Admission::Pass(OnResponse::Nothing));
        }
        let chosen = self.plan.as_ref().and_then(|choose| choose(request));
        let plan = chosen.as_ref().unwrap_or(&self.default_plan);
        let cost = self.cost.as_ref().map_or(1, |cost| cost(request));
        let key = match self.key(request, plan.limiter()) {
            Ok(Some(key)) => key,
            Ok(None) => return Ok(Admission::Pass(OnResponse::Nothing)),
            Err(error) => return Ok(self.undecided(request, &error)),
        };
        // The usual case asks the memory store directly, so that its decision is never moved.
        if let Some(memory) = plan.limiter().in_memory().filter(|_| self.needs_only_lists(plan)) {
            let decision = memory.apply(key.step(Verb::Check(cost)));
            if decision.is_allowed() {
                return Ok(self.pass_with_lists(request, plan, &decision));
            } else if !decision.is_store_full() {
                return Ok(self.denied(request, plan, &decision));
            }
        }
        self.check(request, plan, key, cost)
    }

    /// `None` for a request that is not counted.
    #[inline]
    fn key(&self, request: &F::Request<'_>, limiter: &AnyLimiter) -> Result<Option<EncodedKey>, Error> {
        match &self.key {
            KeySource::Address => {}
            KeySource::Header(header) => {
                if let Some(key) = header.find(request.header_lines())? {
                    return Ok(Some(EncodedKey::new(limiter, &*key)));
                }
                if is_preflight(
                    request.method_name().as_bytes(),
                    request.header_lines().map(|(name, _)| name),
                ) {
                    return Ok(None);
                }
            }
            KeySource::Closure(key_of) => {
                if let Some(key) = key_of(request, limiter) {
                    return Ok(Some(key));
                }
            }
        }
        Ok(Some(match request.peer()? {
            // The compiler moves an address of either family a byte at a time, so the usual one is kept apart.
            IpAddr::V4(client) if !self.clients.trusts(client.into()) => EncodedKey::new(limiter, &client),
            peer => self.key_of_client(request, limiter, peer),
        }))
    }

    #[inline(never)]
    fn key_of_client(&self, request: &F::Request<'_>, limiter: &AnyLimiter, peer: IpAddr) -> EncodedKey {
        let client = self.clients.find_in(peer, |name| request.values_of(name));
        EncodedKey::new(limiter, &self.clients.key(client))
    }

    /// Checks the request on any store, and under any options.
    #[inline(never)]
    fn check(
        self: &Arc<Self>,
        request: &F::Request<'_>,
        plan: &Plan,
        key: EncodedKey,
        cost: u64,
    ) -> Result<Admission<F>, Box<Deciding<F>>> {
        // A check of 0 is a peek, and would take no slot.
        let verb = if cost == 0 && plan.leases().is_some() { Verb::TakeSlot } else { Verb::Check(cost) };
        let check = Check { key, verb };
        let reply = if cost > 0 && self.count_if.is_some() && plan.limiter().policy().block.is_some() {
            lockout::check(plan.limiter(), check.step())
        } else {
            plan.limiter().apply(check.step())
        };
        match reply.now() {
            Ok(outcome) => Ok(self.act(request, plan, check, outcome)),
            Err(reply) => Err(Box::new(Deciding {
                settings: self.clone(),
                plan: plan.clone(),
                check,
                reply: Some(reply),
            })),
        }
    }

    /// Passes the request or refuses it, as the store's answer says.
    #[inline]
    fn act(
        self: &Arc<Self>,
        request: &F::Request<'_>,
        plan: &Plan,
        check: Check,
        outcome: Result<Decision, Error>,
    ) -> Admission<F> {
        match outcome {
            Err(error) => self.undecided(request, &error),
            Ok(decision) if !decision.is_allowed() => self.denied(request, plan, &decision),
            Ok(decision) if self.needs_only_lists(plan) => self.pass_with_lists(request, plan, &decision),
            Ok(decision) => {
                // This comes first, so that the slot is freed even if `inspect` panics.
                let in_flight = InFlight::new(self.clone(), plan.clone(), check, decision);
                self.show(request, Ok(in_flight.decision()));
                Admission::Pass(OnResponse::Finish(in_flight))
            }
        }
    }

    /// Whether an allowed request needs nothing of its response but `RateLimit-Policy` and `RateLimit`.
    #[inline]
    fn needs_only_lists(&self, plan: &Plan) -> bool {
        self.count_if.is_none() && self.x_ratelimit.is_none() && !self.is_shadow && plan.leases().is_none()
    }

    #[inline]
    fn pass_with_lists(&self, request: &F::Request<'_>, plan: &Plan, decision: &Decision) -> Admission<F> {
        self.show(request, Ok(decision));
        Admission::Pass(OnResponse::Append(Lists::of(plan.quota(), decision)))
    }

    #[inline(never)]
    fn denied(&self, request: &F::Request<'_>, plan: &Plan, decision: &Decision) -> Admission<F> {
        self.show(request, Ok(decision));
        self.refuse(|| {
            let report = Report::new([(plan.quota(), decision)]).x_ratelimit(self.x_ratelimit);
            let mut refusal = match &self.on_denial {
                Some(respond) => respond(request, decision),
                None => refusal::denied::<F>(request, plan.quota(), decision),
            };
            report.append_to(F::refusal_headers(&mut refusal));
            refusal
        })
    }

    #[cold]
    fn undecided(&self, request: &F::Request<'_>, error: &Error) -> Admission<F> {
        self.show(request, Err(error));
        self.refuse(|| refusal::undecided::<F>(request, error))
    }

    fn refuse(&self, refusal: impl FnOnce() -> F::Refusal) -> Admission<F> {
        if self.is_shadow {
            Admission::Pass(OnResponse::Nothing)
        } else {
            Admission::Refuse(Box::new(refusal()))
        }
    }

    #[inline]
    fn show(&self, request: &F::Request<'_>, outcome: Result<&Decision, &Error>) {
        if let Some(inspect) = &self.inspect {
            inspect(request, outcome);
        }
    }
}

/// A request whose check is on its way to the store.
pub(in crate::http) struct Deciding<F: Framework> {
    settings: Arc<Settings<F>>,
    plan: Plan,
    check: Check,
    /// `None` once the store has answered.
    reply: Option<Reply<Decision>>,
}

impl<F: Framework> Deciding<F> {
    pub fn poll(&mut self, request: &F::Request<'_>, cx: &mut Context<'_>) -> Poll<Admission<F>> {
        let outcome = ready!(Pin::new(self.reply.as_mut().expect("polled after it was ready")).poll(cx));
        self.reply = None;
        Poll::Ready(self.settings.act(request, &self.plan, self.check, outcome))
    }
}

/// The check goes ahead even if its request is dropped, so the slot that it may take must be freed.
impl<F: Framework> Drop for Deciding<F> {
    fn drop(&mut self) {
        if let (Some(reply), Some(leases)) = (self.reply.take(), self.plan.leases()) {
            leases.free_when_taken(reply);
        }
    }
}
