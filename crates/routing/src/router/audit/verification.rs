//! Servers whose certificates are verified here, and not in ingress-nginx.

use lodesman_objects::{Diagnostic, FieldPath, Kind, ObjectRef, Severity};

use super::{Auditor, Example, Verdict};
use crate::{policy::backend_tls::RemoteTls, remote::RemoteUrl};

impl Auditor<'_> {
    pub(super) fn verification(&mut self) {
        self.remotes();
        self.external_names();
    }

    fn remotes(&mut self) {
        let policy = &self.ingress.policy;
        // A canary has its primary's auth server and mirror.
        if policy.canary.enabled {
            return;
        }
        let field = |wanted| self.annotations().find(|(name, ..)| *name == wanted).map(|it| it.1);
        let (auth_url, mirror_target) = (field("auth-url"), field("mirror-target"));
        if let Some(field) = mirror_target
            && is_verified(policy.mirror.url.as_ref(), &policy.mirror.tls)
        {
            let undo = annotate("lodesman/mirror-ssl-verify");
            self.changed_default(field, message("the mirror"), undo, self.example.clone());
        }
        if !is_verified(policy.external_auth.url.as_ref(), &policy.external_auth.tls) {
            return;
        }
        if let Some(field) = auth_url {
            let undo = annotate("lodesman/auth-ssl-verify");
            self.changed_default(field, message("the auth server"), undo, self.example.clone());
        } else if let Some(key) = &self.router.options.configmap {
            let mut note = Diagnostic::new(
                Severity::Note,
                ObjectRef::new(Kind::ConfigMap, key.clone()),
                FieldPath::root("data").field("global-auth-url"),
                message("the auth server"),
            );
            note.help = Some("add `global-auth-ssl-verify: \"off\"` to the ConfigMap".into());
            self.add(Verdict::Differs, &note, self.example.clone());
        }
    }

    /// Goes by the routes in the table, which have their canaries and their host's `proxy-ssl-*`.
    fn external_names(&mut self) {
        let (router, own) = (self.router, &self.ingress.object.key);
        let switch = format!("{}/proxy-ssl-verify", router.options.annotations_prefix);
        let field = FieldPath::annotation(format!(
            "{}/backend-protocol",
            router.options.annotations_prefix
        ));
        let hosts = self.ingress.hosts.iter().filter_map(|it| router.table.named_host(&it.name));
        for host in hosts {
            let verifying = host.paths.routes().iter().filter(|route| {
                route.ingress.as_ref() == Some(own)
                    && !route.is_default_backend
                    && route.policy.protocol.is_secure()
                    && route.policy.backend_tls.verifies.is_none()
            });
            for route in verifying {
                for name in route.release.members.iter().filter_map(|it| it.backend.outside_name())
                {
                    let message = message(&format!("the ExternalName {name}"));
                    let request = Example::for_route(host, route);
                    self.changed_default(field.clone(), message, annotate(&switch), request);
                }
            }
        }
    }
}

fn is_verified(url: Option<&RemoteUrl>, tls: &RemoteTls) -> bool {
    url.is_some_and(RemoteUrl::is_secure) && !tls.is_off
}

fn message(server: &str) -> String {
    format!("the certificate of {server} is verified, where ingress-nginx accepts any")
}

fn annotate(switch: &str) -> String {
    format!("add the annotation `{switch}: \"off\"`")
}
