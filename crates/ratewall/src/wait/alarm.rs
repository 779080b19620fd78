//! The two ways to sleep in real time.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

pub(crate) trait Alarm {
    /// Completes once `duration` has passed since it was first polled.
    fn after(&self, duration: Duration) -> impl Future<Output = ()>;
}

#[cfg(feature = "tokio")]
pub(crate) struct TokioAlarm;

#[cfg(feature = "tokio")]
impl Alarm for TokioAlarm {
    async fn after(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

/// Sleeps by parking the thread that is in [`block_on`](Self::block_on).
#[derive(Default)]
pub(crate) struct ThreadAlarm {
    time_left: Cell<Option<Duration>>,
}

impl Alarm for ThreadAlarm {
    async fn after(&self, duration: Duration) {
        let started = Instant::now();
        poll_fn(|_| {
            self.time_left.set(duration.checked_sub(started.elapsed()));
            if self.time_left.get().is_some() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }
}

impl ThreadAlarm {
    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut future = pin!(future);
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return output,
                Poll::Pending => self.time_left.take().map_or_else(thread::park, thread::park_timeout),
            }
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
