//! What `RateLimitLayer` and tower_governor each add to a call, in process, both sending their headers.
//!
//! An argument keeps only the cases whose names contain it.

use std::convert::Infallible;
use std::hint::black_box;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Request};
use axum::http::{HeaderValue, Response};
use axum::response::IntoResponse;
use ratewall::http::ClientAddress;
use ratewall::{Limit, Limiter, RateLimitLayer};
use tower::layer::util::Identity;
use tower::{Layer, Service, service_fn};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_governor::key_extractor::{KeyExtractor, PeerIpKeyExtractor, SmartIpKeyExtractor};

const ROUNDS: usize = 31;
const CALLS_PER_ROUND: usize = 20_000;
const PROXY: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    clients: u32,
    is_denied: bool,
    is_forwarded: bool,
    is_routed: bool,
}

const USUAL: Case =
    Case { name: "10,000 clients", clients: 10_000, is_denied: false, is_forwarded: false, is_routed: false };
const CASES: [Case; 6] = [
    USUAL,
    Case { name: "1 client", clients: 1, ..USUAL },
    Case { name: "1,000,000 clients", clients: 1_000_000, ..USUAL },
    Case { name: "10,000 clients, behind a proxy", is_forwarded: true, ..USUAL },
    Case { name: "10,000 clients, all denied", is_denied: true, ..USUAL },
    Case { name: "10,000 clients, in an axum `Router`", is_routed: true, ..USUAL },
];

fn main() {
    let filter = std::env::args().nth(1).unwrap_or_default();
    println!("| case | call alone, ns | ratewall adds, ns | tower_governor adds, ns | ratio |");
    println!("|---|--:|--:|--:|--:|");
    for case in CASES.into_iter().filter(|case| case.name.contains(&filter)) {
        let [alone, ours, theirs] = if case.is_forwarded {
            compare(case, SmartIpKeyExtractor)
        } else {
            compare(case, PeerIpKeyExtractor)
        };
        let (ours, theirs) = (ours - alone, theirs - alone);
        println!("| {} | {alone:.0} | {ours:.0} | {theirs:.0} | {:.2} |", case.name, ours / theirs);
    }
}

/// The median nanoseconds a call: with no limiter, with ours and with theirs. They take turns.
fn compare(case: Case, extractor: impl KeyExtractor<Key: Send + Sync> + Send + Sync + 'static) -> [f64; 3] {
    let per_hour = if case.is_denied { 1 } else { 100_000_000 };
    let proxies = case.is_forwarded.then(|| PROXY.to_string().parse().expect("an address"));
    let ours = RateLimitLayer::per_ip(Limiter::new(Limit::per_hour(per_hour).into()))
        .client_address(ClientAddress::trusting(proxies));
    let mut config = GovernorConfigBuilder::default().key_extractor(extractor).use_headers();
    let config = config.period(Duration::from_secs(3600) / per_hour).burst_size(per_hour).finish();
    let theirs = GovernorLayer::new(config.expect("the rate is above zero"));

    let mut contenders = if case.is_routed {
        // Any layer makes a router box its routes once more, so the baseline has one that does nothing.
        let app = Router::new().route("/", axum::routing::get(async || "hello"));
        [app.clone().layer(Identity::new()), app.clone().layer(ours), app.layer(theirs)]
            .map(|app| caller(case, app.with_state(())))
    } else {
        let hello = service_fn(async |_| Ok("hello".into_response()));
        [caller(case, hello), caller(case, ours.layer(hello)), caller(case, theirs.layer(hello))]
    };

    let everyone: Vec<_> = (0..case.clients).map(Client::new).collect();
    for call in &mut contenders {
        assert_eq!(call(&everyone), 0, "a client's first request passes");
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut timings = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        let round: Vec<_> = (0..CALLS_PER_ROUND).map(|_| Client::new(random.u32(..case.clients))).collect();
        for (index, (call, timings)) in contenders.iter_mut().zip(&mut timings).enumerate() {
            let started = Instant::now();
            let denied = call(&round);
            timings.push(started.elapsed());
            assert_eq!(denied, if case.is_denied && index > 0 { CALLS_PER_ROUND } else { 0 });
        }
    }
    timings.map(|mut timings| {
        timings.select_nth_unstable(ROUNDS / 2).1.as_nanos() as f64 / CALLS_PER_ROUND as f64
    })
}

struct Client {
    address: Ipv4Addr,
    forwarded_for: HeaderValue,
}

impl Client {
    fn new(number: u32) -> Self {
        let address = Ipv4Addr::from_bits(0xC000_0000 + number * 97);
        Self { address, forwarded_for: address.to_string().try_into().expect("it is ASCII") }
    }
}

/// Sends a request from each client, and says how many were denied.
type Caller = Box<dyn FnMut(&[Client]) -> usize>;

fn caller<B>(
    case: Case,
    mut service: impl Service<Request, Response = Response<B>, Error = Infallible> + 'static,
) -> Caller {
    let mut call = move |client: &Client| {
        let mut request = Request::new(Body::empty());
        let peer = if case.is_forwarded { PROXY } else { client.address };
        request.extensions_mut().insert(ConnectInfo(SocketAddr::from((peer, 4711))));
        if case.is_forwarded {
            request.headers_mut().insert("x-forwarded-for", client.forwarded_for.clone());
        }
        let mut context = Context::from_waker(Waker::noop());
        assert!(service.poll_ready(&mut context).is_ready());
        let Poll::Ready(Ok(response)) = pin!(service.call(black_box(request))).poll(&mut context) else {
            unreachable!("nothing here waits");
        };
        black_box(response).status() == 429
    };
    Box::new(move |clients| clients.iter().filter(|client| call(client)).count())
}
