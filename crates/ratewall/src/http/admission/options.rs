//! The constructors and options, written once for every middleware.

/// Gives them to a middleware that is a tuple struct around its `Arc<Settings>`.
/// Its closures are shown a `$request` and a `$response_head`.
macro_rules! options {
    ($middleware:ty, $request:ty, $response_head:ty) => {
        const _: () = {
            use std::sync::Arc;

            use $crate::http::admission::{EncodedKey, KeySource, Settings};
            use $crate::http::{ClientAddress, KeyHeader, Plan, XRateLimit};
            use $crate::{AnyLimiter, Decision, Error, Key};

            impl $middleware {
                /// Counts by the client's address. It trusts no proxy unless [told to](Self::client_address).
                ///
                /// If the server does not give the peer's address, requests get a 500 that names the fix.
                pub fn per_ip(limiter: impl Into<AnyLimiter>) -> Self {
                    Self(Settings::new(limiter.into(), KeySource::Address))
                }

                /// Counts by a header, or by address when it is missing or empty. A repeated one gets 400.
                ///
                /// Every [spelling](crate::http::KeyHeader) of it gives one key.
                /// A CORS preflight that lacks it is not counted.
                ///
                /// # Errors
                ///
                /// If `name` is not a valid header name.
                pub fn per_header(limiter: impl Into<AnyLimiter>, name: &str) -> Result<Self, Error> {
                    Ok(Self(Settings::new(limiter.into(), KeySource::Header(KeyHeader::new(name)?))))
                }

                /// Counts by whatever `key` returns, such as the signed-in user or
                /// `()` for the whole site, or by address when that is `None`.
                pub fn per_key<K: Key>(
                    limiter: impl Into<AnyLimiter>,
                    key: impl Fn(&$request) -> Option<K> + Send + Sync + 'static,
                ) -> Self {
                    let key_of = move |request: &$request, limiter: &AnyLimiter| {
                        Some(EncodedKey::new(limiter, &key(request)?))
                    };
                    Self(Settings::new(limiter.into(), KeySource::Closure(Arc::new(key_of))))
                }

                /// Names the policy in the `RateLimit` fields; `default` unless set.
                pub fn name(mut self, name: &str) -> Self {
                    let plan = Plan::new(name, self.0.default_plan.limiter().clone());
                    Arc::make_mut(&mut self.0).default_plan = plan;
                    self
                }

                /// Sets which proxies are trusted, which header names the client,
                /// and how much of an IPv6 address is one client.
                pub fn client_address(mut self, clients: ClientAddress) -> Self {
                    Arc::make_mut(&mut self.0).clients = clients;
                    self
                }

                /// Chooses a [`Plan`](crate::http::Plan) for each request.
                /// With `None` the middleware's own limiter decides.
                pub fn plan(
                    mut self,
                    plan: impl Fn(&$request) -> Option<Plan> + Send + Sync + 'static,
                ) -> Self {
                    Arc::make_mut(&mut self.0).plan = Some(Arc::new(plan));
                    self
                }

                /// Prices each request; 1 unless set. A cost of 0 charges nothing, but passes
                /// only while there is room, and holds a slot in a concurrent limit as any other does.
                pub fn cost(mut self, cost: impl Fn(&$request) -> u64 + Send + Sync + 'static) -> Self {
                    Arc::make_mut(&mut self.0).cost = Some(Arc::new(cost));
                    self
                }

                /// Lets the requests that `skip` picks through, uncounted and with no fields.
                pub fn skip(mut self, skip: impl Fn(&$request) -> bool + Send + Sync + 'static) -> Self {
                    Arc::make_mut(&mut self.0).skip = Some(Arc::new(skip));
                    self
                }

                /// Counts only the requests whose response `counts` picks, such as failed logins.
                ///
                /// Each request is charged first and refunded afterwards, so guesses sent at once cannot
                /// outrun the limit. One that gets no response stays charged. Only the responses
                /// that are picked lead to the policy's [block](crate::Policy::with_block).
                pub fn count_if(
                    mut self,
                    counts: impl Fn(&$response_head) -> bool + Send + Sync + 'static,
                ) -> Self {
                    Arc::make_mut(&mut self.0).count_if = Some(Arc::new(counts));
                    self
                }

                /// Shows `inspect` each decision, or the reason that there was none, for logs and metrics.
                pub fn inspect(
                    mut self,
                    inspect: impl Fn(&$request, Result<&Decision, &Error>) + Send + Sync + 'static,
                ) -> Self {
                    Arc::make_mut(&mut self.0).inspect = Some(Arc::new(inspect));
                    self
                }

                /// Counts and decides, but refuses nothing and sends no fields.
                /// [`inspect`](Self::inspect) sees what would have been refused.
                pub fn shadow(mut self, is_shadow: bool) -> Self {
                    Arc::make_mut(&mut self.0).is_shadow = is_shadow;
                    self
                }

                /// Also sends `X-RateLimit-Limit`, `-Remaining` and `-Reset`.
                pub fn x_ratelimit(mut self, style: XRateLimit) -> Self {
                    Arc::make_mut(&mut self.0).x_ratelimit = Some(style);
                    self
                }
            }
        };
    };
}
pub(in crate::http) use options;
