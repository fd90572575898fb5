//! A snippet's `location` blocks, and their place in nginx's search for one.

use std::{fmt, sync::Arc};

use super::Route;
use crate::{
    budget::StepLimit,
    pattern::{Case, Pattern},
};

/// The path of a `location`, with its modifier.
#[derive(Clone, Debug)]
pub enum Matcher {
    Exact(Box<str>),
    Prefix(Box<str>),
    /// `^~`: if it is the longest prefix, no regular expression is tried.
    Decisive(Box<str>),
    Regex(Pattern, Case),
}

/// The locations of one level, in the order in which they were written.
#[derive(Clone, Debug, Default)]
pub struct Locations(pub Arc<[(Matcher, Arc<Route>)]>);

/// A route that a search has found.
#[derive(Clone, Copy)]
pub(crate) struct Found<'t> {
    pub route: &'t Arc<Route>,
    /// The snippet's expression that found it.
    pub pattern: Option<&'t Pattern>,
    /// The search is over, so no expression of an outer level is tried.
    is_final: bool,
}

/// How the best of the host's ordinary paths matched. It competes with the snippet's locations.
pub enum Rival {
    Exact,
    Prefix(usize),
    /// On a regex host, where the snippet's expressions come first and its prefixes last.
    Regex,
}

impl Matcher {
    /// A path that matches, or is at least like one that does.
    pub fn sample_path(&self) -> String {
        match self {
            Self::Exact(path) | Self::Prefix(path) | Self::Decisive(path) => path.to_string(),
            Self::Regex(pattern, _) => {
                let first = pattern.to_string().replace("?:", "");
                let first = first.split('|').next().unwrap_or_default();
                let text = first.replace(|c| r"\^$()[]*+?".contains(c), "");
                format!("/{}", text.trim_start_matches('/'))
            }
        }
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(path) => write!(f, "= {path}"),
            Self::Prefix(path) => f.write_str(path),
            Self::Decisive(path) => write!(f, "^~ {path}"),
            Self::Regex(pattern, Case::Sensitive) => write!(f, "~ {pattern}"),
            Self::Regex(pattern, Case::Insensitive) => write!(f, "~* {pattern}"),
        }
    }
}

impl Locations {
    pub fn routes(&self) -> Vec<&Arc<Route>> {
        self.all().into_iter().map(|(_, route)| route).collect()
    }

    /// Those of this level, and of all levels inside it.
    pub fn all(&self) -> Vec<&(Matcher, Arc<Route>)> {
        let inner = self.0.iter().filter_map(|(_, route)| route.locations.as_ref());
        self.0.iter().chain(inner.flat_map(Self::all)).collect()
    }

    /// For each location, a path that leads to it or is at least like one that does.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(matcher, _)| matcher.sample_path())
    }

    /// An exact match wins, then the first expression, then the longest prefix.
    pub(crate) fn find<'t>(
        &'t self,
        path: &[u8],
        rival: Option<(&'t Arc<Route>, Rival)>,
    ) -> Result<Option<Found<'t>>, StepLimit> {
        let mut longest: Option<(usize, _, bool)> = None;
        for (matcher, route) in &*self.0 {
            match matcher {
                Matcher::Exact(text) if text.as_bytes() == path => {
                    return Found::at(route, path, true).map(Some);
                }
                Matcher::Prefix(text) | Matcher::Decisive(text)
                    if path.starts_with(text.as_bytes())
                        && longest.is_none_or(|(length, ..)| text.len() > length) =>
                {
                    longest = Some((text.len(), route, matches!(matcher, Matcher::Decisive(_))));
                }
                _ => {}
            }
        }
        let mut regex_rival = None;
        match rival {
            Some((route, Rival::Exact)) => return Found::at(route, path, true).map(Some),
            Some((route, Rival::Prefix(length)))
                if longest.is_none_or(|(own, ..)| length > own) =>
            {
                longest = Some((length, route, false));
            }
            Some((route, Rival::Regex)) => regex_rival = Some(route),
            _ => {}
        }
        let by_prefix = longest.map(|(_, route, _)| Found::at(route, path, false)).transpose()?;
        if by_prefix.is_some_and(|found| found.is_final)
            || longest.is_some_and(|(.., is_decisive)| is_decisive)
        {
            return Ok(by_prefix);
        }
        for (matcher, route) in &*self.0 {
            if let Matcher::Regex(pattern, _) = matcher
                && pattern.is_match(path)?
            {
                let found = Found::at(route, path, true)?;
                return Ok(Some(Found { pattern: found.pattern.or(Some(pattern)), ..found }));
            }
        }
        Ok(regex_rival.map(|route| Found::at(route, path, true)).transpose()?.or(by_prefix))
    }
}

impl<'t> Found<'t> {
    /// The route, or a location inside it.
    pub fn at(route: &'t Arc<Route>, path: &[u8], is_final: bool) -> Result<Self, StepLimit> {
        let inner = route.locations.as_ref().map(|inner| inner.find(path, None)).transpose()?;
        let found = inner.flatten().unwrap_or(Self { route, pattern: None, is_final });
        Ok(Self { is_final: found.is_final || is_final, ..found })
    }
}
