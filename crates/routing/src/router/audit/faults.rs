//! Which errors and warnings block a move or change its outcome.

use foldhash::HashMap;
use lodesman_objects::{Diagnostic, Kind, Severity};

use super::{Auditor, Example, Standing, Verdict};
use crate::{Route, report::AS_IN_INGRESS_NGINX, table::Host};

impl Auditor<'_> {
    pub(super) fn own_faults(&mut self) {
        let diagnostics = self.diagnostics_of(Kind::Ingress, &self.ingress.object.key);
        let names: HashMap<_, _> =
            self.annotations().map(|(name, field, _)| (field, name)).collect();
        for diagnostic in diagnostics {
            let found = match names.get(&diagnostic.field) {
                Some(name) => self.of_annotation(name, diagnostic).map(|verdict| {
                    // The one note on an annotation is about a plain request to a host that
                    // asks for certificates.
                    let is_note = diagnostic.severity == Severity::Note;
                    (
                        verdict,
                        if is_note { self.example.over("http") } else { self.example.clone() },
                    )
                }),
                None => self.of_rule(diagnostic),
            };
            if let Some((verdict, request)) = found {
                self.add(verdict, diagnostic, request);
            }
        }
    }

    /// A neighbour can close a host, and the ConfigMap every route.
    pub(super) fn faults_of_others(&mut self) {
        let router = self.router;
        if let Some((key, _)) =
            router.options.configmap.as_ref().zip(router.table.settings.policy.closed_by.as_ref())
        {
            self.blocked_by(self.diagnostics_of(Kind::ConfigMap, key), &self.example.clone());
        }
        for (host, claimed, _) in self.routes() {
            let route = host.paths.routes().iter().find(|route| route.id == claimed.id);
            let by_merge = route.and_then(|route| route.policy.closed_by.as_ref());
            if host.closed_by.is_none()
                && (by_merge.is_none() || claimed.policy.closed_by.is_some())
            {
                continue;
            }
            let neighbours =
                router.by_host.get(&claimed.host).filter_map(|key| router.served.get(key));
            for neighbour in neighbours {
                let policy = &neighbour.policy;
                let may_be_cause = match host.closed_by {
                    Some(_) => policy.host_closed_by.is_some(),
                    None => {
                        policy.handshake.passes_through || policy.closed_by.as_ref() == by_merge
                    }
                };
                if may_be_cause {
                    let diagnostics = self.diagnostics_of(Kind::Ingress, &neighbour.object.key);
                    self.blocked_by(diagnostics, &Example::for_route(host, claimed));
                }
            }
        }
    }

    fn blocked_by(&mut self, diagnostics: &[Diagnostic], request: &Example) {
        for error in diagnostics.iter().filter(|each| each.severity == Severity::Error) {
            self.add(Verdict::Blocked, error, request.clone());
        }
    }

    /// Whatever is said of an annotation that ingress-nginx knows is a difference, unless the
    /// diagnostic itself says that it is none.
    fn of_annotation(&self, name: &str, diagnostic: &Diagnostic) -> Option<Verdict> {
        let policy = &self.ingress.policy;
        let serves_nothing = policy.closed_by.is_some()
            || policy.host_closed_by.is_some()
            || policy.canary.is_withheld
            || self.ingress.hosts.is_empty()
            // Its backend would be spoken to in HTTP.
            || name == "backend-protocol";
        match diagnostic.severity {
            Severity::Warning if Standing::of(name) == Standing::Unknown => None,
            _ if diagnostic.help.as_deref() == Some(AS_IN_INGRESS_NGINX) => None,
            // `$host` in it, on a rule without a host.
            Severity::Warning if name == "auth-url" => Some(Verdict::Blocked),
            Severity::Error if serves_nothing => Some(Verdict::Blocked),
            _ => Some(Verdict::Differs),
        }
    }

    /// A missing Service or Secret, or a path that an older Ingress has, is the same in both.
    fn of_rule(&self, diagnostic: &Diagnostic) -> Option<(Verdict, Example)> {
        let is_about =
            |place: &super::Place| diagnostic.field.steps().starts_with(place.field().steps());
        let Some((host, route, place)) = self.routes().find(|(.., place)| is_about(place)) else {
            // The path was dropped.
            return (diagnostic.severity == Severity::Error)
                .then(|| (Verdict::Blocked, self.example.clone()));
        };
        let is_blocked = match diagnostic.severity {
            Severity::Error => route.policy.closed_by != self.ingress.policy.closed_by,
            _ if diagnostic.field == place.field() => self.is_refused_canary(host, route),
            _ => diagnostic.field == place.field().field("backend") && self.is_never_dialled(route),
        };
        is_blocked.then(|| (Verdict::Blocked, Example::for_route(host, route)))
    }

    /// It has a primary, and so would serve in ingress-nginx.
    fn is_refused_canary(&self, host: &Host, canary: &Route) -> bool {
        let is_primary = |route: &Route| {
            (&route.path, route.is_exact) == (&canary.path, canary.is_exact)
                && !route.is_default_backend
        };
        self.ingress.policy.canary.enabled && host.paths.routes().iter().any(|it| is_primary(it))
    }

    /// ingress-nginx refuses loopback addresses too, but not link-local ones. A flag may refuse
    /// every ExternalName.
    fn is_never_dialled(&self, route: &Route) -> bool {
        let (store, guard) = (&self.router.store, crate::AddressGuard { allows_loopback: true });
        route.members().any(|member| {
            let service = store.services.get(&member.backend.service);
            let address = service.and_then(|service| service.external_name.as_ref()?.parse().ok());
            address.is_some_and(|address| guard.refusal(address).is_some())
                || store.refuses_external_names
                    && service.is_some_and(|service| service.external_name.is_some())
        })
    }
}
