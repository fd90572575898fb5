//! Gives each alias and `www` twin to one of the hosts that ask for it.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Diagnostic, Kind, Name, ObjectRef, Severity};
use lodesman_route::table::Host;

use super::Router;
use crate::{
    ingress::merge::aliases::{AliasClaim, alias_field},
    shared::{findings::Stage, report::DiagnosticExt},
};

/// The claims by the name that is asked for, and then by the host that asks.
pub(crate) type AliasClaims = HashMap<Name, BTreeMap<Name, AliasClaim>>;

impl Router {
    /// Replaces the claims of the host `name` with `own`. `stale` gains each name that has to be
    /// settled again.
    pub(super) fn note_aliases(
        &mut self,
        name: &Name,
        own: Box<[AliasClaim]>,
        stale: &mut HashSet<Name>,
    ) {
        for claim in self.host_aliases.remove(name).unwrap_or_default() {
            self.alias_claims.get_mut(&claim.name).map(|claims| claims.remove(name));
            stale.insert(claim.name.clone());
        }
        for claim in &own {
            let claims = self.alias_claims.entry(claim.name.clone()).or_default();
            claims.insert(name.clone(), claim.clone());
            stale.insert(claim.name.clone());
        }
        if !own.is_empty() {
            self.host_aliases.insert(name.clone(), own);
        }
        stale.extend(self.alias_claims.contains_key(name).then(|| name.clone()));
    }

    /// Gives the name to one host. A host with rules of that name wins, then a `www` twin, and then
    /// the oldest Ingress, with the first of its hosts.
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
            let field = alias_field(&self.options.annotations_prefix, claim.is_twin);
            let mut warning = Diagnostic::new(Severity::Warning, object, field, message);
            if winner.is_none() {
                warning.ignored_upstream_too();
            }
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
        self.findings.replace(Stage::Alias(alias.clone()), diagnostics);
        Arc::make_mut(&mut self.table).aliases.set(alias, host);
    }
}
