//! Finds what belongs to a host name, by the patterns of Gateway listeners and their routes.
//!
//! A pattern is a name such as `a.com`, a wildcard such as `*.a.com`, or empty for any name. Unlike
//! an Ingress's wildcard, this one stands for one label or more.

use foldhash::HashMap;

use crate::name::Name;

/// No pattern is longer than a DNS name, so longer suffixes of a client's name are not looked up.
const PATTERN_LIMIT: usize = 253;

/// Values keyed by host name patterns. Names and patterns must be in lower case.
#[derive(Clone, Debug)]
pub struct HostMap<T> {
    exact: HashMap<Name, T>,
    /// Keyed by what follows `*.`.
    wildcards: HashMap<Name, T>,
    any: Option<T>,
}

/// How closely a pattern describes a name. The greatest is the closest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Specificity {
    Any,
    Wildcard,
    Exact,
}

impl<T> HostMap<T> {
    /// `None` removes the pattern.
    pub fn set(&mut self, pattern: &Name, value: Option<T>) {
        let (map, key) = match pattern.strip_prefix("*.") {
            Some(parent) => (&mut self.wildcards, parent.into()),
            None => (&mut self.exact, pattern.clone()),
        };
        match value {
            value if pattern.is_empty() => self.any = value,
            Some(value) => drop(map.insert(key, value)),
            None => drop(map.remove(&key)),
        }
    }

    /// The value of this very pattern.
    pub fn named(&self, pattern: &str) -> Option<&T> {
        match pattern.strip_prefix("*.") {
            Some(parent) => self.wildcards.get(parent),
            None if pattern.is_empty() => self.any.as_ref(),
            None => self.exact.get(pattern),
        }
    }

    pub fn named_mut(&mut self, pattern: &str) -> Option<&mut T> {
        match pattern.strip_prefix("*.") {
            Some(parent) => self.wildcards.get_mut(parent),
            None if pattern.is_empty() => self.any.as_mut(),
            None => self.exact.get_mut(pattern),
        }
    }

    /// The value of the most specific pattern that matches a name.
    #[inline]
    pub fn best(&self, name: &str) -> Option<&T> {
        self.best_with_specificity(name).map(|(value, _)| value)
    }

    /// The values of all patterns that match a name, the most specific first.
    #[inline]
    pub fn matches<'m>(&'m self, name: &str) -> impl Iterator<Item = &'m T> {
        self.exact.get(name).into_iter().chain(self.matching_wildcards(name)).chain(&self.any)
    }

    /// In no particular order.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.exact.values().chain(self.wildcards.values()).chain(&self.any)
    }

    pub fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.wildcards.is_empty() && self.any.is_none()
    }

    #[inline]
    pub(crate) fn best_with_specificity(&self, name: &str) -> Option<(&T, Specificity)> {
        (self.exact.get(name).map(|value| (value, Specificity::Exact)))
            .or_else(|| Some((self.matching_wildcards(name).next()?, Specificity::Wildcard)))
            .or_else(|| Some((self.any.as_ref()?, Specificity::Any)))
    }

    fn matching_wildcards<'m>(&'m self, name: &str) -> impl Iterator<Item = &'m T> {
        let start = match self.wildcards.is_empty() {
            true => name.len(),
            false => name.len().saturating_sub(PATTERN_LIMIT).max(1),
        };
        let dots = (start..name.len()).filter(move |&at| name.as_bytes()[at] == b'.');
        dots.filter_map(move |at| self.wildcards.get(&name[at + 1..]))
    }
}

impl<T> Default for HostMap<T> {
    fn default() -> Self {
        Self { exact: HashMap::default(), wildcards: HashMap::default(), any: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_from_the_most_specific_and_wildcards_cover_several_labels() {
        let mut map = HostMap::default();
        for pattern in ["", "*.com", "*.a.com", "b.a.com", "a.com"] {
            map.set(&pattern.into(), Some(pattern));
        }
        let long = format!("{}a.com", "x.".repeat(500));
        for (name, expected) in [
            ("b.a.com", &["b.a.com", "*.a.com", "*.com", ""][..]),
            ("c.b.a.com", &["*.a.com", "*.com", ""]),
            (&long, &["*.a.com", "*.com", ""]),
            ("a.com", &["a.com", "*.com", ""]),
            ("ba.com", &["*.com", ""]),
            ("com", &[""]),
            ("", &[""]),
        ] {
            assert_eq!(map.matches(name).copied().collect::<Vec<_>>(), expected, "{name}");
            assert_eq!(map.best(name), expected.first(), "{name}");
        }
        for pattern in map.clone().values() {
            assert_eq!(map.named(pattern), Some(pattern));
            map.set(&(*pattern).into(), None);
        }
        assert!(map.is_empty());
    }
}
