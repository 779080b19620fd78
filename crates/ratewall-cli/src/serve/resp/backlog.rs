//! The replies to decisions that have started, in the order they were asked.
//!
//! On Redis a whole pipeline waits here, and so shares script calls. In memory nothing does.
//! A decision is some 500 bytes, so this code is inlined and borrows where it could move.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use ratewall::{Decision, Reply};

use super::Service;
use super::replies::Replies;
use super::throttle::Question;
use crate::serve::core::{Answer, Fault, Pending};

/// A reply that the client is owed.
pub trait Owed: Send {
    /// Writes it once it is known.
    fn poll_write(&mut self, context: &mut Context<'_>, replies: &mut Replies) -> Poll<()>;
}

/// A verb on a rule.
pub struct Decide<'a> {
    pub pending: Pending<'a>,
    pub with_receipt: bool,
}

impl Owed for Decide<'_> {
    #[inline(always)]
    fn poll_write(&mut self, context: &mut Context<'_>, replies: &mut Replies) -> Poll<()> {
        match Pin::new(&mut self.pending).poll(context) {
            Poll::Ready(Ok(answer)) if self.with_receipt => write_with_receipt(answer, replies),
            Poll::Ready(Ok(ref answer)) => write_figures(answer, 5, replies),
            Poll::Ready(Err(ref fault)) => replies.fault(fault),
            Poll::Pending => return Poll::Pending,
        }
        Poll::Ready(())
    }
}

#[inline]
fn write_figures(answer: &Answer<'_>, length: u64, replies: &mut Replies) {
    replies.array(length);
    replies.integer(answer.is_allowed().into());
    replies.integer(answer.decision.limit());
    replies.integer(answer.decision.remaining());
    replies.wait(answer.retry_after_ms());
    replies.integer(answer.reset_after_ms());
}

fn write_with_receipt(answer: Answer<'_>, replies: &mut Replies) {
    write_figures(&answer, 6, replies);
    let mut receipt = Vec::with_capacity(256);
    if answer.write_receipt(&mut receipt) { replies.string(receipt) } else { replies.null() }
}

pub struct Throttle<'a> {
    pub reply: Reply<Decision>,
    pub question: Question,
    pub timer: Option<Instant>,
    pub service: &'a Service,
}

impl Owed for Throttle<'_> {
    #[inline(always)]
    fn poll_write(&mut self, context: &mut Context<'_>, replies: &mut Replies) -> Poll<()> {
        let Poll::Ready(decided) = &Pin::new(&mut self.reply).poll(context) else { return Poll::Pending };
        let Service { server, bucket_counters, .. } = self.service;
        server.metrics.stop_timer(self.timer);
        if self.question == Question::Take {
            bucket_counters.count(decided.as_ref().ok(), true);
        }
        match decided {
            Ok(decision) => self.question.answer(decision, replies),
            Err(error) => replies.fault(&server.store_fault(error.clone())),
        }
        Poll::Ready(())
    }
}

/// A reset, which says whether the key had any usage.
pub struct Reset<F>(pub Pin<Box<F>>);

impl<F: Future<Output = Result<bool, Fault>> + Send> Owed for Reset<F> {
    fn poll_write(&mut self, context: &mut Context<'_>, replies: &mut Replies) -> Poll<()> {
        self.0.as_mut().poll(context).map(|outcome| match outcome {
            Ok(had_usage) => replies.integer(had_usage.into()),
            Err(fault) => replies.fault(&fault),
        })
    }
}

impl Owed for Fault {
    fn poll_write(&mut self, _: &mut Context<'_>, replies: &mut Replies) -> Poll<()> {
        replies.fault(self);
        Poll::Ready(())
    }
}

#[derive(Default)]
pub struct Backlog<'a>(VecDeque<Box<dyn Owed + 'a>>);

impl<'a> Backlog<'a> {
    /// Answers at once if the decision is made and none is ahead of it.
    #[inline(always)]
    pub fn push(&mut self, mut owed: impl Owed + 'a, replies: &mut Replies) {
        if !self.0.is_empty()
            || owed.poll_write(&mut Context::from_waker(Waker::noop()), replies).is_pending()
        {
            self.0.push_back(Box::new(owed));
        }
    }

    /// Answers them all. This comes before any other reply is written.
    #[inline]
    pub async fn settle(&mut self, replies: &mut Replies) {
        while let Some(first) = self.0.front_mut() {
            std::future::poll_fn(|context| first.poll_write(context, replies)).await;
            self.0.pop_front();
        }
    }
}
