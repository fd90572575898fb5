//! The authorities in a Secret's `ca.crt`, and whether a chain leads to one of them.

use std::sync::LazyLock;

use lodesman_objects::Secret;
use rustls::{
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{
        CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, TrustAnchor,
        UnixTime, pem::PemObject,
    },
};
use webpki::{EndEntityCert, KeyUsage, RawPublicKeyEntity, VerifiedPath};
use x509_parser::prelude::{X509Certificate, X509Version};

use super::revocation::Revocations;
use crate::release::identity;

pub(crate) static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| aws_lc_rs::default_provider().signature_verification_algorithms);

#[derive(Debug)]
pub(crate) struct Trust {
    /// Equal for those that judge alike.
    pub id: u64,
    /// Every authority's subject, in DER.
    pub subjects: Vec<Vec<u8>>,
    roots: Vec<Root>,
    /// Those that another in `ca.crt` has issued. They count towards the depth, and can be revoked.
    intermediates: Vec<CertificateDer<'static>>,
    revocations: Option<Revocations>,
    /// How many intermediates a chain may have.
    depth: usize,
}

#[derive(Debug)]
struct Root {
    certificate: CertificateDer<'static>,
    anchor: TrustAnchor<'static>,
    /// In seconds since the Unix epoch.
    validity: std::ops::RangeInclusive<i64>,
    /// How many intermediates it allows below it. `None` if it is no authority, and stands only
    /// for itself. webpki asks neither of an anchor.
    reach: Option<usize>,
}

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

impl Trust {
    pub fn read(secret: &Secret, depth: usize) -> Result<Self, String> {
        let pem = secret.data.get("ca.crt").ok_or("it has no ca.crt")?;
        let lists = secret.data.get("ca.crl").filter(|pem| !pem.is_empty());
        let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
        let all =
            all.ok().filter(|all| !all.is_empty()).ok_or("ca.crt holds no PEM certificate")?;
        let revocations = lists.map(|pem| Revocations::read(pem)).transpose()?;
        Ok(Self { id: identity((pem, lists, depth)), revocations, ..Self::of(&all, depth)? })
    }

    pub fn of(all: &[CertificateDer<'static>], depth: usize) -> Result<Self, String> {
        let parsed = all.iter().map(|der| parse(der).ok()).collect::<Option<Vec<_>>>();
        let parsed = parsed.ok_or("ca.crt holds something that is not an X.509 certificate")?;
        let (mut roots, mut intermediates) = (Vec::new(), Vec::new());
        for (der, each) in all.iter().zip(&parsed) {
            if !is_self_issued(each) && parsed.iter().any(|other| has_issued(other, each)) {
                intermediates.push(der.clone());
                continue;
            }
            let anchor = webpki::anchor_from_trusted_cert(der)
                .map_err(|cause| format!("{} in ca.crt is unfit: {cause}", each.subject()))?;
            let (anchor, validity) = (anchor.to_owned(), validity(each));
            roots.push(Root { certificate: der.clone(), anchor, validity, reach: reach(each) });
        }
        Ok(Self {
            id: identity((all, depth)),
            subjects: parsed.iter().map(|each| each.subject().as_raw().into()).collect(),
            roots,
            intermediates,
            revocations: None,
            depth,
        })
    }

    pub fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        usage: KeyUsage,
        now: UnixTime,
    ) -> Result<(), Distrust> {
        let (parsed, seconds) = (parse(leaf)?, now.as_secs().cast_signed());
        match validity(&parsed) {
            validity if seconds < *validity.start() => return Err(Distrust::NotYetValid),
            validity if seconds > *validity.end() => return Err(Distrust::Expired),
            _ => {}
        }
        if is_self_issued(&parsed) && self.roots.iter().any(|root| root.certificate == *leaf) {
            return self.check_lists(&parsed, parsed.public_key().raw, seconds);
        }
        let roots = self
            .roots
            .iter()
            .filter(|root| root.reach.is_some() && root.validity.contains(&seconds));
        let outcome = match parsed.version() {
            X509Version::V1 => self.verify_version_1(&parsed, roots, seconds),
            _ => {
                let anchors: Vec<_> = roots.map(|root| root.anchor.clone()).collect();
                self.verify_path(leaf, &[sent, &self.intermediates].concat(), &anchors, usage, now)
            }
        };
        outcome.map_err(|cause| match cause {
            Distrust::UnknownIssuer | Distrust::Rejected if is_self_issued(&parsed) => {
                Distrust::SelfSigned
            }
            cause => cause,
        })
    }

