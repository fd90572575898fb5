//! Finds the route for a path among one host's paths, as ingress-nginx does.
//!
//! An exact path wins, and then the longest prefix. If any path of the host is a regular
//! expression, the prefixes become expressions too, and the longest is tried first.

use std::{cmp::Reverse, sync::Arc};

use foldhash::HashMap;

use super::{path_pattern::PathPattern, route::Route};
use crate::budget::StepLimit;

#[derive(Debug, Default)]
pub struct Paths {
    routes: Box<[Arc<Route>]>,
    /// The values here and below are indexes into `routes`.
    exact: HashMap<Box<[u8]>, usize>,
    /// Keyed with a final slash. Empty on a regex host.
    prefixes: HashMap<Box<[u8]>, usize>,
    longest_prefix: usize,
    /// Set when `/` takes every path, as on most hosts. It spares their requests the maps.
    sole: Option<Arc<Route>>,
    /// In the order in which they are tried.
    patterns: Box<[(PathPattern, usize)]>,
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
