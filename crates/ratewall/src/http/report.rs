//! Decisions as response fields, after draft 11 of the IETF's RateLimit header fields.

use std::time::{Duration, SystemTime};

use bytes::{BufMut, Bytes};
use http::HeaderMap;
use smallvec::SmallVec;

use super::fields::{Field, FieldMap};
use super::item::Item;
use super::quota::Quota;
use crate::Decision;

/// The content type of [`Report::write_problem`].
pub const PROBLEM_JSON: &str = "application/problem+json";

/// Asks for `X-RateLimit-Limit`, `-Remaining` and `-Reset`, which older clients
/// read, and says how the last gives the time that the whole quota is back, or that a blocked key may retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum XRateLimit {
    /// In seconds from now, as Envoy does.
    SecondsFromNow,
    /// In seconds since the Unix epoch, as GitHub does.
    EpochSeconds,
}

/// What to tell a client about one or several decisions that were made all or nothing.
///
/// `RateLimit-Policy` lists every limit. So does `RateLimit`, except on a denial,
/// when it lists those that had no room. `Retry-After` is sent on a denial that waiting ends.
///
/// ```
/// use ratewall::http::{Quota, Report};
/// use ratewall::{Limit, Limiter};
///
/// let limiter = Limiter::new(Limit::per_minute(10).into());
/// let quota = Quota::new("api", limiter.policy());
/// let decision = limiter.check("alice");
///
/// let mut head = Vec::new();
/// Report::new([(&quota, &decision)]).write_fields(&mut head);
/// assert_eq!(head, b"ratelimit-policy: \"api\";q=10;w=60\r\nratelimit: \"api\";r=9;t=60\r\n");
/// ```
#[derive(Clone, Debug)]
pub struct Report<I> {
    decisions: I,
    is_allowed: bool,
    x_ratelimit: Option<XRateLimit>,
}

