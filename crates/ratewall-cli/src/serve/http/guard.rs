//! Who may call what.

use std::net::IpAddr;

use http::StatusCode;
use ratewall::http::{ClientAddress, parse_address};

use crate::net::http::{Problem, Request};
use crate::serve::core::Server;

/// For a route that programs call to use or change the counts.
#[inline]
pub fn caller(server: &Server, request: &Request<'_>) -> Result<(), Problem> {
    method(request, &["POST"])?;
    origin(server, request)?;
    token(server, request)
}

/// For a route that shows keys. A page whose DNS name is pointed at this server sends no `Origin` with
/// a GET, so the `Host` is checked too.
pub fn reader(server: &Server, request: &Request<'_>) -> Result<(), Problem> {
    origin(server, request)?;
    if server.token.is_none() && !is_fixed(request.host) {
        let detail =
            "a server with no token shows keys only at its IP address or localhost; use one, or set a token";
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    token(server, request)
}

#[inline]
pub fn method(request: &Request<'_>, allowed: &[&str]) -> Result<(), Problem> {
    if allowed.contains(&request.method) {
        return Ok(());
    }
    let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route takes {}", allowed[0]));
    Err(problem.with_field("allow", &allowed.join(", ")))
}

#[inline]
pub fn token(server: &Server, request: &Request<'_>) -> Result<(), Problem> {
    let Some(token) = &server.token else { return Ok(()) };
    let refusal = |why| Problem::new(StatusCode::UNAUTHORIZED, why).with_field("www-authenticate", "Bearer");
    token.check_bearer(request.header("authorization").next()).map_err(refusal)
}

/// A browser lets any page POST to loopback, but says which page it was.
#[inline]
fn origin(server: &Server, request: &Request<'_>) -> Result<(), Problem> {
    let is_ours = |origin: &[u8]| {
        let is_same_host = origin.strip_prefix(b"http://") == Some(request.host);
        match server.token {
            None => is_same_host && is_fixed(request.host),
            // The token keeps strangers out, so the status page may have any name, or be behind a proxy.
            Some(_) => is_same_host || request.header("sec-fetch-site").any(|site| site == b"same-origin"),
        }
    };
    if request.header("origin").all(is_ours) {
        return Ok(());
    }
    Err(Problem::new(
        StatusCode::FORBIDDEN,
        "a web page may not call this server, and the Origin header names one",
    ))
}

/// Whether no stranger can own the host. The owner of a name can point it at this machine.
fn is_fixed(host: &[u8]) -> bool {
    parse_address(host).is_some() || host.split(|&byte| byte == b':').next() == Some(b"localhost")
}

#[inline]
pub fn proxy(
    server: &Server,
    clients: &ClientAddress,
    peer: IpAddr,
    request: &Request<'_>,
) -> Result<(), Problem> {
    if !clients.trusts(peer) {
        let detail = format!("{peer} is not a trusted proxy; add it to trusted_proxies or --trusted-proxies");
        server.warn("refused a forwarded request", &detail);
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    // A proxy passes its client's Origin on. A page that calls directly cannot add X-Forwarded-For.
    let has = |name| request.header(name).next().is_some();
    if !has("x-forwarded-for") && (has("origin") || has("sec-fetch-site")) {
        let detail = "a browser may call this route only through a proxy that sets X-Forwarded-For";
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    Ok(())
}
