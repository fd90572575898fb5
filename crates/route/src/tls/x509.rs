//! What all checks of certificates share: parsing, signatures, and the causes of a refusal.

use std::sync::LazyLock;

use rustls::{
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer},
};
use webpki::RawPublicKeyEntity;
use x509_parser::prelude::X509Certificate;

pub(crate) static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| aws_lc_rs::default_provider().signature_verification_algorithms);

/// Why a chain is not trusted, in OpenSSL's words, which backends look for.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Distrust {
    #[error("unable to verify the first certificate")]
    UnknownIssuer,
    #[error("self-signed certificate")]
    SelfSigned,
    #[error("certificate has expired")]
    Expired,
    #[error("certificate is not yet valid")]
    NotYetValid,
    #[error("certificate chain too long")]
    TooLong,
    #[error("certificate revoked")]
    Revoked,
    #[error("unable to get certificate CRL")]
    NoRevocationList,
    #[error("CRL has expired")]
    StaleRevocationList,
    #[error("unsuitable certificate purpose")]
    WrongPurpose,
    #[error("certificate rejected")]
    Rejected,
}

pub(crate) fn parse(der: &[u8]) -> Result<X509Certificate<'_>, Distrust> {
    match x509_parser::parse_x509_certificate(der) {
        Ok(([], certificate)) => Ok(certificate),
        _ => Err(Distrust::Rejected),
    }
}

/// `key` is a SubjectPublicKeyInfo.
pub(super) fn is_signed(
    key: &[u8],
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = SubjectPublicKeyInfoDer::from(key);
    RawPublicKeyEntity::try_from(&key).is_ok_and(|key| {
        algorithms.iter().any(|each| key.verify_signature(*each, message, signature).is_ok())
    })
}
