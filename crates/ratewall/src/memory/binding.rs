//! A policy, bound to the tracks of a store.

use std::sync::Arc;

use super::change::Recorder;
use super::store::Store;
use super::track::Track;
use crate::step::Step;
use crate::{Limit, Policy};

pub(super) struct Binding {
    pub(super) policy: Policy,
    /// One for each limit.
    pub(super) tracks: Box<[Arc<Track>]>,
    /// The limit and the number of its track, if the policy has just one, for the shortcut.
    pub(super) single: Option<(Limit, usize)>,
    pub(super) store: Arc<Store>,
    pub(super) scope: u64,
    pub(super) is_staggered: bool,
    pub(super) recording: Option<Recording>,
}

#[derive(Clone)]
pub(super) struct Recording {
    pub(super) recorder: Arc<dyn Recorder>,
    /// Whether steps go ahead in memory while the recorder fails. Otherwise they are refused.
    pub(super) carries_on: bool,
}

impl Binding {
    pub(super) fn new(store: Arc<Store>, policy: Policy, recording: Option<Recording>) -> Self {
        let tracks: Box<[_]> = policy.limits().iter().map(|limit| store.track(limit.track())).collect();
        let single = match policy.limits() {
            [limit] if !limit.is_concurrent() => Some((*limit, tracks[0].number)),
            _ => None,
        };
        let is_staggered = policy.limits().iter().any(Limit::is_staggered);
        let scope = store.scope(&policy);
        store.scopes.add(scope, &policy);
        Self { scope, policy, tracks, single, store, is_staggered, recording }
    }

    /// The step as it applies here, unless it has another limiter's receipt.
    pub(super) fn honour(&self, step: Step) -> Option<Step> {
        self.store.scopes.honour(step, self.scope, &self.policy)
    }

    pub(super) fn carries_on(&self) -> bool {
        self.recording.as_ref().is_some_and(|recording| recording.carries_on)
    }
}
