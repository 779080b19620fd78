//! Decisions as response fields, after draft 10 of the IETF's RateLimit header fields.

use std::time::{Duration, SystemTime};

use bytes::BufMut;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::Quota;
use crate::{Decision, Standing};

/// The content type of [`Report::write_problem`].
pub const PROBLEM_JSON: &str = "application/problem+json";

static RATELIMIT: HeaderName = HeaderName::from_static("ratelimit");
static RATELIMIT_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
static RETRY_AFTER: HeaderName = http::header::RETRY_AFTER;
static X_RATELIMIT: [HeaderName; 3] = [
    HeaderName::from_static("x-ratelimit-limit"),
    HeaderName::from_static("x-ratelimit-remaining"),
    HeaderName::from_static("x-ratelimit-reset"),
];

/// Asks for `X-RateLimit-Limit`, `-Remaining` and `-Reset`, which older clients
/// read, and says how the last gives the time that the whole quota is back.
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

    /// Writes the fields as HTTP/1 header lines, each ending in CRLF.
    #[inline]
    pub fn write_fields(&self, out: &mut impl BufMut) {
        if self.decisions.clone().next().is_none() {
            return;
        }
        out.put_slice(b"ratelimit-policy: ");
        self.write_policy(out);
        if self.listed().next().is_some() {
            out.put_slice(b"\r\nratelimit: ");
            self.write_ratelimit(out);
        }
        out.put_slice(b"\r\n");
        let retry_after = self.retry_after().map(|seconds| (&RETRY_AFTER, seconds));
        let older = self.x_figures().map(|figures| X_RATELIMIT.iter().zip(figures));
        for (name, number) in retry_after.into_iter().chain(older.into_iter().flatten()) {
            out.put_slice(name.as_ref());
            write_number(out, b": ", number);
            out.put_slice(b"\r\n");
        }
    }

    /// Adds the fields to those of a response.
    ///
    /// An inner service's `RateLimit` and `RateLimit-Policy` are lists, and are added to.
    /// Its `Retry-After` stays, and so do its `X-RateLimit-` fields unless they promise more.
    #[inline]
    pub fn append_fields(&self, headers: &mut HeaderMap) {
        self.fields().append_to(headers);
    }

    #[inline]
    pub(super) fn fields(&self) -> Fields {
        let mut decisions = self.decisions.clone();
        let policy = match (decisions.next(), decisions.next()) {
            (Some((only, _)), None) => Some(only.policy_field.clone()),
            _ => list_value(|out| self.write_policy(out)),
        };
        let ratelimit = list_value(|out| self.write_ratelimit(out));
        Fields { policy, ratelimit, retry_after: self.retry_after(), x_figures: self.x_figures() }
    }

    /// Writes the body of a denial, whose type is [`PROBLEM_JSON`].
    pub fn write_problem(&self, out: &mut impl BufMut) {
        out.put_slice(b"{");
        self.write_problem_members(out);
        out.put_slice(b"}");
    }

    /// Writes that body without its braces, for one that has more members.
    pub fn write_problem_members(&self, out: &mut impl BufMut) {
        out.put_slice(br#""type":"https://iana.org/assignments/http-problem-types#quota-exceeded","#);
        out.put_slice(br#""title":"Too Many Requests","status":429,"violated-policies":["#);
        let violated = self.listed().filter(|(_, standing)| !standing.has_room());
        write_list(out, violated, |out, (name, _)| out.put_slice(name.as_bytes()));
        out.put_slice(b"]");
    }

    /// The limits in `RateLimit`. Leaving out of a denial those that had room
    /// keeps `Retry-After` from pointing earlier than any `t`.
    #[inline]
    fn listed(&self) -> impl Iterator<Item = (&'a str, &'a Standing)> {
        self.decisions
            .clone()
            .flat_map(|(quota, decision)| quota.names.iter().map(|name| &**name).zip(decision.standings()))
            .filter(|(_, standing)| self.is_allowed || !standing.has_room())
    }

    #[inline]
    fn write_policy(&self, out: &mut impl BufMut) {
        write_list(out, self.decisions.clone(), |out, (quota, _)| {
            out.put_slice(quota.policy_field.as_bytes())
        });
    }

    #[inline]
    fn write_ratelimit(&self, out: &mut impl BufMut) {
        write_list(out, self.listed(), |out, (name, standing)| {
            out.put_slice(name.as_bytes());
            write_number(out, b";r=", standing.remaining());
            if !standing.refill_after().is_zero() {
                write_number(out, b";t=", seconds(standing.refill_after()));
            }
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
        let (_, binding) = self.listed().min_by_key(|(_, standing)| standing.slack())?;
        Some([binding.limit(), binding.remaining(), seconds(origin + binding.reset_after())])
    }
}

/// A report that borrows nothing, to keep while the inner service works.
#[derive(Debug, Default)]
pub(super) struct Fields {
    policy: Option<HeaderValue>,
    ratelimit: Option<HeaderValue>,
    retry_after: Option<u64>,
    x_figures: Option<[u64; 3]>,
}

impl Fields {
    #[inline]
    pub(super) fn append_to(self, headers: &mut HeaderMap) {
        if let Some(policy) = self.policy {
            headers.append(&RATELIMIT_POLICY, policy);
        }
        if let Some(ratelimit) = self.ratelimit {
            headers.append(&RATELIMIT, ratelimit);
        }
        if let Some(seconds) = self.retry_after {
            headers.entry(&RETRY_AFTER).or_insert(seconds.into());
        }
        if let Some(figures @ [_, remaining, _]) = self.x_figures {
            let inner = headers.get(&X_RATELIMIT[1]).and_then(|value| value.to_str().ok()?.parse().ok());
            if inner.is_none_or(|inner| remaining < inner) {
                for (name, number) in X_RATELIMIT.iter().zip(figures) {
                    headers.insert(name, number.into());
                }
            }
        }
    }
}

#[inline]
fn list_value(write: impl FnOnce(&mut Vec<u8>)) -> Option<HeaderValue> {
    let mut list = Vec::with_capacity(64);
    write(&mut list);
    (!list.is_empty()).then(|| HeaderValue::from_bytes(&list).expect("it is printable ASCII"))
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

#[inline]
fn write_list<B: BufMut, T>(out: &mut B, items: impl Iterator<Item = T>, write: impl Fn(&mut B, T)) {
    items.enumerate().for_each(|(index, item)| {
        if index > 0 {
            out.put_slice(b", ");
        }
        write(out, item);
    });
}
