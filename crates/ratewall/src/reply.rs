//! The future that a verb returns.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

#[cfg(feature = "redis")]
use tokio::runtime::Handle;

use crate::Error;

/// The answer to a verb that has already started: a future that borrows nothing.
///
/// Dropping it does not call the verb back.
#[must_use = "a decision limits nothing unless it is acted on"]
pub struct Reply<T>(State<T>);

enum State<T> {
    Ready(Option<Result<T, Error>>),
    #[cfg(feature = "redis")]
    Pending(Pin<Box<dyn Future<Output = Result<T, Error>> + Send + Sync>>),
}

impl<T> Reply<T> {
    #[inline]
    pub(crate) fn ready(result: Result<T, Error>) -> Self {
        Self(State::Ready(Some(result)))
    }

    #[cfg(feature = "redis")]
    pub(crate) fn pending(answer: impl Future<Output = Result<T, Error>> + Send + Sync + 'static) -> Self {
        Self(State::Pending(Box::pin(answer)))
    }

    /// The answer without a runtime if it is already there, as it always is on
    /// the memory store. Otherwise the reply comes back, to be awaited.
    #[inline]
    pub fn now(self) -> Result<Result<T, Error>, Self> {
        match self.0 {
            State::Ready(Some(result)) => Ok(result),
            state => Err(Self(state)),
        }
    }
}

impl<T: Unpin + 'static> Reply<T> {
    /// Goes on to another verb once this one has been answered.
    #[cfg(any(feature = "tower", feature = "actix"))]
    pub(crate) fn then(self, next: impl FnOnce(Result<T, Error>) -> Self + Send + Sync + 'static) -> Self
    where
        T: Send + Sync,
    {
        match self.0 {
            State::Ready(result) => result.map_or(Self(State::Ready(None)), next),
            #[cfg(feature = "redis")]
            State::Pending(answer) => Self::pending(async move { next(answer.await).await }),
        }
    }

    #[inline]
    pub(crate) fn map<U: 'static>(self, change: impl FnOnce(T) -> U + Send + Sync + 'static) -> Reply<U> {
        match self.0 {
            State::Ready(result) => Reply(State::Ready(result.map(|result| result.map(change)))),
            #[cfg(feature = "redis")]
            State::Pending(answer) => Reply::pending(async move { answer.await.map(change) }),
        }
    }
}

#[cfg(feature = "redis")]
impl<T: Send + Sync + Unpin + 'static> Reply<T> {
    /// The same reply. If it is dropped before its answer, `runtime` finishes it and hands that to `then`.
    pub(crate) fn if_dropped(
        self,
        runtime: &Handle,
        then: impl FnOnce(Result<T, Error>) + Send + Sync + 'static,
    ) -> Self {
        let runtime = runtime.clone();
        let finish = move |reply: Self| _ = runtime.spawn(async move { then(reply.await) });
        let mut unanswered = Unanswered(Some((self, finish)));
        Self::pending(async move {
            let unanswered = &mut unanswered;
            let (reply, _) = unanswered.0.as_mut().expect("it is taken only below");
            let answer = reply.await;
            unanswered.0 = None;
            answer
        })
    }
}

/// A reply, and what to do with it if it is still here when dropped.
#[cfg(feature = "redis")]
struct Unanswered<T, F: FnOnce(Reply<T>)>(Option<(Reply<T>, F)>);

#[cfg(feature = "redis")]
impl<T, F: FnOnce(Reply<T>)> Drop for Unanswered<T, F> {
    fn drop(&mut self) {
        if let Some((reply, finish)) = self.0.take() {
            finish(reply);
        }
    }
}

impl<T: Unpin> Future for Reply<T> {
    type Output = Result<T, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, _context: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut self.0 {
            State::Ready(result) => result.take().map_or(Poll::Pending, Poll::Ready),
            #[cfg(feature = "redis")]
            State::Pending(answer) => answer.as_mut().poll(_context),
        }
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}
