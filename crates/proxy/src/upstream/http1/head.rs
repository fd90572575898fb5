//! Writes the head of an HTTP/1.1 request to a backend, and parses the head of its response.

use std::{mem::MaybeUninit, ops::Range};

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use hyper::ext::ReasonPhrase;
use lodesman_route::Forward;
use smallvec::SmallVec;

use super::decoder::{Decoder, HEAD_LIMIT, HEADER_COUNT_LIMIT};
use crate::{
    request::{
        RequestContext,
        headers::{self, HeaderSink, tokens},
    },
    upstream::failure::Cause,
};

pub(crate) struct Head {
    pub status: StatusCode,
    pub reason: Option<Box<ReasonPhrase>>,
    pub headers: HeaderMap,
    pub internal_redirect: Option<Bytes>,
    pub decoder: Decoder,
    pub keeps_alive: bool,
}

/// A request's head, ready to be sent.
pub(crate) struct OutgoingRequest {
    pub head: HeadWriter,
    pub is_idempotent: bool,
    pub expected: Expected,
}

/// The text of a request's head, while headers are being added to it.
#[derive(Clone)]
pub(crate) struct HeadWriter {
    pub text: Vec<u8>,
    /// The head has NTLM, Negotiate or Kerberos credentials, which sign in the whole connection.
    pub signs_in: bool,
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

impl OutgoingRequest {
    /// `length` is `None` for a chunked body.
    pub fn new(context: &RequestContext, forward: &Forward, length: Option<u64>) -> Self {
        let head = context.routed_head();
        let scope = context.scope(&head);
        let target = forward.target.as_deref().unwrap_or_else(|| head.target());
        let mut text = Vec::with_capacity(context.received.min(HEAD_LIMIT as u64) as usize + 384);
        // An absolute target may have a query and no path.
        let root: &[u8] = if target.starts_with('/') { b" " } else { b" /" };
        let upgrade = headers::upgrade(context).filter(|_| length == Some(0));
        let (sending, retries) =
            context.policy().map(|policy| (policy.sending, policy.retries)).unwrap_or_default();
        // HTTP/1.0 has neither upgrades nor chunks.
        let is_http10 = sending.is_http10 && upgrade.is_none() && length.is_some();
        let version = if is_http10 { b" HTTP/1.0\r\n" } else { b" HTTP/1.1\r\n" };
        for part in [head.method.as_str().as_bytes(), root, target.as_bytes(), version] {
            text.extend_from_slice(part);
        }
        let mut writer = HeadWriter { text, signs_in: false };
        writer.set("Host", &headers::host(&scope));
        if let Some(protocols) = upgrade {
            writer.set("Upgrade", protocols.as_bytes());
            writer.set("Connection", b"upgrade");
        } else if let Some(option) = sending.connection {
            writer.set("Connection", option.as_bytes());
        }
        let is_framed = || {
            [header::CONTENT_LENGTH, header::TRANSFER_ENCODING]
                .iter()
                .any(|name| head.headers.contains_key(name))
        };
        match length {
            None => writer.set("Transfer-Encoding", b"chunked"),
            Some(0) if head.method.is_safe() || !is_framed() => {}
            Some(length) => {
                writer.set("Content-Length", itoa::Buffer::new().format(length).as_bytes())
            }
        }
        headers::to_backend(context, &scope, forward, &mut writer);
        writer.text.extend_from_slice(b"\r\n");
        let expected = Expected {
            is_head: head.method == Method::HEAD,
            may_upgrade: upgrade.is_some(),
            keeps_all: context.needs_all_backend_headers(),
            closes: sending.closes(),
            is_signed_in: false,
            read_limit: context.client.read_limit(),
        };
        // A request that will not be retried counts as not idempotent, so that its pooled
        // connection is checked first.
        Self {
            head: writer,
            is_idempotent: head.method.is_idempotent() && retries.on.error,
            expected,
        }
    }
}

impl HeaderSink for HeadWriter {
    fn pass(&mut self, name: &HeaderName, value: &HeaderValue) {
        self.signs_in |= name.as_str().ends_with("authorization") && signs_in(value.as_bytes());
        let start = self.text.len();
        self.text.extend_from_slice(name.as_str().as_bytes());
        // Names ignore case, but some old backends know only the usual spelling.
        let mut starts_word = true;
        for byte in &mut self.text[start..] {
            if starts_word {
                byte.make_ascii_uppercase();
            }
            starts_word = *byte == b'-';
        }
        self.set("", value.as_bytes());
    }

