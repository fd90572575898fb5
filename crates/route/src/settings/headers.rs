//! The headers that the proxy adds to the responses of every route.

use http::HeaderValue;

#[derive(Clone, Debug, Default)]
pub struct GlobalHeaders {
    pub server_tokens: bool,
    /// The value of `Strict-Transport-Security`.
    pub hsts: Option<HeaderValue>,
}