impl<'a, I: Iterator<Item = (&'a Quota, &'a Decision)> + Clone> Report<I> {
    /// A report of each decision under the quota of the policy that made it. With none it has no fields.
    #[inline]
    pub fn new(decisions: impl IntoIterator<IntoIter = I>) -> Self {
        let decisions = decisions.into_iter();
        let is_allowed = decisions.clone().all(|(_, decision)| decision.is_allowed());
        Self { decisions, is_allowed, x_ratelimit: None }
    }

    /// Adds the `X-RateLimit-` fields of the limit that binds, or with `None` leaves them out.
    #[must_use]
    #[inline]
    pub fn x_ratelimit(self, style: impl Into<Option<XRateLimit>>) -> Self {
        Self { x_ratelimit: style.into(), ..self }
    }

    /// Reports the request as allowed. Figures taken after a refund are about the next request, which may not be.
    #[cfg(any(feature = "tower", feature = "actix"))]
    pub(super) fn of_admitted_request(self) -> Self {
        Self { is_allowed: true, ..self }
    }

    /// Writes the fields as HTTP/1 header lines, each ending in CRLF.
    #[inline]
    pub fn write_fields(&self, out: &mut impl BufMut) {
        if self.decisions.clone().next().is_none() {
            return;
        }
        out.put_slice(b"ratelimit-policy: ");
        self.write_policy(out);
        out.put_slice(b"\r\nratelimit: ");
        self.write_ratelimit(|bytes| out.put_slice(bytes));
        out.put_slice(b"\r\n");
        if let Some(seconds) = self.retry_after() {
            write_number(out, b"retry-after: ", seconds);
            out.put_slice(b"\r\n");
        }
        if let Some([limit, remaining, reset]) = self.x_figures() {
            write_number(out, b"x-ratelimit-limit: ", limit);
            write_number(out, b"\r\nx-ratelimit-remaining: ", remaining);
            write_number(out, b"\r\nx-ratelimit-reset: ", reset);
            out.put_slice(b"\r\n");
        }
    }

    /// Adds the fields to those of a response.
    ///
    /// An inner service's `RateLimit` and `RateLimit-Policy` are lists, and are added to.
    /// Its `Retry-After` stays, and so do its `X-RateLimit-` fields unless they promise more.
    pub fn append_fields(&self, headers: &mut HeaderMap) {
        self.append_to(headers);
    }

    pub(super) fn append_to(&self, headers: &mut impl FieldMap) {
        let mut decisions = self.decisions.clone();
        let policy = match (decisions.next(), decisions.next()) {
            (None, _) => return,
            (Some((only, _)), None) => only.policy_field.clone(),
            _ => {
                let mut list = Vec::new();
                self.write_policy(&mut list);
                list.into()
            }
        };
        Lists { policy, ratelimit: self.ratelimit() }.append_to(headers);
        if let Some(seconds) = self.retry_after().filter(|_| headers.field(Field::RetryAfter).is_none()) {
            headers.set_number(Field::RetryAfter, seconds);
        }
        if let Some([limit, remaining, reset]) = self.x_figures() {
            let inner =
                headers.field(Field::XRemaining).and_then(|value| str::from_utf8(value).ok()?.parse().ok());
            if inner.is_none_or(|inner| remaining < inner) {
                headers.set_number(Field::XLimit, limit);
                headers.set_number(Field::XRemaining, remaining);
                headers.set_number(Field::XReset, reset);
            }
        }
    }

    /// The value of `RateLimit`.
    #[inline(never)]
    fn ratelimit(&self) -> Bytes {
        let mut list = SmallVec::<[u8; 256]>::new();
        self.write_ratelimit(|bytes| list.extend_from_slice(bytes));
        // With no spare capacity it becomes a header value without a second allocation.
        Box::<[u8]>::from(&*list).into()
    }

    /// Writes the body of a denial, whose type is [`PROBLEM_JSON`].
    pub fn write_problem(&self, out: &mut impl BufMut) {
        out.put_slice(b"{");
        self.write_problem_members(out);
        out.put_slice(b"}");
    }

    /// Writes that body without its braces, for one that has more members.
    #[doc(hidden)]
    pub fn write_problem_members(&self, out: &mut impl BufMut) {
        out.put_slice(br#""type":"https://iana.org/assignments/http-problem-types#quota-exceeded","#);
        out.put_slice(br#""title":"Too Many Requests","status":429,"violated-policies":["#);
        let mut commas = Commas::default();
        if !self.is_allowed {
            self.each_listed(|name, _, _| commas.start_item(out, name.as_bytes()));
        }
        out.put_slice(b"]");
    }

    /// Visits the name, `r` and `t` (0 for none) of each limit in `RateLimit`. Leaving out of a denial
    /// the limits that had room keeps `Retry-After` from pointing earlier than any `t`.
    #[inline]
    fn each_listed(&self, mut visit: impl FnMut(&'a str, u64, u64)) {
        for (quota, decision) in self.decisions.clone() {
            let lists_all = self.is_allowed || decision.is_store_full();
            for (position, (name, standing)) in quota.names.iter().zip(decision.standings()).enumerate() {
                if lists_all || !standing.has_room() {
                    // A slot may come free at any moment, unless the key is blocked.
                    let has_no_window =
                        quota.concurrent == Some(position) && decision.blocked_for().is_zero();
                    visit(
                        name,
                        standing.remaining(),
                        if has_no_window { 0 } else { seconds(standing.refill_after()) },
                    );
                }
            }
        }
    }

    #[inline]
    fn write_policy(&self, out: &mut impl BufMut) {
        let mut commas = Commas::default();
        for (quota, _) in self.decisions.clone() {
            commas.start_item(out, &quota.policy_field);
        }
    }

    #[inline]
    fn write_ratelimit(&self, mut write: impl FnMut(&[u8])) {
        let mut is_first = true;
        self.each_listed(|name, remaining, t| {
            if !std::mem::take(&mut is_first) {
                write(COMMA);
            }
            write(name.as_bytes());
            write(Item::parameters(remaining, t).as_bytes());
        });
    }

    #[inline]
    fn retry_after(&self) -> Option<u64> {
        if self.is_allowed {
            return None;
        }
        self.decisions
            .clone()
            .try_fold(1, |longest, (_, decision)| Some(seconds(decision.retry_after()?).max(longest)))
    }

    /// The limit, the remainder and the reset, if they were asked for.
    #[inline]
    fn x_figures(&self) -> Option<[u64; 3]> {
        let origin = match self.x_ratelimit? {
            XRateLimit::SecondsFromNow => Duration::ZERO,
            XRateLimit::EpochSeconds => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        };
        let standings = self.decisions.clone().flat_map(|(_, decision)| decision.standings());
        let binding = standings.min_by_key(|standing| standing.slack())?;
        // With nothing remaining, clients sleep until the reset. A short block must not cost them a month.
        let is_blocked = self.decisions.clone().any(|(_, decision)| !decision.blocked_for().is_zero());
        let reset = binding.retry_after().filter(|_| is_blocked).unwrap_or(binding.reset_after());
        Some([binding.limit(), binding.remaining(), seconds(origin + reset)])
    }
}

/// The values of `RateLimit-Policy` and `RateLimit`, which are all the fields that most responses get.
pub(super) struct Lists {
    policy: Bytes,
    ratelimit: Bytes,
}

impl Lists {
    /// For a request that was allowed under a policy with no concurrent limit.
    #[cfg(any(feature = "tower", feature = "actix"))]
    #[inline]
    pub(super) fn of(quota: &Quota, decision: &Decision) -> Self {
        let ratelimit = match (&*quota.names, decision.standings()) {
            // The usual policy has one limit and a short name, so its item is the whole list.
            ([name], [standing]) if name.len() <= Item::LONGEST_NAME => {
                let mut item = Item::parameters(standing.remaining(), seconds(standing.refill_after()));
                item.prepend(name.as_bytes());
                Box::<[u8]>::from(item.as_bytes()).into()
            }
            _ => Report::new(std::iter::once((quota, decision))).ratelimit(),
        };
        Self { policy: quota.policy_field.clone(), ratelimit }
    }

    #[inline]
    pub(super) fn append_to(self, headers: &mut impl FieldMap) {
        headers.append_lists(self.policy, self.ratelimit);
    }
}

/// Rounded up, so that a client that waits this long is not early.
#[inline]
fn seconds(wait: Duration) -> u64 {
    wait.as_secs() + u64::from(wait.subsec_nanos() > 0)
}

#[inline]
fn write_number(out: &mut impl BufMut, prefix: &[u8], number: u64) {
    out.put_slice(prefix);
    out.put_slice(itoa::Buffer::new().format(number).as_bytes());
}

const COMMA: &[u8] = b", ";

/// Separates the items of one list.
#[derive(Default)]
struct Commas {
    has_started: bool,
}

impl Commas {
    #[inline]
    fn start_item(&mut self, out: &mut impl BufMut, text: &[u8]) {
        if std::mem::replace(&mut self.has_started, true) {
            out.put_slice(COMMA);
        }
        out.put_slice(text);
    }
}
