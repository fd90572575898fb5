//! Writes a message: the lines of its head, and a body in framing of our own making.

use std::io::{IoSlice, Write};

use bytes::Buf;
use http::StatusCode;

use crate::headers::Headers;

/// Up to this size, data is copied behind the head. That is cheaper than a vectored write.
const COPY_LIMIT: usize = 4 << 10;
/// Small pieces that are ready together are gathered up to this size, to save system calls.
const GATHER_LIMIT: usize = 16 << 10;

/// The bytes of one message that are ready to be sent.
pub struct Encoder<Data> {
    /// The head, chunk sizes and small data.
    text: Vec<u8>,
    /// How much of `text` has been sent.
    sent: usize,
    /// A large piece that follows `text`, and is not copied.
    data: Option<Data>,
    /// What follows `data`.
    tail: Vec<u8>,
    is_chunked: bool,
}

impl<Data: Buf> Encoder<Data> {
    /// `head` must end with its empty line.
    #[inline]
    pub fn new(head: Vec<u8>, is_chunked: bool) -> Self {
        Self { text: head, sent: 0, data: None, tail: Vec::new(), is_chunked }
    }

    /// Whether more should be added before anything is sent.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.data.is_none() && self.text.len() < GATHER_LIMIT
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.data.is_none()
    }

    /// Adds a piece of the body, whose bytes must be contiguous.
    #[inline]
    pub fn push(&mut self, data: Data) {
        let (length, is_chunked) = (data.remaining(), self.is_chunked);
        // An empty chunk would end the body.
        if length == 0 {
            return;
        }
        if is_chunked {
            _ = write!(self.end(), "{length:x}\r\n");
        }
        match length <= COPY_LIMIT || self.data.is_some() {
            true => self.end().extend_from_slice(data.chunk()),
            false => self.data = Some(data),
        }
        if is_chunked {
            self.end().extend_from_slice(b"\r\n");
        }
    }

    /// Ends the body. Only chunks can carry trailers, and those that the proxy would treat in a
    /// special way, such as `Content-Length`, are left out.
    #[inline]
    pub fn finish(&mut self, trailers: Option<&Headers>) {
        if self.is_chunked {
            let end = self.end();
            end.extend_from_slice(b"0\r\n");
            let trailers = trailers.into_iter().flat_map(Headers::iter);
            trailers.filter(|it| it.known().is_none()).for_each(|it| it.write_line(end));
            end.extend_from_slice(b"\r\n");
        }
    }

    /// The unsent bytes, and how many of the slices are in use.
    #[inline]
    pub fn slices(&self) -> ([IoSlice<'_>; 3], usize) {
        let text = &self.text[self.sent..];
        let count = 1 + usize::from(!self.tail.is_empty());
        let (slices, count) = match &self.data {
            None => ([text, b"", b""], 1),
            Some(data) if text.is_empty() => ([data.chunk(), &self.tail, b""], count),
            Some(data) => ([text, data.chunk(), &self.tail], count + 1),
        };
        (slices.map(IoSlice::new), count)
    }

    /// Notes that `count` bytes were sent.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        self.sent += count;
        let Some(beyond) = self.sent.checked_sub(self.text.len()) else { return };
        self.text.clear();
        self.sent = 0;
        let Some(data) = &mut self.data else { return };
        let of_data = beyond.min(data.remaining());
        data.advance(of_data);
        if !data.has_remaining() {
            self.text.extend_from_slice(&self.tail[beyond - of_data..]);
            self.tail.clear();
            self.data = None;
        }
    }

    #[inline]
    fn end(&mut self) -> &mut Vec<u8> {
        if self.data.is_some() { &mut self.tail } else { &mut self.text }
    }
}

/// Writes a header's line. The caller ensures that neither part has CR, LF or NUL. Inlining lets
/// the compiler copy a constant name without a function call.
#[inline(always)]
pub fn write_header(into: &mut Vec<u8>, name: &str, value: &[u8]) {
    into.extend_from_slice(name.as_bytes());
    into.extend_from_slice(b": ");
    into.extend_from_slice(value);
    into.extend_from_slice(b"\r\n");
}

/// Writes the header that frames a body of this length, or a chunked one for `None`.
#[inline]
pub fn write_length(into: &mut Vec<u8>, length: Option<u64>) {
    match length {
        Some(length) => {
            write_header(into, "Content-Length", itoa::Buffer::new().format(length).as_bytes());
        }
        None => write_header(into, "Transfer-Encoding", b"chunked"),
    }
}

/// Without a `reason`, the line has the standard one. As in nginx, the version is always 1.1.
#[inline]
pub fn write_status_line(into: &mut Vec<u8>, status: StatusCode, reason: Option<&[u8]>) {
    if status == StatusCode::OK && reason.is_none() {
        return into.extend_from_slice(b"HTTP/1.1 200 OK\r\n");
    }
    let reason = reason.or(status.canonical_reason().map(str::as_bytes)).unwrap_or_default();
    for part in [b"HTTP/1.1 ", status.as_str().as_bytes(), b" ", reason, b"\r\n"] {
        into.extend_from_slice(part);
    }
}
