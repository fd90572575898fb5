//! Finds where a field is written in a file. It can also find one character inside a field's value,
//! such as a typo in a snippet annotation.

use std::ops::Range;

use super::tree::{Node, Quotes, Shape};
use crate::{FieldPath, Segment};

impl Node<'_> {
    /// The byte range to point at for `field`. If the file lacks that field, it is the range of the
    /// nearest enclosing field.
    ///
    /// `within` narrows it to a line and column inside the field's value.
    pub fn locate(self, field: &FieldPath, within: Option<(u32, u32)>) -> Range<usize> {
        let mut node = self;
        let mut span = self.span();
        for segment in field.segments() {
            let next = match segment {
                Segment::Field(name) => node.entry(name),
                Segment::Index(index) => node.item(*index).map(|item| (item, item)),
            };
            let Some((key, value)) = next else { return span };
            node = value;
            span = key.span().start..value.span().end.max(key.span().end);
        }
        within.and_then(|(line, column)| node.inside(line, column)).unwrap_or(span)
    }

    /// Finds a character of a scalar's value in the file. YAML's indentation and folding change
    /// only white space. So the n-th visible character of the value is the n-th visible character
    /// or escape in the file, however the scalar is quoted.
    fn inside(self, line: u32, column: u32) -> Option<Range<usize>> {
        let Shape::Scalar { quotes, .. } = self.slot().shape else { return None };
        let visible = |c: &char| !c.is_ascii_whitespace();
        let mut lines = self.text()?.split('\n');
        let earlier = lines.by_ref().take(line.saturating_sub(1) as usize).flat_map(str::chars);
        let mut before = earlier.filter(visible).count();
        let mut characters = lines.next().unwrap_or_default().chars();
        let leading = characters.by_ref().take(column.saturating_sub(1) as usize);
        before += leading.filter(visible).count();

        let mut marks = visible_marks(self.source(), quotes);
        let found = match characters.next() {
            Some(c) if visible(&c) => marks.nth(before)?,
            _ => marks.nth(before.checked_sub(1)?).map(|last| last.end..last.end)?,
        };
        let start = self.span().start;
        Some(start + found.start..start + found.end)
    }
}

/// The source range of each character that is not white space.
fn visible_marks(source: &str, quotes: Quotes) -> impl Iterator<Item = Range<usize>> {
    let mut offset = usize::from(quotes != Quotes::None);
    std::iter::from_fn(move || {
        loop {
            let rest = source.get(offset..)?;
            let (length, visible) = match (rest.chars().next()?, quotes) {
                ('\\', Quotes::Double) => escape(rest),
                ('\'', Quotes::Single) => (2, true),
                (c, _) => (c.len_utf8(), !c.is_ascii_whitespace()),
            };
            offset += length;
            if visible {
                return Some(offset - length..offset);
            }
        }
    })
}

/// The length of the escape that `source` starts with, and whether it stands for a visible
/// character.
fn escape(source: &str) -> (usize, bool) {
    let length = match source.as_bytes().get(1) {
        Some(b'x') => 4,
        Some(b'u') => 6,
        Some(b'U') => 10,
        Some(b'n' | b't' | b'r' | b'f' | b' ' | b'\t' | b'\n') => return (2, false),
        _ => return (2, true),
    };
    match source.get(2..length).and_then(|digits| u32::from_str_radix(digits, 16).ok()) {
        Some(0xD800..0xDC00) => (2 * length, true),
        code => (length, !code.and_then(char::from_u32).is_some_and(|c| c.is_ascii_whitespace())),
    }
}
