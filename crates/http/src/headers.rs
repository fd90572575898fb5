//! A message's headers: the bytes of its head, and where each name and value lies in them.
//!
//! Headers keep their order and their spelling. A change appends to the bytes and edits the
//! offsets, so nothing is ever moved or hashed into a map.

use std::{fmt, ops::Range};

use crate::{
    known::Known,
    name::{HeaderName, Key, is_same_name},
};

#[derive(Clone, Default)]
pub struct Headers {
    pub(crate) text: Vec<u8>,
    pub(crate) fields: Vec<Field>,
    /// One bit of each name's hash. Most searches are for an absent header, and end here.
    filter: u64,
}

/// Where one header lies in the text.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    start: u32,
    name_end: u32,
    value_start: u32,
    end: u32,
    pub key: Key,
}

/// One header. Its name may be no token, as in `x-meta-a/b`, but has no space, colon or control
/// byte. Its value may have any byte but CR, LF and NUL.
#[derive(Clone, Copy)]
pub struct Header<'h> {
    text: &'h [u8],
    field: &'h Field,
}

impl Headers {
    pub(crate) fn with_capacity(bytes: usize, count: usize) -> Self {
        Self { text: Vec::with_capacity(bytes), fields: Vec::with_capacity(count), filter: 0 }
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Header<'_>> + ExactSizeIterator + Clone {
        self.fields.iter().map(|field| Header { text: &self.text, field })
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// At least as many bytes as all the names and values have.
    pub fn size(&self) -> usize {
        self.text.len()
    }

    /// The value of the first header of this name.
    #[inline]
    pub fn get(&self, name: &HeaderName) -> Option<&[u8]> {
        let mut fields = self.candidates(name).iter();
        let field = fields.find(|field| Header { text: &self.text, field }.is(name))?;
        Some(&self.text[field.value()])
    }

    /// Like [`Self::get`], for a value that has only printable ASCII.
    pub fn text(&self, name: &HeaderName) -> Option<&str> {
        ascii_text(self.get(name)?)
    }

    #[inline]
    pub fn get_all<'h>(&'h self, name: &HeaderName) -> impl DoubleEndedIterator<Item = &'h [u8]> {
        let headers = self.candidates(name).iter().map(|field| Header { text: &self.text, field });
        headers.filter(|header| header.is(name)).map(Header::value)
    }

    #[inline]
    pub fn contains(&self, name: &HeaderName) -> bool {
        self.get(name).is_some()
    }

    /// Whether a header of this name has `token` in its comma-separated list, in any case.
    pub fn lists(&self, name: &HeaderName, token: &[u8]) -> bool {
        self.get_all(name).flat_map(tokens).any(|each| each.eq_ignore_ascii_case(token))
    }

    /// Adds a header after the others. A CR, LF or NUL in `value` becomes a space.
    pub fn append(&mut self, name: &HeaderName, value: impl AsRef<[u8]>) {
        let field = self.store(name.as_str().as_bytes(), name.key, value.as_ref());
        self.push(field);
    }

    /// Replaces all headers of this name.
    pub fn insert(&mut self, name: &HeaderName, value: impl AsRef<[u8]>) {
        self.remove(name);
        self.append(name, value);
    }

    #[inline]
    pub fn remove(&mut self, name: &HeaderName) {
        if !self.candidates(name).is_empty() {
            self.retain(|header| !header.is(name));
        }
    }

    #[inline]
    pub fn retain(&mut self, mut keeps: impl FnMut(Header<'_>) -> bool) {
        self.fields.retain(|field| keeps(Header { text: &self.text, field }));
    }

    /// Gives a header a new value wherever `replacement` returns one.
    pub fn replace_values(&mut self, mut replacement: impl FnMut(Header<'_>) -> Option<Vec<u8>>) {
        for index in 0..self.fields.len() {
            let header = Header { text: &self.text, field: &self.fields[index] };
            if let Some(value) = replacement(header) {
                let (name, key) = (header.name().to_vec(), header.field.key);
                self.fields[index] = self.store(&name, key, &value);
            }
        }
    }

    /// Adds a header of another message.
    pub fn copy(&mut self, header: Header<'_>) {
        let field = self.store(header.name(), header.field.key, header.value());
        self.push(field);
    }

    /// The caller must put the field's bytes into `text`.
    #[inline]
    pub(crate) fn push(&mut self, field: Field) {
        self.filter |= filter_bit(field.key);
        self.fields.push(field);
    }

    pub(crate) fn store(&mut self, name: &[u8], key: Key, value: &[u8]) -> Field {
        let start = self.text.len();
        self.text.reserve(name.len() + 2 + value.len());
        self.text.extend_from_slice(name);
        self.text.extend_from_slice(b": ");
        let value_start = self.text.len();
        self.text.extend_from_slice(value);
        for at in memchr::memchr3_iter(b'\r', b'\n', 0, value) {
            self.text[value_start + at] = b' ';
        }
        Field::new(start..start + name.len(), value_start..self.text.len(), key)
    }

    #[inline]
    fn candidates(&self, name: &HeaderName) -> &[Field] {
        if self.filter & filter_bit(name.key) == 0 { &[] } else { &self.fields }
    }
}

#[inline]
fn filter_bit(key: Key) -> u64 {
    1 << (key.hash % 64)
}

impl Field {
    /// The limits on a head keep every offset far below 4 GiB.
    #[inline]
    pub fn new(name: Range<usize>, value: Range<usize>, key: Key) -> Self {
        Self {
            start: name.start as u32,
            name_end: name.end as u32,
            value_start: value.start as u32,
            end: value.end as u32,
            key,
        }
    }

    #[inline]
    pub fn name(&self) -> Range<usize> {
        self.start as usize..self.name_end as usize
    }

    #[inline]
    pub fn value(&self) -> Range<usize> {
        self.value_start as usize..self.end as usize
    }
}

impl<'h> Header<'h> {
    #[inline]
    pub fn name(self) -> &'h [u8] {
        &self.text[self.field.name()]
    }

    #[inline]
    pub fn value(self) -> &'h [u8] {
        &self.text[self.field.value()]
    }

    #[inline]
    pub fn known(self) -> Option<Known> {
        self.field.key.known
    }

    /// Whether the name has only letters, digits and `-`.
    #[inline]
    pub fn has_plain_name(self) -> bool {
        self.field.key.is_plain()
    }

    #[inline]
    pub fn is(self, name: &HeaderName) -> bool {
        self.field.key == name.key
            && match name.as_str().as_bytes() {
                _ if name.known().is_some() => true,
                text if name.key.is_plain() => is_same_name(text, self.name()),
                text => text.eq_ignore_ascii_case(self.name()),
            }
    }

    /// Whether the name starts with `prefix`, in any case.
    #[inline]
    pub fn name_starts_with(self, prefix: &str) -> bool {
        let start = self.name().get(..prefix.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
    }

    /// The length of the header's line in HTTP/1.1.
    #[inline]
    pub fn line_length(self) -> usize {
        self.field.name().len() + self.field.value().len() + ": \r\n".len()
    }

    /// Writes the line `Name: value`, whatever spaces and line ending it came with.
    #[inline]
    pub fn write_line(self, into: &mut Vec<u8>) {
        let (name, value) = (self.field.name(), self.field.value());
        if self.text[name.end..value.start] == *b": " {
            into.extend_from_slice(&self.text[name.start..value.end]);
        } else {
            into.extend_from_slice(self.name());
            into.extend_from_slice(b": ");
            into.extend_from_slice(self.value());
        }
        into.extend_from_slice(b"\r\n");
    }
}

