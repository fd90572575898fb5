//! Merges what Ingresses ask of a host's TLS. As in ingress-nginx, the oldest that asks wins.

use std::sync::Arc;

use lodesman_objects::{Diagnostic, FieldPath, Severity};

use super::{host::Merger, ingress::Compiled};
use crate::{
    Member, Policy, Route,
    annotations::Closes,
    policy::{client_certificates::ClientAuth, handshake::HostHandshake},
    table::Gate,
};

const PASSTHROUGH: &str = "ssl-passthrough";
/// The guards that have to read a request or a certificate.
const READING_GUARDS: [&str; 3] = ["auth-type", "auth-url", "auth-tls-secret"];

impl Merger<'_> {
    /// `ingresses` stand oldest first.
    pub(super) fn gate(
        &mut self,
        ingresses: &[&Compiled],
        routes: &mut [Arc<Route>],
        server: Option<&Route>,
    ) -> Gate {
        let mut wishes = ingresses.iter().map(|each| &each.policy.handshake);
        let with_ciphers = wishes.clone().find(|each| each.offer.ciphers.is_some());
        Gate {
            client_auth: self.client_auth(ingresses),
            passthrough: self.passthrough(ingresses, routes, server),
            handshake: HostHandshake {
                offer: with_ciphers.map(|each| each.offer.clone()).unwrap_or_default(),
                prefers_own_ciphers: wishes.find_map(|each| each.prefers_own_ciphers),
                ..HostHandshake::default()
            },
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
        let guard = (names.find(|name| READING_GUARDS.contains(name)))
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
            policy.close(Closes::Route, guard.unwrap_or(PASSTHROUGH));
            self.remark(Severity::Error, asker, PASSTHROUGH, message).help =
                Some("nothing is passed through, and the path `/` answers 503".into());
        }
        Some(root.clone())
    }

    /// A route without `proxy-ssl-*` takes the host's, as nginx's locations take their server's.
    pub(super) fn share_backend_tls(&mut self, ingresses: &[&Compiled], routes: &mut [Arc<Route>]) {
        let owner = ingresses.iter().find(|each| {
            each.policy.backend_tls.secret.is_some() && each.policy.protocol.is_secure()
        });
        let Some(owner) = owner.filter(|_| !self.settings.tls.keeps_backend_tls_to_ingress) else {
            return;
        };
        for route in routes {
            let is_neighbour = self.settings.allow_cross_namespace_resources
                || route
                    .ingress
                    .as_ref()
                    .is_some_and(|it| it.namespace == owner.object.key.namespace);
            let own = &route.policy.backend_tls;
            let has_own = own.client.is_some() || own.secret.is_some();
            if is_neighbour && route.policy.protocol.is_secure() && !has_own {
                let policy = Arc::make_mut(&mut Arc::make_mut(route).policy);
                let own_choice = policy.backend_tls.verifies;
                policy.backend_tls = owner.policy.backend_tls.clone();
                if policy.backend_tls.verifies.is_none() && own_choice.is_some() {
                    policy.backend_tls.verifies = own_choice;
                }
                if policy.backend_tls.client.is_none() {
                    policy.close(Closes::Route, "proxy-ssl-secret");
                }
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

/// A guard that has to read a request, and that no annotation's name gives away.
fn reading_guard(policy: &Policy, server: Option<&Route>) -> Option<&'static str> {
    let guards = [
        ("global-auth-url", policy.external_auth.is_on()),
        ("configuration-snippet", policy.snippets.judges_requests),
        ("server-snippet", server.is_some_and(|server| server.policy.snippets.judges_requests)),
    ];
    guards.into_iter().find(|(_, is_set)| *is_set).map(|(name, _)| name)
}

/// Whether a connection to the root's backend would get round a guard of this route.
fn is_exposed(route: &Route, root: &Route) -> bool {
    let is_roots = |member: &Member| {
        root.members().take(1).any(|own| own.backend.is_same_port(&member.backend))
    };
    route.policy.is_guarded()
        && route.policy.guards != root.policy.guards
        && route.members().any(is_roots)
}
