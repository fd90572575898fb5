//! Reports annotations that are valid here, but mean something else in ingress-nginx.

use lodesman_objects::{Diagnostic, Kind, Reason, Severity};
use lodesman_route::policy::script::Statement;

use super::{
    Auditor, NO_ERROR_PAGES,
    example::OTHER_HOST,
    validation::{misreading, rejection},
};
use crate::ingress::{annotations::ANNOTATIONS, declaration::find, risk::Risk};

impl Auditor<'_> {
    /// `validates` is ingress-nginx's `--enable-annotation-validation`.
    pub(crate) fn values(&mut self, validates: bool) {
        for (name, field, value) in self.annotations() {
            // One that has no effect in either program cannot differ.
            let is_moot =
                |it: &Diagnostic| it.field == field && it.reason == Reason::IgnoredUpstreamToo;
            let own = self.diagnostics_of(Kind::Ingress, &self.ingress.object.key);
            if !name.ends_with("-snippet") && own.iter().any(is_moot) {
                continue;
            }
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
                self.differs(field.clone(), message, request);
            }
            let rejected = || self.rejection(name).filter(|_| validates);
            if let Some(message) = self.of_value(name, value).or_else(rejected) {
                self.differs(field, message, self.example.clone());
            }
        }
    }

    fn rejection(&self, name: &str) -> Option<String> {
        let full_name = format!("{}/{name}", self.snapshot.options.annotations_prefix);
        rejection(find(ANNOTATIONS, name)?, self.ingress.object.annotation(&full_name)?)
    }

    /// ingress-nginx sets the CORS headers in an `if`, and only the last true `if` sets headers.
    fn has_cors_beside_a_condition(&self) -> bool {
        let policy = &self.ingress.policy;
        policy.cors.is_enabled()
            && policy.snippets.script.iter().any(|each| matches!(each, Statement::If(..)))
    }

    fn of_value(&self, name: &str, value: &str) -> Option<String> {
        let declared = find(ANNOTATIONS, name)?;
        let has_page_maker = self.ingress.policy.default_backend.is_some()
            || self.snapshot.options.default_backend_service.is_some();
        if name == "custom-http-errors" && !has_page_maker {
            return Some(NO_ERROR_PAGES.into());
        }
        if name == "enable-cors" && self.has_cors_beside_a_condition() {
            let message = "its headers are also sent when a snippet's `if` is true, where \
                ingress-nginx leaves them out";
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
        misreading(name, value).map(Into::into).or_else(|| declared.difference?(value))
    }
}
