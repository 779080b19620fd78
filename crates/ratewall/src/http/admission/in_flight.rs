//! An admitted request that needs more of its response than two fields.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::check::Check;
use super::framework::Framework;
use super::lockout;
use super::plan::Plan;
use super::settings::Settings;
use super::slot::Slot;
use crate::http::Report;
use crate::step::Step;
use crate::verbs::Verb;
use crate::{Decision, Receipt, Reply};

/// Dropping it frees the request's slot, and leaves its charge.
pub(in crate::http) struct InFlight<F: Framework> {
    settings: Arc<Settings<F>>,
    plan: Plan,
    check: Check,
    decision: Decision,
    slot: Option<Slot>,
    stage: Stage,
}

enum Stage {
    /// Until the response says whether the request counts.
    Charged(Receipt),
    Refunding(Reply<Decision>),
    Tallying(Reply<Decision>),
    Done,
}

impl<F: Framework> InFlight<F> {
    pub(super) fn new(
        settings: Arc<Settings<F>>,
        plan: Plan,
        check: Check,
        mut decision: Decision,
    ) -> Box<Self> {
        let receipt = decision.take_receipt();
        let slot =
            plan.leases().zip(receipt.as_ref()).map(|(leases, receipt)| leases.hold(receipt.duplicate()));
        let stage = receipt.map_or(Stage::Done, Stage::Charged);
        Box::new(Self { settings, plan, check, decision, slot, stage })
    }

    pub(super) fn decision(&self) -> &Decision {
        &self.decision
    }

    /// Refunds the charge unless `response` counts, and adds the fields as they then stand. The response
    /// waits for the store, so that the client's next request finds the change. The slot is for its body to hold.
    pub fn poll_finish(
        &mut self,
        response: &mut F::ResponseHead,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Slot>> {
        self.stage = match std::mem::replace(&mut self.stage, Stage::Done) {
            Stage::Charged(receipt) => self.count(receipt, response),
            stage => stage,
        };
        match &mut self.stage {
            Stage::Refunding(reply) => {
                // A refund that fails leaves the charge, which errs on the side of the limit.
                if let Ok(refunded) = ready!(Pin::new(reply).poll(cx)) {
                    self.decision = refunded;
                }
            }
            Stage::Tallying(reply) => _ = ready!(Pin::new(reply).poll(cx)),
            Stage::Charged(_) | Stage::Done => {}
        }
        if !self.settings.is_shadow {
            let report = Report::new([(self.plan.quota(), &self.decision)]).of_admitted_request();
            report.x_ratelimit(self.settings.x_ratelimit).append_to(F::response_headers(response));
        }
        Poll::Ready(self.slot.take())
    }

    fn count(&self, receipt: Receipt, response: &F::ResponseHead) -> Stage {
        let (limiter, count_if) = (self.plan.limiter(), self.settings.count_if.as_ref());
        if receipt.cost() == 0 {
            Stage::Done
        } else if count_if.is_some_and(|counts| !counts(response)) {
            Stage::Refunding(limiter.apply(Step::of_receipt(receipt, Verb::RefundKeepingSlot)))
        } else if count_if.is_some() && limiter.policy().block.is_some() {
            Stage::Tallying(lockout::tally(limiter, self.check.step(), receipt.cost()))
        } else {
            Stage::Done
        }
    }
}
