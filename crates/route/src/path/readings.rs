//! Lists the paths that different backends could read from one raw path.
//!
//! Servers decode escapes, resolve `..` and strip `;` parameters in different ways and orders.
//! `decide` uses these readings to make sure that none of them gets past a guard.

use percent_encoding::percent_decode;

use super::decode;

/// An ordinary path has a dozen readings at most.
const READING_LIMIT: usize = 32;
/// Stands for two decodings or more.
const REPEATEDLY: u8 = 2;
/// The ways of cleaning a path. They leave escapes alone, or decode only those that RFC 3986 calls
/// harmless.
const CLEANINGS: [Cleaning; 6] = [
    merge_slashes,
    resolve_dots,
    drop_parameters,
    turn_backslashes,
    trim_spaces,
    decode_unreserved,
];

type Cleaning = fn(&[u8]) -> Vec<u8>;

/// One way in which a backend could read a path.
pub(crate) struct Reading {
    pub path: Vec<u8>,
    /// It is not the path as written, nor merely decoded.
    pub is_cleaned: bool,
    decodings: u8,
}

impl Reading {
    /// Only a backend that decodes a path more than once reads it so.
    pub fn is_decoded_again(&self) -> bool {
        self.decodings == REPEATEDLY
    }
}

/// Whether a path that is normal can still be read in another way.
pub(crate) fn has_separators(raw: &[u8]) -> bool {
    memchr::memchr2(b';', b'\\', raw).is_some() || raw.last().is_some_and(is_latin1_space)
}

/// Every path that the cleanings and decodings can lead to, in any order. `None` if there are too
/// many.
pub(crate) fn readings(raw: &[u8]) -> Option<Vec<Reading>> {
    // Bytes that can only be sent escaped have a single spelling, so they are decoded at once.
    let path = decode(raw, |byte| !byte.is_ascii_graphic())?;
    let mut all = vec![Reading { path, is_cleaned: false, decodings: 0 }];
    let mut done = 0;
    while let Some(from) = all.get(done) {
        let decoded = Reading {
            path: percent_decode(&from.path).collect(),
            is_cleaned: from.is_cleaned,
            decodings: REPEATEDLY.min(from.decodings + 1),
        };
        let cleanings = &CLEANINGS[..CLEANINGS.len() - usize::from(from.decodings > 0)];
        let cleaned = cleanings.iter().map(|cleaning| Reading {
            path: cleaning(&from.path),
            is_cleaned: true,
            ..*from
        });
        for next in [decoded].into_iter().chain(cleaned).collect::<Vec<_>>() {
            let is_known =
                |each: &Reading| each.path == next.path && each.decodings <= next.decodings;
            if !all.iter().any(is_known) {
                all.push(next);
            }
        }
        let decoded_again = all.iter().filter(|each| each.is_decoded_again()).count();
        if decoded_again.max(all.len() - decoded_again) > READING_LIMIT {
            return None;
        }
        done += 1;
    }
    Some(all)
}

/// Whether some server could read a `..` in this decoded path.
pub(crate) fn climbs(path: &[u8]) -> bool {
    path.split(|byte| matches!(byte, b'/' | b'\\' | b';')).any(|segment| segment == b"..")
}

fn merge_slashes(path: &[u8]) -> Vec<u8> {
    let mut merged = path.to_vec();
    merged.dedup_by(|next, last| *next == b'/' && *last == b'/');
    merged
}

/// An empty segment counts as one, so `/a//..` is `/a`.
fn resolve_dots(path: &[u8]) -> Vec<u8> {
    let mut resolved = Vec::with_capacity(path.len());
    for segment in segments(path) {
        match segment {
            b"." => {}
            b".." => resolved.truncate(memchr::memrchr(b'/', &resolved).unwrap_or(0)),
            _ => resolved.extend([b"/", segment].into_iter().flatten()),
        }
    }
    if resolved.is_empty() { b"/".into() } else { resolved }
}

/// Removes `;name=value` from each segment, as servlet containers do.
fn drop_parameters(path: &[u8]) -> Vec<u8> {
    let bare = segments(path).filter_map(|segment| segment.split(|&byte| byte == b';').next());
    bare.flat_map(|segment| [b"/", segment]).flatten().copied().collect()
}

/// Reads `\` as `/`, as browsers and servers on Windows do.
fn turn_backslashes(path: &[u8]) -> Vec<u8> {
    path.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect()
}

/// Python and Node.js read a request's line as Latin-1, and strip its spaces from the path's end.
fn trim_spaces(path: &[u8]) -> Vec<u8> {
    path[..path.len() - path.iter().rev().take_while(|byte| is_latin1_space(byte)).count()].into()
}

fn is_latin1_space(byte: &u8) -> bool {
    matches!(byte, 0x85 | 0xa0)
}

fn decode_unreserved(path: &[u8]) -> Vec<u8> {
    let is_unreserved = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    decode(path, is_unreserved).unwrap_or_else(|| path.into())
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').skip(1)
}
