//! `ShouldRateLimit`: what a request asks of [`Server::decide`], and in which order.

use std::time::Duration;

use ratewall::program::Verb;
use smallvec::SmallVec;

use super::hit::{self, Cost, Figures, Hit, Hits};
use super::message::RateLimitRequest;
use super::ruling::Ruling;
use crate::serve::core::{Answer, DecideError, LiveDomain, Role, Server, Wants};

#[inline]
pub async fn should_rate_limit(server: &Server, request: &RateLimitRequest) -> Result<Ruling, DecideError> {
    hit::check_size(request)?;
    server.store.ready().await;
    let (domains, mut hits) = (server.domains(), Hits::new());
    let is_allowed = if let Some(domain) = domains.get(&request.domain) {
        hit::find(domain, request, &mut hits)?;
        Call { server, domain, hits: &mut hits }.decide().await?
    } else {
        let name = request.domain[..request.domain.len().min(64)].escape_ascii();
        server.warn("no file has the domain that Envoy named, so it has no limits", name);
        true
    };
    Ok(Ruling::new(is_allowed, &hits, request.descriptors.len()))
}

struct Call<'c, 'a> {
    server: &'a Server,
    domain: &'a LiveDomain,
    hits: &'c mut [Hit<'a>],
}

impl<'a> Call<'_, 'a> {
    /// Says whether the request may pass. An ordinary one asks the store once.
    #[inline]
    async fn decide(&mut self) -> Result<bool, DecideError> {
        if self.hits.iter().any(|hit| hit.group.is_some() || matches!(hit.cost, Cost::Refund(_))) {
            Box::pin(self.prepare()).await?;
        }
        let mut is_allowed = false;
        // Another request may fill the group that was chosen, and then the next is tried.
        for _ in 0..=self.hits.len() {
            let chosen = self.open_group();
            let is_spare = |hit: &Hit<'_>| chosen.is_some() && hit.group.is_some() && hit.group != chosen;
            let role = |hit: &Hit<'_>| if is_spare(hit) { Role::Spare } else { Role::Gate };
            self.ask(|hit| Some((check_of(hit)?, role(hit))), Figures::note_check).await?;
            is_allowed = self.hits.iter().all(|hit| !hit.figures.is_over || is_spare(hit));
            let is_ordinary_over = self.hits.iter().any(|hit| hit.figures.is_over && hit.group.is_none());
            if is_allowed || is_ordinary_over || self.open_group().is_none() {
                break;
            }
        }
        self.hits.iter_mut().for_each(|hit| hit.figures.is_charged &= is_allowed);
        if self.hits.iter().any(|hit| unrecorded_cost(hit).is_some()) {
            Box::pin(self.record_stated_costs()).await?;
        }
        Ok(is_allowed)
    }

    /// Gives refunds, and learns which groups of `quota_mode` descriptors have room.
    async fn prepare(&mut self) -> Result<(), DecideError> {
        let refund = |hit: &Hit<'_>| match hit.cost {
            Cost::Refund(amount) => Some((Verb::RefundOldest(amount), Role::Plain)),
            _ => None,
        };
        let refunded = self.ask(refund, Figures::note_usage).await;
        // A failed refund fails the call only if it has no checks. Otherwise their on_store_error decides.
        if self.hits.iter().all(|hit| matches!(hit.cost, Cost::Refund(_))) {
            refunded?;
        }
        self.ask(|hit| hit.group.map(|_| (peek_of(hit), Role::Plain)), Figures::note_check).await
    }

    /// Nothing marks the call in which Envoy reports what a response used, so every stated cost is recorded.
    async fn record_stated_costs(&mut self) -> Result<(), DecideError> {
        self.ask(|hit| Some((Verb::Charge(unrecorded_cost(hit)?), Role::Plain)), Figures::note_usage).await?;
        // The same request must now wait longer than its check said.
        self.ask(|hit| Some((Verb::Peek(unrecorded_cost(hit)?), Role::Plain)), Figures::note_wait).await
    }

    /// The first group of `quota_mode` descriptors in which none is known to be over.
    #[inline]
    fn open_group(&self) -> Option<usize> {
        let is_open =
            |&group: &usize| !self.hits.iter().any(|hit| hit.group == Some(group) && hit.figures.is_over);
        self.hits.iter().filter_map(|hit| hit.group).find(is_open)
    }

    /// Applies the verbs that `verb_of` gives to the hits, and has `note` take each answer.
    #[inline]
    async fn ask(
        &mut self,
        verb_of: impl Fn(&Hit<'a>) -> Option<(Verb, Role)>,
        note: impl Fn(&mut Figures, &Answer<'_>),
    ) -> Result<(), DecideError> {
        let (mut actions, mut asked) = (SmallVec::<[_; 2]>::new(), SmallVec::<[_; 2]>::new());
        for hit in self.hits.iter_mut() {
            if let (Some(rate), Some((verb, role))) = (hit.rate, verb_of(hit)) {
                let listed = hit.listed.map(|(position, _)| position);
                actions.push(self.domain.action(listed, rate, hit.key(), verb, role));
                asked.push(&mut hit.figures);
            }
        }
        let answers = self.server.decide(&actions, Wants { shadows: true, ..Wants::default() }).await?;
        asked.into_iter().zip(&answers).for_each(|(figures, answer)| note(figures, answer));
        Ok(())
    }
}

#[inline]
fn check_of(hit: &Hit<'_>) -> Option<Verb> {
    match hit.cost {
        Cost::One => Some(Verb::Check(1)),
        Cost::Stated(cost) => Some(Verb::Check(cost)),
        Cost::Nothing => Some(Verb::Peek(1)),
        Cost::Refund(_) => None,
    }
}

fn peek_of(hit: &Hit<'_>) -> Verb {
    Verb::Peek(if let Cost::Stated(cost) = hit.cost { cost } else { 1 })
}

#[inline]
fn unrecorded_cost(hit: &Hit<'_>) -> Option<u64> {
    match hit.cost {
        Cost::Stated(cost) if hit.rate.is_some() && !hit.figures.is_charged => Some(cost),
        _ => None,
    }
}

impl Figures {
    #[inline]
    fn note_check(&mut self, answer: &Answer<'_>) {
        (self.is_over, self.is_charged) = (!answer.is_allowed(), answer.decision.is_allowed());
        self.note_usage(answer);
        self.note_wait(answer);
    }

    #[inline]
    fn note_usage(&mut self, Answer { decision, .. }: &Answer<'_>) {
        (self.remaining, self.reset_after) = (decision.remaining(), decision.reset_after());
    }

    #[inline]
    fn note_wait(&mut self, answer: &Answer<'_>) {
        self.retry_after = answer.retry_after_ms().map_or(Duration::MAX, Duration::from_millis);
    }
}
