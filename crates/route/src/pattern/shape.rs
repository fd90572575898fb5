//! Facts about a part of an expression that are known without running it, such as the bytes that it
//! can start with. The compiler uses them for shortcuts.

use fancy_regex::{Assertion, Expr};
use foldhash::HashMap;
use regex_syntax::hir::{Class, HirKind};

use super::program::{ByteSet, Lengths};

/// Reads classes such as `[a-z]`, each of them once.
#[derive(Default)]
pub(super) struct Classes<'e>(HashMap<(&'e str, bool), ByteSet>);

impl<'e> Classes<'e> {
    /// The bytes that `part` matches, if it always takes exactly one.
    pub fn single(&mut self, part: &'e Expr) -> Result<Option<ByteSet>, String> {
        Ok(Some(match part {
            Expr::Any { newline: true, .. } => ByteSet::ALL,
            Expr::Any { .. } => ByteSet::ALL.without(b'\n'),
            Expr::Delegate { inner, casei } => match self.0.get(&(inner.as_str(), *casei)) {
                Some(known) => *known,
                None => *self.0.entry((inner, *casei)).or_insert(read_class(inner, *casei)?),
            },
            _ => match literal(part) {
                Some((&[byte], ignores_case)) => cases(byte, ignores_case).into_iter().collect(),
                _ => return Ok(None),
            },
        }))
    }

    /// The bytes that `part` can start with, and whether it can match nothing. In doubt, the answer
    /// includes more.
    pub fn first(&mut self, part: &'e Expr) -> Result<(ByteSet, bool), String> {
        if let Some(set) = self.single(part)? {
            return Ok((set, false));
        }
        if let Some((&[byte, ..], ignores_case)) = literal(part) {
            return Ok((cases(byte, ignores_case).into_iter().collect(), false));
        }
        let mut all = ByteSet::default();
        Ok(match part {
            Expr::Empty | Expr::Assertion(_) | Expr::LookAround(..) => (all, true),
            Expr::Group(child) => self.first(child)?,
            Expr::Repeat { child, lo, .. } => {
                let (set, can_be_empty) = self.first(child)?;
                (set, can_be_empty || *lo == 0)
            }
            Expr::Concat(children) => {
                for child in children {
                    let (set, can_be_empty) = self.first(child)?;
                    all = all.union(set);
                    if !can_be_empty {
                        return Ok((all, false));
                    }
                }
                (all, true)
            }
            Expr::Alt(children) => {
                let mut any_can_be_empty = false;
                for child in children {
                    let (set, can_be_empty) = self.first(child)?;
                    (all, any_can_be_empty) = (all.union(set), any_can_be_empty || can_be_empty);
                }
                (all, any_can_be_empty)
            }
            _ => (ByteSet::ALL, true),
        })
    }
}

/// The bytes of a plain text, and whether their case is ignored.
pub(super) fn literal(part: &Expr) -> Option<(&[u8], bool)> {
    match part {
        Expr::Literal { val, casei } => Some((val.as_bytes(), *casei)),
        Expr::LiteralBytes { bytes } => Some((bytes, false)),
        _ => None,
    }
}

pub(super) fn cases(byte: u8, ignores_case: bool) -> [u8; 2] {
    if ignores_case { [byte.to_ascii_lowercase(), byte.to_ascii_uppercase()] } else { [byte; 2] }
}

pub(super) fn count_groups(part: &Expr) -> usize {
    usize::from(matches!(part, Expr::Group(_)))
        + part.children_iter().map(count_groups).sum::<usize>()
}

/// Whether `part` can match only at the start of the text. In doubt, the answer is no.
pub(super) fn is_anchored(part: &Expr) -> bool {
    match part {
        Expr::Assertion(Assertion::StartText) => true,
        Expr::Group(child) => is_anchored(child),
        Expr::Concat(children) => children.iter().any(is_anchored),
        Expr::Alt(children) => children.iter().all(is_anchored),
        _ => false,
    }
}

/// The least and the most bytes that `part` can match. In doubt, the range is wider.
pub(super) fn lengths(part: &Expr) -> Lengths {
    if let Some((bytes, _)) = literal(part) {
        return (bytes.len(), bytes.len());
    }
    let children = part.children_iter().map(lengths);
    match part {
        Expr::Empty | Expr::Assertion(_) | Expr::LookAround(..) => (0, 0),
        Expr::Any { .. } | Expr::Delegate { .. } => (1, 1),
        Expr::Concat(_) | Expr::Group(_) | Expr::AtomicGroup(_) => children
            .fold((0, 0), |sum, each| (sum.0.saturating_add(each.0), sum.1.saturating_add(each.1))),
        Expr::Alt(_) => {
            children.fold((usize::MAX, 0), |all, each| (all.0.min(each.0), all.1.max(each.1)))
        }
        Expr::Repeat { child, lo, hi, .. } => {
            let (least, most) = lengths(child);
            (least.saturating_mul(*lo), most.saturating_mul(*hi))
        }
        _ => (0, usize::MAX),
    }
}

fn read_class(text: &str, ignores_case: bool) -> Result<ByteSet, String> {
    let mut builder = regex_syntax::ParserBuilder::new();
    let parsed =
        builder.unicode(false).utf8(false).case_insensitive(ignores_case).build().parse(text);
    // The last line names the cause; those above it draw the class.
    let parsed = parsed.map_err(|error| {
        error.to_string().lines().last().unwrap_or_default().replace("error: ", "")
    })?;
    let class = match parsed.into_kind() {
        HirKind::Literal(only) if only.0.len() == 1 => return Ok(only.0.iter().copied().collect()),
        HirKind::Class(Class::Bytes(class)) => Some(class),
        HirKind::Class(Class::Unicode(class)) => class.to_byte_class(),
        _ => None,
    };
    let class = class.ok_or("a class can only hold single bytes")?;
    Ok(class.iter().flat_map(|range| range.start()..=range.end()).collect())
}
