//! Compiles the `map` and `geo` blocks of the `http-snippet` into variables.
//!
//! A map may read another that is written after it, so each is compiled when it is first needed.
//! One that cannot be compiled is marked, so that every text which depends on it is refused.

use std::{collections::BTreeMap, sync::Arc};

use lodesman_objects::{ConfigMap, Name};
use lodesman_route::{
    Template,
    pattern::Pattern,
    template::{
        Variables, is_free_name,
        map::{DEPTH_LIMIT, Keys, Lookup, Map, Search},
        variable_names,
    },
};

use super::{
    Finding, Kind,
    tables::{Entries, Value, read_geo, read_map},
};
use crate::ingress::{
    annotations::snippets::{SnippetError, syntax::Directive},
    value::{list, unquoted},
};

/// The maps of ingress-nginx's own configuration that are no built-in variable here: the name, the
/// source, the ConfigMap key with the entries, their value, and the default.
const UPSTREAM_MAPS: [[&str; 5]; 3] = [
    ["$loggable", "$request_uri", "skip-access-log-urls", "0", "1"],
    ["$block_ua", "$http_user_agent", "block-user-agents", "1", "0"],
    ["$block_ref", "$http_referer", "block-referers", "1", "0"],
];

/// nginx lets a map take a name that would otherwise be a header, a cookie or a parameter.
const PREFIXES: [&str; 7] =
    ["arg_", "cookie_", "http_", "sent_http_", "ssl_", "upstream_cookie_", "upstream_http_"];

/// A block whose entries are valid, but whose variables are not yet bound.
struct Draft<'d> {
    directive: &'d Directive,
    source: &'d str,
    /// They move into `search` when that is built.
    keys: Option<Keys>,
    search: Option<Arc<Search>>,
    entries: Arc<Entries<'d>>,
}

struct Binder<'a, 'd> {
    drafts: BTreeMap<Name, Draft<'d>>,
    /// For each named group, the maps whose expressions have it.
    groups: BTreeMap<Name, Vec<Name>>,
    /// The variables that are yet to be bound. `true` marks those whose binding is under way.
    pending: BTreeMap<Name, bool>,
    variables: &'a mut Variables,
    findings: Vec<Finding>,
}

/// Adds the variable of each block to `variables`, and returns what is wrong.
pub(super) fn define(
    mut blocks: Vec<Directive>,
    settings: &ConfigMap,
    variables: &mut Variables,
) -> Vec<Finding> {
    // As in nginx, a later map replaces an earlier one of the same name.
    blocks.splice(..0, UPSTREAM_MAPS.map(|row| upstream_map(row, settings)));
    let (drafts, groups, pending) = Default::default();
    let mut binder = Binder { drafts, groups, pending, variables, findings: Vec::new() };
    blocks.iter().for_each(|block| binder.draft(block));
    binder.find_groups();
    for name in binder.pending.keys().cloned().collect::<Vec<_>>() {
        // Nothing is under way here, so there can be no cycle to report.
        drop(binder.bind(&name, 0));
    }
    // The keys behind upstream's maps report their own faults.
    binder.findings.retain(|finding| finding.fault.position != (0, 0));
    binder.findings
}

pub(super) fn defines_loggable(block: &Directive) -> bool {
    block.words.last().is_some_and(|name| name.eq_ignore_ascii_case("$loggable"))
}

