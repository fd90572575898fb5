//! The headers that the proxy adds on every route.

use http::HeaderValue;

#[derive(Clone, Debug, Default)]
pub struct GlobalHeaders {
    pub server_tokens: bool,
    /// A request that comes without `X-Request-ID` goes on without one.
    pub omits_request_id: bool,
    /// The value of `Strict-Transport-Security`.
    pub hsts: Option<HeaderValue>,
}
