//! The state that rewrite rules keep for one request: the new path, captures and variables. A route
//! without such rules needs none.

use std::{cell::RefCell, sync::Arc};

use crate::{
    budget,
    name::Name,
    path::{PATH_ESCAPES, escape},
    pattern::Captures,
    policy::response::ResponseRules,
};

/// What rewrite rules have made of one request so far.
#[derive(Clone, Debug, Default)]
pub struct Visit {
    /// `$uri`.
    pub path: Vec<u8>,
    /// `$args`, once they have been changed.
    pub(crate) query: Option<Vec<u8>>,
    /// The backend no longer gets the client's own target.
    pub(crate) is_rewritten: bool,
    /// The path for the backend with its escapes, if they are not to be made anew from `path`.
    spelling: Option<Vec<u8>>,
    pub(crate) branch: Option<Arc<ResponseRules>>,
    /// What the last regular expression was tried on, and where its groups matched.
    captures: (Vec<u8>, Captures),
    /// The captures come from text that was not decoded, so a URL must not escape them again.
    pub(crate) has_raw_captures: bool,
    /// A `rewrite` has run, which opens `internal` locations.
    pub is_internal: bool,
    variables: Vec<(Name, Vec<u8>)>,
    /// The values that maps have given so far. Reading a map adds to them.
    kept: RefCell<Vec<(Name, Vec<u8>)>>,
}

impl Visit {
    /// The response rules of the last `if` that held.
    pub fn branch(&self) -> Option<&ResponseRules> {
        self.branch.as_deref()
    }

    pub(crate) fn new(path: &[u8]) -> Box<Self> {
        Box::new(Self { path: path.into(), ..Self::default() })
    }

    /// A visit whose backend gets exactly this path.
    pub(crate) fn spelt(spelling: Vec<u8>) -> Box<Self> {
        let path = percent_encoding::percent_decode(&spelling).collect();
        Box::new(Self { path, spelling: Some(spelling), ..Self::default() })
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&[u8]> {
        budget::spend(self.variables.len()).ok()?;
        self.variables.iter().find(|(each, _)| **each == *name).map(|(_, value)| &value[..])
    }

    pub(crate) fn set_variable(&mut self, name: &Name, value: Vec<u8>) {
        // If the budget is spent, the variable is not set, and the budget's owner refuses the
        // request.
        if budget::spend(self.variables.len() + value.len() / 4).is_ok() {
            self.variables.retain(|(each, _)| each != name);
            self.variables.push((name.clone(), value));
        }
    }

    /// Appends the value that a map gave earlier, and returns whether it gave one.
    pub(crate) fn write_kept(&self, name: &str, into: &mut Vec<u8>) -> bool {
        let kept = self.kept.borrow();
        let found = kept.iter().find(|(each, _)| each.eq_ignore_ascii_case(name));
        found.inspect(|(_, value)| into.extend_from_slice(value)).is_some()
    }

    pub(crate) fn keep(&self, name: &str, value: &[u8]) {
        let mut kept = self.kept.borrow_mut();
        if budget::spend(kept.len() + value.len() / 4).is_ok() {
            kept.retain(|(each, _)| !each.eq_ignore_ascii_case(name));
            kept.push((name.into(), value.into()));
        }
    }

    pub(crate) fn take_variables(&mut self, other: Self) {
        self.variables = other.variables;
    }

    pub(crate) fn capture(&self, group: usize) -> &[u8] {
        let (text, groups) = &self.captures;
        groups.get(group).and_then(|at| text.get(at.clone())).unwrap_or_default()
    }

    pub(crate) fn set_captures(&mut self, text: Vec<u8>, groups: Captures) {
        (self.captures, self.has_raw_captures) = ((text, groups), false);
    }

    pub(crate) fn name_captures(&mut self, groups: &[(usize, &str)]) {
        for (group, name) in groups {
            self.set_variable(&name.to_ascii_lowercase().into(), self.capture(*group).into());
        }
    }

    /// The escaped path and query for the backend, unless they are the client's own.
    pub(crate) fn target(&self, own_query: Option<&[u8]>) -> Option<Vec<u8>> {
        if let Some(path) = &self.spelling {
            return Some(
                own_query.map_or_else(|| path.clone(), |it| [path, &b"?"[..], it].concat()),
            );
        }
        self.is_rewritten.then(|| {
            let mut target =
                String::with_capacity(self.path.len() + own_query.map_or(0, <[u8]>::len) + 8);
            escape(&self.path, PATH_ESCAPES, &mut target);
            let mut target = target.into_bytes();
            if let Some(query) = self.query.as_deref().or(own_query).filter(|it| !it.is_empty()) {
                target.push(b'?');
                target.extend_from_slice(query);
            }
            target
        })
    }
}
