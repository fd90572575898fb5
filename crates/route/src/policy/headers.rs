//! The headers that a route sets on requests to its backend.

use lodesman_http::{HeaderName, Known};

use crate::template::Template;

#[derive(Clone, Debug, Default)]
pub struct Headers {
    /// Each replaces the client's and the proxy's header of that name. An empty value removes them.
    pub to_backend: Vec<(HeaderName, Template)>,
    pub forwarded_prefix: Option<Template>,
    /// A `server-snippet`'s `underscores_in_headers`, which replaces the ConfigMap's setting.
    pub allows_underscores: Option<bool>,
    /// Likewise, its `ignore_invalid_headers off`.
    pub allows_odd_names: Option<bool>,
    /// A backend's `X-Accel-Redirect` is not followed.
    pub ignores_internal_redirects: bool,
}

/// `more_set_input_headers` or `more_clear_input_headers`. An empty value removes the header.
#[derive(Clone, Debug)]
pub struct InputHeader {
    pub name: HeaderName,
    /// `name` is a prefix, and all headers that start with it are removed.
    pub is_prefix: bool,
    pub value: Template,
    /// The header is set only if the request has it already.
    pub only_replaces: bool,
    /// The rule applies only to requests with exactly such a `Content-Type`. An empty list means all.
    pub types: Vec<String>,
}

impl Headers {
    pub fn set(&mut self, name: HeaderName, value: Template) {
        self.to_backend.retain(|(each, _)| *each != name);
        self.to_backend.push((name, value));
    }
}

/// Whether only the proxy may write this header, as it frames the message or steers the connection.
pub fn is_framing(name: Option<Known>) -> bool {
    use Known::*;
    matches!(name, Some(ContentLength | TransferEncoding | Connection | KeepAlive | Upgrade | Te))
}
