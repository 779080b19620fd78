//! A request's way through the layer: deciding, calling, settling.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Request, Response, response};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::admission::{Admission, OnResponse};
use super::charge::Charge;
use super::{Plan, RateLimit, RequestHead, ResponseBody};
use crate::http::report::append_lists;
use crate::{Decision, Reply};

pin_project! {
    /// The future of a [`RateLimit`] service.
    pub struct ResponseFuture<S: Service<Request<B>>, B, R> {
        #[pin]
        state: State<S, B, R>,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<S: Service<Request<B>>, B, R> {
        Deciding { check: Box<(Reply<Decision>, Plan)>, call: Option<Box<(RateLimit<S>, Request<B>)>> },
        Calling { #[pin] future: S::Future, then: OnResponse },
        Settling { charge: Box<Charge>, response: Option<Box<(response::Parts, ResponseBody<R>)>> },
        Refused { response: Option<Box<Response<Bytes>>> },
    }
}

impl<S: Service<Request<B>> + Clone, B, R> ResponseFuture<S, B, R> {
    #[inline(always)]
    pub(super) fn new(service: &mut RateLimit<S>, admission: Admission, request: Request<B>) -> Self {
        match admission {
            Admission::Pass(then) => {
                Self { state: State::Calling { future: service.inner.call(request), then } }
            }
            Admission::Refuse(response) => Self { state: State::Refused { response: Some(response) } },
            Admission::Wait(check) => {
                // The service that was found ready goes with the request, and its clone stays.
                let clone = service.clone();
                let call = Some(Box::new((std::mem::replace(service, clone), request)));
                Self { state: State::Deciding { check, call } }
            }
        }
    }
}

const SPENT: &str = "polled after it was ready";

impl<S: Service<Request<B>, Response = Response<R>> + Clone, B, R> Future for ResponseFuture<S, B, R> {
    type Output = Result<Response<ResponseBody<R>>, S::Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let next = match self.as_mut().project().state.project() {
                StateProjection::Deciding { check, call } => {
                    let (reply, plan) = &mut **check;
                    let mut outcome = ready!(Pin::new(reply).poll(cx));
                    let (mut service, request) = *call.take().expect(SPENT);
                    let admission = service.settings.act(
                        &RequestHead::from(&request),
                        plan,
                        outcome.as_mut().map_err(|error| &*error),
                    );
                    Self::new(&mut service, admission, request)
                }
                StateProjection::Calling { future, then } => {
                    let mut response = ready!(future.poll(cx))?.map(ResponseBody::inner);
                    match std::mem::take(then) {
                        OnResponse::Nothing => return Poll::Ready(Ok(response)),
                        OnResponse::Append(policy, ratelimit) => {
                            append_lists(response.headers_mut(), policy.clone(), ratelimit);
                            return Poll::Ready(Ok(response));
                        }
                        OnResponse::Settle(charge) => Self {
                            state: State::Settling {
                                charge,
                                response: Some(Box::new(response.into_parts())),
                            },
                        },
                    }
                }
                StateProjection::Settling { charge, response } => {
                    ready!(charge.poll_settle(&mut response.as_mut().expect(SPENT).0, cx));
                    let (head, body) = *response.take().expect(SPENT);
                    return Poll::Ready(Ok(Response::from_parts(head, body)));
                }
                StateProjection::Refused { response } => {
                    return Poll::Ready(Ok(response.take().expect(SPENT).map(ResponseBody::refusal)));
                }
            };
            self.set(next);
        }
    }
}

impl<S: Service<Request<B>>, B, R> fmt::Debug for ResponseFuture<S, B, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
