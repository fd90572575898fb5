//! Resolves what Gateways and ListenerSets name for TLS: their own certificates, and the authorities
//! that they trust to vouch for clients.
//!
//! A reference into another namespace is refused before its object is looked up. So neither a status
//! nor a diagnostic tells whether that object exists, and it is never fetched.

use std::sync::Arc;

use lodesman_objects::{
    FieldPath, Key, Kind, ObjectRef, Reason, Severity,
    gateway::{ClientValidation, Gateway, Listener, Reference},
};
use lodesman_route::{Certificate, ClientAuth, tls::trust::Trust};
use rustls::pki_types::CertificateDer;

use super::{
    backend_tls::{ClientCertificate, read_authorities},
    grants,
    status::Condition,
};
use crate::shared::{certificates::Certificates, report::Reporter, store::Store};

/// How many intermediates a client's chain may have. Gateway API leaves this to us.
const CHAIN_DEPTH: usize = 6;

pub(super) struct Credentials<'a> {
    pub store: &'a Store,
    pub certificates: &'a mut Certificates,
    /// Gains each Secret and ConfigMap that is read.
    pub needs: Vec<ObjectRef>,
}

/// How the HTTPS listeners of one port check their clients.
#[derive(Clone)]
pub(super) struct ClientCheck {
    /// `None` if no authority is valid. The listeners then refuse every client.
    pub auth: Option<Arc<ClientAuth>>,
    /// Equal for checks that let in the same clients.
    pub id: (u64, bool),
    /// ResolvedRefs, if some reference is invalid.
    pub unresolved: Option<Condition>,
}

impl Credentials<'_> {
    /// The certificate that `from` names, and ResolvedRefs if it cannot be used. While a Secret is
    /// broken there are both, since its last good certificate stays in use.
    pub fn certificate(
        &mut self,
        from: &ObjectRef,
        (reference, field): (&Reference, FieldPath),
        reason: &'static str,
        report: &mut Reporter,
    ) -> (Option<Arc<Certificate>>, Option<Condition>) {
        if !reference.is("", "Secret") {
            let message = format!("a certificate must be in a Secret, not in {}", kind(reference));
            return (None, Some(unresolved(reason, field, message, report)));
        }
        let secret = ObjectRef::new(Kind::Secret, reference.key(&from.key));
        if let Err(refusal) = self.ask_for(from, &secret, &field, report) {
            return (None, Some(refusal));
        }
        let loaded = self.certificates.get(self.store, &secret.key);
        let fault = loaded.fault.map(|fault| {
            // A Secret often comes after its Gateway, as when cert-manager makes it.
            let is_missing = !self.store.secrets.contains_key(&secret.key);
            let severity = if is_missing { Severity::Warning } else { Severity::Error };
            let diagnostic = report.add(severity, field, &fault);
            if is_missing {
                diagnostic.reason = Reason::Missing(Box::new(secret));
            } else if loaded.certificate.is_some() {
                diagnostic.help = Some("its last good certificate stays in use".into());
            }
            Condition::unmet("ResolvedRefs", reason, fault)
        });
        (loaded.certificate, fault)
    }

    /// The certificate that the Gateway shows to backends.
    pub fn client_certificate(
        &mut self,
        gateway: &Gateway,
        report: &mut Reporter,
    ) -> (ClientCertificate, Option<Condition>) {
        let Some(reference) = &gateway.client_certificate else {
            return (ClientCertificate::None, None);
        };
        let field = tls_field().field("backend").field("clientCertificateRef");
        let from = ObjectRef::new(Kind::Gateway, gateway.meta.key.clone());
        let (certificate, fault) =
            self.certificate(&from, (reference, field), "InvalidClientCertificateRef", report);
        (certificate.map_or(ClientCertificate::Broken, ClientCertificate::Own), fault)
    }

    /// `None` if the Gateway asks for no client certificates on the port.
    pub fn client_check(
        &mut self,
        gateway: &Gateway,
        port: u16,
        report: &mut Reporter,
    ) -> Option<ClientCheck> {
        let (validation, field) = validation_of(gateway, port)?;
        let from = ObjectRef::new(Kind::Gateway, gateway.meta.key.clone());
        let (field, mut all, mut fault) = (field.field("caCertificateRefs"), Vec::new(), None);
        for (index, reference) in validation.authorities.iter().enumerate() {
            match self.authorities(&from, reference, field.clone().index(index), report) {
                Ok(authorities) => all.extend(authorities),
                Err(condition) => fault = fault.or(Some(condition)),
            }
        }
        let trust = match Trust::of(&all, CHAIN_DEPTH) {
            _ if all.is_empty() => Err("it names no valid authority".to_owned()),
            trust => trust,
        };
        if let (Err(cause), None) = (&trust, &fault) {
            fault = Some(unresolved("InvalidCACertificateRef", field, cause.clone(), report));
        }
        let (trust, is_optional) = (trust.ok(), validation.is_optional);
        Some(ClientCheck {
            id: (trust.as_ref().map_or(0, |trust| trust.id), is_optional),
            auth: trust.map(|trust| Arc::new(ClientAuth::at_handshake(trust, is_optional))),
            unresolved: fault,
        })
    }

    fn authorities(
        &mut self,
        from: &ObjectRef,
        reference: &Reference,
        field: FieldPath,
        report: &mut Reporter,
    ) -> Result<Vec<CertificateDer<'static>>, Condition> {
        let Some(object) = target(reference, &from.key) else {
            let message = format!(
                "authorities must be in a ConfigMap or a Secret, not in {}",
                kind(reference)
            );
            return Err(unresolved("InvalidCACertificateKind", field, message, report));
        };
        self.ask_for(from, &object, &field, report)?;
        let authorities = read_authorities(self.store, object.kind, &object.key);
        authorities.map_err(|cause| unresolved("InvalidCACertificateRef", field, cause, report))
    }

    /// Notes the object as needed, if `from` may use it.
    fn ask_for(
        &mut self,
        from: &ObjectRef,
        object: &ObjectRef,
        field: &FieldPath,
        report: &mut Reporter,
    ) -> Result<(), Condition> {
        if is_permitted(self.store, from, object) {
            self.needs.push(object.clone());
            return Ok(());
        }
        let message = format!("no ReferenceGrant lets this {} use the {object}", from.kind);
        report.error(field.clone(), &message).help = Some(format!(
            "add one in the namespace {}, from the kind {} in {}, to the kind {}",
            object.key.namespace, from.kind, from.key.namespace, object.kind
        ));
        Err(Condition::unmet("ResolvedRefs", "RefNotPermitted", message))
    }
}

