//! Normalises a request's path, which routes are then matched against, and escapes it again.

mod readings;
pub(crate) mod spelling;

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

pub(crate) use self::readings::{climbs, has_separators, readings};

/// What may not stand unescaped in a path.
pub const PATH_ESCAPES: &AsciiSet = &URL_ESCAPES.add(b'#').add(b'%').add(b'?');
/// What may not stand unescaped in a query's value.
pub(crate) const QUERY_ESCAPES: &AsciiSet = &PATH_ESCAPES.add(b'&').add(b'+').add(b';');
/// What may not stand unescaped anywhere in a URL.
pub(crate) const URL_ESCAPES: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// Decodes escapes, resolves `.` and `..` and merges slashes. A path that is normal already is
/// borrowed. `None` is a bad escape, a NUL, or a climb above the root.
pub(crate) fn normalise(raw: &[u8]) -> Option<Cow<'_, [u8]>> {
    if !raw.starts_with(b"/") {
        return None;
    }
    if raw.windows(2).all(|pair| !matches!(pair, [_, b'%'] | [b'/', b'/' | b'.'])) {
        return Some(Cow::Borrowed(raw));
    }
    let decoded = decode(raw, |_| true)?;
    let mut path = Vec::with_capacity(decoded.len());
    let mut is_folder = false;
    for segment in decoded.split(|&byte| byte == b'/') {
        is_folder = matches!(segment, b"" | b"." | b"..");
        if segment == b".." {
            path.truncate(memchr::memrchr(b'/', &path)?);
        } else if !is_folder {
            path.push(b'/');
            path.extend_from_slice(segment);
        }
    }
    if is_folder {
        path.push(b'/');
    }
    Some(Cow::Owned(path))
}

pub fn escape(bytes: &[u8], escapes: &'static AsciiSet, into: &mut String) {
    into.extend(percent_encode(bytes, escapes));
}

fn decode(raw: &[u8], wanted: impl Fn(u8) -> bool) -> Option<Vec<u8>> {
    let digit = |index: usize| char::from(*raw.get(index)?).to_digit(16);
    let mut decoded = Vec::with_capacity(raw.len());
    let mut index = 0;
    while let Some(&byte) = raw.get(index) {
        if byte != b'%' {
            decoded.push(byte);
            index += 1;
            continue;
        }
        match (digit(index + 1)? * 16 + digit(index + 2)?) as u8 {
            0 => return None,
            byte if wanted(byte) => decoded.push(byte),
            _ => decoded.extend_from_slice(&raw[index..index + 3]),
        }
        index += 3;
    }
    Some(decoded)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn paths_are_decoded_resolved_and_merged() {
        for (raw, normal) in [
            ("/", "/"),
            ("//a///b//", "/a/b/"),
            ("/a/./b/.", "/a/b/"),
            ("/a/b/..", "/a/"),
            ("/a/..", "/"),
            ("/a%2Fb/%2e%2E/c", "/a/c"),
            ("/.well-known/...", "/.well-known/..."),
            ("/%252F", "/%2F"),
        ] {
            assert_eq!(normalise(raw.as_bytes()).as_deref(), Some(normal.as_bytes()), "{raw}");
        }
    }

    #[test]
    fn bad_escapes_and_climbs_are_refused() {
        for raw in ["/..", "/a/../..", "/%2e%2e/a", "/%00", "/%", "/%4", "/%zz", "*", ""] {
            assert_eq!(normalise(raw.as_bytes()), None, "{raw}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn escaping_a_normal_path_and_reading_it_again_changes_nothing(
            raw in "/(a|b|\\.|/|%2[eEfF5]|%20|%ff){0,12}",
        ) {
            if let Some(normal) = normalise(raw.as_bytes()) {
                let mut escaped = String::new();
                escape(&normal, PATH_ESCAPES, &mut escaped);
                prop_assert_eq!(normalise(escaped.as_bytes()), Some(normal));
            }
        }
    }
}
