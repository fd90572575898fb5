//! Decides what an HTTPS or TLS listener does with handshakes. Whatever is wrong with its TLS makes
//! it refuse them.

use std::sync::Arc;

use lodesman_objects::{
    FieldPath, Kind, ObjectRef,
    gateway::{Listener, ListenerProtocol as Written, Reference},
};
use lodesman_route::{ServerTls, Termination};

use super::{Judge, Judged};
use crate::{
    gateway::{
        credentials::{ClientCheck, validation_of},
        status::Condition,
    },
    shared::report::Reporter,
};

impl Judge<'_> {
    /// Resolves the client validation for these listeners. It is written in the Gateway, so `report`
    /// is the Gateway's.
    pub fn prepare(&mut self, listeners: &[Listener], report: &mut Reporter) {
        for listener in listeners.iter().filter(|it| it.protocol == Written::Https) {
            self.client_checks.entry(listener.port).or_insert_with(|| {
                self.credentials.client_check(self.network.gateway, listener.port, report)
            });
        }
    }

    pub(super) fn tls(
        &mut self,
        owner: &ObjectRef,
        (listener, field): (&Listener, FieldPath),
        judged: &mut Judged,
        report: &mut Reporter,
    ) {
        for option in listener.tls.iter().flat_map(|tls| &tls.options) {
            let field = field.clone().field("options").field(option.clone());
            report.warn(field, "Lodesman has no TLS options, so this is not honoured").help = Some(
                "the ConfigMap's `ssl-protocols` and `ssl-ciphers` hold for all listeners".into(),
            );
        }
        let is_https = listener.protocol == Written::Https;
        judged.tls = ServerTls::Refused;
        if listener.tls.as_ref().is_some_and(|tls| tls.is_passthrough) {
            if is_https {
                let message = "an HTTPS listener cannot pass TLS through";
                report.error(field.field("mode"), message).help =
                    Some("use the protocol TLS".into());
                return judged.refuse("UnsupportedValue", message.into());
            }
            judged.tls = ServerTls::Passthrough;
            return;
        }
        let references = listener.tls.as_ref().map_or(&[][..], |tls| &tls.certificates);
        let mut termination = self.termination(owner, (references, &field), judged, report);
        if !is_https {
            if validation_of(self.network.gateway, listener.port).is_some() {
                let message = "the Gateway's `tls.frontend` covers only HTTPS listeners, so this one asks for no client certificate";
                report.warn(field, message);
            }
            judged.tls = termination.map_or(ServerTls::Refused, ServerTls::Terminate);
            return;
        }
        if let Some(Some(check)) = self.client_checks.get(&listener.port) {
            judged.take_check(check, owner, field, report);
            termination = (termination.zip(check.auth.clone()))
                .map(|(termination, auth)| Termination { clients: Some(auth), ..termination });
        }
        judged.tls = termination.map_or(ServerTls::Refused, ServerTls::Https);
    }

    /// `None` if there is no certificate to serve.
    fn termination(
        &mut self,
        owner: &ObjectRef,
        (references, field): (&[Reference], &FieldPath),
        judged: &mut Judged,
        report: &mut Reporter,
    ) -> Option<Termination> {
        let reason = "InvalidCertificateRef";
        if references.is_empty() {
            let message = "a listener that ends TLS needs `certificateRefs`";
            report.error(field.clone(), message);
            judged.note(Some(Condition::unmet("ResolvedRefs", reason, message)));
        }
        let (mut certificates, mut has_valid) = (Vec::new(), false);
        for (index, reference) in references.iter().enumerate() {
            let field = field.clone().field("certificateRefs").index(index);
            let (certificate, fault) =
                self.credentials.certificate(owner, (reference, field), reason, report);
            certificates.extend(certificate);
            has_valid |= fault.is_none();
            judged.note(fault);
        }
        judged.is_valid &= has_valid;
        (!certificates.is_empty())
            .then(|| Termination { certificates: certificates.into(), clients: None })
    }
}

impl Judged {
    /// Whether handshakes would go the same way with both.
    pub fn has_same_tls(&self, other: &Self) -> bool {
        match (&self.tls, &other.tls) {
            (ServerTls::Https(one), ServerTls::Https(two))
            | (ServerTls::Terminate(one), ServerTls::Terminate(two)) => {
                let (one, two) = (one.certificates.iter(), two.certificates.iter());
                self.client_check == other.client_check
                    && one.map(Arc::as_ptr).eq(two.map(Arc::as_ptr))
            }
            (one, two) => std::mem::discriminant(one) == std::mem::discriminant(two),
        }
    }

    fn take_check(
        &mut self,
        check: &ClientCheck,
        owner: &ObjectRef,
        field: FieldPath,
        report: &mut Reporter,
    ) {
        self.client_check = Some(check.id);
        // A ListenerSet's owner is not told which objects the Gateway names.
        self.note(check.unresolved.clone().map(|condition| match owner.kind {
            Kind::Gateway => condition,
            _ => {
                Condition { message: "the Gateway names an invalid authority".into(), ..condition }
            }
        }));
        if check.auth.is_none() {
            let message = "the Gateway has no valid authority for the clients of this port";
            report.error(field, message).help = Some("every handshake is refused".into());
            self.refuse("NoValidCACertificate", message.into());
        }
    }
}
