//! Escapes a variable's value, so that it cannot break out of its header, URL or log line.

use std::io::Write;

use percent_encoding::percent_encode;

use crate::path::{PATH_ESCAPES, QUERY_ESCAPES, URL_ESCAPES};

/// Where a value is written to, which decides how it is escaped.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Escape {
    /// For keys and comparisons, which never leave the proxy.
    None,
    /// Control characters become `%XX`.
    Header,
    Url,
    /// Like `Url`, where what was decoded stands in a query.
    Query,
    /// Decoded text in a path.
    DecodedPath,
    /// Decoded text in a query.
    DecodedQuery,
    /// nginx's default for logs: quotes and all but printable ASCII become `\xXX`.
    #[default]
    Log,
    /// For logs, where only control characters are escaped.
    BareLog,
    Json,
}

/// Whether all bytes stand as they are, in headers and in every form of log. A chunk is tested
/// without a branch, so that the compiler can use vector instructions.
#[inline]
fn is_plain(text: &[u8]) -> bool {
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~') & (*byte != b'"') & (*byte != b'\\');
    let all = |chunk: &[u8; 8]| chunk.iter().fold(true, |all, byte| all & is_plain(byte));
    match text.last_chunk() {
        Some(last) => text.as_chunks().0.iter().all(all) && all(last),
        None => text.iter().all(is_plain),
    }
}

impl Escape {
    /// Escapes `text[start..]` in place.
    #[inline]
    pub fn apply(self, text: &mut Vec<u8>, start: usize) {
        match self {
            Self::None => {}
            Self::Header | Self::Log | Self::BareLog | Self::Json if is_plain(&text[start..]) => {}
            _ => self.encode(&text.split_off(start), text),
        }
    }

    fn encode(self, value: &[u8], into: &mut Vec<u8>) {
        let set = match self {
            Self::Url | Self::Query => URL_ESCAPES,
            Self::DecodedPath => PATH_ESCAPES,
            Self::DecodedQuery => QUERY_ESCAPES,
            _ => return self.rewrite(value, into),
        };
        percent_encode(value, set).for_each(|piece| into.extend_from_slice(piece.as_bytes()));
    }

    /// The escaping of the template's own text. The operator wrote a log format, so it is left as
    /// it is.
    pub(crate) fn for_text(self) -> Self {
        if self.is_for_log() { Self::None } else { self }
    }

    pub(crate) fn is_for_log(self) -> bool {
        matches!(self, Self::Log | Self::BareLog | Self::Json)
    }

    pub(crate) fn for_decoded(self) -> Self {
        match self {
            Self::Url => Self::DecodedPath,
            Self::Query => Self::DecodedQuery,
            other => other,
        }
    }

    /// What stands for a variable that has no value.
    pub(crate) fn absent(self) -> &'static [u8] {
        if self == Self::Log { b"-" } else { b"" }
    }

    fn rewrite(self, value: &[u8], into: &mut Vec<u8>) {
        let lossy = (self == Self::Json).then(|| String::from_utf8_lossy(value));
        for &byte in lossy.as_ref().map_or(value, |text| text.as_bytes()) {
            let is_control = byte.is_ascii_control();
            let is_quote = matches!(byte, b'"' | b'\\');
            drop(match self {
                Self::Header if is_control && byte != b'\t' => write!(into, "%{byte:02X}"),
                Self::Json if is_control => write!(into, "\\u{byte:04X}"),
                Self::Json if is_quote => into.write_all(&[b'\\', byte]),
                Self::Log if is_quote || !byte.is_ascii() => write!(into, "\\x{byte:02X}"),
                Self::Log | Self::BareLog if is_control => write!(into, "\\x{byte:02X}"),
                _ => into.write_all(&[byte]),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn escaped(escape: Escape, value: &[u8]) -> Vec<u8> {
        let mut text = value.to_vec();
        escape.apply(&mut text, 0);
        text
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_value_breaks_out(value: Vec<u8>) {
            prop_assert!(http::HeaderValue::from_bytes(&escaped(Escape::Header, &value)).is_ok());
            prop_assert!(escaped(Escape::Url, &value).iter().all(u8::is_ascii_graphic));
            prop_assert!(!escaped(Escape::BareLog, &value).iter().any(u8::is_ascii_control));
            let logged = escaped(Escape::Log, &value);
            prop_assert!(logged.iter().all(|byte| (b' '..=b'~').contains(byte) && *byte != b'"'));
            let json = [b"\"", &*escaped(Escape::Json, &value), b"\""].concat();
            let read: String = serde_json::from_slice(&json).unwrap();
            prop_assert_eq!(read, String::from_utf8_lossy(&value));
        }
    }
}
