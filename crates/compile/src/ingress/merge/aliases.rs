//! Collects the further names that a host's Ingresses ask for: aliases, and the `www` twin.

use std::sync::Arc;

use lodesman_objects::{FieldPath, Ingress, Name, Severity};

use super::Merger;
use crate::{ingress::compiler::Compiled, shared::report::DiagnosticExt};

/// A further name that a host asks for. Another host may win it.
#[derive(Clone, Debug)]
pub(crate) struct AliasClaim {
    pub name: Name,
    /// The name only redirects to the host.
    pub is_twin: bool,
    pub ingress: Arc<Ingress>,
}

impl Merger<'_> {
    /// As in ingress-nginx, the oldest list of aliases wins.
    pub(super) fn aliases(&mut self, ingresses: &[&Compiled]) -> Box<[AliasClaim]> {
        let claim = |ingress: &Compiled, name: &Name, is_twin| AliasClaim {
            name: name.clone(),
            is_twin,
            ingress: ingress.object.clone(),
        };
        let mut claims = Vec::new();
        let mut lists = ingresses.iter().filter(|each| !each.policy.aliases.names.is_empty());
        if let Some(owner) = lists.next() {
            let names = &owner.policy.aliases.names;
            let others = names.iter().filter(|name| *name != self.name);
            claims.extend(others.map(|name| claim(owner, name, false)));
            for ingress in lists.filter(|each| each.policy.aliases.names != *names) {
                let message = format!(
                    "for {}, the aliases of the older Ingress {} are in force instead",
                    self.name, owner.object.key
                );
                self.report(Severity::Warning, ingress, alias_field(self.prefix, false), message)
                    .ignored_upstream_too();
            }
        }
        let asking = ingresses.iter().find(|each| each.policy.aliases.redirects_www);
        match asking {
            None => {}
            Some(ingress) if self.name.is_empty() || self.name.starts_with('*') => {
                let message =
                    "a rule with a wildcard or without a host has no `www` name to redirect".into();
                self.report(Severity::Warning, ingress, alias_field(self.prefix, true), message)
                    .ignored_upstream_too();
            }
            Some(ingress) => claims.push(claim(ingress, &twin_of(self.name), true)),
        }
        claims.into()
    }
}

/// The name that `from-to-www-redirect` redirects to the host.
pub(crate) fn twin_of(host: &str) -> Name {
    host.strip_prefix("www.").map_or_else(|| format!("www.{host}").into(), Into::into)
}

pub(crate) fn alias_field(prefix: &str, is_twin: bool) -> FieldPath {
    let name = if is_twin { "from-to-www-redirect" } else { "server-alias" };
    FieldPath::annotation(format!("{prefix}/{name}"))
}
