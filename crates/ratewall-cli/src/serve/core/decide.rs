//! The one way from any protocol to the store.

use std::time::Duration;

use ratewall::{AnyLimiter, Decision, Decisions, Error, Reply};

use super::action::Action;
use super::answer::{Answer, Answers};
use super::error::DecideError;
use super::server::Server;

/// What a caller wants beyond the decisions of enforced rules.
#[derive(Clone, Copy, Default)]
pub struct Wants {
    /// Shadow rules' answers too. Otherwise they are counted, but no request waits for their store.
    pub shadows: bool,
    /// To write receipts for the answers.
    pub receipts: bool,
    /// To be answered only once the checks are allowed, or cannot be within this time.
    pub wait: Option<Duration>,
}

impl Server {
    /// Applies one request's actions. The store is asked when this is first polled.
    ///
    /// The checks and peeks of enforced rules go first, all or nothing. Every other action then goes alone.
    #[inline]
    pub async fn decide<'a>(
        &self,
        actions: &'a [Action<'_>],
        wants: Wants,
    ) -> Result<Answers<'a>, DecideError> {
        if let Some(action) = self.lone_in_memory(actions, wants) {
            return self.decide_lone(action).map(|answer| [answer].into());
        }
        let refresh = wants.receipts.then(|| self.receipts.secrets.refresh_if_stale()).flatten();
        let started = self.metrics.start_timer().filter(|_| wants.wait.is_none() && !actions.is_empty());
        let answers = self.apply(actions, wants).await;
        self.metrics.stop_timer(started);
        if let Some(refresh) = refresh {
            // If this fails, a receipt is sealed with the last secret known.
            let _ = refresh.await;
        }
        answers.map_err(|error| self.fail(actions, error))
    }

    /// The action of a request that [`decide_lone`](Self::decide_lone) can answer at once.
    #[inline]
    pub fn lone_in_memory<'a, 'k>(&self, actions: &'a [Action<'k>], wants: Wants) -> Option<&'a Action<'k>> {
        let [action] = actions else { return None };
        let is_plain = wants.wait.is_none() && (wants.shadows || action.can_deny());
        (is_plain && !self.store.is_shared()).then_some(action)
    }

    /// `decide` for the commonest request, with no future or list to move the answer through.
    #[inline(always)]
    pub fn decide_lone<'a>(&self, action: &'a Action<'_>) -> Result<Answer<'a>, DecideError> {
        let started = self.metrics.start_timer();
        let answer = match action.terms.under.limiter.apply_in_memory(&action.step) {
            Ok(decision) => Answer { terms: &action.terms, decision },
            Err(error) => return Err(self.fail(std::slice::from_ref(action), error)),
        };
        self.metrics.stop_timer(started);
        action.count(Some(&answer.decision), true);
        Ok(answer)
    }

    #[cold]
    fn fail(&self, actions: &[Action<'_>], error: Error) -> DecideError {
        actions.iter().filter(|action| action.can_deny()).for_each(|action| action.count(None, false));
        self.store_error(error)
    }

    async fn apply<'a>(&self, actions: &'a [Action<'_>], wants: Wants) -> Result<Answers<'a>, Error> {
        let joint = self.apply_jointly(actions, wants.wait).await?;
        let is_allowed = joint.is_allowed();
        // All start before any is awaited, so that they share a round trip.
        let mut others = Vec::new();
        for action in actions.iter().filter(|action| !action.can_deny()) {
            let under = &action.terms.under;
            let reply =
                under.limiter.apply(if is_allowed { action.step } else { action.step_after_denial() });
            if wants.shadows || !under.rule.is_shadow {
                others.push(reply);
            } else {
                count_without_waiting(action, reply, is_allowed);
            }
        }
        let (mut joint, mut others) = (joint.into_iter(), others.into_iter());
        let mut answers = Answers::with_capacity(actions.len());
        for action in actions {
            let decision = if action.can_deny() {
                joint.next().expect("each has a decision")
            } else if wants.shadows || !action.terms.under.rule.is_shadow {
                others.next().expect("each has a reply").await?
            } else {
                continue;
            };
            action.count(Some(&decision), is_allowed);
            answers.push(Answer { terms: &action.terms, decision });
        }
        Ok(answers)
    }

    async fn apply_jointly(
        &self,
        actions: &[Action<'_>],
        wait: Option<Duration>,
    ) -> Result<Decisions, Error> {
        let joint = actions.iter().filter(|action| action.can_deny());
        let steps = joint.map(|action| (&action.terms.under.limiter, &action.step));
        let Some(timeout) = wait else { return AnyLimiter::apply_each(steps).await };
        let steps = steps.map(|(limiter, step)| (limiter.clone(), *step)).collect();
        Box::pin(self.waiters.wait(steps, timeout)).await
    }
}

fn count_without_waiting(action: &Action<'_>, reply: Reply<Decision>, is_request_allowed: bool) {
    match reply.now() {
        Ok(decision) => action.count(decision.as_ref().ok(), is_request_allowed),
        Err(reply) => {
            let (rule, key) = (action.terms.under.rule.clone(), action.key.to_static());
            tokio::spawn(
                async move { rule.counters.count(&key, reply.await.as_ref().ok(), is_request_allowed) },
            );
        }
    }
}
