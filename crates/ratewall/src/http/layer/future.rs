//! A request's way through the layer: deciding, calling, settling.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Request, Response, request, response};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::charge::Charge;
use super::{Plan, RateLimit, ResponseBody};
use crate::http::report::Fields;
use crate::{Decision, Reply};

pin_project! {
    /// The future of a [`RateLimit`] service.
    pub struct ResponseFuture<S: Service<Request<B>>, B, R> {
        #[pin]
        state: State<S, B, R>,
    }
}

pin_project! {
    /// The rarer states are boxed, so that the usual one is cheap to move.
    #[project = StateProjection]
    pub(super) enum State<S: Service<Request<B>>, B, R> {
        Deciding { waiting: Option<Box<Waiting<S, B>>> },
        Calling { #[pin] future: S::Future, fields: Fields, charge: Option<Box<Charge>> },
        Settling { charge: Box<Charge>, response: Option<Box<(response::Parts, R)>> },
        Refused { response: Option<Response<Bytes>> },
    }
}

/// A request that waits for a store in another process.
pub(super) struct Waiting<S, B> {
    pub(super) reply: Reply<Decision>,
    pub(super) service: RateLimit<S>,
    pub(super) plan: Plan,
    pub(super) head: request::Parts,
    pub(super) body: B,
}

impl<S: Service<Request<B>>, B, R> State<S, B, R> {
    pub(super) fn refuse(response: Response<Bytes>) -> Self {
        Self::Refused { response: Some(response) }
    }
}

impl<S: Service<Request<B>>, B, R> From<State<S, B, R>> for ResponseFuture<S, B, R> {
    #[inline]
    fn from(state: State<S, B, R>) -> Self {
        Self { state }
    }
}

const SPENT: &str = "polled after it was ready";

impl<S: Service<Request<B>, Response = Response<R>>, B, R> Future for ResponseFuture<S, B, R> {
    type Output = Result<Response<ResponseBody<R>>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            let next = match state.as_mut().project() {
                StateProjection::Deciding { waiting } => {
                    let outcome = ready!(Pin::new(&mut waiting.as_mut().expect(SPENT).reply).poll(cx));
                    let Waiting { mut service, plan, head, body, .. } = *waiting.take().expect(SPENT);
                    service.settings.act(&mut service.inner, &plan, outcome, head, body)
                }
                StateProjection::Calling { future, fields, charge } => {
                    let mut response = ready!(future.poll(cx))?;
                    let Some(charge) = charge.take() else {
                        std::mem::take(fields).append_to(response.headers_mut());
                        return Poll::Ready(Ok(response.map(ResponseBody::inner)));
                    };
                    State::Settling { charge, response: Some(Box::new(response.into_parts())) }
                }
                StateProjection::Settling { charge, response } => {
                    let fields = ready!(charge.poll_settle(&response.as_ref().expect(SPENT).0, cx));
                    let (mut head, body) = *response.take().expect(SPENT);
                    fields.append_to(&mut head.headers);
                    return Poll::Ready(Ok(Response::from_parts(head, ResponseBody::inner(body))));
                }
                StateProjection::Refused { response } => {
                    return Poll::Ready(Ok(response.take().expect(SPENT).map(ResponseBody::refusal)));
                }
            };
            state.set(next);
        }
    }
}

impl<S: Service<Request<B>>, B, R> fmt::Debug for ResponseFuture<S, B, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
