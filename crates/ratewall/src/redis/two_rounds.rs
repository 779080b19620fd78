//! Steps whose keys are on different servers, or may be, so that no one script call can apply them.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::binding::{Binding, Steps};
use super::one_call;
use crate::key::StoredKey;
use crate::step::Step;
use crate::{Decision, Decisions, Error, Reply};

/// Steps with the same destination can be applied in one script call.
pub(super) fn destination((binding, step): &(Arc<Binding>, Step)) -> (usize, Option<(&str, StoredKey)>) {
    let store = &binding.store;
    (Arc::as_ptr(store).addr(), store.router.is_sharded().then_some((&binding.prefix, step.key)))
}

/// Rehearses at every destination at once, and only then charges them, so that a stream of requests
/// which one key denies never holds room in another. A race lost between the rounds is refunded.
pub(super) fn apply(steps: Steps) -> Reply<Decisions> {
    let (mut destinations, mut groups) = (HashMap::new(), Vec::<Vec<usize>>::new());
    for (index, step) in steps.iter().enumerate() {
        let group = *destinations.entry(destination(step)).or_insert(groups.len());
        if group == groups.len() {
            groups.push(Vec::new());
        }
        groups[group].push(index);
    }
    let router = steps[0].0.store.router.clone();
    let rehearsals = start_groups(&steps, &groups, Step::rehearsed);
    // A task of its own, so that the refunds are made even if the caller stops waiting.
    let deadline = router.deadline();
    router.clone().detach(deadline, async move {
        let (mut decisions, mut error) = gather(&groups, rehearsals).await;
        let all_allowed = |decisions: &[(usize, Decision)]| decisions.iter().all(|(_, one)| one.is_allowed());
        if Instant::now() >= deadline {
            return Err(router.timed_out());
        }
        if error.is_none() && all_allowed(&decisions) {
            (decisions, error) = gather(&groups, start_groups(&steps, &groups, |step| step)).await;
            if error.is_some() || !all_allowed(&decisions) {
                let refunds = decisions.iter_mut().filter_map(|(index, decision)| {
                    let refund = one_call::apply(vec![(steps[*index].0.clone(), Step::undoing(decision)?)]);
                    steps[*index].0.store.expect_room(steps[*index].1.key);
                    // One that fails leaves a charge to run out, which is the safe side.
                    Some(async { refund.await.map(|mut refunded| *decision = refunded.0.swap_remove(0)) })
                });
                join_all(refunds).await;
            }
        }
        decisions.sort_unstable_by_key(|(index, _)| *index);
        error.map_or_else(|| Ok(Decisions(decisions.into_iter().map(|(_, one)| one).collect())), Err)
    })
}

fn start_groups(steps: &Steps, groups: &[Vec<usize>], change: fn(Step) -> Step) -> Vec<Reply<Decisions>> {
    let start = |group: &Vec<usize>| {
        one_call::apply(group.iter().map(|&index| (steps[index].0.clone(), change(steps[index].1))).collect())
    };
    groups.iter().map(start).collect()
}

/// The decisions that came, each with its step's index, and an error if any did not.
async fn gather(
    groups: &[Vec<usize>],
    replies: Vec<Reply<Decisions>>,
) -> (Vec<(usize, Decision)>, Option<Error>) {
    let (mut decisions, mut failure) = (Vec::new(), None);
    for (group, reply) in groups.iter().zip(replies) {
        match reply.await {
            Ok(decided) => decisions.extend(group.iter().copied().zip(decided)),
            Err(error) => failure = Some(error),
        }
    }
    (decisions, failure)
}
