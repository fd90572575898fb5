//! Merges the TLS settings of a host's Ingresses: client certificates, ciphers, passthrough and TLS
//! towards backends. As in ingress-nginx, the oldest Ingress that sets one wins.

use std::sync::Arc;

use lodesman_objects::{Diagnostic, FieldPath, Severity};
use lodesman_route::{ClientAuth, Member, Policy, Route, table::HostHandshake};

use super::{Merger, Policies};
use crate::ingress::{
    annotations::ANNOTATIONS,
    compiler::Compiled,
    declaration::find,
    policy::{Closes, options::BackendTlsOptions},
};

const PASSTHROUGH: &str = "ssl-passthrough";

impl Merger<'_> {
    /// `ingresses` must be sorted oldest first.
    pub(super) fn handshake(
        &mut self,
        ingresses: &[&Compiled],
        routes: &mut [Arc<Route>],
        server: Option<&Route>,
    ) -> HostHandshake {
        let mut wishes = ingresses.iter().map(|each| &each.policy.handshake);
        let with_ciphers = wishes.clone().find(|each| each.offer.ciphers.is_some());
        HostHandshake {
            client_auth: self.client_auth(ingresses),
            passthrough: self.passthrough(ingresses, routes, server),
            offer: with_ciphers.map(|each| each.offer.clone()).unwrap_or_default(),
            prefers_own_ciphers: wishes.find_map(|each| each.prefers_own_ciphers),
        }
    }

    fn client_auth(&mut self, ingresses: &[&Compiled]) -> Option<Arc<ClientAuth>> {
        let mut asking = (ingresses.iter())
            .filter_map(|each| Some((each, each.policy.client_certificates.auth.as_ref()?)));
        let (owner, in_force) = asking.next()?;
        for (ingress, _) in asking.filter(|(_, auth)| auth.id != in_force.id) {
            let (host, owner) = (self.name, &owner.object.key);
            let message = format!("for {host}, `auth-tls-*` of the older Ingress {owner} decide");
            self.remark(Severity::Warning, ingress, "auth-tls-secret", message);
        }
        let has_tls = ingresses.iter().any(|each| !each.object.tls.is_empty());
        let redirects = &owner.policy.redirects;
        if in_force.insists() && !(redirects.forces_https || redirects.to_https && has_tls) {
            let message = format!(
                "a request for http://{}/ gets 400; ingress-nginx serves it without a certificate",
                self.name
            );
            self.remark(Severity::Note, owner, "auth-tls-secret", message);
        }
        Some(in_force.clone())
    }

    fn passthrough(
        &mut self,
        ingresses: &[&Compiled],
        routes: &mut [Arc<Route>],
        server: Option<&Route>,
    ) -> Option<Arc<Route>> {
        let asker = ingresses.iter().find(|each| each.policy.handshake.passes_through)?;
        let has_name = !self.name.is_empty() && !self.name.starts_with('*');
        let root = routes.iter().position(|it| &*it.path == "/" && !it.is_default_backend);
        let Some(root) = root.filter(|_| has_name) else {
            let message = "it has no effect without a host that is no wildcard, and a path `/`";
            self.remark(Severity::Warning, asker, PASSTHROUGH, message.into());
            return None;
        };
        let annotations = ingresses.iter().flat_map(|each| &each.object.annotations);
        let mut names =
            annotations.filter_map(|(name, _)| name.strip_prefix(self.prefix)?.strip_prefix('/'));
        let guard = (names.find(|name| find(ANNOTATIONS, name).is_some_and(|it| it.reads_request)))
            .or_else(|| self.settings.blocks.reading_key())
            .or_else(|| reading_guard(&routes[root].policy, server));
        let cause = guard.map(|guard| format!("`{guard}`")).or_else(|| {
            let exposed = routes.iter().find(|route| is_exposed(route, &routes[root]))?;
            Some(format!("the rule for {:?}", exposed.path))
        });
        let root = &mut routes[root];
        if let Some(cause) = cause {
            let message = format!("{cause} cannot guard a connection that is passed through");
            let policy = Arc::make_mut(&mut Arc::make_mut(root).policy);
            Closes::Route.apply(policy, guard.unwrap_or(PASSTHROUGH));
            self.remark(Severity::Error, asker, PASSTHROUGH, message).help =
                Some("nothing is passed through, and the path `/` answers 503".into());
        }
        Some(root.clone())
    }

    /// Gives routes without `proxy-ssl-*` annotations those of the host's oldest Ingress that has
    /// them, as ingress-nginx does.
    pub(super) fn share_backend_tls(
        &mut self,
        ingresses: &[&Compiled],
        policies: &Policies,
        routes: &mut [Arc<Route>],
    ) {
        let owner = ingresses.iter().find(|each| {
            each.policy.backend_tls.secret.is_some() && each.policy.protocol.is_secure()
        });
        let Some(owner) = owner.filter(|_| !self.settings.keeps_backend_tls_to_ingress) else {
            return;
        };
        for route in routes {
            let Some((source, own)) =
                route.source.as_ref().and_then(|it| policies.get_key_value(it))
            else {
                continue;
            };
            let is_neighbour = self.settings.allow_cross_namespace_resources
                || source.namespace == owner.source.namespace;
            let has_own = own.backend_tls.client.is_some() || own.backend_tls.secret.is_some();
            if !is_neighbour || !own.protocol.is_secure() || has_own {
                continue;
            }
            let mut options = BackendTlsOptions::clone(&owner.policy.backend_tls);
            options.verifies = options.verifies.or(own.backend_tls.verifies);
            let (route, tls) = (Arc::make_mut(route), options.for_backend());
            for member in route.traffic.members.iter_mut().filter(|it| it.protocol.is_secure()) {
                member.tls = Some(tls.clone());
            }
            if options.client.is_none() {
                Closes::Route.apply(Arc::make_mut(&mut route.policy), "proxy-ssl-secret");
            }
        }
    }

    fn remark(
        &mut self,
        severity: Severity,
        ingress: &Compiled,
        annotation: &str,
        message: String,
    ) -> &mut Diagnostic {
        let field = FieldPath::annotation(format!("{}/{annotation}", self.prefix));
        self.report(severity, ingress, field, message)
    }
}

/// A guard that has to read the request, and that comes from the ConfigMap or from a snippet.
fn reading_guard(policy: &Policy, server: Option<&Route>) -> Option<&'static str> {
    let guards = [
        ("global-auth-url", policy.external_auth.is_on()),
        ("configuration-snippet", policy.snippets.judges_requests),
        ("server-snippet", server.is_some_and(|server| server.policy.snippets.judges_requests)),
    ];
    guards.into_iter().find(|(_, is_set)| *is_set).map(|(name, _)| name)
}

/// Whether passing connections through to the backend of `/` would bypass this route's guards.
fn is_exposed(route: &Route, root: &Route) -> bool {
    let is_roots = |member: &Member| {
        root.members().take(1).any(|own| own.backend.is_same_port(&member.backend))
    };
    route.policy.is_guarded()
        && route.policy.guards != root.policy.guards
        && route.members().any(is_roots)
}
