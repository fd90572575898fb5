//! Reports annotations and keys that are valid here, but mean something else in ingress-nginx.

use lodesman_objects::{Diagnostic, FieldPath, Kind, ObjectRef, Severity};
use lodesman_route::table::HostTls;

use super::{Auditor, Compatibility, example::OTHER_HOST};
use crate::ingress::{annotations::ANNOTATIONS, declaration::find, risk::Risk};

impl Auditor<'_> {
    pub(crate) fn values(&mut self) {
        for (name, field, value) in self.annotations() {
            if self.differences.iter().any(|difference| {
                difference.diagnostic.field == field
                    && difference.diagnostic.severity != Severity::Note
            }) {
                continue;
            }
            if name == "auth-tls-secret" {
                let message = "a request whose Host is not its TLS name gets 421, \
                    where ingress-nginx serves the other host";
                let request = self.example.over("https").with(format!("Host: {OTHER_HOST}"));
                self.differs(field, message, request);
            } else if let Some(message) = self.of_value(name, value) {
                self.differs(field, message, self.example.clone());
            }
        }
    }

    pub(super) fn settings(&mut self) {
        let Some(key) = &self.snapshot.options.configmap else { return };
        let field = |name| FieldPath::root("data").field(name);
        if self.snapshot.settings.forwarding.trusts_headers_of_some() {
            let message = "X-Forwarded-Proto, -Host and -Port count only from these addresses, \
                where ingress-nginx takes them from anyone";
            let (object, field) =
                (ObjectRef::new(Kind::ConfigMap, key.clone()), field("proxy-real-ip-cidr"));
            let request = self.example.clone().with("X-Forwarded-Proto: https");
            self.add(
                Compatibility::Differs,
                &Diagnostic::new(Severity::Note, object, field, message),
                request,
            );
        }
        if self.ingress.hosts.iter().any(|claim| !matches!(claim.tls, HostTls::None)) {
            let fields = [field("ssl-protocols"), field("ssl-ciphers")];
            for diagnostic in self.diagnostics_of(Kind::ConfigMap, key) {
                if fields.contains(&diagnostic.field) {
                    self.add(Compatibility::Differs, diagnostic, self.example.over("https"));
                }
            }
        }
    }

    fn of_value(&self, name: &str, value: &str) -> Option<String> {
        let declared = find(ANNOTATIONS, name)?;
        let has_page_maker = self.ingress.policy.default_backend.is_some()
            || self.snapshot.options.default_backend_service.is_some();
        if name == "custom-http-errors" && !has_page_maker {
            let message = "no Service makes error pages, so these statuses are kept, where ingress-nginx answers 404";
            return Some(message.into());
        }
        if declared.is_snippet && self.snapshot.settings.risk_level < Risk::Critical {
            let message = "it is honoured, where ingress-nginx 1.15 refuses the Ingress unless \
                `annotations-risk-level` is Critical";
            return Some(message.into());
        }
        if declared.is_extension() && !declared.restores_upstream {
            return Some("it is honoured, where ingress-nginx ignores it".into());
        }
        declared.difference?(value)
    }
}
