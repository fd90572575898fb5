//! Decides which of the ordinary errors and warnings also matter for a move from ingress-nginx.

use foldhash::HashMap;
use lodesman_objects::{Diagnostic, Kind, Reason, Severity};
use lodesman_route::{AddressGuard, Route};

use super::{Auditor, Compatibility, example::Example};
use crate::{
    ingress::{
        annotations::{ANNOTATIONS, Standing, unsupported::changes_no_request},
        compiler::Place,
        declaration::find,
        snapshot::IngressHost,
    },
    shared::names::service_key,
};

impl Auditor<'_> {
    pub(super) fn own_faults(&mut self) {
        let diagnostics = self.diagnostics_of(Kind::Ingress, &self.ingress.object.key);
        let names: HashMap<_, _> =
            self.annotations().map(|(name, field, value)| (field, (name, value))).collect();
        for diagnostic in diagnostics {
            let found = match names.get(&diagnostic.field) {
                Some((name, value)) if changes_no_request(name, value) => None,
                Some((name, _)) => self.of_annotation(name, diagnostic).map(|compatibility| {
                    // The only note on an annotation is about plain HTTP to a host that asks for
                    // client certificates, so its example uses HTTP.
                    let is_note = diagnostic.severity == Severity::Note;
                    (
                        compatibility,
                        if is_note { self.example.over("http") } else { self.example.clone() },
                    )
                }),
                None => self.of_rule(diagnostic),
            };
            if let Some((compatibility, request)) = found {
                self.add(compatibility, diagnostic, request);
            }
        }
    }

    /// Finds errors elsewhere that block this Ingress. Another Ingress can close a shared host, and
    /// the ConfigMap can close every route.
    pub(super) fn faults_of_others(&mut self) {
        let snapshot = self.snapshot;
        if let Some((key, _)) =
            snapshot.options.configmap.as_ref().zip(snapshot.settings.policy.closed_by.as_ref())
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
                snapshot.by_host.get(&claimed.host).filter_map(|key| snapshot.served.get(key));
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
            self.add(Compatibility::Blocked, error, request.clone());
        }
    }

    /// A diagnostic on an annotation that ingress-nginx knows is a difference, unless its reason
    /// says that ingress-nginx ignores the annotation too.
    fn of_annotation(&self, name: &str, diagnostic: &Diagnostic) -> Option<Compatibility> {
        let policy = &self.ingress.policy;
        let serves_nothing = policy.closed_by.is_some()
            || policy.host_closed_by.is_some()
            || policy.canary.is_withheld
            || self.ingress.hosts.is_empty()
            || find(ANNOTATIONS, name).is_some_and(|declared| declared.is_vital);
        match diagnostic.severity {
            Severity::Warning if Standing::of(name) == Standing::Unknown => None,
            _ if diagnostic.reason == Reason::IgnoredUpstreamToo => None,
            _ if diagnostic.reason == Reason::FailsRequests => Some(Compatibility::Blocked),
            Severity::Error if serves_nothing => Some(Compatibility::Blocked),
            _ => Some(Compatibility::Differs),
        }
    }

    /// Judges a diagnostic on one of the Ingress's rules. Most are no difference: a missing Service
    /// or Secret, or a path that an older Ingress has, fails in ingress-nginx too.
    fn of_rule(&self, diagnostic: &Diagnostic) -> Option<(Compatibility, Example)> {
        let is_about =
            |place: &Place| diagnostic.field.segments().starts_with(place.field().segments());
        let Some((host, route, place)) = self.routes().find(|(.., place)| is_about(place)) else {
            // The path was dropped.
            return (diagnostic.severity == Severity::Error)
                .then(|| (Compatibility::Blocked, self.example.clone()));
        };
        let is_blocked = match diagnostic.severity {
            Severity::Error => route.policy.closed_by != self.ingress.policy.closed_by,
            _ if diagnostic.field == place.field() => self.is_refused_canary(host, route),
            _ => diagnostic.field == place.field().field("backend") && self.is_never_dialled(route),
        };
        is_blocked.then(|| (Compatibility::Blocked, Example::for_route(host, route)))
    }

    /// Whether this is a canary that has a primary, and so would get traffic in ingress-nginx.
    fn is_refused_canary(&self, host: IngressHost, canary: &Route) -> bool {
        let is_primary = |route: &Route| {
            (&route.path, route.is_exact) == (&canary.path, canary.is_exact)
                && !route.is_default_backend
        };
        self.ingress.policy.canary.enabled && host.paths.routes().iter().any(|it| is_primary(it))
    }

    /// Whether a backend is an ExternalName that ingress-nginx would connect to and we would not: a
    /// link-local address, or any name under `--disable-svc-external-name`.
    fn is_never_dialled(&self, route: &Route) -> bool {
        let (store, guard) = (self.snapshot.store, AddressGuard { allows_loopback: true });
        route.members().any(|member| {
            let service = store.services.get(&service_key(&member.backend));
            let address = service.and_then(|service| service.external_name.as_ref()?.parse().ok());
            address.is_some_and(|address| guard.refusal(address).is_some())
                || store.refuses_external_names
                    && service.is_some_and(|service| service.external_name.is_some())
        })
    }
}
