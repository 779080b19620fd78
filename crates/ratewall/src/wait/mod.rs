//! Waiting for room, first come first served, on any store and with or without a runtime.

mod alarm;
mod attempt;
mod line;
mod turn;
mod waitable;

use std::future::poll_fn;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

#[cfg(feature = "tokio")]
pub(crate) use alarm::TokioAlarm;
pub(crate) use alarm::{Alarm, ThreadAlarm};
use attempt::attempt;
pub(crate) use line::Lines;
use line::Ticket;
use turn::Turn;
pub(crate) use waitable::{Waitable, WaitingRoom};

use crate::clock::{Clock, Micros, micros};
use crate::decision::Detail;
use crate::step::Step;
use crate::{Decision, Decisions, Error};

/// How often the first waiter looks for a slot that may have been freed without waking it.
const SLOT_POLL: Micros = 50_000;

pub(crate) async fn one<L: Waitable>(
    limiter: &L,
    step: Step,
    alarm: &impl Alarm,
    timeout: Duration,
) -> Result<Decision, Error> {
    Ok(all(&[(limiter, step)], alarm, timeout).await?.0.swap_remove(0))
}

/// Joins the line of those who wait for the same keys under the same policies and, once
/// first in it, makes the checks until they are allowed or cannot be within `timeout`.
pub(crate) async fn all<L: Waitable>(
    checks: &[(&L, Step)],
    alarm: &impl Alarm,
    timeout: Duration,
) -> Result<Decisions, Error> {
    let Some((first, first_step)) = checks.first() else { return Ok(Decisions(Vec::new())) };
    let WaitingRoom { lines, clock, .. } = first.waiting_room();
    let deadline = clock.now() + micros(timeout);
    let ticket = lines.join((first_step.key, line_number(checks)));
    // Dropped before the ticket, so that its claim is given up before the next in line checks.
    let mut turn = Turn::new(checks, clock);
    loop {
        let is_late = clock.now() >= deadline;
        // Until somebody in the line has had to sleep, there is nobody to save room for.
        let has_turn = ticket.take_turn() || (is_late && ticket.next_attempt().is_none());
        let decisions = attempt(checks, &turn, has_turn, false).await?;
        if has_turn && decisions.is_allowed() {
            turn.passed();
            return Ok(decisions);
        }
        let now = clock.now();
        let time_left = deadline.saturating_sub(now);
        if !decisions.is_allowed()
            && (is_late || least_wait(checks, &decisions).is_none_or(|wait| wait > time_left))
        {
            if checks.iter().all(|(limiter, _)| limiter.waiting_room().policy.block.is_none()) {
                return Ok(decisions);
            }
            // Only now is the request denied for good, which is what starts a block.
            let last = attempt(checks, &turn, has_turn, true).await?;
            return Ok(if has_turn || !last.is_allowed() { last } else { decisions });
        }
        if has_turn {
            let mut wait =
                decisions.binding().and_then(Decision::retry_after).map_or(0, micros).min(time_left);
            let is_shared = checks.iter().any(|(limiter, _)| limiter.waiting_room().is_shared);
            // A line is woken only by this process, and only for the key of its first check.
            if is_shared || checks.len() > 1 {
                wait = wait.min(least_wait(checks, &decisions).unwrap_or(0).max(SLOT_POLL));
            }
            if is_shared {
                turn.claim(&decisions, wait);
            }
            ticket.announce_next_attempt(now + wait);
            sleep(&ticket, clock, alarm, now + wait).await;
        } else if !is_late {
            sleep(&ticket, clock, alarm, deadline).await;
        } else {
            // There is room, but it is being saved for those ahead.
            let wait = ticket.next_attempt().unwrap_or(now).saturating_sub(now).max(1);
            let withheld = |decision: &Decision| {
                Decision::new(
                    decision.standings().iter().map(|standing| standing.withheld_for(wait)),
                    Detail::NONE,
                )
            };
            return Ok(Decisions(decisions.iter().map(withheld).collect()));
        }
    }
}

fn line_number<L: Waitable>(checks: &[(&L, Step)]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for (limiter, step) in checks {
        let WaitingRoom { policy, scope, .. } = limiter.waiting_room();
        (policy, scope, step.key).hash(&mut hasher);
    }
    hasher.finish()
}

/// The checks cannot pass sooner than this; `None` if they never will.
/// A concurrent limit does not count, since a slot may come free at any moment.
fn least_wait<L: Waitable>(checks: &[(&L, Step)], decisions: &Decisions) -> Option<Micros> {
    checks.iter().zip(decisions.iter()).try_fold(0, |longest, ((limiter, _), decision)| {
        decision.retry_after()?;
        let standings = limiter.waiting_room().policy.limits().iter().zip(decision.standings());
        let waits = standings.filter(|(limit, _)| !limit.is_concurrent()).map(|(_, standing)| standing.retry);
        Some(waits.fold(longest.max(micros(decision.blocked_for())), Micros::max))
    })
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
