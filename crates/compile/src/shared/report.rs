//! Collects the diagnostics of one object.

use lodesman_objects::{Diagnostic, FieldPath, Key, Kind, ObjectRef, Reason, Severity};

/// The help text that goes with [`Reason::IgnoredUpstreamToo`].
pub(crate) const IGNORED_UPSTREAM_TOO: &str = "it has no effect in ingress-nginx either";

pub(crate) trait DiagnosticExt {
    /// Notes that ingress-nginx ignores the field as well, so that moving from it changes nothing.
    fn ignored_upstream_too(&mut self);
}

impl DiagnosticExt for Diagnostic {
    fn ignored_upstream_too(&mut self) {
        (self.reason, self.help) = (Reason::IgnoredUpstreamToo, Some(IGNORED_UPSTREAM_TOO.into()));
    }
}

pub(crate) struct Reporter {
    object: ObjectRef,
    pub diagnostics: Vec<Diagnostic>,
}

impl Reporter {
    pub fn new(kind: Kind, key: &Key) -> Self {
        Self { object: ObjectRef::new(kind, key.clone()), diagnostics: Vec::new() }
    }

    pub fn add(
        &mut self,
        severity: Severity,
        field: FieldPath,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        self.diagnostics.push_mut(Diagnostic::new(severity, self.object.clone(), field, message))
    }

    pub fn error(&mut self, field: FieldPath, message: impl Into<String>) -> &mut Diagnostic {
        self.add(Severity::Error, field, message)
    }

    pub fn warn(&mut self, field: FieldPath, message: impl Into<String>) -> &mut Diagnostic {
        self.add(Severity::Warning, field, message)
    }
}

pub(crate) fn did_you_mean<'a>(
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    lodesman_objects::nearest(typed, known).map(|name| format!("did you mean `{name}`?"))
}
