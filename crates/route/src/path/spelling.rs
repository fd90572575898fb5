//! Works on a path as the client spelt it, so that a backend gets the client's own percent escapes.
//!
//! Rules are matched against the normalised path, in which `%2F` separates segments as `/` does.
//! The functions here see the same segments, and take only paths that can be normalised.

use std::borrow::Cow;

use percent_encoding::percent_decode;

/// The path with `.` and `..` resolved, if it has any, and with one slash at its start. Some servers
/// would read `//a/b` as the path `/b` on the host `a`.
pub(crate) fn without_dots(raw: &[u8]) -> Cow<'_, [u8]> {
    match segments(raw).any(|segment| dots(segment) > 0) {
        true => canonical(raw).into(),
        false => {
            let slashes = raw.iter().take_while(|&&byte| byte == b'/').count();
            Cow::Borrowed(&raw[slashes.saturating_sub(1)..])
        }
    }
}

/// The path in which every server finds the segments that we did: without `.`, `..`, `//` or `%2F`.
pub(crate) fn canonical(raw: &[u8]) -> Vec<u8> {
    let (mut kept, mut is_folder) = (Vec::new(), true);
    for segment in segments(raw) {
        is_folder = segment.is_empty() || dots(segment) > 0;
        if dots(segment) == 2 {
            kept.pop();
        } else if !is_folder {
            kept.push(segment);
        }
    }
    let mut path: Vec<u8> = kept.into_iter().flat_map(|it| [b"/", it]).flatten().copied().collect();
    if is_folder {
        path.push(b'/');
    }
    path
}

/// The path as a server reads it that neither merges slashes nor takes `%2F` for one. `None` if the
/// path has neither.
pub(crate) fn literal(raw: &[u8]) -> Option<Vec<u8>> {
    let has_either = (0..raw.len())
        .any(|at| raw[at..].starts_with(b"//") || separator(&raw[at..]) == Some("%2F".len()));
    has_either.then(|| super::decode(raw, |byte| byte != b'/'))?
}

/// What follows the first `count` segments, without the separator before it. `None` if the path
/// ends with them. Empty segments are not counted.
pub(crate) fn after_segments(path: &[u8], mut count: usize) -> Option<&[u8]> {
    let mut rest = split(path).1;
    while count > 0 {
        let segment;
        (segment, rest) = split(rest?);
        count -= usize::from(!segment.is_empty());
    }
    rest
}

/// The path without the separators at its start.
pub(crate) fn trim_separators(mut path: &[u8]) -> &[u8] {
    while let Some(length) = separator(path) {
        path = &path[length..];
    }
    path
}

fn segments(raw: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = split(raw).1;
    std::iter::from_fn(move || {
        let segment;
        (segment, rest) = split(rest?);
        Some(segment)
    })
}

/// The text before the first separator, and the text after it if there is one.
fn split(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let found = (0..text.len()).find_map(|at| Some((at, separator(&text[at..])?)));
    found.map_or((text, None), |(at, length)| (&text[..at], Some(&text[at + length..])))
}

/// The length of the separator that `text` starts with.
fn separator(text: &[u8]) -> Option<usize> {
    match text {
        [b'/', ..] => Some(1),
        [b'%', b'2', b'F' | b'f', ..] => Some(3),
        _ => None,
    }
}

/// 1 for the segment `.`, 2 for `..`, and 0 for any other.
fn dots(segment: &[u8]) -> usize {
    (1..=2).find(|&count| percent_decode(segment).eq(std::iter::repeat_n(b'.', count))).unwrap_or(0)
}
