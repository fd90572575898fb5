//! Reads the head of a request or a response from the bytes that have arrived so far.

use http::{StatusCode, Version};

use super::{
    framing::{Announced, Framing},
    lines::{self, HEADER_COUNT_LIMIT, Lines},
    start_line,
};
use crate::{headers::Headers, malformed::Malformed, request::Request};

/// The most bytes in a response's head, unless its reader is [widened](HeadReader::widen).
pub const RESPONSE_HEAD_LIMIT: usize = 64 << 10;
/// Room for the headers of most messages.
const USUAL_HEADER_COUNT: usize = 16;

/// Reads one head after another. Each call must get all the bytes of the current head so far.
#[derive(Default)]
pub struct HeadReader {
    /// How many bytes the last call got, if they were not yet a whole head.
    seen: usize,
    /// How many bytes a response's head may have beyond [`RESPONSE_HEAD_LIMIT`].
    extra_room: usize,
}

/// A request's head, and what it says of the bytes that follow.
#[derive(Debug, PartialEq)]
pub struct RequestStart {
    pub request: Request,
    /// The length of the head on the wire.
    pub length: usize,
    pub framing: Framing,
    pub keeps_alive: bool,
    pub expects_continue: bool,
}

/// A head that cannot be served. Its connection must be closed, since its end is unknown.
#[derive(Debug, PartialEq)]
pub struct RefusedRequest {
    pub cause: Malformed,
    /// As much as could be read, for the log.
    pub request: Request,
}

/// A response's head. The caller must know that some responses, such as a 304, have no body
/// whatever their `framing`.
#[derive(Debug, PartialEq)]
pub struct ResponseStart {
    pub status: StatusCode,
    /// The reason phrase, if it is not the standard one for the status.
    pub reason: Option<Box<[u8]>>,
    pub headers: Headers,
    /// The length of the head on the wire.
    pub length: usize,
    pub framing: Framing,
    pub keeps_alive: bool,
}

impl HeadReader {
    /// `None` means that more bytes are needed. A head may have `limit` bytes.
    #[inline]
    pub fn request(
        &mut self,
        bytes: &[u8],
        limit: usize,
    ) -> Result<Option<RequestStart>, Box<RefusedRequest>> {
        if !self.is_worth_reading(bytes, limit) {
            return Ok(None);
        }
        let start = read_request(&bytes[..bytes.len().min(limit)], bytes.len() >= limit)?;
        self.seen = if start.is_some() { 0 } else { bytes.len() };
        Ok(start)
    }

    /// `None` means that more bytes are needed.
    #[inline]
    pub fn response(&mut self, bytes: &[u8]) -> Result<Option<ResponseStart>, Malformed> {
        let limit = self.response_limit();
        if !self.is_worth_reading(bytes, limit) {
            return Ok(None);
        }
        let start = read_response(&bytes[..bytes.len().min(limit)])?;
        if start.is_none() && bytes.len() >= limit {
            return Err(Malformed::EndlessHead);
        }
        self.seen = if start.is_some() { 0 } else { bytes.len() };
        Ok(start)
    }

    #[inline]
    pub fn response_limit(&self) -> usize {
        RESPONSE_HEAD_LIMIT + self.extra_room
    }

    /// Lets a response's head have `limit` bytes. One that was too long may then be read again.
    pub fn widen(&mut self, limit: usize) {
        (self.extra_room, self.seen) = (limit.saturating_sub(RESPONSE_HEAD_LIMIT), 0);
    }

    #[inline]
    pub fn is_widened(&self) -> bool {
        self.extra_room > 0
    }

    /// A head is read from its start each time. Doing so only when a line has ended keeps a peer
    /// that sends one byte at a time from making that quadratic.
    #[inline]
    fn is_worth_reading(&mut self, bytes: &[u8], limit: usize) -> bool {
        let new = bytes.get(self.seen..).unwrap_or(bytes);
        let is_worth = self.seen == 0 || bytes.len() >= limit || new.contains(&b'\n');
        self.seen = bytes.len();
        is_worth
    }
}

