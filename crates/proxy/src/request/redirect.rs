//! Where a backend's `X-Accel-Redirect` leads.

use http::Uri;

/// How many may follow each other, as in nginx.
pub(super) const LIMIT: usize = 10;

/// Backends put a file's name there as it is. `None` if the value has no path.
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
