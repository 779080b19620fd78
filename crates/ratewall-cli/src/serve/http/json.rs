//! Writes the verbs' answers. Figures are written by hand, which is several times faster than serde.

use http::StatusCode;
use ratewall::http::{PROBLEM_JSON, Report, XRateLimit};

use crate::net::figures;
use crate::net::http::{JSON, Responder};
use crate::serve::core::{Answer, Receipts, milliseconds};

pub struct Writer<'w> {
    /// The receipts' seal, if the route gives them.
    pub receipts: Option<&'w Receipts>,
    pub x_ratelimit: Option<XRateLimit>,
    pub responder: &'w mut Responder,
    /// Whether the request had a list, so that the answer has one too.
    pub is_list: bool,
}

impl Writer<'_> {
    /// The answer to a check or a peek.
    #[inline]
    pub fn decisions(mut self, answers: &mut [Answer<'_>]) {
        let binding = if self.is_list { Answer::binding(answers) } else { &answers[0] };
        let is_allowed = binding.is_allowed();
        self.head(if is_allowed { StatusCode::OK } else { StatusCode::TOO_MANY_REQUESTS }, binding);
        let body = &mut self.responder.body;
        start_figures(body, binding, answers.iter().any(|answer| answer.decision.is_degraded()));
        if !is_allowed {
            body.push(b',');
            Report::new(answers.iter().filter_map(Answer::reported)).write_problem_members(body);
        }
        for (position, answer) in answers.iter_mut().enumerate() {
            if self.is_list {
                body.extend_from_slice(if position == 0 { br#","checks":["# } else { b"}," });
                start_figures(body, answer, answer.decision.is_degraded());
            }
            if let Some(receipts) = self.receipts {
                add_receipt(body, receipts, answer);
            }
        }
        body.extend_from_slice(if self.is_list { b"}]}\n" } else { b"}\n" });
        self.responder.finish(if is_allowed { JSON } else { PROBLEM_JSON });
    }

    /// One answer's figures, whatever its verdict.
    pub fn figures(mut self, status: StatusCode, answer: &Answer<'_>) {
        self.head(status, answer);
        start_figures(&mut self.responder.body, answer, answer.decision.is_degraded());
        self.responder.body.extend_from_slice(b"}\n");
        self.responder.finish(JSON);
    }

    /// A 200 with this JSON.
    pub fn line(self, json: &str) {
        self.responder.body.extend_from_slice(json.as_bytes());
        self.responder.text(JSON, "\n");
    }

    /// The fields describe one answer, since those of a whole list could be more than a client accepts.
    #[inline]
    fn head(&mut self, status: StatusCode, answer: &Answer<'_>) {
        self.responder.status(status);
        Report::new(answer.reported()).x_ratelimit(self.x_ratelimit).write_fields(&mut self.responder.output);
    }
}

/// Opens an object, and leaves it open.
fn start_figures(body: &mut Vec<u8>, answer: &Answer<'_>, is_degraded: bool) {
    let Answer { decision, .. } = answer;
    figures::append::<176>(body, |out| {
        match answer.is_allowed() {
            true => out.text(r#"{"allowed":true,"limit":"#),
            false => out.text(r#"{"allowed":false,"limit":"#),
        };
        out.number(decision.limit()).text(r#","remaining":"#).number(decision.remaining());
        match answer.retry_after_ms() {
            Some(wait) => out.text(r#","retry_after_ms":"#).number(wait),
            None => out.text(r#","retry_after_ms":null"#),
        };
        out.text(r#","reset_after_ms":"#).number(milliseconds(decision.reset_after()));
        match is_degraded {
            true => out.text(r#","degraded":true"#),
            false => out.text(r#","degraded":false"#),
        };
    });
}

#[inline]
fn add_receipt(body: &mut Vec<u8>, receipts: &Receipts, answer: &mut Answer<'_>) {
    body.extend_from_slice(br#","receipt":""#);
    if receipts.write(answer, body) {
        body.push(b'"');
    } else {
        body.pop();
        body.extend_from_slice(b"null");
    }
}