/// The variable that a map with this last argument defines, if a map may define it.
pub(super) fn name_to_define(word: &str) -> Option<Name> {
    let name = word.strip_prefix('$')?.to_ascii_lowercase();
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let is_open = is_free_name(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        // Every guide to WebSocket defines this one.
        || name == "connection_upgrade";
    (is_word && is_open).then(|| name.into())
}

fn upstream_map([name, source, key, value, default]: [&str; 5], settings: &ConfigMap) -> Directive {
    let line = |name: &str, words: &[&str]| Directive {
        name: name.into(),
        words: words.iter().map(|&word| word.into()).collect(),
        block: None,
        position: (0, 0),
    };
    let entries = settings.data.get(key).into_iter().flat_map(|text| list(text));
    let entries = entries.map(|entry| line(unquoted(entry), &[value]));
    let block = entries.chain([line("default", &[default])]).collect();
    Directive { block: Some(block), ..line("map", &[source, name]) }
}

impl<'d> Binder<'_, 'd> {
    fn draft(&mut self, directive: &'d Directive) {
        let Some(name) = directive.words.last().and_then(|word| name_to_define(word)) else {
            let (kind, cause) = match directive.words.last() {
                Some(word)
                    if word.starts_with('$')
                        && variable_names(word).any(|it| it.len() + 1 == word.len()) =>
                {
                    (Kind::Unsupported, format!("`{word}` is built in, and keeps its own value"))
                }
                _ => (Kind::InvalidDefinition, "its last argument must name a variable".into()),
            };
            return self.findings.push(Finding::about(directive, kind, &cause));
        };
        let read = match (&*directive.name, &directive.words[..], &directive.block) {
            ("map", [source, _], Some(lines)) => read_map(lines).map(|it| (&**source, it)),
            ("geo", [source, _], Some(lines)) => read_geo(lines).map(|it| (&**source, it)),
            ("geo", [_], Some(lines)) => read_geo(lines).map(|it| ("$remote_addr", it)),
            _ => Err(at(directive.position, "expected a source, a variable and a block".into())),
        };
        match read {
            Ok((source, (keys, entries))) => {
                let (keys, entries) = (Some(keys), Arc::new(entries));
                let draft = Draft { directive, source, keys, search: None, entries };
                self.drafts.insert(name.clone(), draft);
                self.pending.insert(name, false);
            }
            Err(fault) => {
                self.drafts.remove(&name);
                self.pending.remove(&name);
                self.refuse(name, fault);
            }
        }
    }

    fn find_groups(&mut self) {
        for (map, draft) in &self.drafts {
            let expressions = draft.entries.values.iter().flat_map(|value| &value.expression);
            for (_, group) in expressions.flat_map(Pattern::named_groups) {
                let group = Name::from(group.to_ascii_lowercase());
                let is_taken = self.drafts.contains_key(&group)
                    || self.variables.has_unusable_map(&format!("${group}"));
                if is_free_name(&group) && !is_taken {
                    let maps = self.groups.entry(group.clone()).or_default();
                    maps.extend((maps.last() != Some(map)).then(|| map.clone()));
                    self.pending.insert(group, false);
                }
            }
        }
    }

    /// Defines or refuses the variable, unless that has been done. An error is the fault of the map
    /// that reads it.
    fn bind(&mut self, name: &Name, depth: usize) -> Result<(), String> {
        match self.pending.get_mut(name) {
            None => return Ok(()),
            Some(true) => return Err(format!("it is part of a cycle through `${name}`")),
            Some(_) if depth >= DEPTH_LIMIT => {
                return Err(format!("maps may read each other {DEPTH_LIMIT} deep"));
            }
            Some(is_under_way) => *is_under_way = true,
        }
        let map = match self.groups.get(name).cloned() {
            Some(maps) => self.group(name, &maps, depth + 1),
            None => self.table(name, depth + 1),
        };
        self.pending.remove(name);
        match map {
            Ok(map) => self.variables.define(map),
            Err(fault) => self.refuse(name.clone(), fault),
        }
        Ok(())
    }

    fn table(&mut self, name: &Name, depth: usize) -> Result<Map, SnippetError> {
        let search = self.search(name, depth)?;
        let Draft { directive, ref entries, .. } = self.drafts[name];
        let entries = entries.clone();
        // The values of a `geo` are plain text, even with a `$` in them.
        let mut value = |value: &Value| match &*directive.name {
            "geo" => Ok(Template::literal(value.text)),
            _ => {
                let groups = value.expression.as_ref().map(Pattern::named_groups);
                let template = self.template(value.text, &groups.unwrap_or_default(), depth);
                template.map_err(|cause| at(value.position, cause))
            }
        };
        let values = entries.values.iter().map(&mut value).collect::<Result<_, _>>()?;
        let default = entries.default.as_ref().map(value).transpose()?.unwrap_or_default();
        let lookup = Lookup::Table { search, values, default, is_volatile: entries.is_volatile };
        Map::new(name.clone(), lookup).map_err(|cause| at(directive.position, cause))
    }

    fn group(&mut self, name: &Name, maps: &[Name], depth: usize) -> Result<Map, SnippetError> {
        let searches = maps.iter().map(|map| self.search(map, depth)).collect::<Result<_, _>>()?;
        let position = self.drafts[&maps[0]].directive.position;
        Map::new(name.clone(), Lookup::Group(searches)).map_err(|cause| at(position, cause))
    }

    /// A map and its named groups share one search, which does not depend on the map's values.
    fn search(&mut self, map: &Name, depth: usize) -> Result<Arc<Search>, SnippetError> {
        let Draft { directive, source, .. } = self.drafts[map];
        let fault = |cause| at(directive.position, cause);
        let source = self.template(source, &[], depth).map_err(fault)?;
        let search = self.drafts.get_mut(map).and_then(|draft| {
            if let Some(keys) = draft.keys.take() {
                draft.search = Some(Arc::new(Search { source, keys }));
            }
            draft.search.clone()
        });
        search.ok_or_else(|| fault("it has no entries".into()))
    }

    fn template(
        &mut self,
        text: &str,
        groups: &[(usize, &str)],
        depth: usize,
    ) -> Result<Template, String> {
        let is_own = |name: &Name| groups.iter().any(|(_, group)| group.eq_ignore_ascii_case(name));
        for name in variable_names(text).filter(|name| !is_own(name)) {
            self.bind(&name, depth)?;
        }
        Template::parse_with_groups(text, self.variables, groups)
    }

    fn refuse(&mut self, name: Name, fault: SnippetError) {
        let fault = at(fault.position, format!("`${name}`: {}", fault.message));
        self.findings.push(Finding { fault, kind: Kind::InvalidDefinition });
        self.variables.refuse(name);
    }
}

fn at(position: (u32, u32), message: String) -> SnippetError {
    SnippetError { position, message }
}
