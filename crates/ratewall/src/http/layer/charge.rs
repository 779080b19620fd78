//! An allowed request's charge, kept until the response says whether it stands.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::response;

use super::Plan;
use super::builder::Settings;
use crate::{Decision, Receipt, Reply, Standing};

pub(super) struct Charge {
    settings: Arc<Settings>,
    plan: Plan,
    decision: Decision,
    receipt: Option<Receipt>,
    refund: Option<Reply<u64>>,
}

impl Charge {
    pub(super) fn new(settings: Arc<Settings>, plan: Plan, decision: &mut Decision) -> Self {
        Self { settings, plan, decision: decision.clone(), receipt: decision.receipt.take(), refund: None }
    }

    /// Refunds the charge unless `response` counts, and adds the fields as they then stand.
    /// The response waits for this, so that the client's next request finds the room.
    pub(super) fn poll_settle(&mut self, response: &mut response::Parts, cx: &mut Context<'_>) -> Poll<()> {
        let counts = self.settings.count_if.as_ref();
        if let Some(receipt) = self.receipt.take()
            && counts.is_some_and(|counts| !counts(response))
        {
            let cost = receipt.cost();
            self.refund = Some(self.plan.limiter().refund(receipt, cost));
        }
        if let Some(refund) = &mut self.refund {
            // A refund that fails leaves the charge, which errs on the side of the limit.
            let refunded = ready!(Pin::new(refund).poll(cx)).unwrap_or(0);
            self.decision.standings.iter_mut().for_each(|standing| credit(standing, refunded));
        }
        self.settings.append_fields(&self.plan, &self.decision, &mut response.headers);
        Poll::Ready(())
    }
}

fn credit(standing: &mut Standing, amount: u64) {
    standing.remaining = (standing.remaining + amount).min(standing.limit);
    if standing.remaining == standing.limit {
        (standing.refill, standing.reset) = (0, 0);
    }
}
