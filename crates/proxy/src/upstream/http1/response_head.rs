//! Reads the head of a backend's HTTP/1.1 response, and works out what of it the client may get and
//! whether the connection can be used again.

use bytes::{Buf, BytesMut};
use http::StatusCode;
use lodesman_http::{
    HeaderName, Headers, Known, Malformed, header,
    http1::{Decoder, Framing, HeadReader, ResponseStart, Sender},
    tokens,
};

use crate::request::headers::{is_hop_by_hop, is_kept_back};

pub(crate) struct Head {
    pub status: StatusCode,
    pub reason: Option<Box<[u8]>>,
    pub headers: Headers,
    pub internal_redirect: Option<Box<[u8]>>,
    pub decoder: Decoder,
    pub keeps_alive: bool,
}

/// How the response is to be read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Expected {
    pub is_head: bool,
    pub may_upgrade: bool,
    /// Keep even the headers that are usually hidden from the client, such as `Server`.
    pub keeps_all: bool,
    /// The request leads the backend to close, whether or not it says so.
    pub closes: bool,
    /// The connection belongs to one client, who has signed in on it or is doing so.
    pub is_signed_in: bool,
    /// The most that is read at a time.
    pub read_limit: Option<usize>,
}

/// Takes a response's head from `buffer`, skipping interim responses such as 100. `None` means that
/// more bytes are needed.
#[inline]
pub(crate) fn read(
    reader: &mut HeadReader,
    buffer: &mut BytesMut,
    expected: Expected,
) -> Result<Option<Head>, Malformed> {
    while let Some(start) = reader.response(buffer)? {
        buffer.advance(start.length);
        match start.status.as_u16() {
            101 if !expected.may_upgrade => return Err(Malformed::UnaskedUpgrade),
            100 | 102..200 => {}
            _ => return Ok(Some(interpret(start, expected))),
        }
    }
    Ok(None)
}

#[inline]
pub(crate) fn interpret(start: ResponseStart, expected: Expected) -> Head {
    let ResponseStart { status, reason, mut headers, framing, mut keeps_alive, .. } = start;
    let internal_redirect = headers.get_all(&header::X_ACCEL_REDIRECT).next_back().map(Box::from);
    keep_end_to_end(&mut headers, status, expected.keeps_all);
    let has_body = !expected.is_head && !matches!(status.as_u16(), 101 | 204 | 304);
    let ends_at_close = has_body && framing == Framing::UntilClose;
    keeps_alive &= !expected.closes && !ends_at_close;
    // A 204, a 304 and a response to HEAD have no body. If one announces a body anyway, the backend
    // may send it late, and we would read it as the next response. So that connection is not
    // reused. For HEAD, a missing length also announces a body.
    keeps_alive &= match status.as_u16() {
        204 | 304 => matches!(framing, Framing::Length(0) | Framing::UntilClose),
        // An NTLM challenge must be answered on the same connection, which no other client gets.
        401 if expected.is_signed_in => true,
        _ => !expected.is_head || framing == Framing::Length(0),
    };
    let decoder =
        Decoder::new(if has_body { framing } else { Framing::Length(0) }, Sender::Backend);
    Head { status, reason, headers, internal_redirect, decoder, keeps_alive }
}

/// Removes the headers that are about the backend's connection, and a repeated length.
#[inline]
fn keep_end_to_end(headers: &mut Headers, status: StatusCode, keeps_all: bool) {
    let (mut options, mut has_length) = (Vec::new(), false);
    headers.retain(|header| match header.known() {
        Some(Known::Connection) if header.value() != b"keep-alive" && status != 101 => {
            options.extend(tokens(header.value()).flat_map(HeaderName::try_from));
            false
        }
        // These two tell the client which protocol it gets, or has to ask for.
        Some(Known::Upgrade) => matches!(status.as_u16(), 101 | 426),
        Some(Known::ContentLength) => !std::mem::replace(&mut has_length, true),
        _ => !is_hop_by_hop(header) && (keeps_all || !is_kept_back(header)),
    });
    options.iter().filter(|name| **name != header::UPGRADE).for_each(|name| headers.remove(name));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(text: &str) -> Result<Option<Head>, Malformed> {
        read(&mut HeadReader::default(), &mut BytesMut::from(text), Expected::default())
    }

    #[test]
    fn a_101_that_nobody_asked_for_is_refused() {
        assert!(head("HTTP/1.1 101 Switching Protocols\r\n\r\n").is_err());
    }

    #[test]
    fn interim_responses_and_hop_by_hop_headers_are_dropped() {
        let text = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\nConnection: close, x-hop\r\n\
                    X-Hop: 1\r\nServer: s\r\nX-Accel-Buffering: no\r\nX-Kept:\r\n\r\n";
        let head = head(text).unwrap().unwrap();
        assert_eq!((head.status.as_u16(), head.keeps_alive), (204, false));
        assert_eq!(head.headers.iter().map(|it| it.name()).collect::<Vec<_>>(), [b"X-Kept"]);
    }
}
