//! Makes clap's errors name their likely cause, and no password.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use itertools::Itertools;

/// `program` has the subcommands.
pub fn explain(mut error: clap::Error, program: &clap::Command) -> clap::Error {
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect_vec();
    let culprit = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let is_stray = error.kind() == ErrorKind::UnknownArgument && !culprit.starts_with('-');
    let limit_runs_on = words.windows(3).any(|three| three[0] == "--limit" && !three[2].starts_with('-'));

    let mut tips = match error.get(ContextKind::Suggested) {
        Some(ContextValue::StyledStrs(tips)) => tips.clone(),
        _ => Vec::new(),
    };
    if is_stray && culprit.contains("://") {
        error.insert(ContextKind::InvalidArg, ContextValue::String("(a URL)".to_owned()));
        tips.push("a store's URL goes after --store, or in RATEWALL_STORE".into());
    } else if limit_runs_on && (is_stray || culprit.starts_with("--limit")) {
        tips.push(r#"a policy is one argument, so quote any spaces: --limit "10/min, 100/hour""#.into());
    }
    let command = words.first().and_then(|name| program.find_subcommand(name));
    tips.extend(command.and_then(variables_tip).map(Into::into));
    if !tips.is_empty() {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
    }
    error
}

/// Clap blames the flag for a value that came from its variable.
fn variables_tip(command: &clap::Command) -> Option<String> {
    let variables = command.get_arguments().filter_map(clap::Arg::get_env);
    let set = variables.filter(|name| std::env::var_os(name).is_some()).map(|name| name.display()).join(", ");
    (!set.is_empty()).then(|| format!("the environment gives flags too, even empty ones: {set}"))
}
