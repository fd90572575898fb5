//! Checks certificates against revocation lists (CRLs). webpki cannot do it, since it reads no list
//! of version 1, which is what `openssl ca` makes.

use std::sync::OnceLock;

use foldhash::HashSet;
use x509_parser::{
    oid_registry::OID_X509_EXT_ISSUER_DISTRIBUTION_POINT,
    prelude::{
        DistributionPointName, GeneralName, IssuingDistributionPoint, ParsedExtension,
        X509Certificate,
    },
};

use super::x509::{ALGORITHMS, Distrust, is_signed};

#[derive(Debug)]
pub(super) struct Revocations(Vec<List>);

#[derive(Debug)]
struct List {
    issuer: Vec<u8>,
    signed: Vec<u8>,
    signature: Vec<u8>,
    next_update: Option<i64>,
    serials: HashSet<Vec<u8>>,
    /// A list may be megabytes long, so the key that has signed it is found only once.
    signer: OnceLock<Vec<u8>>,
    share: Option<Share>,
}

/// The certificates that a list speaks for, if not all of its issuer's.
#[derive(Debug)]
struct Share {
    has_users: bool,
    has_authorities: bool,
    /// If there are any, a certificate must name one as the place of its list.
    places: Vec<String>,
}

impl Revocations {
    pub fn read(pem: &[u8]) -> Result<Self, String> {
        let all = super::pem::revocation_lists("ca.crl", pem)?;
        all.iter().map(|der| List::read(der)).collect::<Result<_, _>>().map(Self)
    }

    /// As in nginx, once there is any list, every issuer must have a current one.
    pub fn check(
        &self,
        certificate: &X509Certificate,
        issuer_key: &[u8],
        now: i64,
    ) -> Result<(), Distrust> {
        let is_issuers = |list: &&List| {
            list.issuer == certificate.issuer().as_raw() && list.is_signed_by(issuer_key)
        };
        let lists: Vec<_> = self.0.iter().filter(is_issuers).collect();
        let serial = certificate.serial.to_bytes_be();
        let mut covering = lists
            .iter()
            .filter(|list| list.share.iter().all(|share| share.holds(certificate)))
            .peekable();
        if lists.iter().any(|list| list.serials.contains(&serial)) {
            Err(Distrust::Revoked)
        } else if covering.peek().is_none() {
            Err(Distrust::NoRevocationList)
        } else if covering.all(|list| list.next_update.is_some_and(|next| next < now)) {
            Err(Distrust::StaleRevocationList)
        } else {
            Ok(())
        }
    }
}

impl List {
    fn read(der: &[u8]) -> Result<Self, String> {
        let (_, list) = x509_parser::parse_x509_crl(der)
            .map_err(|cause| format!("ca.crl is not a CRL: {cause}"))?;
        let mut critical = list.extensions().iter().filter(|each| each.critical);
        if let Some(unknown) = critical.find(|it| it.oid != OID_X509_EXT_ISSUER_DISTRIBUTION_POINT)
        {
            return Err(format!("ca.crl needs the extension {}, which is not read", unknown.oid));
        }
        let mut points =
            list.extensions().iter().filter(|it| it.oid == OID_X509_EXT_ISSUER_DISTRIBUTION_POINT);
        let share = points.next().map(|extension| match extension.parsed_extension() {
            ParsedExtension::IssuingDistributionPoint(point) => Ok(Share::of(point)),
            _ => Err("ca.crl has a distribution point that cannot be read"),
        });
        Ok(Self {
            signer: OnceLock::new(),
            share: share.transpose()?,
            issuer: list.issuer().as_raw().into(),
            signed: list.tbs_cert_list.as_ref().into(),
            signature: list.signature_value.data.to_vec(),
            next_update: list.next_update().map(|time| time.timestamp()),
            serials: list.iter_revoked_certificates().map(|it| it.serial().to_bytes_be()).collect(),
        })
    }

    fn is_signed_by(&self, key: &[u8]) -> bool {
        if self.signer.get().is_none()
            && is_signed(key, ALGORITHMS.all, &self.signed, &self.signature)
        {
            self.signer.get_or_init(|| key.into());
        }
        self.signer.get().is_some_and(|signer| signer == key)
    }
}

impl Share {
    fn of(point: &IssuingDistributionPoint) -> Self {
        let is_whole = point.only_some_reasons.is_none() && !point.only_contains_attribute_certs;
        Self {
            has_users: is_whole && !point.only_contains_ca_certs,
            has_authorities: is_whole && !point.only_contains_user_certs,
            places: point.distribution_point.iter().flat_map(places).collect(),
        }
    }

    fn holds(&self, certificate: &X509Certificate) -> bool {
        let points = certificate.extensions().iter().flat_map(|it| match it.parsed_extension() {
            ParsedExtension::CRLDistributionPoints(points) => &points.points[..],
            _ => &[],
        });
        let mut named = points.flat_map(|point| &point.distribution_point).flat_map(places);
        let has_kind = if certificate.is_ca() { self.has_authorities } else { self.has_users };
        has_kind && (self.places.is_empty() || named.any(|place| self.places.contains(&place)))
    }
}

fn places(name: &DistributionPointName) -> Vec<String> {
    match name {
        DistributionPointName::FullName(names) => {
            names.iter().map(GeneralName::to_string).collect()
        }
        DistributionPointName::NameRelativeToCRLIssuer(name) => vec![format!("{name:?}")],
    }
}