/// The entries of a comma-separated list, without the spaces around them.
pub fn tokens(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

/// A value as text, if it has only printable ASCII and tabs.
pub fn ascii_text(value: &[u8]) -> Option<&str> {
    let is_printable = value.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\t'));
    str::from_utf8(value).ok().filter(|_| is_printable)
}

/// Equal headers have the same names and values, in the same order and spelling.
impl PartialEq for Headers {
    fn eq(&self, other: &Self) -> bool {
        let (own, other) = (self.iter(), other.iter());
        own.map(|it| (it.name(), it.value())).eq(other.map(|it| (it.name(), it.value())))
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line =
            |it: Header| format!("{}: {}", it.name().escape_ascii(), it.value().escape_ascii());
        f.debug_list().entries(self.iter().map(line)).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn edits_agree_with_a_header_map(
            edits in prop::collection::vec((0..3, "(?i-u)(host|te|a|x-[ab]|x_a|a\\^|a~)", "[a-c]{0,2}"), 0..20),
        ) {
            let (mut headers, mut map) = (Headers::default(), http::HeaderMap::<String>::default());
            for (edit, text, value) in edits {
                let (name, key) = (text.parse().unwrap(), text.parse::<http::HeaderName>().unwrap());
                match edit {
                    0 => _ = (headers.append(&name, &value), map.append(&key, value)),
                    1 => _ = (headers.insert(&name, &value), map.insert(&key, value)),
                    _ => _ = (headers.remove(&name), map.remove(&key)),
                }
                prop_assert!(headers.get_all(&name).eq(map.get_all(&key).iter().map(String::as_bytes)));
                prop_assert_eq!(headers.get(&name), map.get(&key).map(String::as_bytes));
                prop_assert_eq!(headers.iter().len(), map.len());
            }
        }

        #[test]
        fn no_value_leaves_its_line(value: Vec<u8>) {
            let (mut headers, mut line) = (Headers::default(), Vec::new());
            headers.append(&"sessionID".parse().unwrap(), &value);
            headers.iter().for_each(|header| header.write_line(&mut line));
            prop_assert!(line.starts_with(b"sessionID: "));
            prop_assert_eq!(memchr::memchr3(b'\r', b'\n', 0, &line), Some(line.len() - 2));
        }
    }
}
