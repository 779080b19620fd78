//! Applying a step at most once, by spending its receipt's id.
//!
//! On one server, the id is spent in the script call that applies the step. On a Cluster the ids are on another node
//! than the step's key, and either node may fail. So the step is applied together with a flag, which is a key in the
//! same slot, and the id is spent afterwards. A retry at any point finds the flag or the spent id, or nothing done.

use std::sync::Arc;

use tokio::time::Instant;

use super::binding::Binding;
use super::call::{Call, IdEffect};
use super::names::{self, IDS_PER_KEY};
use crate::clock::{Micros, micros};
use crate::decision::Verdict;
use crate::policy::span::SECOND;
use crate::step::Step;
use crate::{Decision, Decisions, Reply, Standing};

/// How long a flag outlasts any call that found its id unspent, in case the network holds that call up.
const FLAG_GRACE: Micros = 10 * SECOND;

/// The decision for a step whose id was spent.
pub(super) fn spent(binding: &Binding) -> Decisions {
    Decisions(vec![Decision::refused(binding.policy.limits().iter().map(Standing::unused), Verdict::Spent)])
}

/// Adds a step on whatever holds `id` on the server of the step's key. The call must have declared that key first,
/// since a proxy routes by the first key.
pub(super) fn add(call: &mut Call, binding: &Binding, step: &Step, id: u128, effect: IdEffect) -> usize {
    let add = if binding.store.router.is_sharded() { add_flag } else { add_id };
    add(call, binding, step, id, effect)
}

fn add_id(call: &mut Call, binding: &Binding, step: &Step, id: u128, effect: IdEffect) -> usize {
    let (key, number) = (call.key(names::ids_key_name(&binding.prefix, id)), id % u128::from(IDS_PER_KEY));
    call.id(key, number as u64, IDS_PER_KEY / 8, step.lifespan(&binding.policy).expires_at, effect)
}

/// A flag is stored as the first id in a key of one byte.
fn add_flag(call: &mut Call, binding: &Binding, step: &Step, id: u128, effect: IdEffect) -> usize {
    let key = call.key(names::flag_name(&call.keys[0], id));
    call.id(key, 0, 1, step.lifespan(&binding.policy).expires_at, effect)
}

/// Looks whether `id` is spent and, if it is not, has `apply` apply the step with its flag.
pub(super) fn in_two_rounds(
    binding: Arc<Binding>,
    step: Step,
    id: u128,
    apply: impl FnOnce() -> Reply<Decisions> + Send + 'static,
) -> Reply<Decisions> {
    let send_id = move |binding: &Binding, effect| {
        let mut call = binding.store.start_call();
        add_id(&mut call, binding, &step, id, effect);
        binding.store.send(call)
    };
    let (looking, router) = (send_id(&binding, IdEffect::Keep), binding.store.router.clone());
    let deadline = router.deadline();
    // A task of its own, so that the step is applied even if the caller stops waiting.
    router.clone().detach(deadline, async move {
        if !looking.await?[0].went_ahead {
            return Ok(spent(&binding));
        }
        if Instant::now() >= deadline {
            return Err(router.timed_out());
        }
        let applying = apply();
        binding.store.expect_room(step.key);
        let decisions = applying.await?;
        let is_late_renewal = step.is_late_renewal(&binding.policy, decisions[0].has_receipt());
        if decisions[0].was_spent() || !is_late_renewal {
            let spending = send_id(&binding, IdEffect::Spend);
            // If either call fails, the flag stays for as long as the receipt is good.
            tokio::spawn(async move { spending.await.map(|_| expire_flag(&binding, &step, id)) });
        }
        Ok(decisions)
    })
}

/// Once `id` is spent, only a call that is already between its two rounds needs the flag.
fn expire_flag(binding: &Binding, step: &Step, id: u128) {
    let mut call = binding.store.start_call();
    call.key(binding.key_name(step));
    let after = 2 * micros(binding.store.router.timeout()) + FLAG_GRACE;
    add_flag(&mut call, binding, step, id, IdEffect::Expire { after });
    drop(binding.store.send(call));
}
