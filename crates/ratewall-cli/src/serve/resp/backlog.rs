//! Decisions that have started and are not yet answered, in the order they were asked.
//!
//! On Redis a whole pipeline waits here, and so shares script calls. In memory nothing does.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use ratewall::{Decision, Reply};

use super::Service;
use super::replies::Replies;
use super::throttle::Question;
use crate::serve::core::{Answer, Pending};

pub enum Started<'a> {
    Rule { pending: Pending<'a>, with_receipt: bool },
    Throttle { reply: Reply<Decision>, question: Question, timer: Option<Instant>, service: &'a Service },
}

impl Started<'_> {
    #[inline]
    fn poll_answer(&mut self, context: &mut Context<'_>, replies: &mut Replies) -> Poll<()> {
        match self {
            Self::Rule { pending, with_receipt } => match ready!(Pin::new(pending).poll(context)) {
                Ok(answer) => write_answer(answer, *with_receipt, replies),
                Err(fault) => replies.fault(&fault),
            },
            Self::Throttle { reply, question, timer, service } => {
                let decided = ready!(Pin::new(reply).poll(context));
                service.server.metrics.stop_timer(*timer);
                if *question == Question::Take {
                    service.bucket_counters.count(decided.as_ref().ok(), true);
                }
                match decided {
                    Ok(ref decision) => question.answer(decision, replies),
                    Err(error) => replies.fault(&service.server.store_fault(error)),
                }
            }
        }
        Poll::Ready(())
    }
}

#[inline]
fn write_answer(answer: Answer<'_>, with_receipt: bool, replies: &mut Replies) {
    replies.array(5 + u64::from(with_receipt));
    replies.integer(answer.is_allowed().into());
    replies.integer(answer.decision.limit());
    replies.integer(answer.decision.remaining());
    replies.wait(answer.retry_after_ms());
    replies.integer(answer.reset_after_ms());
    if with_receipt {
        let mut receipt = Vec::new();
        if answer.write_receipt(&mut receipt) { replies.string(receipt) } else { replies.null() }
    }
}

#[derive(Default)]
pub struct Backlog<'a>(VecDeque<Started<'a>>);

impl<'a> Backlog<'a> {
    /// Answers at once if the decision is made and none is ahead of it.
    #[inline]
    pub fn push(&mut self, mut started: Started<'a>, replies: &mut Replies) {
        if !self.0.is_empty()
            || started.poll_answer(&mut Context::from_waker(Waker::noop()), replies).is_pending()
        {
            self.0.push_back(started);
        }
    }

    /// Answers them all. This comes before any other reply is written.
    #[inline]
    pub async fn settle(&mut self, replies: &mut Replies) {
        while let Some(first) = self.0.front_mut() {
            std::future::poll_fn(|context| first.poll_answer(context, replies)).await;
            self.0.pop_front();
        }
    }
}
