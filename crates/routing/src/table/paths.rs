//! Finds the route for a path, on one host.

use std::{cmp::Reverse, sync::Arc};

use foldhash::HashMap;

use super::Route;
use crate::pattern::{Captures, Case, Pattern, Room, StepLimit};

#[derive(Debug, Default)]
pub(crate) struct Paths {
    routes: Box<[Arc<Route>]>,
    /// Indexes into `routes`, as below.
    exact: HashMap<Box<[u8]>, usize>,
    /// Keyed with a final slash. Empty on a regex host.
    prefixes: HashMap<Box<[u8]>, usize>,
    longest_prefix: usize,
    /// Set when `/` takes every path, as on most hosts. It spares their requests the maps.
    sole: Option<Arc<Route>>,
    /// In the order in which they are tried.
    patterns: Box<[(PathPattern, usize)]>,
}

/// A path as a case-insensitive regular expression, anchored at the start.
#[derive(Clone, Debug)]
pub(crate) struct PathPattern {
    /// What every match starts with. Comparing it first spares most requests the regex.
    literal: Box<[u8]>,
    /// `None` when the literal is all there is.
    regex: Option<Pattern>,
}

impl Paths {
    /// No two routes have the same path and type.
    pub fn new(routes: Vec<Arc<Route>>) -> Self {
        let mut paths = Self {
            routes: routes.into(),
            exact: HashMap::default(),
            prefixes: HashMap::default(),
            longest_prefix: 0,
            sole: None,
            patterns: Box::default(),
        };
        match paths.routes.iter().any(|route| route.pattern.is_some()) {
            true => paths.index_as_patterns(),
            false => paths.index_as_prefixes(),
        }
        paths
    }

    pub fn routes(&self) -> &[Arc<Route>] {
        &self.routes
    }

    pub fn is_regex(&self) -> bool {
        !self.patterns.is_empty()
    }

    pub fn find(&self, path: &[u8]) -> Result<Option<&Arc<Route>>, StepLimit> {
        if let Some(route) = &self.sole {
            return Ok(path.starts_with(b"/").then_some(route));
        }
        let mut found = self.exact.get(path).or_else(|| self.prefix_matches(path).next());
        for (pattern, index) in &self.patterns {
            if found.is_some() {
                break;
            }
            found = pattern.is_match(path)?.then_some(index);
        }
        Ok(found.map(|&index| &self.routes[index]))
    }

    /// Whether the route would serve the path if the host had no better one.
    pub fn could_serve(&self, route: usize, path: &[u8]) -> bool {
        let patterns =
            self.patterns.iter().filter(|(pattern, _)| pattern.is_match(path) == Ok(true));
        let mut matches = (self.exact.get(path).into_iter())
            .chain(self.prefix_matches(path))
            .chain(self.prefixes.get(&*[path, b"/"].concat()))
            .chain(patterns.map(|(_, index)| index));
        matches.any(|&index| index == route)
    }

    /// Longest first.
    fn prefix_matches(&self, path: &[u8]) -> impl Iterator<Item = &usize> {
        let head = &path[..path.len().min(self.longest_prefix)];
        let slashes = (0..head.len()).rev().filter(|&at| head[at] == b'/');
        slashes.filter_map(|slash| self.prefixes.get(&head[..=slash]))
    }

    fn index_as_prefixes(&mut self) {
        // Later entries replace earlier ones: Exact beats Prefix `/a`, which beats `/a/` for `/a`.
        let mut order: Vec<_> = self.routes.iter().enumerate().collect();
        order.sort_by_key(|(_, route)| (route.is_exact, !route.path.ends_with('/')));
        for (index, route) in order {
            let path = route.path.as_bytes();
            let bare = path.strip_suffix(b"/").filter(|_| !route.is_exact).unwrap_or(path);
            if !bare.is_empty() {
                self.exact.insert(bare.into(), index);
            }
            if !route.is_exact {
                self.prefixes.entry([bare, b"/"].concat().into()).or_insert(index);
                self.longest_prefix = self.longest_prefix.max(bare.len() + 1);
            }
        }
        // Every path but Prefix `/` has an exact entry.
        let root = self.prefixes.get(&b"/"[..]).filter(|_| self.exact.is_empty());
        self.sole = root.map(|&index| self.routes[index].clone());
    }

    fn index_as_patterns(&mut self) {
        let routes = self.routes.iter().enumerate();
        let exact_paths: Vec<_> =
            self.routes.iter().filter(|route| route.is_exact).map(|route| &*route.path).collect();
        let mut patterns = Vec::new();
        for (index, route) in routes {
            let path = &*route.path;
            let mut add = |text: &str, pattern| patterns.push((text.to_owned(), pattern, index));
            if let Some(pattern) = &route.pattern {
                add(path, pattern.clone());
            } else if route.is_exact {
                self.exact.insert(path.as_bytes().into(), index);
                // A guard never covers less than it does in ingress-nginx.
                if route.policy.is_guarded() {
                    add(path, PathPattern::lenient(path));
                }
            } else if let Some(bare) = path.strip_suffix('/') {
                add(path, PathPattern::lenient(path));
                if !bare.is_empty() {
                    add(bare, PathPattern::lenient(&format!("{bare}$")));
                }
            } else {
                // ingress-nginx splits a Prefix in two, and the halves sort by their own lengths.
                let folder = format!("{path}/");
                add(&folder, PathPattern::lenient(&folder));
                if !exact_paths.contains(&path) {
                    add(path, PathPattern::lenient(path));
                }
            }
        }
        patterns.sort_by_cached_key(|(text, _, index)| {
            let route = &self.routes[*index];
            (Reverse((text.len(), text.clone())), route.is_implicit, *route.path != **text)
        });
        self.patterns = patterns.into_iter().map(|(_, pattern, index)| (pattern, index)).collect();
    }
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

    /// For a path that only a neighbour made an expression: if it is none, it stays text.
    fn lenient(path: &str) -> Self {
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

    pub(super) fn is_match(&self, path: &[u8]) -> Result<bool, StepLimit> {
        let start = path.get(..self.literal.len());
        if !start.is_some_and(|start| start.eq_ignore_ascii_case(&self.literal)) {
            return Ok(false);
        }
        self.regex.as_ref().map_or(Ok(true), |regex| regex.is_match(path))
    }
}

pub(crate) fn literal_start(pattern: &str) -> &[u8] {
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

/// Errs towards "yes", which only costs speed.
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
