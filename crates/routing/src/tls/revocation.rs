//! The lists in a Secret's `ca.crl`. webpki reads none of version 1, which `openssl ca` makes.

use foldhash::HashSet;
use rustls::pki_types::{CertificateRevocationListDer, pem::PemObject};
use x509_parser::{oid_registry::OID_X509_EXT_ISSUER_DISTRIBUTION_POINT, prelude::X509Certificate};

use super::trust::{ALGORITHMS, Distrust, is_signed};

#[derive(Debug)]
pub(super) struct Revocations(Vec<List>);

#[derive(Debug)]
struct List {
    issuer: Vec<u8>,
    signed: Vec<u8>,
    signature: Vec<u8>,
    next_update: Option<i64>,
    serials: HashSet<Vec<u8>>,
}

impl Revocations {
    pub fn read(pem: &[u8]) -> Result<Self, String> {
        let all = CertificateRevocationListDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
        let all = all.ok().filter(|all| !all.is_empty()).ok_or("ca.crl holds no PEM CRL")?;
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
            list.issuer == certificate.issuer().as_raw()
                && is_signed(issuer_key, ALGORITHMS.all, &list.signed, &list.signature)
        };
        let lists: Vec<_> = self.0.iter().filter(is_issuers).collect();
        let serial = certificate.serial.to_bytes_be();
        if lists.is_empty() {
            Err(Distrust::NoRevocationList)
        } else if lists.iter().any(|list| list.serials.contains(&serial)) {
            Err(Distrust::Revoked)
        } else if lists.iter().all(|list| list.next_update.is_some_and(|next| next < now)) {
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
        Ok(Self {
            issuer: list.issuer().as_raw().into(),
            signed: list.tbs_cert_list.as_ref().into(),
            signature: list.signature_value.data.to_vec(),
            next_update: list.next_update().map(|time| time.timestamp()),
            serials: list.iter_revoked_certificates().map(|it| it.serial().to_bytes_be()).collect(),
        })
    }
}
