//! `/v1/auth`: decides a request that a reverse proxy describes in its headers.

use std::net::IpAddr;

use http::StatusCode;
use ratewall::Decision;
use ratewall::http::{PROBLEM_JSON, Report, key_header};

use super::{Routes, guard};
use crate::net::http::{Problem, Request, Responder};
use crate::rules::{self, ANY_METHOD, Client, Hit, Hits};
use crate::serve::core::{Live, Server};

impl Routes {
    #[inline]
    pub(super) async fn auth(
        &self,
        peer: IpAddr,
        request: &Request<'_>,
        denial: StatusCode,
        responder: &mut Responder,
    ) -> Result<(), Problem> {
        let server = &*self.server;
        let live = server.live();
        guard::proxy(server, &live.rules.clients, peer, request)?;
        let hits = matches(server, &live, peer, request)?;
        let enforced = || hits.iter().filter(|hit| !hit.is_shadow);

        let started = server.metrics.start_timer();
        let decisions = live.limiters.enforce(&hits, 1).await;
        server.metrics.stop_timer(started.filter(|_| enforced().next().is_some()));
        let decisions = match &decisions {
            Ok(decisions) => decisions,
            Err(error) => {
                enforced().for_each(|hit| live.counters(hit.rule).count(None, false));
                server.store_fault(error.clone());
                // The proxy passes this on, and the store's own words may name hosts.
                return Err(Problem::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the rate limiter could not decide",
                ));
            }
        };
        let is_allowed = decisions.iter().all(Decision::is_allowed);
        enforced()
            .zip(decisions)
            .for_each(|(hit, decision)| live.counters(hit.rule).count(Some(decision), is_allowed));
        count_shadows(&live, &hits, is_allowed);

        let report =
            Report::new(enforced().map(|hit| live.quota(hit.rule, hit.policy)).zip(decisions.iter()));
        responder.status(if is_allowed { StatusCode::OK } else { denial });
        // nginx reads no body from a check, and so could not reuse a connection that had one.
        if !is_allowed && denial != StatusCode::FORBIDDEN {
            report.write_problem(&mut responder.body);
        }
        report.x_ratelimit(self.x_ratelimit).write_fields(&mut responder.output);
        responder.finish(PROBLEM_JSON);
        Ok(())
    }
}

/// A header may be left out only if no enforced rule depends on it. Otherwise that rule would silently never match.
#[inline]
fn matches<'a>(
    server: &Server,
    live: &Live,
    peer: IpAddr,
    request: &Request<'a>,
) -> Result<Hits<'a>, Problem> {
    let forwarded = |name| key_header(name, request.header(name)).map_err(Problem::bad_request);
    let missing = |name| {
        let detail = format!("the rules depend on {name}, which the proxy did not send");
        server.warn("refused a forwarded request", &detail);
        Problem::bad_request(detail)
    };
    let part = |name, is_needed| match forwarded(name)? {
        None if is_needed => Err(missing(name)),
        value => Ok(value.unwrap_or_default()),
    };
    let rules = &live.rules;
    let method = forwarded("X-Forwarded-Method")?;
    let hits = rules.matches(&rules::Request {
        client: Client::Address(rules.clients.find(peer, request.header("x-forwarded-for"))),
        method: method.unwrap_or(ANY_METHOD),
        host: part("X-Forwarded-Host", rules.reads_host)?,
        target: part("X-Forwarded-Uri", rules.reads_target)?,
        headers: request.headers,
    });
    let mut hits = hits.map_err(Problem::bad_request)?;
    if method.is_none() {
        let reads_method = |hit: &Hit<_>| !rules.list[hit.rule].matcher.methods.is_empty();
        if hits.iter().any(|hit| reads_method(hit) && !hit.is_shadow) {
            return Err(missing("X-Forwarded-Method"));
        }
        hits.retain(|hit| !reads_method(hit));
    }
    Ok(hits)
}

/// No request waits for a shadow rule's store.
#[inline]
fn count_shadows(live: &Live, hits: &Hits<'_>, is_allowed: bool) {
    for (hit, reply) in live.limiters.shadow(hits, 1, is_allowed) {
        let counters = live.counters(hit.rule);
        match reply.now() {
            Ok(decision) => counters.count(decision.as_ref().ok(), is_allowed),
            Err(reply) => {
                let counters = counters.clone();
                tokio::spawn(async move { counters.count(reply.await.as_ref().ok(), is_allowed) });
            }
        }
    }
}
