//! Which namespace a host belongs to, and which others may add to it.
//!
//! Whoever adds a path to a host gets its cookies, and can close it. So a host belongs to the
//! namespace of its oldest Ingress, and the webhook refuses a new claim from another one. Merging
//! does not ask: what is stored is served, and `check` lists it.
//!
//! The routes of a Gateway that shares the Ingresses' address ask here who has their hostnames.

use std::collections::BTreeSet;

use lodesman_objects::{FieldPath, Key, Name};
use lodesman_route::table::{Host, HostTls};

use super::{
    compiler::Compiled,
    merge::aliases::{alias_field, twin_of},
    snapshot::Snapshot,
};
use crate::shared::{SHARING_ANNOTATION, report::Reporter};

/// A name for which an Ingress wants requests.
pub(crate) struct NameClaim {
    /// As written: it may be a wildcard or an expression, and is empty for a rule without a host.
    pub name: Name,
    pub field: FieldPath,
    pub kind: ClaimKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ClaimKind {
    Rule,
    Alias,
    /// The `tls` section of a wildcard host. Hosts below the wildcard use it if they have none.
    Certificate,
}

/// The Ingresses that serve one host, oldest first. There is at least one.
pub(crate) struct Holders<'r> {
    host: Name,
    owner: &'r Compiled,
    all: Vec<&'r Compiled>,
}

impl Snapshot<'_> {
    /// Reports each new claim of the Ingress that would take requests from another namespace.
    pub(crate) fn refuse_new_claims(&self, ingress: &Compiled, report: &mut Reporter) {
        let key = &ingress.object.key;
        for claim in self.new_claims(ingress) {
            let mut rivals = self.holders_of(&claim, 1).into_iter();
            let rival = rivals.find(|holders| {
                !holders.all.iter().any(|each| each.object.key.namespace == key.namespace)
                    && !self.is_shared(holders, &claim, ingress)
            });
            if let Some(holders) = rival {
                report.error(claim.field.clone(), holders.conflict(&claim)).help = Some(format!(
                    "to share it, {}, or list it in the ConfigMap's `shared-hosts`",
                    holders.line_to_add(ingress)
                ));
            }
        }
    }

    /// The claims that the stored version of the Ingress does not make.
    pub(crate) fn new_claims(&self, ingress: &Compiled) -> Vec<NameClaim> {
        // A canary owns no host, so when it turns into a primary, all its claims count as new.
        let stored = (self.served.get(&ingress.object.key))
            .filter(|stored| !stored.policy.canary.enabled || ingress.policy.canary.enabled);
        let earlier = stored.into_iter().flat_map(|stored| self.claims_of(stored));
        let earlier: BTreeSet<_> = earlier.map(|claim| (claim.name, claim.kind)).collect();
        let mut claims = self.claims_of(ingress);
        claims.retain(|claim| !earlier.contains(&(claim.name.clone(), claim.kind)));
        claims
    }

    /// The oldest Ingress that has this very name as a host or an alias. One that only answers
    /// ACME challenges does not count, since it leaves the other paths to a Gateway.
    pub(crate) fn taker_of(&self, name: &str) -> Option<&Key> {
        let host = self.host_or_alias(name).filter(|host| !host.has_only_challenges)?;
        Some(&self.holders(host)?.owner.object.key)
    }

    /// Why a route of `namespace` may not have the exact `name`, and what would let it: the name
    /// is below a wildcard of another namespace, from which the route would take its requests.
    pub(crate) fn objection_to(&self, name: &Name, namespace: &Name) -> Option<(String, String)> {
        let holders = self.holders(self.wildcard_over(name)?)?;
        let is_present = holders.all.iter().any(|each| each.object.key.namespace == *namespace);
        if is_present || self.is_listed_as_shared(name) || holders.invite(namespace) {
            return None;
        }
        let claim =
            NameClaim { name: name.clone(), field: FieldPath::default(), kind: ClaimKind::Rule };
        let help = format!(
            "to share it, {}, or list it in the ConfigMap's `shared-hosts`",
            holders.line_for(namespace)
        );
        Some((holders.conflict(&claim), help))
    }

    /// The host that matches the name by a wildcard or an expression.
    pub(crate) fn wildcard_over(&self, name: &str) -> Option<&Host> {
        let mut hosts: Vec<_> = self.table.hosts_for(name).collect();
        // The last one is the catch-all.
        hosts.pop();
        hosts.get(usize::from(self.host_or_alias(name).is_some())).copied()
    }

    pub(crate) fn is_listed_as_shared(&self, name: &str) -> bool {
        self.settings.shared_hosts.iter().any(|entry| match entry.strip_prefix('*') {
            Some(end) => name.ends_with(end),
            None => entry == name || entry == "_" && name.is_empty(),
        })
    }

    fn host_or_alias(&self, name: &str) -> Option<&Host> {
        let alias = || self.table.aliases.exact(name.trim_start_matches('*'));
        self.table.named_host(name).or_else(alias).map(|host| &**host)
    }

    /// The claims of a stored Ingress that the webhook could refuse if they were made anew.
    pub(super) fn unshared_claims(&self, ingress: &Compiled) -> Vec<(NameClaim, Holders<'_>)> {
        let with_rival = |claim: NameClaim| {
            // Look at two hosts, since the best may be the Ingress's own, in front of another
            // namespace's wildcard.
            let holders = self.holders_of(&claim, 2).into_iter().find(|holders| {
                holders.owner.object.key.namespace != ingress.object.key.namespace
                    && !self.is_shared(holders, &claim, ingress)
            })?;
            Some((claim, holders))
        };
        self.claims_of(ingress).into_iter().filter_map(with_rival).collect()
    }

    /// A name that is only in `spec.tls` is no claim: a certificate counts only for the Ingress's own rules.
    fn claims_of(&self, ingress: &Compiled) -> Vec<NameClaim> {
        let (wishes, prefix) = (&ingress.policy.aliases, &self.options.annotations_prefix);
        let alias = |name, is_twin| NameClaim {
            name,
            field: alias_field(prefix, is_twin),
            kind: ClaimKind::Alias,
        };
        let mut claims = Vec::new();
        for host in &ingress.hosts {
            let field = match ingress.object.rules.iter().position(|rule| rule.host == host.name) {
                Some(index) => FieldPath::root("spec").field("rules").index(index),
                None => FieldPath::root("spec").field("defaultBackend"),
            };
            claims.push(NameClaim { name: host.name.clone(), field, kind: ClaimKind::Rule });
            if host.name.starts_with('*') && !matches!(host.tls, HostTls::None) {
                let field = FieldPath::root("spec").field("tls");
                claims.push(NameClaim {
                    name: host.name.clone(),
                    field,
                    kind: ClaimKind::Certificate,
                });
            }
            if wishes.redirects_www && !host.name.is_empty() && !host.name.starts_with('*') {
                claims.push(alias(twin_of(&host.name), true));
            }
        }
        if !ingress.hosts.is_empty() {
            claims.extend(wishes.names.iter().map(|name| alias(name.clone(), false)));
        }
        claims
    }

    /// The Ingresses that now get the requests for a name, in the best `depth` hosts that match it.
    ///
    /// Rules without a host match every name, but do not own them all. Otherwise no other namespace
    /// could have a host.
    fn holders_of(&self, claim: &NameClaim, depth: usize) -> Vec<Holders<'_>> {
        let name = &*claim.name;
        let mut hosts: Vec<_> = self.table.hosts_for(name).collect();
        let catch_all = hosts.pop();
        hosts.truncate(depth);
        if claim.kind == ClaimKind::Certificate {
            hosts = self.table.hosts_without_tls_below(name);
        } else if name.is_empty() {
            hosts = catch_all.into_iter().collect();
        } else if name.starts_with('~') {
            // There is no telling which names two expressions have in common.
            hosts = self.table.aliases.by_expression().chain(catch_all).collect();
        } else if name.contains('*') {
            hosts.extend(self.table.aliases.by_expression_under(name));
        }
        hosts.into_iter().filter_map(|host| self.holders(host)).collect()
    }

    fn holders(&self, host: &Host) -> Option<Holders<'_>> {
        let name = host.twin_of.as_ref().or_else(|| Some(&host.routes().next()?.host))?;
        let ingresses = self.by_host.get(name).filter_map(|key| self.served.get(key));
        let mut all: Vec<_> = ingresses.filter(|each| !each.policy.canary.enabled).collect();
        all.sort_by_cached_key(|each| each.seniority());
        Some(Holders { host: name.clone(), owner: all.first()?, all })
    }

    fn is_shared(&self, holders: &Holders, claim: &NameClaim, guest: &Compiled) -> bool {
        self.is_listed_as_shared(&claim.name)
            || guest.policy.canary.enabled && self.settings.allow_cross_namespace_resources
            || holders.invite(&guest.object.key.namespace)
    }
}

