//! Checks client certificates (mutual TLS).
//!
//! The handshake accepts any certificate, or none. Each request is then checked, so that a refusal
//! can be an HTTP response.

use std::hash::Hash;

use http::{Method, StatusCode};

use crate::{
    name::Name,
    pattern::Pattern,
    reply::Reply,
    request::RequestHead,
    tls::{trust::Trust, variable::TlsVariable, x509::Distrust},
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
            return Err(Reply::new(StatusCode::FORBIDDEN, "`auth-tls-match-cn` does not match"));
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
            Some(url) if !url.starts_with('/') => {
                Err(Reply { location: Some(url.into()), ..Reply::new(StatusCode::FOUND, reason) })
            }
            Some(path) if only_reads => Ok(Admission::ErrorPage(path)),
            _ => Err(Reply::new(StatusCode::BAD_REQUEST, reason)),
        }
    }
}