    /// Inlining lets the compiler copy each constant name without a function call.
    #[inline(always)]
    fn set(&mut self, name: &'static str, value: &[u8]) {
        self.text.extend_from_slice(name.as_bytes());
        self.text.extend_from_slice(b": ");
        self.text.extend_from_slice(value);
        self.text.extend_from_slice(b"\r\n");
    }
}

/// Whether credentials authenticate the connection that carries them, and not just one request.
fn signs_in(credentials: &[u8]) -> bool {
    let credentials = credentials.trim_ascii_start();
    [&b"NTLM"[..], b"Negotiate", b"Kerberos"].iter().any(|scheme| {
        credentials.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    })
}

/// Takes a response's head from `buffer`, skipping interim responses such as 100. `None` means that
/// more bytes are needed.
pub(crate) fn read(buffer: &mut BytesMut, expected: Expected) -> Result<Option<Head>, Cause> {
    loop {
        let mut space = [const { MaybeUninit::uninit() }; HEADER_COUNT_LIMIT];
        let mut response = httparse::Response::new(&mut []);
        let parsed = httparse::ParserConfig::default()
            .allow_multiple_spaces_in_response_status_delimiters(true)
            .parse_response_with_uninit_headers(&mut response, buffer, &mut space)
            .map_err(fault)?;
        let length = match parsed {
            httparse::Status::Complete(length) if length <= HEAD_LIMIT => length,
            httparse::Status::Partial if buffer.len() <= HEAD_LIMIT => return Ok(None),
            _ => return Err(Cause::Malformed("its head is larger than 64 KiB")),
        };
        let status = StatusCode::from_u16(response.code.unwrap_or(0));
        let status = status.map_err(|_| Cause::Malformed("its status is out of range"))?;
        match status {
            StatusCode::SWITCHING_PROTOCOLS if !expected.may_upgrade => {
                return Err(Cause::Malformed("it is a 101, but no upgrade was requested"));
            }
            StatusCode::SWITCHING_PROTOCOLS => {}
            _ if status.is_informational() => {
                buffer.advance(length);
                continue;
            }
            _ => {}
        }
        let range = |part: &[u8]| {
            let start = part.as_ptr().addr().saturating_sub(buffer.as_ptr().addr()).min(length);
            start..start + part.len()
        };
        let lines: Lines = response
            .headers
            .iter()
            .map(|line| (range(line.name.as_bytes()), range(line.value)))
            .collect();
        let is_http11 = response.version == Some(1);
        let reason = own_reason(status, response.reason);
        let text = buffer.split_to(length).freeze();
        return interpret(&text, lines, (status, reason), is_http11, expected)
            .map(Some)
            .map_err(Cause::Malformed);
    }
}

fn fault(error: httparse::Error) -> Cause {
    Cause::Malformed(match error {
        httparse::Error::HeaderName => "a line of its head has no valid name before a colon",
        httparse::Error::HeaderValue => "a header's value holds a control character",
        httparse::Error::TooManyHeaders => "it has more than 256 headers",
        _ => "its head is not HTTP/1.1",
    })
}

/// Keeps a custom reason phrase, in which some servers, such as package registries, say why they
/// refuse. That of a 200 is dropped.
fn own_reason(status: StatusCode, reason: Option<&str>) -> Option<Box<ReasonPhrase>> {
    let is_own = |reason: &&str| {
        status != StatusCode::OK && !reason.is_empty() && status.canonical_reason() != Some(reason)
    };
    ReasonPhrase::try_from(reason.filter(is_own)?.as_bytes()).ok().map(Box::new)
}

/// Where each header's name and value are.
type Lines = SmallVec<[(Range<usize>, Range<usize>); 16]>;

fn interpret(
    text: &Bytes,
    lines: Lines,
    (status, reason): (StatusCode, Option<Box<ReasonPhrase>>),
    is_http11: bool,
    expected: Expected,
) -> Result<Head, &'static str> {
    let is_upgrade = status == StatusCode::SWITCHING_PROTOCOLS;
    let mut headers = HeaderMap::with_capacity(lines.len() + 2);
    let (mut length, mut is_chunked, mut keeps_alive) = (None, false, is_http11);
    let (mut options, mut internal_redirect) = (Vec::new(), None);
    for (name, at) in lines {
        let name = header_name(&text[name]).ok_or("a header's name is invalid")?;
        let value = &text[at.clone()];
        match name.as_str() {
            "content-length" => {
                let parsed = decimal(value).ok_or("its Content-Length is not a number")?;
                match length.replace(parsed) {
                    Some(earlier) if earlier != parsed => {
                        return Err("it has two different Content-Lengths");
                    }
                    Some(_) => continue,
                    None => {}
                }
            }
            "transfer-encoding" if is_chunked || !value.eq_ignore_ascii_case(b"chunked") => {
                return Err("its Transfer-Encoding is not chunked");
            }
            "transfer-encoding" => is_chunked = true,
            "connection" => tokens(value).for_each(|option| match option {
                _ if option.eq_ignore_ascii_case(b"close") => keeps_alive = false,
                _ if option.eq_ignore_ascii_case(b"keep-alive") || is_upgrade => {}
                _ => options.extend(HeaderName::from_bytes(option)),
            }),
            "x-accel-redirect" => internal_redirect = Some(text.slice(at.clone())),
            _ => {}
        }
        let is_dropped =
            headers::is_hop_by_hop(&name) || !expected.keeps_all && headers::is_kept_back(&name);
        if !is_dropped || is_upgrade && name == header::UPGRADE {
            let value = HeaderValue::from_maybe_shared(text.slice(at));
            headers.append(name, value.map_err(|_| "a header's value is invalid")?);
        }
    }
    for option in options {
        headers.remove(option);
    }
    if is_upgrade {
        headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    }
    let decoder = match (length, is_chunked) {
        (Some(_), true) => return Err("it has both Content-Length and Transfer-Encoding"),
        _ if expected.is_head || matches!(status.as_u16(), 101 | 204 | 304) => Decoder::Length(0),
        (Some(length), _) => Decoder::Length(length),
        (None, true) => Decoder::ChunkSize,
        (None, false) => Decoder::UntilClose,
    };
    keeps_alive &= decoder != Decoder::UntilClose && !expected.closes;
    // A 204, a 304 and a response to HEAD have no body. If one announces a body anyway, the backend
    // may send it late, and we would read it as the next response. So that connection is not
    // reused. For HEAD, a missing length also announces a body.
    let announces_body = is_chunked || length.is_some_and(|length| length > 0);
    keeps_alive &= match status.as_u16() {
        204 | 304 => !announces_body,
        // An NTLM challenge must be answered on the same connection, which no other client gets.
        401 if expected.is_signed_in => true,
        _ => !expected.is_head || length == Some(0),
    };
    Ok(Head { status, reason, headers, internal_redirect, decoder, keeps_alive })
}

