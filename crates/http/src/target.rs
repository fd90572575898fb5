//! A request's target: the path and query that stand in its first line.

use std::{borrow::Cow, fmt::Write, str::FromStr};

use crate::malformed::Malformed;

/// A log line shows at most this much of a first line that could not be read.
const UNREADABLE_LIMIT: usize = 256;

/// As in nginx, a target may have any byte but a space or a control byte. A fragment is dropped,
/// since backends disagree on whether `/a#/../b` means `/a` or `/b`.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// The authority if there is one, then the path, then `?` and the query.
    text: Box<[u8]>,
    path_start: usize,
    path_end: usize,
    /// `text` is a line that could not be read, and there is no path.
    is_unreadable: bool,
}

impl Target {
    /// Reads a path, a whole URL, or the bare `host:port` of a CONNECT request.
    #[inline]
    pub fn parse(raw: &[u8]) -> Result<Self, Malformed> {
        // Without an early exit, this loop compiles to vector instructions.
        if raw.iter().fold(false, |is_bad, &byte| is_bad | (byte <= b' ') | (byte == 0x7f)) {
            return Err(Malformed::Target);
        }
        match raw {
            [b'/', ..] => Ok(Self::from_parts(b"", raw)),
            _ => Self::parse_with_authority(raw).ok_or(Malformed::Target),
        }
    }

    #[cold]
    fn parse_with_authority(raw: &[u8]) -> Option<Self> {
        let split = |text| memchr::memchr3(b'/', b'?', b'#', text);
        let Some(slash) = split(raw) else {
            return (!raw.is_empty()).then(|| Self::from_parts(raw, b""));
        };
        let (scheme, rest) = (raw[..slash].strip_suffix(b":")?, raw[slash..].strip_prefix(b"//")?);
        let is_scheme = scheme.first()?.is_ascii_alphabetic()
            && scheme.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte));
        let (authority, rest) = rest.split_at(split(rest).unwrap_or(rest.len()));
        let root: &[u8] = if rest.starts_with(b"/") { b"" } else { b"/" };
        (is_scheme && !authority.is_empty())
            .then(|| Self::from_parts(authority, &[root, rest].concat()))
    }

    /// Neither part may have a space or a control byte.
    #[inline]
    pub(crate) fn from_parts(authority: &[u8], rest: &[u8]) -> Self {
        let path_length = memchr::memchr2(b'?', b'#', rest).unwrap_or(rest.len());
        let query = &rest[path_length..];
        let query_length = query.iter().position(|&byte| byte == b'#').unwrap_or(query.len());
        let rest = &rest[..path_length + query_length];
        let text =
            if authority.is_empty() { rest.into() } else { [authority, rest].concat().into() };
        let path_start = authority.len();
        Self { text, path_start, path_end: path_start + path_length, is_unreadable: false }
    }

    /// Stands in for the target of a request whose first line could not be read, so that the log
    /// can show that line.
    pub fn unreadable(line: &[u8]) -> Self {
        let mut text = Vec::new();
        for &byte in line.iter().take(UNREADABLE_LIMIT) {
            match byte.is_ascii_control() {
                true => text.extend(format!("%{byte:02X}").bytes()),
                false => text.push(byte),
            }
        }
        let end = text.len();
        Self { text: text.into(), path_start: end, path_end: end, is_unreadable: true }
    }

    /// What [`Self::unreadable`] was given, with its control bytes escaped.
    pub fn unreadable_line(&self) -> Option<&[u8]> {
        self.is_unreadable.then_some(&self.text)
    }

    /// The host and port, if the target is a whole URL, as it usually is in HTTP/2.
    #[inline]
    pub fn authority(&self) -> Option<&[u8]> {
        (self.path_start > 0 && !self.is_unreadable).then(|| &self.text[..self.path_start])
    }

    #[inline]
    pub fn path(&self) -> &[u8] {
        &self.text[self.path_start..self.path_end]
    }

    #[inline]
    pub fn query(&self) -> Option<&[u8]> {
        self.text.get(self.path_end + 1..)
    }

    #[inline]
    pub fn path_and_query(&self) -> &[u8] {
        &self.text[self.path_start..]
    }

    /// The path and query of `other`, on this target's host.
    pub fn with_path_and_query(&self, other: &Self) -> Self {
        Self::from_parts(self.authority().unwrap_or_default(), other.path_and_query())
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::from_parts(b"", b"/")
    }
}

impl FromStr for Target {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        Self::parse(text.as_bytes())
    }
}

/// Part of a URL as text. Bytes that are not UTF-8 are percent-encoded, which keeps their meaning.
pub fn url_text(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "%{byte:02X}"));
    }
    text.into()
}

/// Part of a URL with every byte percent-encoded that a strict parser would refuse.
pub fn strict_url_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte.is_ascii_graphic() && !b"\"#<>`".contains(&byte) {
            true => text.push(byte.into()),
            false => _ = write!(text, "%{byte:02X}"),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_split_into_authority_path_and_query() {
        for (raw, authority, path, query) in [
            ("/", None, "/", None),
            ("//a/b?", None, "//a/b", Some("")),
            ("/<a>`?b={\"c\"}?d", None, "/<a>`", Some("b={\"c\"}?d")),
            ("/a#/../b?c", None, "/a", None),
            ("/a?b#c", None, "/a", Some("b")),
            ("http://a:80/b?c", Some("a:80"), "/b", Some("c")),
            ("https://a", Some("a"), "/", None),
            ("http://a?b/c", Some("a"), "/", Some("b/c")),
            ("a:443", Some("a:443"), "", None),
        ] {
            let target: Target = raw.parse().unwrap();
            let expected =
                (authority.map(str::as_bytes), path.as_bytes(), query.map(str::as_bytes));
            assert_eq!((target.authority(), target.path(), target.query()), expected, "{raw}");
        }
    }

    #[test]
    fn what_is_neither_a_path_nor_a_url_is_refused() {
        for raw in
            ["", "a/b", "?a", "http:/a", "http:///a", "://a", "1://a", "/a b", "/\t", "/\x7f"]
        {
            assert_eq!(raw.parse::<Target>(), Err(Malformed::Target), "{raw:?}");
        }
    }

    #[test]
    fn only_bytes_that_are_not_utf8_are_encoded_in_text() {
        assert_eq!(url_text(b"/\xc3\xa9\"\xd6\xd0"), "/é\"%D6%D0");
    }
}
