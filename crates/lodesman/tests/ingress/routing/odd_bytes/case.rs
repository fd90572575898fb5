//! One exchange with odd bytes in it, and what arrives of it at both ends.

use bytes::Bytes;
use lodesman_testkit::HOST;

/// The headers that proxies write by themselves, besides those that start with `X-`.
const OWN_HEADERS: [&str; 6] =
    ["connection", "content-length", "date", "host", "server", "transfer-encoding"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Target,
    RequestHeader,
    ResponseHeader,
    Reason,
}

/// An ordinary exchange, in which one part is `text`. For a header, that is its whole line.
#[derive(Debug)]
pub struct Case {
    pub part: Part,
    pub text: Bytes,
}

impl Case {
    pub fn request(&self) -> Vec<u8> {
        let middle = format!(" HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\n");
        let target = self.text_of(Part::Target, b"/");
        let header = self.text_of(Part::RequestHeader, b"Plain: 1");
        [&b"GET "[..], target, middle.as_bytes(), header, b"\r\n\r\n"].concat()
    }

    pub fn response(&self) -> Vec<u8> {
        let middle = b"\r\nContent-Length: 0\r\nConnection: close\r\n";
        let reason = self.text_of(Part::Reason, b"OK");
        let header = self.text_of(Part::ResponseHeader, b"Plain: 1");
        [&b"HTTP/1.1 200 "[..], reason, middle, header, b"\r\n\r\n"].concat()
    }

    /// The lines of the head that holds `text`.
    pub fn lines(&self) -> Vec<Bytes> {
        let message = if self.is_request() { self.request() } else { self.response() };
        lines(&message).map(Bytes::copy_from_slice).collect()
    }

    pub fn is_request(&self) -> bool {
        matches!(self.part, Part::Target | Part::RequestHeader)
    }

    fn text_of<'c>(&'c self, part: Part, usual: &'c [u8]) -> &'c [u8] {
        if self.part == part { &self.text[..] } else { usual }
    }
}

/// What has to be equal. A part that did not arrive is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seen {
    pub target: Bytes,
    pub request_headers: Vec<(Bytes, Bytes)>,
    pub status: Bytes,
    pub reason: Bytes,
    pub response_headers: Vec<(Bytes, Bytes)>,
}

impl Seen {
    /// Takes the head that reached the backend, and the bytes that reached the client.
    pub fn read(request: &[u8], response: &[u8]) -> Self {
        let mut seen = Self {
            target: word(request, 1),
            request_headers: headers(request),
            status: word(response, 1),
            ..Self::default()
        };
        // Each proxy has its own error pages.
        if seen.status == "200" {
            seen.reason = word(response, 2);
            seen.response_headers = headers(response);
        }
        seen
    }
}

/// The lines up to the first empty one, each without its LF or CRLF.
fn lines(message: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = message.split(|&byte| byte == b'\n');
    lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).take_while(|line| !line.is_empty())
}

/// One of the three parts of the first line.
fn word(message: &[u8], index: usize) -> Bytes {
    let line = lines(message).next().unwrap_or_default();
    Bytes::copy_from_slice(line.splitn(3, |&byte| byte == b' ').nth(index).unwrap_or_default())
}

fn headers(message: &[u8]) -> Vec<(Bytes, Bytes)> {
    let split = |line: &[u8]| {
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let (name, value) = (parts.next().unwrap(), parts.next().expect("a colon in each header"));
        let value = value.strip_prefix(b" ").unwrap_or(value);
        (Bytes::copy_from_slice(name), Bytes::copy_from_slice(value))
    };
    let is_own = |name: &[u8]| {
        let name = name.to_ascii_lowercase();
        name.starts_with(b"x-") || OWN_HEADERS.iter().any(|own| own.as_bytes() == name)
    };
    lines(message).skip(1).map(split).filter(|(name, _)| !is_own(&name[..])).collect()
}