impl Holders<'_> {
    pub fn conflict(&self, claim: &NameClaim) -> String {
        let describe = |name: &str| match name {
            "" => "the rules without a host".to_owned(),
            name => format!("the host {name}"),
        };
        let (host, namespace) = (describe(&self.host), &self.owner.object.key.namespace);
        let relation = match claim.kind {
            ClaimKind::Certificate => ", which has no `tls` section and takes this one".into(),
            _ if claim.name == self.host => String::new(),
            _ => format!(", which covers {}", claim.name),
        };
        format!("the namespace {namespace} owns {host}{relation}")
    }

    /// The annotation that would let `guest` in. It also lists the namespaces that are invited or
    /// present already.
    pub fn line_to_add(&self, guest: &Compiled) -> String {
        self.line_for(&guest.object.key.namespace)
    }

    fn line_for(&self, guest: &Name) -> String {
        let owner = &self.owner.object.key;
        let present = self.all.iter().map(|it| &it.object.key.namespace).chain([guest]);
        let guests = present.filter(|namespace| **namespace != owner.namespace);
        let names: BTreeSet<_> =
            guests.chain(&self.owner.policy.aliases.shared_with).map(|name| &**name).collect();
        let names = Vec::from_iter(names).join(", ");
        format!("annotate the Ingress {owner} with `{SHARING_ANNOTATION}: \"{names}\"`")
    }

    fn invite(&self, guest: &Name) -> bool {
        let mut invited = self.of_owner().flat_map(|each| &each.policy.aliases.shared_with);
        invited.any(|name| &**name == "*" || name == guest)
    }

    fn of_owner(&self) -> impl Iterator<Item = &&Compiled> {
        self.all.iter().filter(|each| each.object.key.namespace == self.owner.object.key.namespace)
    }
}
