//! A call and its answer, whatever protocol carries them.

use crate::promise::Span;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Protocol {
    Http,
    Resp,
    Grpc,
    ForwardAuth,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Verb {
    Check,
    CheckList,
    Wait,
    Peek,
    Charge,
    Usage,
    Block,
    Reset,
    Refund,
    Settle,
    Renew,
}

/// Every verb over every protocol that has it.
pub fn every_route() -> impl Iterator<Item = (Verb, Protocol)> {
    use Verb::*;
    [Check, CheckList, Wait, Peek, Charge, Usage, Block, Reset, Refund, Settle, Renew]
        .into_iter()
        .flat_map(|verb| [(verb, Protocol::Http), (verb, Protocol::Resp)])
        .chain([(Check, Protocol::Grpc), (Check, Protocol::ForwardAuth)])
}

#[derive(Clone, Debug)]
pub struct Call {
    pub verb: Verb,
    /// Each rule and key. Over gRPC and forward auth the server picks the rules, and only the first key is sent.
    pub entries: Vec<(&'static str, u64)>,
    pub receipt: Option<String>,
    /// The cost, the amount to refund, or the milliseconds to wait or to block for.
    pub number: Option<u64>,
    /// A field such as `plan`, and its value.
    pub option: Option<(&'static str, &'static str)>,
}

impl Call {
    pub fn on_key(verb: Verb, rule: &'static str, key: u64) -> Self {
        Self::on_keys(verb, &[(rule, key)])
    }

    pub fn on_keys(verb: Verb, entries: &[(&'static str, u64)]) -> Self {
        Self { verb, entries: entries.into(), receipt: None, number: None, option: None }
    }

    pub fn on_receipt(verb: Verb, receipt: &str, number: Option<u64>) -> Self {
        Self { verb, entries: Vec::new(), receipt: Some(receipt.into()), number, option: None }
    }

    pub fn with(self, number: u64) -> Self {
        Self { number: Some(number), ..self }
    }
}

#[derive(Default, Debug)]
pub struct Outcome {
    /// Allowed, refunded, settled, renewed or reset. Always true of the other verbs.
    pub is_granted: bool,
    pub remaining: Option<u64>,
    pub receipt: Option<String>,
}

pub struct Answer {
    /// From before the call was sent until after it was answered or given up.
    pub span: Span,
    /// `None` if the server was away or could not decide. The call may still take effect, at any later time.
    pub outcome: Option<Outcome>,
}

impl Answer {
    pub fn is_granted(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.is_granted)
    }

    pub fn is_refused(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| !outcome.is_granted)
    }

    pub fn receipt(&self) -> Option<&str> {
        self.outcome.as_ref()?.receipt.as_deref()
    }
}
