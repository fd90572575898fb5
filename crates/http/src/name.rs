//! A header's name. It keeps its spelling, and is compared without regard to case.

use std::{
    fmt,
    hash::{Hash, Hasher},
    str::FromStr,
    sync::Arc,
};

use crate::known::{KNOWN, Known};

/// A name that Lodesman looks for or sets. It is always a token of RFC 9110.
#[derive(Clone)]
pub struct HeaderName {
    text: Text,
    pub(crate) key: Key,
}

#[derive(Clone)]
enum Text {
    Static(&'static str),
    Shared(Arc<str>),
}

#[derive(Debug, thiserror::Error)]
#[error("a header's name may have only letters, digits and !#$%&'*+-.^_`|~")]
pub struct InvalidHeaderName;

/// A summary of a name that is the same in any letter case. Most searches compare only this.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Key {
    pub hash: u16,
    pub known: Option<Known>,
    /// The union of the classes of the name's bytes.
    classes: u8,
}

/// A byte that a token may have, other than a letter, a digit or `-`.
const PUNCTUATION: u8 = 1;
/// A byte that no token may have, but that nginx reads as part of a name, such as `[` or `/`.
const FOREIGN: u8 = 2;
/// A space, a control byte or a colon.
const ENDS_NAME: u8 = 4;

const CLASSES: [u8; 256] = {
    let (mut table, mut at) = ([FOREIGN; 256], 0);
    while at < 128 {
        table[at as usize] = match at {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' => 0,
            b'!' | b'#'..=b'\'' | b'*' | b'+' | b'.' | b'^'..=b'`' | b'|' | b'~' => PUNCTUATION,
            ..=b' ' | b':' | 127.. => ENDS_NAME,
            _ => FOREIGN,
        };
        at += 1;
    }
    table
};

/// A hash table of the known names, with linear probing. A slot holds an index into [`KNOWN`].
const SLOTS: [u8; 512] = {
    let (mut slots, mut index) = ([u8::MAX; 512], 0);
    while index < KNOWN.len() {
        let mut slot = scan(KNOWN[index].1.as_bytes()).1 as usize % slots.len();
        while slots[slot] != u8::MAX {
            slot = (slot + 1) % slots.len();
        }
        slots[slot] = index as u8;
        index += 1;
    }
    slots
};

impl HeaderName {
    /// `text` must be a token.
    pub const fn from_static(text: &'static str) -> Self {
        let (length, key) = Key::read(text.as_bytes());
        debug_assert!(length == text.len() && key.is_token());
        Self { text: Text::Static(text), key }
    }

    /// The name as it was spelt.
    #[inline]
    pub fn as_str(&self) -> &str {
        match &self.text {
            Text::Static(text) => text,
            Text::Shared(text) => text,
        }
    }

    #[inline]
    pub fn known(&self) -> Option<Known> {
        self.key.known
    }
}

impl Key {
    /// Reads the name at the start of `bytes`, and returns its length and its key.
    #[inline]
    pub const fn read(bytes: &[u8]) -> (usize, Self) {
        let (length, hash, classes) = scan(bytes);
        let (mut slot, mut known) = (hash as usize % SLOTS.len(), None);
        while SLOTS[slot] != u8::MAX {
            let (candidate, text) = KNOWN[SLOTS[slot] as usize];
            if is_same_name(text.as_bytes(), bytes.split_at(length).0) {
                known = Some(candidate);
                break;
            }
            slot = (slot + 1) % SLOTS.len();
        }
        (length, Self { hash, known, classes })
    }

    pub const fn is_token(self) -> bool {
        self.classes & FOREIGN == 0
    }

    #[inline]
    pub fn is_plain(self) -> bool {
        self.classes == 0
    }
}

