//! Refuses a request whose head is too large, or so ambiguous that a backend could read it
//! differently than we do.

use http::{StatusCode, Version, header, request::Parts};
use lodesman_route::settings::requests::HeadLimits;

/// The most bytes of `Connection` headers. Every other header's name is searched for in them, so a
/// long one would be costly.
const CONNECTION_LIMIT: usize = 1 << 10;

/// Checks the head, and returns the length that it would have in HTTP/1.1.
pub(super) fn head(head: &Parts, limits: HeadLimits) -> Result<u64, StatusCode> {
    let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
    let mut length = head.method.as_str().len() + target + "  HTTP/1.1\r\n".len();
    if length > limits.line {
        return Err(StatusCode::URI_TOO_LONG);
    }
    let (mut hosts, mut codings, mut options) = (0, 0, 0);
    for (name, value) in &head.headers {
        let line = name.as_str().len() + value.len() + ": \r\n".len();
        length += line;
        if line > limits.line || length > limits.head {
            return Err(StatusCode::BAD_REQUEST);
        }
        if name == header::HOST {
            hosts += if value.is_empty() { 2 } else { 1 };
        } else if name == header::CONNECTION {
            options += line;
            if options > CONNECTION_LIMIT {
                return Err(StatusCode::BAD_REQUEST);
            }
        } else if name == header::TRANSFER_ENCODING {
            codings += 1;
            if codings > 1 || !value.as_bytes().eq_ignore_ascii_case(b"chunked") {
                return Err(StatusCode::NOT_IMPLEMENTED);
            }
        }
    }
    let needs_host = match head.version {
        Version::HTTP_11 => true,
        Version::HTTP_2 => head.uri.authority().is_none(),
        _ => false,
    };
    match hosts {
        0 if needs_host => Err(StatusCode::BAD_REQUEST),
        0 | 1 => Ok(length as u64 + 2),
        _ => Err(StatusCode::BAD_REQUEST),
    }
}
