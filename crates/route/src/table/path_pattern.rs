//! A rule's path as a regular expression, with a shortcut that spares most requests the search.

use crate::{
    budget::StepLimit,
    pattern::{Captures, Case, Pattern, room::Room},
};

/// A path as a case-insensitive regular expression, anchored at the start.
#[derive(Clone, Debug)]
pub struct PathPattern {
    /// What every match starts with. Comparing it first spares most requests the regex.
    literal: Box<[u8]>,
    /// `None` when the literal is all there is.
    regex: Option<Pattern>,
}

impl PathPattern {
    pub fn new(path: &str) -> Result<Self, String> {
        Room::take(path.len())?;
        Self::compiled_by(path, Pattern::new)
    }

    fn compiled_by(
        path: &str,
        compile: fn(&str, Case) -> Result<Pattern, String>,
    ) -> Result<Self, String> {
        let literal = literal_start(path);
        let regex = (literal.len() < path.len())
            .then(|| compile(&format!("^{path}"), Case::Insensitive))
            .transpose()?;
        Ok(Self { literal: literal.into(), regex })
    }

    /// Matches all that the broken expression `path` could have.
    pub fn start_of(path: &str) -> Self {
        Self { literal: literal_start(path).into(), regex: None }
    }

    /// For a plain path on a host where another route uses expressions. If it is no valid
    /// expression, it is matched as text.
    pub(crate) fn lenient(path: &str) -> Self {
        Self::compiled_by(path, Pattern::small)
            .unwrap_or_else(|_| Self { literal: path.as_bytes().into(), regex: None })
    }

    pub fn groups(&self) -> usize {
        self.regex.as_ref().map_or(0, Pattern::groups)
    }

    pub fn named_groups(&self) -> Vec<(usize, &str)> {
        self.regex.as_ref().map(Pattern::named_groups).unwrap_or_default()
    }

    /// `None` when the path does not match.
    pub fn captures(&self, path: &[u8]) -> Result<Option<Captures>, StepLimit> {
        match &self.regex {
            Some(regex) => regex.captures(path),
            None => Ok(self.is_match(path)?.then(Captures::default)),
        }
    }

    pub fn is_match(&self, path: &[u8]) -> Result<bool, StepLimit> {
        let start = path.get(..self.literal.len());
        if !start.is_some_and(|start| start.eq_ignore_ascii_case(&self.literal)) {
            return Ok(false);
        }
        self.regex.as_ref().map_or(Ok(true), |regex| regex.is_match(path))
    }
}

pub fn literal_start(pattern: &str) -> &[u8] {
    let Some(end) = pattern.find(|c| r"\.+*?()|[]{}^$".contains(c)) else {
        return pattern.as_bytes();
    };
    let (literal, rest) = pattern.split_at(end);
    if has_outer_alternative(rest) {
        return b"";
    }
    let mut characters = literal.chars();
    if rest.starts_with(['*', '?', '{']) {
        characters.next_back();
    }
    characters.as_str().as_bytes()
}

/// Whether the pattern may have a `|` outside all groups. In doubt the answer is yes, which only
/// costs speed.
fn has_outer_alternative(pattern: &str) -> bool {
    let mut depth = 0;
    let mut is_unsure = false;
    pattern.chars().any(|c| {
        match c {
            '(' => depth += 1,
            ')' => depth -= 1,
            '[' | '\\' => is_unsure = true,
            _ => {}
        }
        c == '|' && (depth <= 0 || is_unsure)
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_literal_shortcut_never_changes_a_match(
            source in r"/(a|B|/|\*|\?|\+|\||\(a\|b\)|\[\(\]|\\\(|\{0,1\}|\.){0,6}",
            paths in prop::collection::vec("/[abAB/(]{0,4}", 20),
        ) {
            if let Ok(whole) = Pattern::new(&format!("^{source}"), Case::Insensitive) {
                let pattern = PathPattern::new(&source).unwrap();
                for path in paths.iter().map(String::as_bytes) {
                    prop_assert_eq!(pattern.is_match(path), whole.is_match(path));
                }
            }
        }
    }
}
