//! Users' regular expressions, which are written for PCRE and match bytes.
//!
//! `fancy-regex` parses them, but the search is our own. No crate's search can be stopped after a
//! given amount of work, and an expression that one tenant wrote must not hold up a shared worker.

mod compile;
mod dialect;
mod program;
pub(crate) mod room;
mod search;
mod shape;

use std::{fmt, ops::Range, sync::Arc};

use self::program::Program;
pub use self::room::Room;
use crate::budget::StepLimit;

#[cfg(test)]
mod tests;

const SOURCE_LIMIT: usize = 16 << 10;
const SIZE_LIMIT: usize = 1 << 20;
/// A small expression compiles to at most this, and `SIZE_PER_BYTE` times its length.
const SMALL_SIZE: usize = 16 << 10;
const SIZE_PER_BYTE: usize = 128;

/// Clones share the compiled form.
#[derive(Clone, Debug)]
pub struct Pattern(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    source: Box<str>,
    program: Program,
    /// Sorted by the group's number.
    names: Vec<(usize, String)>,
}

/// Where groups 0 to 9 matched.
pub(crate) type Captures = [Range<usize>; 10];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Case {
    Sensitive,
    Insensitive,
}

impl Pattern {
    pub fn new(source: &str, case: Case) -> Result<Self, String> {
        Self::within(source, case, SIZE_LIMIT)
    }

    /// Compiles with a tighter size limit. This is for expressions that are compiled during a
    /// merge, where no [`Room`] limits their total size.
    pub fn small(source: &str, case: Case) -> Result<Self, String> {
        Self::within(source, case, SIZE_LIMIT.min(SMALL_SIZE + SIZE_PER_BYTE * source.len()))
    }

    pub fn is_match(&self, text: &[u8]) -> Result<bool, StepLimit> {
        Ok(search::search(&self.0.program, text, false)?.is_some())
    }

    pub fn captures(&self, text: &[u8]) -> Result<Option<Captures>, StepLimit> {
        let slots = search::search(&self.0.program, text, true)?;
        Ok(slots.map(|slots| {
            let of_groups = &slots[..3 * self.0.program.groups];
            std::array::from_fn(|group| search::group_in(of_groups, group).unwrap_or(0..0))
        }))
    }

    /// Each `(?<name>...)`, with its number.
    pub fn named_groups(&self) -> Vec<(usize, &str)> {
        self.0.names.iter().map(|(group, name)| (*group, name.as_str())).collect()
    }

    pub fn is_linear(&self) -> bool {
        self.0.program.is_linear
    }

    pub fn groups(&self) -> usize {
        self.0.program.groups - 1
    }

    fn within(source: &str, case: Case, size_limit: usize) -> Result<Self, String> {
        if source.len() > SOURCE_LIMIT {
            return Err(format!("it is longer than {SOURCE_LIMIT} bytes"));
        }
        Room::take(size_of::<Compiled>() + source.len())?;
        let flags = if case == Case::Insensitive { "(?i)" } else { "" };
        let spelt = format!("{flags}{}", dialect::respell(source));
        // Without any of the parser's own flags, an expression is about bytes and not Unicode.
        let tree =
            fancy_regex::Expr::parse_tree_with_flags(&spelt, 0).map_err(|error| match error {
                fancy_regex::Error::ParseError(_, cause) => cause.to_string().to_lowercase(),
                other => other.to_string().to_lowercase(),
            })?;
        if tree.contains_subroutines {
            let refusal =
                r"a call of a group, such as `\g<1>`, is not supported; a backreference is `\1`";
            return Err(refusal.into());
        }
        let (program, size) = compile::compile(&tree.expr, size_limit);
        // An expression that is refused counts too, since compiling it has taken the time.
        let room = Room::take(size);
        let program = program?;
        room?;
        let mut names = Vec::new();
        for (name, groups) in tree.named_groups {
            let [group] = groups[..] else { return Err(format!("two groups are named {name:?}")) };
            names.push((group, name));
        }
        names.sort_unstable();
        Ok(Self(Arc::new(Compiled { source: source.into(), program, names })))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.source)
    }
}
