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
            if text.as_bytes().eq_ignore_ascii_case(bytes.split_at(length).0) {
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
    let (mut length, mut hash, mut classes) = (0, 0u32, 0);
    while length < bytes.len() && CLASSES[bytes[length] as usize] != ENDS_NAME {
        classes |= CLASSES[bytes[length] as usize];
        // Setting this bit puts a letter in lower case.
        hash = hash.wrapping_mul(33).wrapping_add(bytes[length] as u32 | 0x20);
        length += 1;
    }
    (length, hash as u16, classes)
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
    fn a_name_is_a_token() {
        for byte in 0..=u8::MAX {
            let name = [b'a', byte];
            let is_token = http::HeaderName::from_bytes(&name).is_ok() && byte != b'"';
            assert_eq!(HeaderName::try_from(&name[..]).is_ok(), is_token, "{byte:#x}");
        }
        assert!("".parse::<HeaderName>().is_err());
    }
}