/// The Secrets and ConfigMaps that would be read for a Gateway's or a ListenerSet's listeners, and
/// for the Gateway itself.
pub(super) fn needs(
    store: &Store,
    from: &ObjectRef,
    listeners: &[Listener],
    gateway: Option<&Gateway>,
) -> Vec<ObjectRef> {
    let terminated = listeners.iter().flat_map(|it| &it.tls).filter(|tls| !tls.is_passthrough);
    let authorities = gateway.into_iter().flat_map(validations).flat_map(|it| &it.authorities);
    let references = (terminated.flat_map(|tls| &tls.certificates))
        .chain(gateway.and_then(|gateway| gateway.client_certificate.as_ref()))
        .chain(authorities);
    let objects = references.filter_map(|reference| target(reference, &from.key));
    objects.filter(|object| is_permitted(store, from, object)).collect()
}

pub(super) fn validations(gateway: &Gateway) -> impl Iterator<Item = &ClientValidation> {
    gateway.validation.iter().chain(gateway.port_validation.iter().flat_map(|(_, it)| it))
}

/// The validation that holds on a port, and where it is written.
pub(super) fn validation_of(
    gateway: &Gateway,
    port: u16,
) -> Option<(&ClientValidation, FieldPath)> {
    let frontend = tls_field().field("frontend");
    let own = gateway.port_validation.iter().enumerate().find(|(_, (it, _))| *it == port);
    let (validation, field) = match own {
        Some((index, (_, own))) => (own, frontend.field("perPort").index(index).field("tls")),
        None => (&gateway.validation, frontend.field("default")),
    };
    Some((validation.as_ref()?, field.field("validation")))
}

fn target(reference: &Reference, from: &Key) -> Option<ObjectRef> {
    let kind =
        [Kind::Secret, Kind::ConfigMap].into_iter().find(|it| reference.is("", it.name()))?;
    Some(ObjectRef::new(kind, reference.key(from)))
}

fn is_permitted(store: &Store, from: &ObjectRef, object: &ObjectRef) -> bool {
    grants::permits(store, (from.kind, &from.key.namespace), object.kind, &object.key)
}

fn unresolved(
    reason: &'static str,
    field: FieldPath,
    message: String,
    report: &mut Reporter,
) -> Condition {
    report.error(field, &message);
    Condition::unmet("ResolvedRefs", reason, message)
}

fn kind(reference: &Reference) -> String {
    match &*reference.group {
        "" => format!("the kind {:?}", reference.kind),
        group => format!("the kind {:?} of the group {group:?}", reference.kind),
    }
}

fn tls_field() -> FieldPath {
    FieldPath::root("spec").field("tls")
}
