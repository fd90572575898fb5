//! Reads the target of `X-Accel-Redirect`, the header with which a backend has the proxy serve
//! another path instead.

use lodesman_http::{Target, strict_url_text};

use crate::request::RequestContext;

/// The most internal redirects for one request, as in nginx.
pub(super) const LIMIT: usize = 10;

/// Parses the header's value, or returns `None` if it has no path. Backends often put a raw file
/// name there, so bytes that a URI cannot hold are escaped.
pub(super) fn target(value: &[u8]) -> Option<Target> {
    strict_url_text(value).parse::<Target>().ok().filter(|target| !target.path().is_empty())
}

pub(super) fn is_followed(context: &RequestContext) -> bool {
    !context.is_standard()
        && context.policy().is_none_or(|policy| !policy.headers.ignores_internal_redirects)
}
