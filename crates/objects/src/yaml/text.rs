//! Bytes to text, and offsets to lines and columns.

use std::ops::Range;

use serde::de::IgnoredAny;

/// Characters are counted ahead once per block, as minified JSON is one very long line.
const BLOCK: usize = 1024;

/// A file's content as UTF-8, with `\n` line ends and no byte order mark.
#[derive(Default)]
pub struct Text {
    content: String,
    damaged: bool,
    line_starts: Vec<usize>,
    characters_before_block: Vec<usize>,
}

/// A line and a column, counted in characters from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Text {
    /// Reads UTF-8 or UTF-16. Bytes that are neither become U+FFFD.
    pub fn decode(bytes: &[u8]) -> Self {
        let (content, damaged) = match bytes {
            // A manifest starts with an ASCII character, whose other half in UTF-16 is zero.
            [0xFF, 0xFE, ..] | [1..=255, 0, ..] => from_utf16(bytes, u16::from_le_bytes),
            [0xFE, 0xFF, ..] | [0, 1..=255, ..] => from_utf16(bytes, u16::from_be_bytes),
            _ => match str::from_utf8(bytes) {
                Ok(text) => (text.to_owned(), false),
                Err(_) => (String::from_utf8_lossy(bytes).into_owned(), true),
            },
        };
        let content = normalise(content);
        let line_ends = content.match_indices('\n').map(|(offset, _)| offset + 1);
        let line_starts = [0].into_iter().chain(line_ends).collect();
        let totals = content.as_bytes().chunks(BLOCK).scan(0, |total, block| {
            *total += count_characters(block);
            Some(*total)
        });
        let characters_before_block = [0].into_iter().chain(totals).collect();
        Self { content, damaged, line_starts, characters_before_block }
    }

    pub fn as_str(&self) -> &str {
        &self.content
    }

    pub fn position(&self, offset: usize) -> Position {
        let offset = self.content.floor_char_boundary(offset);
        let start = self.line_around(offset).start;
        Position {
            line: self.line_starts.partition_point(|start| *start <= offset),
            column: self.characters_before(offset) - self.characters_before(start) + 1,
        }
    }

    /// The line that holds `offset`, without its line end.
    pub fn line_around(&self, offset: usize) -> Range<usize> {
        let next = self.line_starts.partition_point(|start| *start <= offset);
        let start = self.line_starts.get(next.saturating_sub(1)).map_or(0, |start| *start);
        start..self.line_starts.get(next).map_or(self.content.len(), |next| next - 1)
    }

    /// Whether some bytes could not be decoded.
    pub(super) fn is_damaged(&self) -> bool {
        self.damaged
    }

    fn characters_before(&self, offset: usize) -> usize {
        let block = offset / BLOCK;
        self.characters_before_block.get(block).map_or(0, |count| *count)
            + count_characters(&self.content.as_bytes()[block * BLOCK..offset])
    }
}

// The content may hold Secrets.
impl std::fmt::Debug for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Text({} bytes)", self.content.len())
    }
}

fn count_characters(utf8: &[u8]) -> usize {
    utf8.iter().filter(|byte| *byte & 0xC0 != 0x80).count()
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, bool) {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut units: Vec<u16> = pairs.iter().copied().map(unit).collect();
    if !odd_byte.is_empty() {
        // Half a character is as broken as half a surrogate pair.
        units.push(0xD800);
    }
    match String::from_utf16(&units) {
        Ok(text) => (text, false),
        Err(_) => (String::from_utf16_lossy(&units), true),
    }
}

fn normalise(mut text: String) -> String {
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    // Files joined with `cat` bring their marks along.
    if text.contains('\u{FEFF}') {
        text = text.split_inclusive('\n').map(|line| line.trim_start_matches('\u{FEFF}')).collect();
    }
    if text.trim_start().starts_with('{') && text.contains(is_raw_only_in_json) && is_json(&text) {
        let escape = |c| match is_raw_only_in_json(c) {
            true => format!("\\u{:04x}", u32::from(c)),
            false => c.to_string(),
        };
        text = text.chars().map(escape).collect();
    }
    text
}

/// JSON is read as YAML, which takes these characters only as escapes.
fn is_raw_only_in_json(c: char) -> bool {
    matches!(c, '\u{7F}'..='\u{9F}' | '\u{FFFE}' | '\u{FFFF}')
}

fn is_json(text: &str) -> bool {
    serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok())
}
