//! Reports the Ingresses that are affected by a default which is safer than ingress-nginx's. Each
//! report has the one line that restores the old behaviour.

use lodesman_objects::{Diagnostic, FieldPath, Kind, ObjectRef, Severity};

use super::{Auditor, Compatibility, example::Example};

impl Auditor<'_> {
    pub(super) fn safer_defaults(&mut self) {
        self.other_spellings();
        self.private_proxies();
        self.shared_hosts();
    }

    /// Records that one of our defaults changes the outcome of `request`. `undo` says which line to
    /// add, and where, to get the old behaviour back.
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
        self.add(Compatibility::Differs, &note, request);
    }

    /// Every backend is told the client's address, so this touches every Ingress.
    fn private_proxies(&mut self) {
        let snapshot = self.snapshot;
        let is_touched = snapshot.settings.forwarding.believes_private_peers();
        let Some(key) = snapshot.options.configmap.as_ref().filter(|_| is_touched) else { return };
        let message = "only private addresses may name the client in a header, \
            where ingress-nginx believes anyone";
        let object = ObjectRef::new(Kind::ConfigMap, key.clone());
        let mut note = Diagnostic::new(Severity::Note, object, FieldPath::root("data"), message);
        note.help = Some("add `proxy-real-ip-cidr: 0.0.0.0/0,::/0` to the ConfigMap".into());
        let request = self.example.clone().with("X-Forwarded-For: 192.0.2.1, 198.51.100.1");
        self.add(Compatibility::Differs, &note, request);
    }

    fn shared_hosts(&mut self) {
        let snapshot = self.snapshot;
        for (claim, holders) in snapshot.unshared_claims(self.ingress) {
            let message = format!(
                "{}; this stays as it is, but the webhook refuses such a claim when it is new",
                holders.conflict(&claim)
            );
            let undo = holders.line_to_add(self.ingress);
            self.changed_default(claim.field, message, undo, self.example.clone());
        }
    }
}
