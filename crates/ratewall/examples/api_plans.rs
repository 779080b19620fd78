//! An API whose customers have plans, and whose exports cost more than its reads.
//!
//! ```sh
//! cargo run -p ratewall --features tower --example api_plans
//! curl -i localhost:3000/items -H 'x-api-key: free-key'
//! curl -i localhost:3000/export -H 'x-api-key: paid-key'
//! ```

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::routing::get;
use axum::{Router, middleware};
use ratewall::http::Plan;
use ratewall::{Limiter, RateLimitLayer};

#[derive(Clone)]
struct Customer {
    id: u64,
    plan: Plan,
}

/// By API key. A real service would ask its database.
type Customers = Arc<HashMap<&'static str, Customer>>;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let anonymous = Limiter::new("5/min".parse()?);
    let free = Plan::new("free", anonymous.with_policy("20/min".parse()?));
    let paid = Plan::new("paid", anonymous.with_policy("1000/min, 100000/day".parse()?));
    let customers = Arc::new(HashMap::from([
        ("free-key", Customer { id: 1, plan: free }),
        ("paid-key", Customer { id: 2, plan: paid }),
    ]));

    // A request with no customer is counted by its address, so inventing keys gains nothing.
    let limits = RateLimitLayer::per_key(anonymous, |request| Some(request.extensions.get::<Customer>()?.id))
        .name("anonymous")
        .plan(|request| Some(request.extensions.get::<Customer>()?.plan.clone()))
        .cost(|request| if request.uri.path() == "/export" { 10 } else { 1 })
        .skip(|request| request.uri.path() == "/healthz");

    // The last layer runs first, so the customer is known before the limit is checked.
    let app = Router::new()
        .route("/items", get(async || "a few items\n"))
        .route("/export", get(async || "every item\n"))
        .route("/healthz", get(async || "ok\n"))
        .layer(limits)
        .layer(middleware::map_request_with_state(customers, identify));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

async fn identify(State(customers): State<Customers>, mut request: Request) -> Request {
    let api_key = request.headers().get("x-api-key").and_then(|value| value.to_str().ok());
    if let Some(customer) = api_key.and_then(|api_key| customers.get(api_key)).cloned() {
        request.extensions_mut().insert(customer);
    }
    request
}
