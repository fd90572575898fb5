//! Annotations and keys that are sound here, and mean something else in ingress-nginx.

use lodesman_objects::{Diagnostic, FieldPath, Kind, ObjectRef, Severity};

use super::{Auditor, Verdict, defaults::RESTORING_ANNOTATIONS, example::OTHER_HOST};
use crate::{
    annotations::{Risk, value::size_limit},
    table::HostTls,
};

const RESPONSE_HEAD_LIMIT: u64 = 64 << 10;

impl Auditor<'_> {
    pub(super) fn values(&mut self) {
        for (name, field, value) in self.annotations() {
            if self.reasons.iter().any(|reason| {
                reason.diagnostic.field == field && reason.diagnostic.severity != Severity::Note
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
        let Some(key) = &self.router.options.configmap else { return };
        let field = |name| FieldPath::root("data").field(name);
        if self.router.table.settings.forwarding.trusts_headers_of_some() {
            let message = "X-Forwarded-Proto, -Host and -Port count only from these addresses, \
                where ingress-nginx takes them from anyone";
            let (object, field) =
                (ObjectRef::new(Kind::ConfigMap, key.clone()), field("proxy-real-ip-cidr"));
            let request = self.example.clone().with("X-Forwarded-Proto: https");
            self.add(
                Verdict::Differs,
                &Diagnostic::new(Severity::Note, object, field, message),
                request,
            );
        }
        if self.ingress.hosts.iter().any(|claim| !matches!(claim.tls, HostTls::None)) {
            let fields = [field("ssl-protocols"), field("ssl-ciphers")];
            for diagnostic in self.diagnostics_of(Kind::ConfigMap, key) {
                if fields.contains(&diagnostic.field) {
                    self.add(Verdict::Differs, diagnostic, self.example.over("https"));
                }
            }
        }
    }

    fn of_value(&self, name: &str, value: &str) -> Option<String> {
        // What ingress-nginx's validation lets through, besides letters and digits.
        let unfit = |allowed: &str| {
            value.chars().find(|c| !c.is_ascii_alphanumeric() && !allowed.contains(*c))
        };
        Some(match name {
            "rewrite-target" | "app-root" | "x-forwarded-prefix" => {
                let unfit = unfit("-._~/:$")?;
                format!("it is honoured, where ingress-nginx ignores a value with {unfit:?}")
            }
            "permanent-redirect" | "temporal-redirect" => match unfit("-._~/:,?&=") {
                Some(unfit) => format!(
                    "it redirects, where ingress-nginx 1.15 refuses an Ingress with {unfit:?} here"
                ),
                None if name == "temporal-redirect" && !value.starts_with("http") => {
                    "it redirects, where ingress-nginx ignores a target that is no URL".into()
                }
                None => return None,
            },
            "custom-http-errors"
                if self.ingress.policy.default_backend.is_none()
                    && self.router.options.default_backend_service.is_none() =>
            {
                "with no Service for pages these statuses stay, where ingress-nginx answers 404"
                    .into()
            }
            "auth-url" | "mirror-target" if value.split('/').nth(2)?.contains("http_host") => {
                "the URL's host is `$host`, where ingress-nginx also takes the client's port".into()
            }
            "proxy-buffer-size" if size_limit(value).ok()?? > RESPONSE_HEAD_LIMIT => {
                "a response whose head is over 64 KiB gets 502".into()
            }
            "configuration-snippet" | "server-snippet" | "auth-snippet"
                if self.router.table.settings.risk_level < Risk::Critical =>
            {
                "it is honoured, where ingress-nginx 1.15 refuses the Ingress unless \
                 `annotations-risk-level` is Critical"
                    .into()
            }
            _ if RESTORING_ANNOTATIONS.contains(&name) => return None,
            _ if name.starts_with("lodesman/")
                || matches!(name, "service-match" | "service-weight") =>
            {
                "it is honoured, where ingress-nginx ignores it".into()
            }
            _ => return None,
        })
    }
}
