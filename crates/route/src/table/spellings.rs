//! The guarded paths of a host, for finding those that a request spells in another way.
//!
//! Many backends ignore case and a final slash. This module only rewrites a request's path into the
//! spelling of a guarded rule; `decide::lookalikes` then routes that spelling like any other path.

use std::sync::Arc;

use super::{
    path_pattern::PathPattern,
    route::{Route, locations::Matcher},
};
use crate::{budget::StepLimit, pattern::Pattern};

#[derive(Debug, Default)]
pub struct GuardedPaths {
    /// The paths that are in lower case and have no final slash. A request in that same form cannot
    /// be another spelling of them, so most requests skip this list.
    plain: Vec<(Box<str>, Reach)>,
    others: Vec<(Box<str>, Reach)>,
    /// Regular expressions of rules. They ignore case already.
    rules: Vec<PathPattern>,
    /// Regular expressions of snippets' locations.
    locations: Vec<Pattern>,
}

/// What may follow the text of a guarded path.
#[derive(Clone, Copy, Debug)]
enum Reach {
    Nothing,
    Segments,
    Anything,
}

impl GuardedPaths {
    pub fn new(routes: &[Arc<Route>], server: Option<&Arc<Route>>) -> Self {
        let mut paths = Self::default();
        let differ = routes.windows(2).any(|pair| pair[0].policy.guards != pair[1].policy.guards);
        for route in routes.iter().filter(|route| differ && route.policy.keeps_some_out()) {
            paths.add_rule(route);
        }
        let levels = routes.iter().chain(server).filter_map(|route| route.locations.as_ref());
        for (matcher, route) in levels.flat_map(|locations| locations.all()) {
            if route.policy.keeps_some_out() {
                paths.add_location(matcher);
            }
        }
        paths
    }

    /// Rewrites the path into the spelling of each guarded rule that it resembles. Usually there is
    /// none.
    pub fn respell(&self, path: &[u8]) -> Vec<Vec<u8>> {
        let plain = if self.plain.is_empty() || is_plain(path) { &[][..] } else { &self.plain };
        let literals = plain.iter().chain(&self.others);
        let mut spellings: Vec<_> =
            literals.filter_map(|(text, reach)| respell(path, text, *reach)).collect();
        if self.rules.is_empty() && self.locations.is_empty() {
            return spellings;
        }
        let other_end = match without_final_slash(path) {
            b"/" => path.into(),
            bare if bare == path => [path, b"/"].concat(),
            bare => bare.into(),
        };
        let has_case = !self.locations.is_empty() && path.iter().any(u8::is_ascii_uppercase);
        let lowered = has_case.then(|| [path.to_ascii_lowercase(), other_end.to_ascii_lowercase()]);
        for spelling in [other_end].into_iter().chain(lowered.into_iter().flatten()) {
            // An expression that also matches the path itself has already lost to the path's route.
            let is_new = |matches: &dyn Fn(&[u8]) -> Result<bool, StepLimit>| {
                matches(&spelling) != Ok(false) && matches(path) == Ok(false)
            };
            if self.rules.iter().any(|rule| is_new(&|text| rule.is_match(text)))
                || self.locations.iter().any(|location| is_new(&|text| location.is_match(text)))
            {
                spellings.push(spelling);
            }
        }
        spellings
    }

    fn add_rule(&mut self, route: &Route) {
        match &route.pattern {
            None if route.is_exact => self.add(&route.path, Reach::Nothing),
            None => self.add(route.path.trim_end_matches('/'), Reach::Segments),
            Some(pattern) => self.rules.push(pattern.clone()),
        }
    }

    fn add_location(&mut self, matcher: &Matcher) {
        match matcher {
            Matcher::Exact(text) => self.add(text, Reach::Nothing),
            Matcher::Prefix(text) | Matcher::Decisive(text) => {
                self.add(text, Reach::Anything);
                if text.ends_with('/') {
                    self.add(text, Reach::Nothing);
                }
            }
            Matcher::Regex(pattern, _) => self.locations.push(pattern.clone()),
        }
    }

    fn add(&mut self, text: &str, reach: Reach) {
        // The root has only one spelling.
        if text.len() > 1 {
            let list = if is_plain(text.as_bytes()) { &mut self.plain } else { &mut self.others };
            list.push((text.into(), reach));
        }
    }
}

fn is_plain(path: &[u8]) -> bool {
    !path.ends_with(b"/") && path.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase())
}

fn without_final_slash(path: &[u8]) -> &[u8] {
    path.strip_suffix(b"/").filter(|bare| !bare.is_empty()).unwrap_or(path)
}

/// `None` if the path does not resemble `text`, or spells it in just that way.
fn respell(path: &[u8], text: &str, reach: Reach) -> Option<Vec<u8>> {
    let rest = match reach {
        Reach::Nothing => {
            let rest = strip_in_any_case(path, text.strip_suffix('/').unwrap_or(text))?;
            matches!(rest, b"" | b"/").then_some(&rest[..0])?
        }
        Reach::Segments => {
            strip_in_any_case(path, text).filter(|rest| matches!(rest, [] | [b'/', ..]))?
        }
        Reach::Anything => strip_in_any_case(path, text)?,
    };
    (path.strip_prefix(text.as_bytes()) != Some(rest)).then(|| [text.as_bytes(), rest].concat())
}

/// Compares letters by way of their upper case, as Java does, so that a dotless `ı` counts as an
/// `i`.
fn strip_in_any_case<'p>(mut path: &'p [u8], start: &str) -> Option<&'p [u8]> {
    let fold = |letter: char| letter.to_uppercase().flat_map(char::to_lowercase).next();
    for expected in start.chars() {
        let found = path[..path.len().min(4)].utf8_chunks().next()?.valid().chars().next()?;
        if found != expected && fold(found) != fold(expected) {
            return None;
        }
        path = &path[found.len_utf8()..];
    }
    Some(path)
}
