//! Merges what several Ingresses claim of one host.

use std::sync::Arc;

use foldhash::HashMap;
use lodesman_objects::{Diagnostic, FieldPath, Kind, Name, ObjectRef, Severity};

use super::{
    departures::departure,
    ingress::{Compiled, HostClaim},
    server::furnish,
};
use crate::{
    Route, Settings,
    table::{GuardedPaths, Host, HostTls, Paths},
};

pub(super) struct Merger<'a> {
    pub name: &'a Name,
    pub prefix: &'a str,
    pub settings: &'a Settings,
    pub diagnostics: Vec<Diagnostic>,
}

pub(super) type Claim<'a> = (&'a Compiled, &'a HostClaim);

impl Merger<'_> {
    /// `unclaimed` is given for the catch-all host, which exists with or without an Ingress.
    pub fn merge(
        &mut self,
        ingresses: &[&Compiled],
        unclaimed: Option<&Arc<Route>>,
    ) -> Option<Host> {
        let mut claims: Vec<Claim> =
            ingresses.iter().filter_map(|&each| Some((each, each.claim(self.name)?))).collect();
        claims.sort_by_cached_key(|(ingress, _)| ingress.seniority());
        let (canaries, primaries): (Vec<_>, Vec<_>) =
            claims.into_iter().partition(|(ingress, _)| ingress.policy.canary.enabled);

        let (mut routes, shadowed) = self.routes(&primaries, unclaimed);
        self.attach_canaries(&canaries, &primaries, &mut routes);
        if routes.is_empty() {
            return None;
        }
        let tls =
            primaries.iter().map(|(_, claim)| &claim.tls).find(|tls| !matches!(tls, HostTls::None));
        let by_age: Vec<_> = primaries.iter().map(|(ingress, _)| *ingress).collect();
        let server = self.server(by_age.iter().copied());
        self.share_backend_tls(&by_age, &mut routes);
        routes.iter_mut().for_each(|route| furnish(route, server.as_ref()));
        let gate = self.gate(&by_age, &mut routes, server.as_deref());
        let has_guards = (routes.iter().chain(&server))
            .any(|route| route.policy.is_guarded() || route.is_acme_challenge());
        let app_root =
            routes.iter().find(|route| route.policy.redirects.app_root.is_some()).cloned();
        let paths = Paths::new(routes);
        self.note_departures(&primaries, &paths);
        Some(Host {
            aliases: self.aliases(&by_age),
            twin_of: None,
            tls: tls.cloned().unwrap_or(HostTls::None),
            closed_by: by_age.iter().find_map(|ingress| ingress.policy.host_closed_by.clone()),
            gate,
            has_guards,
            guarded_paths: GuardedPaths::new(paths.routes(), server.as_ref()),
            server,
            app_root,
            shadowed: shadowed.into(),
            paths,
        })
    }

    /// The routes that serve, and those that lost their path.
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
                let owner = owner.ingress.as_ref().map(ToString::to_string).unwrap_or_default();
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
