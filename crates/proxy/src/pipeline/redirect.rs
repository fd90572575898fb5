//! Reads the target of `X-Accel-Redirect`, the header with which a backend has the proxy serve
//! another path instead.

use http::Uri;

/// The most internal redirects for one request, as in nginx.
pub(super) const LIMIT: usize = 10;

/// Parses the header's value, or returns `None` if it has no path. Backends often put a raw file
/// name there, so bytes that a URI cannot hold are escaped.
pub(super) fn target(value: &[u8]) -> Option<Uri> {
    let mut text = String::with_capacity(value.len());
    for &byte in value {
        match byte.is_ascii_graphic() && !b"\"#<>`".contains(&byte) {
            true => text.push(byte.into()),
            false => text += &format!("%{byte:02X}"),
        }
    }
    Uri::try_from(text).ok().filter(|uri| uri.path().starts_with('/'))
}
