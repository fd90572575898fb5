//! Checks client certificates (mutual TLS).
//!
//! For an Ingress, the handshake accepts any certificate, or none. Each request is then checked, so
//! that a refusal can be an HTTP response. A Gateway's listener fails the handshake itself.

use std::hash::Hash;

use http::{Method, StatusCode};
use rustls::{
    CertificateError,
    pki_types::{CertificateDer, UnixTime},
};

use crate::{
    hash::identity,
    name::Name,
    pattern::Pattern,
    reply::{Cause, Reply},
    request::RequestHead,
    tls::{session::Session, trust::Trust, variable::TlsVariable, x509::Distrust},
};

pub(crate) static HEADERS: [(&str, TlsVariable); 4] = [
    ("ssl-client-verify", TlsVariable::Outcome),
    ("ssl-client-subject-dn", TlsVariable::Subject),
    ("ssl-client-issuer-dn", TlsVariable::Issuer),
    ("ssl-client-cert", TlsVariable::EscapedPem),
];

/// What a host demands of its clients.
#[derive(Debug)]
pub struct ClientAuth {
    /// Equal for those that demand the same.
    pub id: u64,
    pub required: Requirements,
    pub trust: Trust,
}

/// What a client's certificate must satisfy, and what happens if it does not.
#[derive(Clone, Debug, Default)]
pub struct Requirements {
    pub mode: VerifyMode,
    pub subject: Option<(Name, Pattern)>,
    pub error_page: Option<Name>,
    pub passes_certificate: bool,
    /// Without a trusted certificate, the handshake itself fails.
    pub fails_handshake: bool,
}

/// nginx's `ssl_verify_client`. The optional modes let a client show no certificate, and
/// `OptionalNoCa` also accepts one from an unknown issuer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub enum VerifyMode {
    #[default]
    On,
    Off,
    Optional,
    OptionalNoCa,
}

pub enum Admission<'a> {
    Granted,
    /// The request gets this path of the host in place of its own.
    ErrorPage(&'a str),
}

/// Whether backends trust this header to describe the client's certificate. A client must not be
/// able to set it.
#[inline]
pub fn is_certificate_header(name: &[u8]) -> bool {
    matches!(name, [b's' | b'S', b's' | b'S', ..])
        && HEADERS.iter().any(|(each, _)| name.eq_ignore_ascii_case(each.as_bytes()))
}

impl ClientAuth {
    /// What a Gateway's listener demands. If the certificate is optional, every client is let in,
    /// and the backend is told whether it showed a trusted one.
    pub fn at_handshake(trust: Trust, is_optional: bool) -> Self {
        let mode = if is_optional { VerifyMode::OptionalNoCa } else { VerifyMode::On };
        let required = Requirements { mode, fails_handshake: !is_optional, ..Default::default() };
        Self { id: identity(("handshake", trust.id, is_optional)), required, trust }
    }

    /// Checks the chain that a client shows in its handshake.
    pub fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        self.trust.verify_client(leaf, intermediates, now).map_err(|cause| match cause {
            Distrust::UnknownIssuer | Distrust::SelfSigned => CertificateError::UnknownIssuer,
            Distrust::Expired => CertificateError::Expired,
            Distrust::NotYetValid => CertificateError::NotValidYet,
            Distrust::Revoked => CertificateError::Revoked,
            Distrust::WrongPurpose => CertificateError::InvalidPurpose,
            _ => CertificateError::ApplicationVerificationFailure,
        })
    }

    /// Whether a Gateway's listener may serve a connection, whoever made its handshake.
    pub(crate) fn is_met_by(&self, session: &Session) -> bool {
        // An optional certificate is verified too, since the backend is told the result.
        let is_trusted = session.peer.as_ref().is_some_and(|it| it.verify(&self.trust).is_ok());
        is_trusted || !self.insists()
    }

    /// Whether a handshake asks for a certificate.
    pub fn asks(&self) -> bool {
        self.required.mode != VerifyMode::Off
    }

    /// The subjects of the authorities, in DER.
    pub fn authorities(&self) -> &[Vec<u8>] {
        &self.trust.subjects
    }

    pub(crate) fn admit(&self, request: &RequestHead) -> Result<Admission<'_>, Reply> {
        let Requirements { mode, subject, .. } = &self.required;
        let peer = request.connection.tls.as_ref().and_then(|session| session.peer.as_deref());
        match (mode, peer.map(|peer| peer.verify(&self.trust))) {
            (VerifyMode::On, None) => {
                return self.refuse(request, "the host needs a client certificate");
            }
            (VerifyMode::Off, _)
            | (_, None | Some(Ok(())))
            | (
                VerifyMode::OptionalNoCa,
                Some(Err(Distrust::UnknownIssuer | Distrust::SelfSigned)),
            ) => {}
            (_, Some(Err(_))) => return self.refuse(request, "the client certificate is bad"),
        }
        if let Some((_, pattern)) = subject
            && !pattern.is_match(peer.map_or("", |peer| &peer.subject).as_bytes())?
        {
            return Err(Reply::new(StatusCode::FORBIDDEN, "`auth-tls-match-cn` does not match")
                .because(Cause::ClientCertificate));
        }
        Ok(Admission::Granted)
    }

    /// Whether a request without a certificate is turned away.
    pub fn insists(&self) -> bool {
        self.required.mode == VerifyMode::On || self.required.subject.is_some()
    }

    pub fn refuse(
        &self,
        request: &RequestHead,
        reason: &'static str,
    ) -> Result<Admission<'_>, Reply> {
        let only_reads = matches!(*request.method, Method::GET | Method::HEAD);
        match self.required.error_page.as_deref() {
            Some(url) if !url.starts_with('/') => Err(Reply {
                location: Some(url.into()),
                ..Reply::new(StatusCode::FOUND, reason).because(Cause::ClientCertificate)
            }),
            Some(path) if only_reads => Ok(Admission::ErrorPage(path)),
            _ => Err(Reply::new(StatusCode::BAD_REQUEST, reason).because(Cause::ClientCertificate)),
        }
    }
}
