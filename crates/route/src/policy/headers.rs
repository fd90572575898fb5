//! The headers that a route sets on requests to its backend.

use lodesman_http::{HeaderName, Known};

use crate::template::Template;

#[derive(Clone, Debug, Default)]
pub struct Headers {
    /// Each replaces the client's and the proxy's header of that name. An empty value removes them.
    pub to_backend: Vec<(HeaderName, Template)>,
    pub forwarded_prefix: Option<Template>,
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
