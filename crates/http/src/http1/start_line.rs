//! Reads the first line of a request or a response. As in nginx, its parts may have several spaces
//! between them.

use http::{Method, StatusCode, Version};

use crate::{malformed::Malformed, name::Key, request::Request, target::Target};

/// Returns the request without its headers.
#[inline]
pub(super) fn request(line: &[u8]) -> Result<Request, Malformed> {
    let (method, rest) = word(line);
    let (target, rest) = word(rest);
    let (version, rest) = word(rest);
    let method = Method::from_bytes(method).map_err(|_| Malformed::FirstLine)?;
    let version = match version {
        _ if !rest.is_empty() => return Err(Malformed::Target),
        b"HTTP/1.1" => Version::HTTP_11,
        b"HTTP/1.0" => Version::HTTP_10,
        [b'H', b'T', b'T', b'P', b'/', b'2'..=b'9', ..] => return Err(Malformed::Version),
        _ => return Err(Malformed::FirstLine),
    };
    Ok(Request { method, target: Target::parse(target)?, version, headers: Default::default() })
}

/// Returns the version, the status and the reason phrase.
#[inline]
pub(super) fn response(line: &[u8]) -> Result<(Version, StatusCode, &[u8]), Malformed> {
    let (version, rest) = word(line);
    let (status, reason) = word(rest);
    let version = match version {
        b"HTTP/1.1" => Version::HTTP_11,
        b"HTTP/1.0" => Version::HTTP_10,
        _ => return Err(Malformed::FirstLine),
    };
    Ok((version, StatusCode::from_bytes(status).map_err(|_| Malformed::FirstLine)?, reason))
}

/// Whether an unfinished line could still become a request's. Another protocol, such as TLS, may
/// never send the end of a line, and must not be waited for.
pub(super) fn may_begin_request(start: &[u8]) -> bool {
    let (length, key) = Key::read(start);
    key.is_token()
        && matches!((length, &start[length..]), (_, []) | (0, [b'\r']) | (1.., [b' ', ..]))
}

/// Like [`may_begin_request`], for a response.
pub(super) fn may_begin_response(start: &[u8]) -> bool {
    start == b"\r" || start.iter().zip(b"HTTP/1.").all(|(byte, expected)| byte == expected)
}

/// The bytes up to the first space, and those after the spaces that follow.
#[inline]
fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let length = text.iter().position(|&byte| byte == b' ').unwrap_or(text.len());
    let (word, mut rest) = text.split_at(length);
    while let [b' ', after @ ..] = rest {
        rest = after;
    }
    (word, rest)
}
