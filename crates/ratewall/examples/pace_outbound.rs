//! Paces calls to an API that limits both requests and tokens, so that it refuses none.
//!
//! ```sh
//! cargo run -p ratewall --example pace_outbound
//! ```

use std::sync::Arc;
use std::time::{Duration, Instant};

use ratewall::{Decision, Limiter, Receipt};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

/// One limiter counts requests and the other tokens. There is one upstream, so the key is `()`.
struct Budget {
    requests: Limiter,
    tokens: Limiter,
    /// Tokio's lock is fair, so small calls cannot keep a large one waiting.
    turn: Mutex<()>,
}

impl Budget {
    fn new(requests: &str, tokens: &str) -> Result<Self, ratewall::Error> {
        let (requests, tokens) = (Limiter::new(requests.parse()?), Limiter::new(tokens.parse()?));
        Ok(Self { requests, tokens, turn: Mutex::default() })
    }

    /// Waits until one request and `tokens` fit at the same moment, and gives
    /// the receipt for the tokens. `None` if they can never fit.
    async fn reserve(&self, tokens: u64) -> Option<Receipt> {
        let _turn = self.turn.lock().await;
        loop {
            let decisions = Limiter::check_all(&[(&self.tokens, &(), tokens), (&self.requests, &(), 1)]);
            if decisions.is_allowed() {
                return decisions.into_iter().next().and_then(Decision::into_receipt);
            }
            tokio::time::sleep(decisions.binding()?.retry_after()?).await;
        }
    }
}

/// Stands in for the API: it answers with the tokens used, or refuses.
async fn complete(upstream: &Budget, max_tokens: u64) -> Option<u64> {
    let used = max_tokens / 2;
    let decisions = Limiter::check_all(&[(&upstream.tokens, &(), used), (&upstream.requests, &(), 1)]);
    tokio::time::sleep(Duration::from_millis(30)).await;
    decisions.is_allowed().then_some(used)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let upstream = Arc::new(Budget::new("5/s", "2000/s")?);
    // A slightly longer window allows for calls that bunch up on the way there.
    let ours = Arc::new(Budget::new("5/1100ms", "2000/1100ms")?);

    let started = Instant::now();
    let mut calls = JoinSet::new();
    for max_tokens in [200, 200, 200, 200, 200, 200, 1600, 1600, 400, 400, 400, 400] {
        let (upstream, ours) = (upstream.clone(), ours.clone());
        calls.spawn(async move {
            // Reserve the most that the call may use, and give back what it did not.
            let receipt = ours.reserve(max_tokens).await.ok_or("the call is too large ever to fit")?;
            let used = complete(&upstream, max_tokens).await.ok_or("the API refused a call")?;
            ours.tokens.refund(receipt, max_tokens - used);
            println!("{:4.1} s  used {used} of {max_tokens} tokens", started.elapsed().as_secs_f64());
            Ok::<_, &str>(())
        });
    }
    calls.join_all().await.into_iter().collect::<Result<(), _>>()?;
    println!("the API refused none");
    Ok(())
}
