//! The options for an auth server, such as oauth2-proxy, that is asked about each request.

mod caching;

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Method};
use lodesman_http::HeaderName;

pub use self::caching::Lifetimes;
use super::{
    remote::{Remote, RemoteUrl},
    script::Statement,
    timeouts::{SetTimeout, Timeouts},
};
use crate::{template::Template, tls::profile::TlsProfile};

/// How a route asks its auth server. The default asks none.
#[derive(Clone, Debug, Default)]
pub struct ExternalAuth {
    /// The backend gets these from the auth server, and never from the client.
    pub response_headers: Vec<HeaderName>,
    pub always_sets_cookie: bool,
    pub tls: TlsProfile,
    /// `None` when no auth server is asked.
    pub url: Option<RemoteUrl>,
    pub method: Option<Method>,
    pub snippet: Option<Arc<AuthSnippet>>,
    /// Where a client is redirected to when the auth server answers 401.
    pub signin: Option<Template>,
    pub cache_key: Option<Template>,
    pub lifetimes: Lifetimes,
    /// The headers for the auth server. Each replaces the client's, and an empty value removes it.
    pub headers: Vec<(HeaderName, Template)>,
    /// Changes with whatever could change an answer, so that an edit empties the cache.
    pub id: u64,
}

/// The rules that run before the auth server is asked.
#[derive(Debug)]
pub struct AuthSnippet {
    pub script: Vec<Statement>,
    pub timeouts: Vec<(SetTimeout, Duration)>,
}

/// One request to an auth server, ready to be sent.
#[derive(Debug)]
pub struct Inquiry {
    pub method: Method,
    pub remote: Remote,
    /// Each replaces the client's header of that name. One without a value only removes it.
    pub headers: Vec<(HeaderName, Option<HeaderValue>)>,
    pub timeouts: Timeouts,
    /// Inquiries with the same key may share an answer.
    pub cache_key: Option<Vec<u8>>,
}

impl ExternalAuth {
    pub fn is_on(&self) -> bool {
        self.url.is_some()
    }
}
