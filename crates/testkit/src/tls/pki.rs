//! Authorities, and the certificates and revocation lists that they issue.

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, DistinguishedName,
    DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod, KeyPair, RevokedCertParams,
    SerialNumber, date_time_ymd,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use serde_json::{Value, json};

/// A certificate with its key, and with the intermediates between it and its root.
pub struct Identity {
    chain: Vec<rcgen::Certificate>,
    parameters: CertificateParams,
    key: KeyPair,
    is_root: bool,
}

impl Identity {
    pub fn root(name: &str) -> Self {
        let (mut parameters, key) = (parameters(name), KeyPair::generate().unwrap());
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self { chain: vec![parameters.self_signed(&key).unwrap()], parameters, key, is_root: true }
    }

    pub fn intermediate(&self, name: &str) -> Self {
        self.sign(name, |it| it.is_ca = IsCa::Ca(BasicConstraints::Unconstrained))
    }

    /// Its subject is `CN=name,O=Shop`.
    pub fn issue(&self, name: &str) -> Self {
        self.sign(name, |_| {})
    }

    pub fn issue_expired(&self, name: &str) -> Self {
        self.sign(name, |it| it.not_after = date_time_ymd(2001, 1, 1))
    }

    /// It has `name` as an alternative name, and is for servers only.
    pub fn issue_for_server(&self, name: &str) -> Self {
        self.sign("server", |it| {
            it.subject_alt_names = CertificateParams::new([name.into()]).unwrap().subject_alt_names;
            it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        })
    }

    /// A list in PEM, whose next update is due as `year` begins.
    pub fn revoke(&self, revoked: &[&Self], year: i32) -> String {
        let entry = |each: &&Self| RevokedCertParams {
            serial_number: each.parameters.serial_number.clone().unwrap(),
            revocation_time: date_time_ymd(2000, 1, 1),
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2000, 1, 1),
            next_update: date_time_ymd(year, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: revoked.iter().map(entry).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&Issuer::from_params(&self.parameters, &self.key)).unwrap().pem().unwrap()
    }

    /// The certificate alone.
    pub fn pem(&self) -> String {
        self.chain[0].pem()
    }

    pub fn key_pem(&self) -> String {
        self.key.serialize_pem()
    }

    pub(crate) fn chain(&self) -> Vec<CertificateDer<'static>> {
        self.chain.iter().map(|each| each.der().clone()).collect()
    }

    pub(crate) fn key(&self) -> PrivateKeyDer<'static> {
        PrivatePkcs8KeyDer::from(self.key.serialize_der()).into()
    }

    fn sign(&self, name: &str, adjust: impl FnOnce(&mut CertificateParams)) -> Self {
        let (mut parameters, key) = (parameters(name), KeyPair::generate().unwrap());
        adjust(&mut parameters);
        let issuer = Issuer::from_params(&self.parameters, &self.key);
        let mut chain = vec![parameters.signed_by(&key, &issuer).unwrap()];
        chain.extend(self.chain.iter().filter(|_| !self.is_root).cloned());
        Self { chain, parameters, key, is_root: false }
    }
}

/// A Secret with any entries, such as `ca.crt`.
pub fn pem_secret(name: &str, entries: &[(&str, &str)]) -> Value {
    let data: serde_json::Map<_, _> =
        entries.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let metadata = json!({"name": name, "namespace": "default"});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
}

fn parameters(name: &str) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::OrganizationName, "Shop");
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.serial_number = Some(SerialNumber::from(rand::random::<u64>()));
    parameters
}
