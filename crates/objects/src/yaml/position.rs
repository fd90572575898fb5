//! From a field, and a place in its text, back to the file.

use std::ops::Range;

use super::tree::{Node, Quotes, Shape};
use crate::{FieldPath, Step};

impl Node<'_> {
    /// The bytes to point at for `field`, or for its nearest ancestor that the file has.
    ///
    /// `within` is a line and a column inside the field's text.
    pub fn locate(self, field: &FieldPath, within: Option<(u32, u32)>) -> Range<usize> {
        let mut node = self;
        let mut span = self.span();
        for step in field.steps() {
            let next = match step {
                Step::Field(name) => node.entry(name),
                Step::Index(index) => node.item(*index).map(|item| (item, item)),
            };
            let Some((key, value)) = next else { return span };
            node = value;
            span = key.span().start..value.span().end.max(key.span().end);
        }
        within.and_then(|(line, column)| node.inside(line, column)).unwrap_or(span)
    }

    /// Indentation and folding add and remove only white space, so a scalar's n-th visible
    /// character is its source's n-th visible character or escape, in every style.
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

/// The length of the escape that `source` starts with, and whether it stands for a visible mark.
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
