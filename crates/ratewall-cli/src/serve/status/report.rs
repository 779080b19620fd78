//! The answers of `/v1/denied` and `/v1/status`.

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::Status;
use super::client::{Client, KeyForm};
use crate::rules::Rule;
use crate::serve::core::{DENIED_MINUTES, Minute, RuleState};

#[derive(Serialize)]
struct RuleReport {
    rule: String,
    shadow: bool,
    clients: Vec<Client>,
    #[serde(skip_serializing_if = "Option::is_none")]
    minutes: Option<Vec<Minute>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    settings: Option<Settings>,
}

/// The settings of a rule in the rules file, which the page needs to look up a key.
#[derive(Serialize)]
struct Settings {
    limit: String,
    plans: Vec<String>,
    key: Option<Vec<String>>,
}

impl Status {
    /// The JSON of `/v1/denied`. It blocks.
    pub fn denied(&self) -> String {
        #[derive(Serialize)]
        struct Denied {
            rules: Vec<RuleReport>,
        }
        let mut rules = self.rules(|_, _, _| {});
        rules.retain(|rule| !rule.clients.is_empty());
        rules.iter_mut().flat_map(|rule| &mut rule.clients).for_each(|client| client.lookup = None);
        serde_json::to_string(&Denied { rules }).expect("it is plain data") + "\n"
    }

    /// The JSON of `/v1/status`. It blocks.
    pub fn report(&self) -> String {
        #[derive(Serialize)]
        struct Report {
            server: serde_json::Value,
            denied_minutes: usize,
            rules: Vec<RuleReport>,
        }
        let rules = self.rules(|report, state, rule| {
            report.minutes = Some(state.recent().minutes());
            report.settings = rule.map(|rule| Settings {
                limit: rule.policies[0].to_string(),
                plans: rule.plans.clone(),
                key: rule.key.as_ref().map(|sources| sources.iter().map(ToString::to_string).collect()),
            });
        });
        let (store, metrics) = (&self.server.store, &self.server.metrics);
        let server = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "host": sysinfo::System::host_name().unwrap_or_default(),
            "uptime_ms": self.started.elapsed().as_millis() as u64,
            "ready": self.readiness().is_ok(),
            "store": store.kind(),
            "store_reachable": store.is_reachable(),
            "rules_current": metrics.are_rules_current(),
            "connections": metrics.connections.get(),
        });
        let report = Report { server, denied_minutes: DENIED_MINUTES, rules };
        serde_json::to_string(&report).expect("it is plain data") + "\n"
    }

    /// The rules file's in its order, then Envoy's limits by name, then `CL.THROTTLE`. `add` may say more of each.
    fn rules(&self, add: impl Fn(&mut RuleReport, &RuleState, Option<&Rule>)) -> Vec<RuleReport> {
        let report = |state: &RuleState, rule: Option<&Rule>, form| {
            let shows_keys = self.shows_all_keys || rule.is_some_and(|rule| rule.shows_keys);
            let denied = state.recent().most_denied();
            let mut report = RuleReport {
                rule: state.name.to_string(),
                shadow: state.is_shadow,
                clients: denied.iter().map(|key| Client::new(key, form, shows_keys)).collect(),
                minutes: None,
                settings: None,
            };
            add(&mut report, state, rule);
            report
        };
        let (live, domains) = (self.server.live(), self.server.domains());
        let of_file = live.rules.list.iter().zip(live.states()).map(|(rule, state)| {
            report(state, Some(rule), KeyForm::Rule(rule.key.as_deref().unwrap_or_default()))
        });
        let limits = domains.rules().unique_by(|&state| (&state.name, state.is_shadow));
        let of_envoy =
            limits.sorted_by_key(|&state| &state.name).map(|state| report(state, None, KeyForm::Descriptor));
        let throttle = self.server.throttle_rule().map(|state| report(state, None, KeyForm::Bucket));
        of_file.chain(of_envoy).chain(throttle).collect()
    }
}