    /// webpki reads no key usage, and a key that is only for encryption may be held in escrow.
    pub(super) fn verify_client(
        &self,
        leaf: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Distrust> {
        self.verify(leaf, sent, KeyUsage::client_auth(), now)?;
        let usage = parse(leaf)?.key_usage().map_err(|_| Distrust::Rejected)?.map(|it| *it.value);
        match usage.is_none_or(|usage| usage.digital_signature() || usage.key_agreement()) {
            true => Ok(()),
            false => Err(Distrust::WrongPurpose),
        }
    }

    fn verify_path(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        anchors: &[TrustAnchor<'_>],
        usage: KeyUsage,
        now: UnixTime,
    ) -> Result<(), Distrust> {
        let leaf = EndEntityCert::try_from(leaf).map_err(|_| Distrust::Rejected)?;
        // A refusal makes webpki try the other paths, of which one may be good.
        let refusal = std::cell::Cell::new(None);
        let check = |path: &VerifiedPath<'_>| {
            self.check_path(path, now.as_secs().cast_signed()).map_err(|cause| {
                refusal.set(Some(cause));
                webpki::Error::UnknownIssuer
            })
        };
        let found = leaf.verify_for_usage(
            ALGORITHMS.all,
            anchors,
            intermediates,
            now,
            usage,
            None,
            Some(&check),
        );
        found.map(drop).map_err(|error| {
            refusal.get().unwrap_or(match error {
                webpki::Error::UnknownIssuer => Distrust::UnknownIssuer,
                webpki::Error::CertExpired { .. } => Distrust::Expired,
                webpki::Error::CertNotValidYet { .. } => Distrust::NotYetValid,
                webpki::Error::RequiredEkuNotFoundContext(_) => Distrust::WrongPurpose,
                _ => Distrust::Rejected,
            })
        })
    }

    fn check_path(&self, path: &VerifiedPath<'_>, now: i64) -> Result<(), Distrust> {
        // webpki does not ask whether an intermediate's key may sign certificates.
        for intermediate in path.intermediate_certificates() {
            reach(&parse(&intermediate.der())?).ok_or(Distrust::Rejected)?;
        }
        let own = self.roots.iter().filter(|root| root.anchor == *path.anchor());
        let reach = own.filter_map(|root| root.reach).max().unwrap_or(0);
        if path.intermediate_certificates().count() > self.depth.min(reach) {
            return Err(Distrust::TooLong);
        }
        let Some(revocations) = &self.revocations else { return Ok(()) };
        let issued = [&**path.end_entity()].into_iter().chain(path.intermediate_certificates());
        let keys = path.intermediate_certificates().map(|each| each.subject_public_key_info());
        issued.zip(keys.chain([webpki::spki_for_anchor(path.anchor())])).try_for_each(
            |(certificate, key)| revocations.check(&parse(&certificate.der())?, &key, now),
        )
    }

    /// webpki reads no certificate of version 1, which `openssl x509 -req` long made by default.
    /// It has no extensions to check, and must come straight from a root without constraints.
    fn verify_version_1<'r>(
        &self,
        leaf: &X509Certificate,
        roots: impl Iterator<Item = &'r Root>,
        now: i64,
    ) -> Result<(), Distrust> {
        let issuer = roots
            .filter(|root| root.anchor.name_constraints.is_none() && leaf.extensions().is_empty())
            .filter_map(|root| parse(&root.certificate).ok())
            .find(|root| has_issued(root, leaf))
            .ok_or(Distrust::UnknownIssuer)?;
        self.check_lists(leaf, issuer.public_key().raw, now)
    }

    fn check_lists(&self, leaf: &X509Certificate, key: &[u8], now: i64) -> Result<(), Distrust> {
        self.revocations.as_ref().map_or(Ok(()), |lists| lists.check(leaf, key, now))
    }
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

fn has_issued(issuer: &X509Certificate, issued: &X509Certificate) -> bool {
    let (message, signature) = (issued.tbs_certificate.as_ref(), &issued.signature_value.data);
    issuer.subject().as_raw() == issued.issuer().as_raw()
        && is_signed(issuer.public_key().raw, ALGORITHMS.all, message, signature)
}

/// As OpenSSL judges an issuer.
fn reach(root: &X509Certificate) -> Option<usize> {
    let may_sign = root.key_usage().ok()?.map(|usage| usage.value.key_cert_sign());
    let (is_authority, limit) = match root.basic_constraints().ok()? {
        Some(constraints) => (constraints.value.ca, constraints.value.path_len_constraint),
        None if root.version() == X509Version::V1 => (is_self_issued(root), None),
        None => (may_sign.is_some(), None),
    };
    (is_authority && may_sign != Some(false)).then(|| limit.map_or(usize::MAX, |n| n as usize))
}

fn is_self_issued(certificate: &X509Certificate) -> bool {
    certificate.subject().as_raw() == certificate.issuer().as_raw()
}

fn validity(certificate: &X509Certificate) -> std::ops::RangeInclusive<i64> {
    certificate.validity().not_before.timestamp()..=certificate.validity().not_after.timestamp()
}

#[cfg(test)]
mod tests;
