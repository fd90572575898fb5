//! Finds a host by one of its further names.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use lodesman_objects::Name;

use super::Host;
use crate::{
    Budget,
    pattern::{Case, Pattern},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct AliasTable {
    /// Without the `*`, so that `.a.com` and `a.` stand for wildcards.
    names: HashMap<Name, Arc<Host>>,
    patterns: BTreeMap<Name, (Pattern, Arc<Host>)>,
}

impl AliasTable {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.patterns.is_empty()
    }

    pub fn exact(&self, name: &str) -> Option<&Arc<Host>> {
        self.names.get(name)
    }

    /// nginx's order: the longest `*.a.com`, the longest `a.*`, then the expressions.
    pub fn loose(&self, name: &str) -> Option<&Arc<Host>> {
        if self.is_empty() {
            return None;
        }
        let dots = || name.match_indices('.').map(|(at, _)| at);
        let mut keys = dots().map(|at| &name[at..]).chain(dots().rev().map(|at| &name[..=at]));
        keys.find_map(|key| self.names.get(key)).or_else(|| {
            let _budget = Budget::open();
            let fits = |(pattern, _): &&(Pattern, _)| pattern.is_match(name.as_bytes()) == Ok(true);
            self.patterns.values().find(fits).map(|(_, host)| host)
        })
    }

    pub fn by_expression(&self) -> impl Iterator<Item = &Host> {
        self.patterns.values().map(|(_, host)| &**host)
    }

    pub fn set(&mut self, alias: &Name, host: Option<Arc<Host>>) {
        match (alias.strip_prefix('~'), host) {
            (Some(source), Some(host)) => {
                self.patterns.extend(alias_pattern(source).map(|it| (alias.clone(), (it, host))));
            }
            (Some(_), None) => drop(self.patterns.remove(alias)),
            (None, Some(host)) => drop(self.names.insert(alias.trim_matches('*').into(), host)),
            (None, None) => drop(self.names.remove(alias.trim_matches('*'))),
        }
    }
}

/// It runs for every unknown host, whoever wrote it, so it has to be of the linear kind.
pub(crate) fn alias_pattern(source: &str) -> Result<Pattern, String> {
    match Pattern::small(source, Case::Insensitive)? {
        pattern if pattern.is_linear() => Ok(pattern),
        _ => Err("a name can have no lookaround or backreference".into()),
    }
}
