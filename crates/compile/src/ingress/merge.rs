//! Builds one host of the route table from the claims of all Ingresses that name it.
//!
//! Where claims conflict, the oldest Ingress wins, as in ingress-nginx.

pub(crate) mod aliases;
mod canaries;
mod inherited;
mod outranked;
pub(crate) mod server;
mod tls;

use std::sync::Arc;

use foldhash::HashMap;
use lodesman_objects::{Diagnostic, FieldPath, Kind, Name, ObjectRef, Severity};
use lodesman_route::{
    Route, Source,
    table::{Host, HostRules, HostTls, NginxRules, Paths},
};

use self::{aliases::AliasClaim, inherited::Inherited, server::furnish};
use super::{
    compiler::{Compiled, HostClaim, Unclaimed},
    departures::departure,
    policy::IngressPolicy,
    settings::IngressSettings,
};

/// Builds the host `name`, and collects the diagnostics of its conflicts.
pub(crate) struct Merger<'a> {
    pub name: &'a Name,
    pub prefix: &'a str,
    pub settings: &'a IngressSettings,
    pub diagnostics: Vec<Diagnostic>,
}

pub(crate) type Claim<'a> = (&'a Compiled, &'a HostClaim);

/// The policy of each Ingress on the host.
type Policies<'a> = HashMap<&'a Source, &'a IngressPolicy>;

impl Merger<'_> {
    /// `unclaimed` is given for the catch-all host, which exists with or without an Ingress.
    pub fn merge(
        &mut self,
        ingresses: &[&Compiled],
        unclaimed: Option<&Unclaimed>,
    ) -> Option<(Host, Box<[AliasClaim]>)> {
        let mut claims: Vec<Claim> =
            ingresses.iter().filter_map(|&each| Some((each, each.claim(self.name)?))).collect();
        claims.sort_by_cached_key(|(ingress, _)| ingress.seniority());
        let (canaries, primaries): (Vec<_>, Vec<_>) =
            claims.into_iter().partition(|(ingress, _)| ingress.policy.canary.enabled);

        let (mut routes, shadowed) = self.routes(&primaries, unclaimed.map(|it| &it.route));
        self.attach_canaries(&canaries, &primaries, &mut routes);
        if routes.is_empty() {
            return None;
        }
        let tls =
            primaries.iter().map(|(_, claim)| &claim.tls).find(|tls| !matches!(tls, HostTls::None));
        let by_age: Vec<_> = primaries.iter().map(|(ingress, _)| *ingress).collect();
        let server = self.server(by_age.iter().copied());
        let policies: Policies = by_age.iter().map(|each| (&each.source, &*each.policy)).collect();
        self.share_backend_tls(&by_age, &policies, &mut routes);
        let inherited = Inherited::new(&by_age, self.settings);
        for route in &mut routes {
            let own = route.source.as_ref().and_then(|source| policies.get(source).copied());
            if let Some(policy) = own.or(unclaimed.map(|it| &it.policy)) {
                inherited.pass_to(route, policy);
                furnish(route, policy, server.as_ref());
            }
        }
        let mut handshake = self.handshake(&by_age, &mut routes, server.as_deref());
        inherited.complete(&mut handshake);
        let app_root =
            routes.iter().find(|route| route.policy.redirects.app_root.is_some()).cloned();
        let paths = Paths::new(routes);
        self.note_departures(&primaries, &paths);
        let aliases = self.aliases(&by_age);
        let rules = NginxRules { paths, shadowed: shadowed.into(), server, app_root };
        self.warn_of_outranked_locations(&primaries, &rules);
        let host = Host {
            tls: tls.cloned().unwrap_or(HostTls::None),
            handshake,
            closed_by: by_age.iter().find_map(|ingress| ingress.policy.host_closed_by.clone()),
            has_aliases: !aliases.is_empty(),
            ..Host::new(HostRules::Nginx(rules))
        };
        Some((host, aliases))
    }

    /// Returns the routes that serve, and those that lost their path to an older Ingress.
    fn routes(
        &mut self,
        claims: &[Claim],
        unclaimed: Option<&Arc<Route>>,
    ) -> (Vec<Arc<Route>>, Vec<Arc<Route>>) {
        let (mut routes, mut shadowed) = (Vec::new(), Vec::new());
        let mut owners: HashMap<(&str, bool), &Arc<Route>> = HashMap::default();
        let implicit = claims.iter().find_map(|(_, claim)| claim.implicit.as_ref());
        // As in ingress-nginx, an Ingress without rules beats a rule for `/` without a host.
        if let Some(route) = implicit.filter(|_| self.name.is_empty()) {
            owners.insert(("/", false), route);
            routes.push(route.clone());
        }
        for (ingress, claim) in claims {
            for (route, place) in &claim.routes {
                let owner = *owners.entry((&route.path, route.is_exact)).or_insert(route);
                if Arc::ptr_eq(owner, route) {
                    routes.push(route.clone());
                    continue;
                }
                shadowed.push(route.clone());
                let owner = owner.source.as_ref().map(ToString::to_string).unwrap_or_default();
                let message = format!("the Ingress {owner} already serves this host and path");
                self.report(Severity::Error, ingress, place.field().field("path"), message).help =
                    Some("the older Ingress wins, and of two of one age the later name".into());
            }
        }
        if !owners.contains_key(&("/", false)) {
            routes.extend(implicit.or(unclaimed).cloned());
        }
        (routes, shadowed)
    }

    fn note_departures(&mut self, claims: &[Claim], paths: &Paths) {
        for (ingress, claim) in claims {
            for (route, place) in &claim.routes {
                if let Some(note) = departure(route, paths) {
                    self.report(Severity::Note, ingress, place.field().field("path"), note);
                }
            }
        }
    }

    pub(super) fn report(
        &mut self,
        severity: Severity,
        ingress: &Compiled,
        field: FieldPath,
        message: String,
    ) -> &mut Diagnostic {
        let object = ObjectRef::new(Kind::Ingress, ingress.object.key.clone());
        self.diagnostics.push_mut(Diagnostic::new(severity, object, field, message))
    }
}
