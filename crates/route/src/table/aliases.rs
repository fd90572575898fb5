//! Finds a host by one of its aliases, which may be wildcards or regular expressions.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use super::host::Host;
use crate::{
    budget::Budget,
    name::Name,
    pattern::{Case, Pattern},
};

#[derive(Clone, Debug, Default)]
pub struct AliasTable {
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

    /// Looks for a wildcard or an expression, in nginx's order: the longest `*.a.com`, then the
    /// longest `a.*`, then the expressions.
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

    /// The hosts with an expression that is written for names which the wildcard would take from it,
    /// as `~^app\d\.a\.com$` is for `*.a.com`. It goes by the expression's plain text.
    pub fn by_expression_under(&self, wildcard: &str) -> impl Iterator<Item = &Host> {
        let is_under = move |alias: &str| {
            let text = alias.replace('\\', "").to_ascii_lowercase();
            match (wildcard.strip_prefix('*'), wildcard.strip_suffix('*')) {
                (Some(end), _) => text.contains(end),
                (_, Some(start)) => text.trim_start_matches(['~', '^']).starts_with(start),
                _ => false,
            }
        };
        self.patterns.iter().filter(move |(alias, _)| is_under(alias)).map(|(_, (_, host))| &**host)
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

/// Compiles an alias. It is tried on every request for an unknown host, whoever wrote it, so only
/// expressions that run in linear time are allowed.
pub fn alias_pattern(source: &str) -> Result<Pattern, String> {
    match Pattern::small(source, Case::Insensitive)? {
        pattern if pattern.is_linear() => Ok(pattern),
        _ => Err("a name can have no lookaround or backreference".into()),
    }
}