/// The names that most responses have, in their usual spelling, need no lookup.
fn header_name(text: &[u8]) -> Option<HeaderName> {
    match text {
        b"Connection" => Some(header::CONNECTION),
        b"Content-Length" => Some(header::CONTENT_LENGTH),
        b"Content-Type" => Some(header::CONTENT_TYPE),
        b"Date" => Some(header::DATE),
        b"Server" => Some(header::SERVER),
        b"Transfer-Encoding" => Some(header::TRANSFER_ENCODING),
        _ => HeaderName::from_bytes(text).ok(),
    }
}

fn decimal(text: &[u8]) -> Option<u64> {
    let digits = (!text.is_empty() && text.len() <= 18).then_some(text)?;
    digits
        .iter()
        .try_fold(0, |sum, byte| Some(sum * 10 + u64::from(char::from(*byte).to_digit(10)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(text: &str) -> Result<Option<Head>, Cause> {
        read(&mut BytesMut::from(text), Expected::default())
    }

    #[test]
    fn a_response_that_could_be_framed_in_two_ways_is_refused() {
        for lines in [
            "content-length: 1\r\ncontent-length: 2",
            "content-length: 1\r\ntransfer-encoding: chunked",
            "content-length: +1",
            "content-length: 1, 1",
            "content-length:",
            "content-length : 1",
            "transfer-encoding: gzip, chunked",
            "transfer-encoding: chunked\r\ntransfer-encoding: chunked",
        ] {
            assert!(head(&format!("HTTP/1.1 200 OK\r\n{lines}\r\n\r\n")).is_err(), "{lines}");
        }
        assert!(head("HTTP/1.1 101 Switching Protocols\r\n\r\n").is_err());
    }

    #[test]
    fn a_refusal_names_what_is_wrong_with_the_head() {
        let many = "A: 1\r\n".repeat(HEADER_COUNT_LIMIT) + "A: 1";
        for (lines, word) in [("a(b): 1", "name"), ("a: \x01", "control"), (&many, "256")] {
            let refusal = head(&format!("HTTP/1.1 200 OK\r\n{lines}\r\n\r\n"));
            assert!(matches!(refusal, Err(Cause::Malformed(why)) if why.contains(word)), "{word}");
        }
    }

    #[test]
    fn a_status_line_may_have_spare_spaces_as_for_nginx() {
        assert_eq!(head("HTTP/1.1  404  Not Found\r\n\r\n").unwrap().unwrap().status, 404);
    }

    #[test]
    fn interim_responses_and_hop_by_hop_headers_are_dropped() {
        let text = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\nConnection: close, x-hop\r\n\
                    X-Hop: 1\r\nServer: s\r\nX-Accel-Buffering: no\r\nX-Kept:\r\n\r\n";
        let head = head(text).unwrap().unwrap();
        assert_eq!((head.status.as_u16(), head.keeps_alive), (204, false));
        assert_eq!(head.headers.keys().collect::<Vec<_>>(), ["x-kept"]);
    }
}
