//! Behaviour that every store must show, on a manual clock.
//!
//! A test binary runs it all with `scenario_suite!`.

pub mod blocks;
pub mod calendar;
pub mod in_flight;
pub mod limits;
pub mod settling;
pub mod verbs;

use std::time::Duration;

use ratewall::{Algorithm, AnyLimiter, Decision, Key, ManualClock, Policy, Receipt};

/// Declares a test for each scenario. `$store` evaluates to a [`Store`], and may `.await`.
#[macro_export]
macro_rules! scenario_suite {
    ($store:expr $(, #[$attribute:meta])*) => {
        $crate::scenario_suite!(@tests [$(#[$attribute])*] $store;
            limits::only_the_logs_hold_the_limit_around_the_turn_of_a_minute
            limits::a_steady_flood_never_gets_more_than_the_limit_into_any_window
            limits::an_idle_bucket_earns_no_more_than_its_burst
            limits::the_smallest_limit_allows_one
            limits::a_limit_of_zero_denies_everything_for_ever
            limits::requests_at_one_instant_count_separately
            limits::a_bucket_keeps_fractions_of_a_token
            limits::a_rate_is_not_rounded_to_a_whole_interval
            limits::ten_idle_years_leave_a_huge_limit_exactly_full
            limits::the_largest_numbers_are_denied_and_harm_no_other_key
            limits::a_clock_that_steps_back_restores_nothing
            limits::quota_returns_without_any_sweep
            limits::a_denial_charges_nothing
            limits::a_cost_above_the_limit_never_fits
            limits::the_advised_wait_allows_for_the_cost
            limits::several_limits_are_charged_all_or_nothing
            limits::a_changed_count_keeps_the_usage
            limits::joined_keys_and_other_limiters_are_independent
            limits::staggered_windows_turn_at_each_keys_own_moment
            limits::a_full_day_of_sliding_log_is_decided_exactly
            verbs::concurrent_checks_admit_exactly_the_limit
            verbs::one_user_cannot_drain_the_site
            verbs::one_key_named_twice_in_a_call_pays_both_costs
            verbs::a_free_check_leaves_its_room_to_the_rest_of_its_call
            verbs::a_peek_spends_nothing
            verbs::a_refund_gives_back_part_or_all_of_a_charge
            verbs::a_refund_takes_back_its_own_charge_and_not_the_newest
            verbs::a_refund_without_a_receipt_comes_off_the_oldest_usage
            verbs::a_refund_without_a_receipt_spans_a_long_log
            verbs::a_late_refund_gives_the_next_window_nothing
            verbs::a_refund_after_a_reset_gives_nothing
            verbs::a_receipt_is_worthless_to_another_limiter
            verbs::windows_forget_an_overdraft_and_the_bucket_carries_it
            verbs::a_reset_restores_the_full_quota
            verbs::a_bucket_across_windows_keeps_its_tokens_and_takes_refills
            settling::usage_shows_each_limit_and_an_overdraft
            settling::settling_refunds_or_charges_the_difference
            settling::a_cost_above_the_estimate_is_charged_after_the_estimate_has_expired
            settling::a_step_with_an_id_is_applied_once_and_not_at_all_when_too_old
            settling::a_customer_who_changes_plan_is_settled_under_the_new_one
            settling::resetting_one_limit_keeps_the_others
            settling::a_joint_check_over_two_plans_is_allowed_if_it_charged
            settling::a_denial_leaves_every_usage_unchanged_and_has_no_receipt
            blocks::the_first_denial_starts_a_block_that_later_ones_do_not_lengthen
            blocks::a_block_never_ends_a_limits_own_wait_early
            blocks::a_block_by_hand_holds_under_any_policy_and_the_later_end_wins
            blocks::lifting_a_block_keeps_the_usage_and_a_reset_does_not
            blocks::a_joint_denial_blocks_only_the_key_that_lacked_room
            in_flight::a_check_takes_one_slot_whatever_its_cost_and_settling_frees_it
            in_flight::only_a_full_refund_frees_a_slot
            in_flight::a_slot_lapses_with_its_lease_and_its_receipt_then_frees_no_other
            in_flight::a_receipt_that_is_renewed_too_late_still_settles_its_cost
            in_flight::a_slot_is_renewed_and_freed_under_any_plan_with_its_lease
            in_flight::renewing_keeps_a_slot_and_the_charge_beside_it
            in_flight::resetting_another_limit_strands_no_slot_and_a_forgotten_slot_frees_no_other
            in_flight::the_count_in_flight_never_passes_the_limit_and_returns_to_zero
            calendar::calendar_periods_turn_when_the_calendar_does
            calendar::each_key_can_have_its_own_billing_month
            calendar::a_new_zone_or_anchor_keeps_the_usage_until_the_end_already_recorded
            calendar::a_date_set_back_restores_nothing
            calendar::a_calendar_charge_can_be_refunded_until_its_period_ends
        );
    };
    (@tests $attributes:tt $store:expr; $($module:ident::$name:ident)*) => {
        $($crate::scenario_suite!(@test $attributes $store; $module::$name);)*
    };
    (@test [$(#[$attribute:meta])*] $store:expr; $module:ident::$name:ident) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        $(#[$attribute])*
        async fn $name() {
            $crate::scenarios::$module::$name(&$store).await;
        }
    };
}

pub trait Store {
    /// A limiter that shares no usage with any other.
    async fn limiter(&self, policy: Policy, clock: ManualClock) -> AnyLimiter;
}

/// A midnight, so that every usual window starts there.
const START: Duration = Duration::from_secs(20_000 * 86_400);

const LOGS: [Algorithm; 2] = [Algorithm::StrictWindow, Algorithm::SlidingLog];
const MICROSECOND: Duration = Duration::from_micros(1);

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// `text`, with `algorithm` on each of its limits.
fn policy(text: &str, algorithm: Algorithm) -> Policy {
    let parsed: Policy = text.parse().unwrap();
    Policy::new(parsed.limits().iter().map(|limit| limit.with_algorithm(algorithm))).unwrap()
}

/// A limiter and its clock. Verbs that take no key are for one user.
struct Scene {
    limiter: AnyLimiter,
    clock: ManualClock,
}

impl Scene {
    const USER: &str = "alice";

    async fn new(store: &impl Store, text: &str, algorithm: Algorithm) -> Self {
        Self::of(store, &policy(text, algorithm).to_string()).await
    }

    async fn of(store: &impl Store, text: &str) -> Self {
        let policy: Policy = text.parse().unwrap();
        // Shown when a test fails.
        println!("{policy}");
        let clock = ManualClock::new();
        clock.set(START);
        Self { limiter: store.limiter(policy, clock.clone()).await, clock }
    }

    fn at(&self, since_start: Duration) -> &Self {
        self.clock.set(START + since_start);
        self
    }

    async fn check(&self, cost: u64) -> Decision {
        self.limiter.check_n(Self::USER, cost).await.unwrap()
    }

    async fn peek(&self, cost: u64) -> Decision {
        self.limiter.peek_n(Self::USER, cost).await.unwrap()
    }

    async fn receipt(&self, cost: u64) -> Receipt {
        self.check(cost).await.into_receipt().unwrap()
    }

    async fn refund(&self, receipt: Receipt, amount: u64) -> u64 {
        self.limiter.refund(receipt, amount).await.unwrap()
    }

    async fn reset(&self) -> bool {
        self.limiter.reset(Self::USER).await.unwrap()
    }

    /// What is in use of each limit.
    async fn used(&self) -> Vec<u64> {
        self.limiter.usage(Self::USER).await.unwrap().limits().iter().map(|limit| limit.used()).collect()
    }

    /// How many of `requests` are allowed.
    async fn send(&self, requests: usize) -> usize {
        self.send_as(Self::USER, requests).await
    }

    async fn send_as(&self, key: impl Key, requests: usize) -> usize {
        let mut allowed = 0;
        for _ in 0..requests {
            allowed += usize::from(self.limiter.check(&key).await.unwrap().is_allowed());
        }
        allowed
    }
}
