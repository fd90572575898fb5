//! A file's content as text, with an index that turns a byte offset into a line and a column.

use std::ops::Range;

use serde::de::IgnoredAny;

/// We store a count of characters for each block of this many bytes. That keeps finding a column
/// quick in minified JSON, which is one very long line.
const BLOCK: usize = 1024;

/// A file's content as UTF-8, with `\n` line ends and no byte order mark.
#[derive(Default)]
pub struct Text {
    content: String,
    /// The name of the encoding that the file was read in, if some of its bytes are invalid there.
    pub(super) violated_encoding: Option<&'static str>,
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
    /// Reads UTF-8, or UTF-16 if the bytes start with its byte order mark. Invalid bytes become
    /// U+FFFD, so that the parser can still show where in the file they are.
    pub(super) fn decode(bytes: &[u8]) -> Self {
        let (content, encoding, has_errors) = encoding_rs::UTF_8.decode(bytes);
        let violated_encoding = has_errors.then_some(encoding.name());
        let content = normalise(content.into_owned());
        let line_ends = content.match_indices('\n').map(|(offset, _)| offset + 1);
        let line_starts = [0].into_iter().chain(line_ends).collect();
        let totals = content.as_bytes().chunks(BLOCK).scan(0, |total, block| {
            *total += count_characters(block);
            Some(*total)
        });
        let characters_before_block = [0].into_iter().chain(totals).collect();
        Self { content, violated_encoding, line_starts, characters_before_block }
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

    fn characters_before(&self, offset: usize) -> usize {
        let block = offset / BLOCK;
        self.characters_before_block.get(block).map_or(0, |count| *count)
            + count_characters(&self.content.as_bytes()[block * BLOCK..offset])
    }
}

// This prints only the length, because the content may hold Secrets.
impl std::fmt::Debug for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Text({} bytes)", self.content.len())
    }
}

fn count_characters(utf8: &[u8]) -> usize {
    utf8.iter().filter(|byte| *byte & 0xC0 != 0x80).count()
}

fn normalise(mut text: String) -> String {
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    // When files are joined with `cat`, each one's byte order mark ends up at the start of a line.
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

/// Whether JSON allows this character unescaped while YAML doesn't. JSON goes through the YAML
/// parser, so such characters are escaped first.
fn is_raw_only_in_json(c: char) -> bool {
    matches!(c, '\u{7F}'..='\u{9F}' | '\u{FFFE}' | '\u{FFFF}')
}

fn is_json(text: &str) -> bool {
    serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok())
}
