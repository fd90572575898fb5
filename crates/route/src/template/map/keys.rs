//! Finds a text among the keys of a `map`, or a host among the names of `server` blocks.
//!
//! Both follow the same order in nginx: an exact key, the longest `*.a.com`, the longest `a.*`, and
//! then the first expression that matches. All but the expressions ignore case.

use foldhash::HashMap;

use crate::{
    budget::{self, StepLimit},
    pattern::{Captures, Pattern},
};

type Table = HashMap<Box<[u8]>, usize>;

/// Each key leads to a number, which the owner uses as an index.
#[derive(Debug, Default)]
pub struct TextKeys {
    /// Keys may have wildcards, and a text's final dot is ignored.
    pub are_hostnames: bool,
    exact: Table,
    /// Wildcards without their `*`, so that `.a.com` stands for `*.a.com`, and `a.` for `a.*`.
    endings: Table,
    beginnings: Table,
    /// Longer parts of a client's text need not be looked up.
    longest: usize,
    expressions: Vec<(Pattern, usize)>,
}

/// The key that a text has matched.
pub(crate) struct Hit<'k> {
    pub index: usize,
    pub expression: Option<(&'k Pattern, Captures)>,
}

impl TextKeys {
    pub fn of_hostnames() -> Self {
        Self { are_hostnames: true, ..Self::default() }
    }

    /// Returns `false` if the key is there already, and the earlier one stays.
    pub fn insert(&mut self, key: &str, index: usize) -> Result<bool, String> {
        let key = key.to_ascii_lowercase();
        self.longest = self.longest.max(key.len());
        let add = |table: &mut Table, key: &str| {
            *table.entry(key.as_bytes().into()).or_insert(index) == index
        };
        if !self.are_hostnames {
            return Ok(add(&mut self.exact, &key));
        }
        let (stars, is_long) = (key.matches('*').count(), key.len() > 2);
        match stars {
            0 if key.len() > 1 && key.starts_with('.') => {
                Ok(add(&mut self.exact, &key[1..]) & add(&mut self.endings, &key))
            }
            0 => Ok(add(&mut self.exact, &key)),
            1 if is_long && key.starts_with("*.") => Ok(add(&mut self.endings, &key[1..])),
            1 if is_long && key.ends_with(".*") => {
                Ok(add(&mut self.beginnings, &key[..key.len() - 1]))
            }
            _ => Err(format!("in {key:?}, a `*` may stand only for the first or the last labels")),
        }
    }

    pub fn push_expression(&mut self, pattern: Pattern, index: usize) {
        self.expressions.push((pattern, index));
    }

    /// `text` must be in lower case.
    pub(crate) fn exact(&self, text: &[u8]) -> Option<usize> {
        self.exact.get(text).copied()
    }

    pub(crate) fn find(&self, text: &[u8]) -> Result<Option<Hit<'_>>, StepLimit> {
        let text = text.strip_suffix(b".").filter(|_| self.are_hostnames).unwrap_or(text);
        budget::spend(text.len() / 4)?;
        let lowered = text.to_ascii_lowercase();
        if let Some(index) = self.exact(&lowered).or_else(|| self.wildcard(&lowered)) {
            return Ok(Some(Hit { index, expression: None }));
        }
        // nginx tries no expression on an empty text, not even `^$`.
        for (pattern, index) in self.expressions.iter().filter(|_| !text.is_empty()) {
            if let Some(groups) = pattern.captures(text)? {
                return Ok(Some(Hit { index: *index, expression: Some((pattern, groups)) }));
            }
        }
        Ok(None)
    }

    fn wildcard(&self, name: &[u8]) -> Option<usize> {
        let is_dot = |at: &usize| name[*at] == b'.';
        let mut late_dots = (name.len().saturating_sub(self.longest)..name.len()).filter(is_dot);
        let mut early_dots = (0..name.len().min(self.longest)).rev().filter(is_dot);
        (late_dots.find_map(|at| self.endings.get(&name[at..])))
            .or_else(|| early_dots.find_map(|at| self.beginnings.get(&name[..=at])))
            .copied()
    }
}
