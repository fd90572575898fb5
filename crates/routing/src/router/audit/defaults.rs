//! Defaults that are safer than ingress-nginx's. Each makes the Ingresses that it touches differ,
//! and comes with the one line that restores the old behaviour.

use lodesman_objects::{Diagnostic, FieldPath, Kind, ObjectRef, Severity};

use super::{Auditor, Example, Verdict};

/// Our annotations that only restore what ingress-nginx does, and so are no difference themselves.
pub(super) const RESTORING_ANNOTATIONS: &[&str] = &[];

impl Auditor<'_> {
    /// Records that a default changes how `request` fares. `undo` says which line to add, and where.
    pub(super) fn changed_default(
        &mut self,
        field: FieldPath,
        message: impl Into<String>,
        undo: impl Into<String>,
        request: Example,
    ) {
        let object = ObjectRef::new(Kind::Ingress, self.ingress.object.key.clone());
        let mut note = Diagnostic::new(Severity::Note, object, field, message);
        note.help = Some(undo.into());
        self.add(Verdict::Differs, &note, request);
    }
}