#[inline]
fn read_request(bytes: &[u8], is_full: bool) -> Result<Option<RequestStart>, Box<RefusedRequest>> {
    let mut lines = Lines::new(bytes);
    let rest = lines.skip_empty_lines().map_err(|cause| unreadable(cause, b""))?;
    let line = match lines.next_line() {
        Ok(Some(line)) => &bytes[line],
        Ok(None) if !start_line::may_begin_request(rest) => {
            return Err(unreadable(Malformed::FirstLine, rest));
        }
        Ok(None) if is_full => return Err(unreadable(Malformed::LongFirstLine, rest)),
        Ok(None) => return Ok(None),
        Err(_) => return Err(unreadable(Malformed::FirstLine, rest)),
    };
    let mut request = start_line::request(line).map_err(|cause| unreadable(cause, line))?;
    let outcome;
    (request.headers, outcome) = read_headers(bytes, &mut lines);
    let is_http11 = request.version == Version::HTTP_11;
    let announced = match outcome {
        Ok(true) => Announced::by(&request.headers),
        Ok(false) if is_full => Err(Malformed::EndlessHead),
        Ok(false) => return Ok(None),
        Err(cause) => Err(cause),
    };
    let announced = match announced {
        Ok(announced) if is_http11 || !announced.is_chunked => announced,
        other => {
            let cause = other.err().unwrap_or(Malformed::AmbiguousFraming);
            return Err(Box::new(RefusedRequest { cause, request }));
        }
    };
    let Announced { length, is_chunked, closes, keeps_alive, expects_continue } = announced;
    // Chunks beat a length. But a program in front of us may have gone by the length, so nothing
    // after such a request is read (RFC 9112, section 6.1).
    let has_both = is_chunked && length.is_some();
    Ok(Some(RequestStart {
        request,
        length: lines.position,
        framing: if is_chunked { Framing::Chunked } else { Framing::Length(length.unwrap_or(0)) },
        keeps_alive: (is_http11 || keeps_alive) && !closes && !has_both,
        expects_continue: expects_continue && is_http11,
    }))
}

#[cold]
fn unreadable(cause: Malformed, rest: &[u8]) -> Box<RefusedRequest> {
    let line = rest.split(|&byte| byte == b'\n').next().unwrap_or(rest);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    Box::new(RefusedRequest { cause, request: Request::unreadable(line, Version::HTTP_11) })
}

#[inline]
fn read_response(bytes: &[u8]) -> Result<Option<ResponseStart>, Malformed> {
    let mut lines = Lines::new(bytes);
    let rest = lines.skip_empty_lines()?;
    let Some(line) = lines.next_line()? else {
        return start_line::may_begin_response(rest).then_some(None).ok_or(Malformed::FirstLine);
    };
    let (version, status, reason) = start_line::response(&bytes[line])?;
    let (headers, is_whole) = read_headers(bytes, &mut lines);
    if !is_whole? {
        return Ok(None);
    }
    let announced = Announced::by(&headers)?;
    let framing = match (announced.length, announced.is_chunked) {
        (Some(_), true) => return Err(Malformed::AmbiguousFraming),
        (Some(length), false) => Framing::Length(length),
        (None, true) => Framing::Chunked,
        (None, false) => Framing::UntilClose,
    };
    let is_own = !reason.is_empty() && status.canonical_reason().map(str::as_bytes) != Some(reason);
    Ok(Some(ResponseStart {
        status,
        reason: is_own.then(|| reason.into()),
        headers,
        length: lines.position,
        framing,
        keeps_alive: version == Version::HTTP_11 && !announced.closes,
    }))
}

/// Returns the headers up to any fault, and whether the empty line that ends them has come.
#[inline]
fn read_headers(bytes: &[u8], lines: &mut Lines) -> (Headers, Result<bool, Malformed>) {
    let mut headers = Headers::with_capacity(0, USUAL_HEADER_COUNT);
    let mut read_all = || {
        while let Some(line) = lines.next_line()? {
            if line.is_empty() {
                return Ok(true);
            }
            if headers.fields.len() == HEADER_COUNT_LIMIT {
                return Err(Malformed::ManyHeaders);
            }
            headers.push(lines::header(bytes, line)?);
        }
        Ok(false)
    };
    let outcome = read_all();
    headers.text = bytes[..lines.position].to_vec();
    (headers, outcome)
}
