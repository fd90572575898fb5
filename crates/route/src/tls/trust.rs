//! A set of trusted certificate authorities, and the check that a chain leads to one of them.

use rustls::pki_types::{CertificateDer, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};
use x509_parser::prelude::{X509Certificate, X509Version};

use super::{
    pem::authorities,
    revocation::Revocations,
    x509::{ALGORITHMS, Distrust, is_signed, parse},
};
use crate::hash::identity;

#[derive(Debug)]
pub struct Trust {
    /// Equal for sets that accept the same certificates.
    pub id: u64,
    /// Every authority's subject, in DER.
    pub subjects: Vec<Vec<u8>>,
    roots: Vec<Root>,
    /// The authorities that another one in the set has issued. They count towards the depth, and
    /// can be revoked.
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
    /// How many intermediates it allows below it. `None` if it is no authority, and so is trusted
    /// only for itself. webpki checks neither for a trust anchor.
    reach: Option<usize>,
}

impl Trust {
    /// `pem` holds the authorities' certificates, and `lists` any revocation lists.
    pub fn from_pem(pem: &[u8], lists: Option<&[u8]>, depth: usize) -> Result<Self, String> {
        let lists = lists.filter(|pem| !pem.is_empty());
        let all = authorities("ca.crt", pem)?;
        let revocations = lists.map(Revocations::read).transpose()?;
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

    pub(crate) fn verify(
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

    /// Also checks the key usage, which webpki does not. A key that is only for encryption may be
    /// held by a third party, so it proves no identity.
    pub(crate) fn verify_client(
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

fn has_issued(issuer: &X509Certificate, issued: &X509Certificate) -> bool {
    let (message, signature) = (issued.tbs_certificate.as_ref(), &issued.signature_value.data);
    issuer.subject().as_raw() == issued.issuer().as_raw()
        && is_signed(issuer.public_key().raw, ALGORITHMS.all, message, signature)
}

/// How many intermediates a certificate allows below it, or `None` if OpenSSL would not accept it
/// as an issuer.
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
