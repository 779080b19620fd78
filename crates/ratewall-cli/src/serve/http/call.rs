//! A call of any verb's [`Route`]: from its body to actions, and from their answers to the response.

use ratewall::http::XRateLimit;

use super::body::{Fields, Value};
use super::json::Writer;
use super::verbs::Route;
use crate::net::connection::Connection;
use crate::net::http::{Problem, Responder};
use crate::serve::core::{Action, DecideError, Live, Options, Server, Wants, wait_of};

/// It is about the whole call, so it goes beside a list and not in its entries.
const WAIT: &str = "wait_ms";

#[inline]
pub async fn answer(
    server: &Server,
    route: &Route,
    body: &[u8],
    x_ratelimit: Option<XRateLimit>,
    connection: &mut Connection,
    responder: &mut Responder,
) -> Result<(), Problem> {
    let (body, live) = (Value::parse(body)?, server.live());
    let (body, mut actions) = (body.fields()?, Vec::new());
    let is_list = match add_actions(server, &live, route, body, &mut actions) {
        Err(error) if Box::pin(server.may_retry(&error)).await? => {
            actions.clear();
            add_actions(server, &live, route, body, &mut actions)?
        }
        is_list => is_list?,
    };

    let wait = body.number(WAIT)?.map(wait_of).transpose()?;
    let wants = Wants { shadows: true, receipts: route.gives_receipts, wait };
    // Pinned here, so that each of thousands of waiting connections holds one copy of it.
    let deciding = std::pin::pin!(server.decide(&actions, wants));
    let mut answers = if wait.is_some() {
        let answers = Box::pin(connection.wait_for(&mut responder.output, deciding)).await;
        answers.ok_or_else(|| Problem::bad_request("the caller hung up while it waited"))??
    } else {
        deciding.await?
    };

    let receipts = route.gives_receipts.then_some(&server.receipts);
    (route.write)(Writer { receipts, x_ratelimit, responder, is_list }, &mut answers);
    Ok(())
}

/// Says whether the body has a list.
fn add_actions<'a>(
    server: &Server,
    live: &'a Live,
    route: &Route,
    body: &Fields<'a>,
    actions: &mut Vec<Action<'a>>,
) -> Result<bool, DecideError> {
    let fields = route.fields.iter().copied();
    let entries = route.list.map_or(Ok(None), |name| body.list(name))?;
    actions.reserve_exact(entries.map_or(1, <[_]>::len));
    let Some((name, entries)) = route.list.zip(entries) else {
        body.has_only(fields)?;
        return add_action(server, live, route, body, actions).map(|()| false);
    };
    body.has_only([name].into_iter().chain(fields.clone().filter(|&field| field == WAIT)))?;
    for (position, entry) in entries.iter().enumerate() {
        let added = entry.fields().and_then(|entry| {
            entry.has_only(fields.clone().filter(|&field| field != WAIT))?;
            add_action(server, live, route, entry, actions)
        });
        added.map_err(|error| error.within(format_args!("{name}[{position}]")))?;
    }
    if !server.store.is_shared() {
        Action::prefetch(actions);
    }
    Ok(true)
}

fn add_action<'a>(
    server: &Server,
    live: &'a Live,
    route: &Route,
    body: &Fields<'a>,
    actions: &mut Vec<Action<'a>>,
) -> Result<(), DecideError> {
    let verb = (route.verb)(body)?;
    if route.fields[0] == "receipt" {
        let missing = || DecideError::bad_input(r#"give the "receipt" that /v1/check answered with"#);
        actions.push(server.action_on_receipt(live, body.text("receipt")?.ok_or_else(missing)?, verb)?);
        return Ok(());
    }
    let options = Options {
        plan: body.text("plan")?,
        limit: body.text("limit")?,
        anchor: body.text("anchor")?,
        only: body.text("only")?,
    };
    live.add_action(body.text("rule")?, body.key(), verb, &options, actions)
}
