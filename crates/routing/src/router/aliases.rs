//! Gives each alias and `www` twin to one of the hosts that ask for it.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Diagnostic, FieldPath, Ingress, Kind, Name, ObjectRef, Severity};

use super::{Router, findings::Step, host::Merger, ingress::Compiled};
use crate::{report::AS_IN_INGRESS_NGINX, table::Host};

/// A host's wish for a further name.
#[derive(Clone, Debug)]
pub(crate) struct AliasClaim {
    pub(super) name: Name,
    /// The name only redirects to the host.
    is_twin: bool,
    ingress: Arc<Ingress>,
}

/// By the name that is asked for, and then by the host that asks.
pub(super) type AliasClaims = HashMap<Name, BTreeMap<Name, AliasClaim>>;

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
                    "for {}, those of the older Ingress {} are in force instead",
                    self.name, owner.object.key
                );
                self.report(Severity::Warning, ingress, field(self.prefix, false), message).help =
                    Some(AS_IN_INGRESS_NGINX.into());
            }
        }
        let asking = ingresses.iter().find(|each| each.policy.aliases.redirects_www);
        match asking {
            None => {}
            Some(ingress) if self.name.is_empty() || self.name.starts_with('*') => {
                let message = "a rule with a wildcard or without a host has no `www` twin".into();
                self.report(Severity::Warning, ingress, field(self.prefix, true), message).help =
                    Some(AS_IN_INGRESS_NGINX.into());
            }
            Some(ingress) => claims.push(claim(ingress, &twin_of(self.name), true)),
        }
        claims.into()
    }
}

impl Router {
    /// Takes note of what `host` asks for, just before it replaces the table's. `stale` gains the
    /// names that have to be settled again.
    pub(super) fn note_aliases(
        &mut self,
        name: &Name,
        host: Option<&Host>,
        stale: &mut HashSet<Name>,
    ) {
        for claim in self.table.named_host(name).into_iter().flat_map(|host| &host.aliases) {
            self.alias_claims.get_mut(&claim.name).map(|claims| claims.remove(name));
            stale.insert(claim.name.clone());
        }
        for claim in host.into_iter().flat_map(|host| &host.aliases) {
            let claims = self.alias_claims.entry(claim.name.clone()).or_default();
            claims.insert(name.clone(), claim.clone());
            stale.insert(claim.name.clone());
        }
        stale.extend(self.alias_claims.contains_key(name).then(|| name.clone()));
    }

    /// A real host wins, then a `www` twin, then the oldest Ingress and the first of its hosts.
    pub(super) fn settle_alias(&mut self, alias: &Name) {
        let claims = || self.alias_claims.get(alias).into_iter().flatten();
        let winner =
            claims().filter(|_| self.table.named_host(alias).is_none()).min_by_key(|(_, claim)| {
                (!claim.is_twin, claim.ingress.created.is_none(), claim.ingress.created)
            });
        let loss = |(_, claim): (_, &AliasClaim)| {
            let message = match winner {
                Some((_, won)) if won.ingress.key == claim.ingress.key => return None,
                Some((host, won)) => {
                    format!("the Ingress {} already gives {alias} to {host}", won.ingress.key)
                }
                None => format!("{alias} has rules of its own, which win"),
            };
            let object = ObjectRef::new(Kind::Ingress, claim.ingress.key.clone());
            let field = field(&self.options.annotations_prefix, claim.is_twin);
            let mut warning = Diagnostic::new(Severity::Warning, object, field, message);
            warning.help = winner.is_none().then(|| AS_IN_INGRESS_NGINX.into());
            Some(warning)
        };
        let diagnostics = claims().filter_map(loss).collect();
        let host = winner.and_then(|(name, claim)| {
            let host = self.table.named_host(name)?;
            let twin =
                || Host { tls: host.tls.clone(), twin_of: Some(name.clone()), ..Host::default() };
            Some(if claim.is_twin { Arc::new(twin()) } else { host.clone() })
        });
        if claims().next().is_none() {
            self.alias_claims.remove(alias);
        }
        self.findings.replace(Step::Alias(alias.clone()), diagnostics);
        Arc::make_mut(&mut self.table).aliases.set(alias, host);
    }
}

/// The name that `from-to-www-redirect` redirects to the host.
pub(super) fn twin_of(host: &str) -> Name {
    host.strip_prefix("www.").map_or_else(|| format!("www.{host}").into(), Into::into)
}

pub(super) fn field(prefix: &str, is_twin: bool) -> FieldPath {
    let name = if is_twin { "from-to-www-redirect" } else { "server-alias" };
    FieldPath::annotation(format!("{prefix}/{name}"))
}
