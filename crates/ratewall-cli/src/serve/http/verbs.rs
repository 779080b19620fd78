//! `POST /v1/check` and the other verbs. Each is one row: its fields, the verb that they make, and its answer.
//!
//! `openapi.json` describes the same routes.

use http::StatusCode;
use itertools::Itertools;
use ratewall::program::Verb;
use serde::Serialize;

use super::body::Fields;
use super::json::Writer;
use crate::serve::core::{Answer, DecideError, block_of, milliseconds};

pub struct Route {
    path: &'static str,
    /// A route whose first field is `receipt` acts on one, and any other on a rule's key.
    pub fields: &'static [&'static str],
    /// The field that may hold a list of such bodies instead.
    pub list: Option<&'static str>,
    pub gives_receipts: bool,
    pub verb: fn(&Fields<'_>) -> Result<Verb, DecideError>,
    /// It has an answer for each entry of the list, or else one.
    pub write: fn(Writer<'_>, &mut [Answer<'_>]),
}

static ROUTES: &[Route] = &[
    Route {
        path: "/v1/check",
        fields: &["key", "rule", "cost", "plan", "limit", "anchor", "wait_ms"],
        list: Some("checks"),
        gives_receipts: true,
        verb: |body| cost(body).map(Verb::Check),
        write: |writer, answers| writer.decisions(answers),
    },
    Route {
        path: "/v1/settle",
        fields: &["receipt", "cost"],
        list: Some("receipts"),
        gives_receipts: false,
        verb: |body| body.number("cost").map(Verb::Settle),
        write: settlements,
    },
    Route {
        path: "/v1/peek",
        fields: &["key", "rule", "cost", "plan", "limit", "anchor"],
        list: Some("checks"),
        gives_receipts: false,
        verb: |body| cost(body).map(Verb::Peek),
        write: |writer, answers| writer.decisions(answers),
    },
    Route {
        path: "/v1/charge",
        fields: &["key", "rule", "cost", "plan", "limit", "anchor"],
        list: None,
        gives_receipts: false,
        verb: |body| cost(body).map(Verb::Charge),
        // A charge is always made. Its figures are those of the next check.
        write: |writer, answers| writer.figures(StatusCode::OK, &answers[0]),
    },
    Route {
        path: "/v1/usage",
        fields: &["key", "rule", "plan", "limit", "anchor"],
        list: None,
        gives_receipts: false,
        verb: |_| Ok(Verb::Usage),
        write: usage,
    },
    Route {
        path: "/v1/block",
        fields: &["key", "rule", "for_ms", "plan", "limit", "anchor"],
        list: None,
        gives_receipts: false,
        verb: |body| {
            let missing = || DecideError::bad_input(r#"say how long the block lasts, as in "for_ms":60000"#);
            block_of(body.number("for_ms")?.ok_or_else(missing)?)
        },
        write: usage,
    },
    Route {
        path: "/v1/reset",
        fields: &["key", "rule", "only"],
        list: None,
        gives_receipts: false,
        verb: |_| Ok(Verb::Reset),
        write: |writer, answers| {
            writer.line(&format!(r#"{{"reset":{}}}"#, answers[0].decision.given_back() > 0))
        },
    },
    Route {
        path: "/v1/refund",
        fields: &["receipt", "amount", "key", "rule"],
        list: None,
        gives_receipts: false,
        verb: |body| Ok(Verb::Refund(body.number("amount")?.unwrap_or(u64::MAX))),
        write: |writer, answers| {
            writer.line(&format!(r#"{{"refunded":{}}}"#, answers[0].decision.given_back()))
        },
    },
    Route {
        path: "/v1/renew",
        fields: &["receipt"],
        list: None,
        gives_receipts: true,
        verb: |_| Ok(Verb::Renew),
        write: renewal,
    },
];

impl Route {
    #[inline]
    pub fn at(path: &str) -> Option<&'static Self> {
        ROUTES.iter().find(|route| route.path == path)
    }
}

#[inline]
fn cost(body: &Fields<'_>) -> Result<u64, DecideError> {
    Ok(body.number("cost")?.unwrap_or(1))
}

fn usage(writer: Writer<'_>, answers: &mut [Answer<'_>]) {
    #[derive(Serialize)]
    struct Usage {
        limits: Vec<OfLimit>,
        blocked_ms: u64,
    }
    #[derive(Serialize)]
    struct OfLimit {
        policy: String,
        limit: u64,
        used: u64,
        remaining: u64,
        reset_after_ms: u64,
    }
    let limits = answers[0].limits().map(|(limit, standing)| OfLimit {
        policy: limit.to_string(),
        limit: standing.limit(),
        used: standing.used(),
        remaining: standing.remaining(),
        reset_after_ms: milliseconds(standing.reset_after()),
    });
    let usage =
        Usage { limits: limits.collect(), blocked_ms: milliseconds(answers[0].decision.blocked_for()) };
    writer.line(&serde_json::to_string(&usage).expect("it has no maps"));
}

fn settlements(writer: Writer<'_>, answers: &mut [Answer<'_>]) {
    let object = |is_settled| if is_settled { r#"{"settled":true}"# } else { r#"{"settled":false}"# };
    let each = answers.iter().map(Answer::has_spent_receipt);
    let all = each.clone().all(|is_settled| is_settled);
    if writer.is_list {
        writer.line(&format!(r#"{{"settled":{all},"receipts":[{}]}}"#, each.map(object).format(",")));
    } else {
        writer.line(object(all));
    }
}

fn renewal(writer: Writer<'_>, answers: &mut [Answer<'_>]) {
    let mut receipt = Vec::new();
    if writer.receipts.is_some_and(|receipts| receipts.write(&mut answers[0], &mut receipt)) {
        writer.line(&format!(r#"{{"renewed":true,"receipt":"{}"}}"#, String::from_utf8_lossy(&receipt)));
    } else {
        writer.line(r#"{"renewed":false,"receipt":null}"#);
    }
}