/// The length, the hash and the byte classes of the name at the start of `bytes`.
#[inline]
const fn scan(bytes: &[u8]) -> (usize, u16, u8) {
    let (mut length, mut classes) = (0, 0);
    // Nearly every name is plain, and then only this shorter loop runs.
    while length < bytes.len() && CLASSES[bytes[length] as usize] == 0 {
        length += 1;
    }
    while length < bytes.len() && CLASSES[bytes[length] as usize] != ENDS_NAME {
        classes |= CLASSES[bytes[length] as usize];
        length += 1;
    }
    if length == 0 {
        return (0, 0, 0);
    }
    // A name's length and three of its bytes tell most names apart. Setting 0x20 puts a letter in
    // lower case.
    let sample = [bytes[0], bytes[length / 2], bytes[length - 1], 0];
    let sample = (u32::from_le_bytes(sample) | 0x20_2020) ^ (length as u32) << 24;
    (length, (sample.wrapping_mul(0x9e37_79b1) >> 16) as u16, classes)
}

/// Compares two names without regard to case, eight bytes at a time. `plain` may have only letters,
/// digits and `-`, and `other` no control byte. Then only letters can differ in the bit 0x20 alone.
#[inline]
pub(crate) const fn is_same_name(mut plain: &[u8], mut other: &[u8]) -> bool {
    const CASE_BITS: u64 = u64::from_ne_bytes([0x20; 8]);
    if plain.len() != other.len() {
        return false;
    }
    while let (Some(left), Some(right)) = (plain.split_first_chunk(), other.split_first_chunk()) {
        if (u64::from_ne_bytes(*left.0) ^ u64::from_ne_bytes(*right.0)) & !CASE_BITS != 0 {
            return false;
        }
        (plain, other) = (left.1, right.1);
    }
    while let ([left, plain_rest @ ..], [right, other_rest @ ..]) = (plain, other) {
        if (*left ^ *right) & !0x20 != 0 {
            return false;
        }
        (plain, other) = (plain_rest, other_rest);
    }
    true
}

impl FromStr for HeaderName {
    type Err = InvalidHeaderName;

    fn from_str(text: &str) -> Result<Self, InvalidHeaderName> {
        let (length, key) = Key::read(text.as_bytes());
        match length > 0 && length == text.len() && key.is_token() {
            true => Ok(Self { text: Text::Shared(text.into()), key }),
            false => Err(InvalidHeaderName),
        }
    }
}

impl TryFrom<&[u8]> for HeaderName {
    type Error = InvalidHeaderName;

    fn try_from(bytes: &[u8]) -> Result<Self, InvalidHeaderName> {
        str::from_utf8(bytes).map_err(|_| InvalidHeaderName)?.parse()
    }
}

impl PartialEq for HeaderName {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.as_str().eq_ignore_ascii_case(other.as_str())
    }
}

impl Eq for HeaderName {}

impl Hash for HeaderName {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().to_ascii_lowercase().hash(state);
    }
}

impl fmt::Display for HeaderName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for HeaderName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_name_is_recognised_in_any_case_and_only_whole() {
        let known = |text: &str| text.parse::<HeaderName>().unwrap().known();
        for (expected, text) in KNOWN {
            assert_eq!(known(&text.to_lowercase()), Some(*expected));
            assert_eq!(known(&text.to_uppercase()), Some(*expected));
            assert_eq!(known(&format!("{text}x")), None);
        }
    }

    #[test]
    fn the_quick_comparison_agrees_with_the_standard_one_for_every_byte_of_a_name() {
        let of_class =
            |is: fn(u8) -> bool| (0..=u8::MAX).filter(move |it| is(CLASSES[*it as usize]));
        for plain in of_class(|class| class == 0) {
            for other in of_class(|class| class != ENDS_NAME) {
                for at in [0, 7, 8, 10] {
                    let (mut left, mut right) = ([b'a'; 11], [b'A'; 11]);
                    (left[at], right[at]) = (plain, other);
                    assert_eq!(is_same_name(&left, &right), plain.eq_ignore_ascii_case(&other));
                }
            }
        }
    }

    #[test]
    fn a_name_is_a_token() {
        for byte in 0..=u8::MAX {
            let name = [b'a', byte];
            let is_token = http::HeaderName::from_bytes(&name).is_ok() && byte != b'"';
            assert_eq!(HeaderName::try_from(&name[..]).is_ok(), is_token, "{byte:#x}");
        }
        assert!("".parse::<HeaderName>().is_err());
    }
}
