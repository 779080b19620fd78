//! What happens to each request.

use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use tower_service::Service;

use super::builder::{KeySource, Settings};
use super::charge::Charge;
use super::future::{State, Waiting};
use super::{Plan, ResponseBody, ResponseFuture, refusal};
use crate::http::report::Fields;
use crate::http::{Report, key_header};
use crate::{AnyLimiter, Decision, Error, Reply};

/// A service behind a [`RateLimitLayer`](super::RateLimitLayer). Its errors and readiness pass through.
#[derive(Clone, Debug)]
pub struct RateLimit<S> {
    pub(super) inner: S,
    pub(super) settings: Arc<Settings>,
}

impl<S, B, R> Service<Request<B>> for RateLimit<S>
where
    S: Service<Request<B>, Response = Response<R>> + Clone,
{
    type Response = Response<ResponseBody<R>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, B, R>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, body) = request.into_parts();
        let settings = &self.settings;
        if settings.skip.as_ref().is_some_and(|skip| skip(&head)) {
            let future = self.inner.call(Request::from_parts(head, body));
            return State::Calling { future, fields: Fields::default(), charge: None }.into();
        }
        let chosen = settings.plan.as_ref().and_then(|choose| choose(&head));
        let plan = chosen.as_ref().unwrap_or(&settings.default_plan);
        let outcome = match settings.check(&head, plan.limiter()).map(Reply::now) {
            Ok(Ok(outcome)) => outcome,
            Err(error) => Err(error),
            Ok(Err(reply)) => {
                let plan = plan.clone();
                // The service that was found ready goes with the request, and its clone stays.
                let unready = self.clone();
                let service = std::mem::replace(self, unready);
                return State::Deciding {
                    waiting: Some(Box::new(Waiting { reply, service, plan, head, body })),
                }
                .into();
            }
        };
        settings.act(&mut self.inner, plan, outcome, head, body).into()
    }
}

/// Lets one tonic service have a layer of its own.
#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for RateLimit<S> {
    const NAME: &'static str = S::NAME;
}

impl Settings {
    #[inline]
    fn check(&self, request: &Parts, limiter: &AnyLimiter) -> Result<Reply<Decision>, Error> {
        let cost = self.cost.as_ref().map_or(1, |cost| cost(request));
        match &self.key {
            KeySource::Address => {}
            KeySource::Header(name) => {
                if let Some(key) = key_header(name.as_str(), request.headers.get_all(name))? {
                    return Ok(limiter.check_n(key, cost));
                }
            }
            KeySource::Closure(check) => {
                if let Some(reply) = check(request, limiter, cost) {
                    return Ok(reply);
                }
            }
        }
        Ok(limiter.check_n(self.clients.key(self.clients.of(request)?), cost))
    }

    /// Refuses the request or passes it on, as the store's answer says.
    #[inline]
    pub(super) fn act<S: Service<Request<B>>, B, R>(
        self: &Arc<Self>,
        inner: &mut S,
        plan: &Plan,
        outcome: Result<Decision, Error>,
        head: Parts,
        body: B,
    ) -> State<S, B, R> {
        if let Some(inspect) = &self.inspect {
            inspect(&head, outcome.as_ref());
        }
        let (fields, charge) = match outcome {
            Ok(decision) if decision.is_allowed() && self.count_if.is_some() => {
                (Fields::default(), Some(Box::new(Charge::new(self.clone(), plan.clone(), decision))))
            }
            Ok(ref decision) if decision.is_allowed() => (self.fields(plan, decision), None),
            _ if self.is_shadow => (Fields::default(), None),
            Ok(decision) => return State::refuse(self.denial(&head, plan, &decision)),
            Err(error) => return State::refuse(refusal::undecided(&head, &error)),
        };
        State::Calling { future: inner.call(Request::from_parts(head, body)), fields, charge }
    }

    fn denial(&self, request: &Parts, plan: &Plan, decision: &Decision) -> Response<Bytes> {
        let mut response = match &self.on_denial {
            Some(respond) => respond(request, decision),
            None => refusal::denied(request, plan.quota(), decision),
        };
        self.fields(plan, decision).append_to(response.headers_mut());
        response
    }

    #[inline]
    pub(super) fn fields(&self, plan: &Plan, decision: &Decision) -> Fields {
        if self.is_shadow {
            return Fields::default();
        }
        Report::new([(plan.quota(), decision)]).x_ratelimit(self.x_ratelimit).fields()
    }
}
