//! Waiting for room, first come first served, on any store and with or without a runtime.

mod alarm;
mod line;

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

#[cfg(feature = "tokio")]
pub(crate) use alarm::TokioAlarm;
pub(crate) use alarm::{Alarm, ThreadAlarm};
pub(crate) use line::Lines;
use line::Ticket;

use crate::Decision;
use crate::algorithm::Verb;
use crate::clock::{Clock, Micros, micros};
use crate::decision::Verdict;
use crate::key::StoredKey;

impl Lines {
    /// Joins the key's line and, once first in it, checks until the request is
    /// allowed or cannot be within `timeout`. `attempt` asks the store.
    pub(crate) async fn wait<E, F: Future<Output = Result<Decision, E>>>(
        &self,
        key: StoredKey,
        clock: &Clock,
        alarm: &impl Alarm,
        timeout: Duration,
        attempt: impl Fn(Verb) -> F,
    ) -> Result<Decision, E> {
        let deadline = clock.now() + micros(timeout);
        let ticket = self.join(key);
        loop {
            let is_late = clock.now() >= deadline;
            // Until somebody in the line has had to sleep, there is nobody to save room for.
            let has_turn = ticket.take_turn() || (is_late && ticket.next_attempt().is_none());
            let mut decision = attempt(if has_turn { Verb::Check } else { Verb::Peek }).await?;
            let now = clock.now();
            let Some(wait) = decision.retry_after().map(micros) else { return Ok(decision) };
            if (has_turn && decision.is_allowed()) || wait > deadline.saturating_sub(now) {
                return Ok(decision);
            }
            if has_turn {
                ticket.announce_next_attempt(now + wait);
                sleep(&ticket, clock, alarm, now + wait).await;
            } else if !is_late {
                sleep(&ticket, clock, alarm, deadline).await;
            } else {
                // There is room, but it is being saved for those ahead.
                decision.verdict = Verdict::Limited;
                decision.standings[0].retry = ticket.next_attempt().unwrap_or(now).saturating_sub(now).max(1);
                return Ok(decision);
            }
        }
    }
}

/// Sleeps until `time`, or until the ticket is called.
async fn sleep(ticket: &Ticket<'_>, clock: &Clock, alarm: &impl Alarm, time: Micros) {
    let mut ring = pin!(alarm.after(Duration::from_micros(time.saturating_sub(clock.now()))));
    poll_fn(|context| {
        let awake = ticket.is_called(context.waker())
            || match clock {
                Clock::Manual(clock) => clock.reached(time, context.waker()),
                Clock::System(_) => ring.as_mut().poll(context).is_ready(),
            };
        if awake { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
