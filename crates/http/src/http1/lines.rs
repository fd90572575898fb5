//! Splits a head into lines, and a header's line into its name and its value.

use std::ops::Range;

use crate::{headers::Field, malformed::Malformed, name::Key};

pub(super) const HEADER_COUNT_LIMIT: usize = 256;

/// The lines of a head, or of trailers.
pub(super) struct Lines<'b> {
    bytes: &'b [u8],
    /// Where the next line starts.
    pub position: usize,
}

impl<'b> Lines<'b> {
    pub fn new(bytes: &'b [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// The next line, without its CRLF or LF. `None` means that it has not ended yet.
    #[inline]
    pub fn next_line(&mut self) -> Result<Option<Range<usize>>, Malformed> {
        let (start, rest) = (self.position, &self.bytes[self.position..]);
        let Some(length) = memchr::memchr3(b'\r', b'\n', 0, rest) else { return Ok(None) };
        self.position += match rest[length..] {
            [b'\r', b'\n', ..] => length + 2,
            [b'\n', ..] => length + 1,
            [b'\r'] => return Ok(None),
            _ => return Err(Malformed::StrayByte),
        };
        Ok(Some(start..start + length))
    }

    /// Skips the empty lines that may come before a head (RFC 9112, section 2.2), and returns the
    /// bytes after them.
    #[inline]
    pub fn skip_empty_lines(&mut self) -> Result<&'b [u8], Malformed> {
        for _ in 0..HEADER_COUNT_LIMIT {
            self.position += match &self.bytes[self.position..] {
                [b'\r', b'\n', ..] => 2,
                [b'\n', ..] => 1,
                rest => return Ok(rest),
            };
        }
        Err(Malformed::FirstLine)
    }
}

/// Reads the header in `bytes[line]`. A line that starts with a space, or has one before its
/// colon, is refused: some programs would read it as a header and others would not.
#[inline]
pub(super) fn header(bytes: &[u8], line: Range<usize>) -> Result<Field, Malformed> {
    let text = &bytes[line.clone()];
    let (length, key) = Key::read(text);
    let ([_, ..], [b':', value @ ..]) = text.split_at(length) else {
        return Err(Malformed::HeaderName);
    };
    if !key.is_token() && resembles_framing(&text[..length]) {
        return Err(Malformed::FramingLookalike);
    }
    let mut value = value;
    while let [b' ' | b'\t', rest @ ..] = value {
        value = rest;
    }
    let start = line.end - value.len();
    while let [rest @ .., b' ' | b'\t'] = value {
        value = rest;
    }
    Ok(Field::new(line.start..line.start + length, start..start + value.len(), key))
}

/// Whether another program could take an odd name for a framing header, by dropping the odd bytes
/// or by Unicode's rules for case, in which `ſ` is an `s`.
#[cold]
fn resembles_framing(name: &[u8]) -> bool {
    let mut letters = String::from_utf8_lossy(name).to_uppercase().to_lowercase();
    letters.retain(|letter| letter.is_ascii_alphabetic());
    letters.contains("contentlength") || letters.contains("transferencoding")
}

pub(super) fn has_control_byte(value: &[u8]) -> bool {
    value.iter().any(|&byte| byte.is_ascii_control() && byte != b'\t')
}
