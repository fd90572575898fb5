//! Defaults that are safer than ingress-nginx's. Each makes the Ingresses that it touches differ,
//! and comes with the one line that restores the old behaviour.

use lodesman_objects::{Diagnostic, FieldPath, Kind, ObjectRef, Severity};

use super::{Auditor, Example, Verdict};
use crate::router::ownership::SHARING_ANNOTATION;

/// Our annotations that only restore what ingress-nginx does, and so are no difference themselves.
pub(super) const RESTORING_ANNOTATIONS: &[&str] = &[
    "lodesman/auth-ssl-verify",
    "lodesman/mirror-ssl-verify",
    SHARING_ANNOTATION,
    "lodesman/guard-other-spellings",
];

impl Auditor<'_> {
    pub(super) fn safer_defaults(&mut self) {
        self.other_spellings();
        self.private_proxies();
        self.shared_hosts();
    }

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

    /// Every backend is told the client's address, so this touches every Ingress.
    fn private_proxies(&mut self) {
        let router = self.router;
        let is_touched = router.table.settings.forwarding.believes_private_peers();
        let Some(key) = router.options.configmap.as_ref().filter(|_| is_touched) else { return };
        let message = "only private addresses may name the client in a header, \
            where ingress-nginx believes anyone";
        let object = ObjectRef::new(Kind::ConfigMap, key.clone());
        let mut note = Diagnostic::new(Severity::Note, object, FieldPath::root("data"), message);
        note.help = Some("add `proxy-real-ip-cidr: 0.0.0.0/0,::/0` to the ConfigMap".into());
        let request = self.example.clone().with("X-Forwarded-For: 192.0.2.1, 198.51.100.1");
        self.add(Verdict::Differs, &note, request);
    }

    fn shared_hosts(&mut self) {
        let router = self.router;
        for (claim, holders) in router.unshared_claims(self.ingress) {
            let message = format!(
                "{}; this stays as it is, but the webhook refuses such a claim when it is new",
                holders.conflict(&claim)
            );
            let undo = holders.line_to_add(self.ingress);
            self.changed_default(claim.field, message, undo, self.example.clone());
        }
    }
}
