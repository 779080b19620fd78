//! The verbs, on a rule that is called by name.

use std::fmt;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ratewall::http::Quota;
use ratewall::{AnyLimiter, Decision, Limiter, Reply};

use super::{KeyText, Live, Server};
use crate::rules::RuleKey;

/// Why a verb has no answer. The message holds no key.
#[derive(Debug)]
pub enum Fault {
    /// The caller's.
    Request(String),
    Store(ratewall::Error),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(message) => f.write_str(message),
            Self::Store(error) => error.fmt(f),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Check,
    Peek,
    Charge,
}

/// A rule and one of its keys: the state that a request with that key would meet.
pub struct Call<'l, 'k> {
    target: Target<'l>,
    key: RuleKey<'k>,
}

#[derive(Clone, Copy)]
struct Target<'l> {
    server: &'l Server,
    live: &'l Live,
    rule: usize,
    policy: usize,
    is_exempt: bool,
}

impl Server {
    #[inline]
    pub fn call<'l, 'k>(
        &'l self,
        live: &'l Live,
        rule: Option<&[u8]>,
        text: KeyText<'k>,
    ) -> Result<Call<'l, 'k>, Fault> {
        let place = live.find(rule)?;
        let rule = &live.rules.list[place];
        let (key, is_exempt) = text.key_for(rule, &live.rules.clients)?;
        Ok(Call {
            target: Target { server: self, live, rule: place, policy: rule.policy_of(&key), is_exempt },
            key,
        })
    }

    /// Notes a failure of the store in the log.
    #[cold]
    pub fn store_fault(&self, error: ratewall::Error) -> Fault {
        self.warn("the store could not decide", &error);
        Fault::Store(error)
    }
}

impl<'l> Call<'l, '_> {
    /// Starts a verb at once, so that several can be on their way to the store together.
    #[inline(always)]
    pub fn start(&self, verb: Verb, cost: u64) -> Pending<'l> {
        /// Peeking at this always finds room.
        static UNLIMITED: LazyLock<AnyLimiter> =
            LazyLock::new(|| Limiter::new("1000000000000/s".parse().expect("it is a policy")).into());
        let Self { target, key } = self;
        let limiter = target.live.limiters.get(target.rule, target.policy);
        let started = target.server.metrics.start_timer();
        Pending {
            reply: match verb {
                _ if target.is_exempt => UNLIMITED.peek_n((), 1),
                Verb::Check => limiter.check_n(key, cost),
                Verb::Peek => limiter.peek_n(key, cost),
                Verb::Charge => limiter.charge(key, cost),
            },
            target: *target,
            is_counted: verb == Verb::Check && cost > 0 && !target.is_exempt,
            started,
        }
    }

    /// Forgets the key, and says whether it had any usage. It starts at once.
    pub fn reset(&self) -> impl Future<Output = Result<bool, Fault>> + use<'l> {
        let Target { server, live, rule, policy, .. } = self.target;
        let reply = live.limiters.get(rule, policy).reset(&self.key);
        async move { reply.await.map_err(|error| server.store_fault(error)) }
    }
}

/// A verb on its way. On the memory store it is ready when first polled.
pub struct Pending<'l> {
    reply: Reply<Decision>,
    target: Target<'l>,
    is_counted: bool,
    started: Option<Instant>,
}

impl<'l> Future for Pending<'l> {
    type Output = Result<Answer<'l>, Fault>;

    // Inlined so that the decision, which is large, is not copied on its way out.
    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let target = self.target;
        let answer = match Pin::new(&mut self.reply).poll(context) {
            Poll::Ready(Ok(decision)) => Poll::Ready(Ok(Answer { decision, target })),
            Poll::Ready(Err(error)) => Poll::Ready(Err(target.server.store_fault(error))),
            Poll::Pending => return Poll::Pending,
        };
        target.server.metrics.stop_timer(self.started);
        if let (true, Poll::Ready(answer)) = (self.is_counted, &answer) {
            let decision = answer.as_ref().ok().map(|answer| &answer.decision);
            target.live.counters(target.rule).count(decision, true);
        }
        answer
    }
}

pub struct Answer<'l> {
    pub decision: Decision,
    target: Target<'l>,
}

impl<'l> Answer<'l> {
    /// Unlike the decision's own, this is true for a shadow rule.
    #[inline]
    pub fn is_allowed(&self) -> bool {
        self.decision.is_allowed() || self.is_shadow()
    }

    #[inline]
    fn is_shadow(&self) -> bool {
        self.target.live.rules.list[self.target.rule].is_shadow
    }

    /// 0 if it is allowed, and `None` if it can never fit.
    #[inline]
    pub fn retry_after_ms(&self) -> Option<u64> {
        if self.is_allowed() { Some(0) } else { self.decision.retry_after().map(milliseconds) }
    }

    #[inline]
    pub fn reset_after_ms(&self) -> u64 {
        milliseconds(self.decision.reset_after())
    }

    /// The policy to tell the client of, unless none holds it back.
    #[inline]
    pub fn quota(&self) -> Option<&'l Quota> {
        let Target { live, rule, policy, is_exempt, .. } = self.target;
        (!is_exempt && !self.is_shadow()).then(|| live.quota(rule, policy))
    }

    /// Appends the receipt if the store was charged for a check, and says whether it was.
    /// A receipt is ASCII letters, digits, `-`, `_` and `.`.
    #[inline]
    pub fn write_receipt(self, out: &mut Vec<u8>) -> bool {
        let Target { server, live, rule, policy, .. } = self.target;
        if self.decision.is_degraded() {
            return false;
        }
        let (name, mark) = (&live.rules.list[rule].name, live.extras[rule].policies[policy].1);
        self.decision.into_receipt().map(|receipt| server.receipts.write(receipt, name, mark, out)).is_some()
    }
}

/// Rounded up, so that a client that waits this long is not early.
#[inline]
fn milliseconds(wait: Duration) -> u64 {
    wait.as_secs() * 1000 + u64::from(wait.subsec_micros().div_ceil(1000))
}
