//! Reports servers whose certificates are verified here, but not in ingress-nginx.

use lodesman_objects::{Diagnostic, FieldPath, Kind, ObjectRef, Severity};
use lodesman_route::policy::remote::RemoteUrl;

use super::{Auditor, Compatibility, example::Example};
use crate::ingress::policy::options::RemoteTls;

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
            && is_verified(policy.mirror.url.as_ref(), &policy.mirror_tls)
        {
            let undo = annotate("lodesman/mirror-ssl-verify");
            self.changed_default(field, message("the mirror"), undo, self.example.clone());
        }
        if !is_verified(policy.external_auth.url.as_ref(), &policy.auth.tls) {
            return;
        }
        if let Some(field) = auth_url {
            let undo = annotate("lodesman/auth-ssl-verify");
            self.changed_default(field, message("the auth server"), undo, self.example.clone());
        } else if let Some(key) = &self.snapshot.options.configmap {
            let mut note = Diagnostic::new(
                Severity::Note,
                ObjectRef::new(Kind::ConfigMap, key.clone()),
                FieldPath::root("data").field("global-auth-url"),
                message("the auth server"),
            );
            note.help = Some("add `global-auth-ssl-verify: \"off\"` to the ConfigMap".into());
            self.add(Compatibility::Differs, &note, self.example.clone());
        }
    }

    /// This reads the routes in the table, since only those have their canaries and any
    /// `proxy-ssl-*` settings that they take from the host.
    fn external_names(&mut self) {
        let (snapshot, own) = (self.snapshot, &self.ingress.source);
        let switch = format!("{}/proxy-ssl-verify", snapshot.options.annotations_prefix);
        let field = FieldPath::annotation(format!(
            "{}/backend-protocol",
            snapshot.options.annotations_prefix
        ));
        let hosts = self.ingress.hosts.iter().filter_map(|it| snapshot.host(&it.name));
        for host in hosts {
            let routes = host.paths.routes().iter().filter(|it| it.source.as_ref() == Some(own));
            for route in routes {
                let members = route.traffic.members.iter();
                let verified =
                    members.filter(|it| it.tls.as_ref().is_some_and(|tls| tls.is_default));
                for name in verified.filter_map(|it| it.backend.outside_name()) {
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
