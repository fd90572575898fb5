//! Collects the diagnostics of one object.

use lodesman_objects::{Diagnostic, FieldPath, Key, Kind, ObjectRef, Severity};

/// The help of a warning about something that moving from ingress-nginx does not change.
pub(crate) const AS_IN_INGRESS_NGINX: &str = "it has no effect in ingress-nginx either";

pub(crate) struct Report {
    object: ObjectRef,
    pub diagnostics: Vec<Diagnostic>,
}

impl Report {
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
