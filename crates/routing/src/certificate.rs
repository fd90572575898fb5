//! A TLS Secret, checked and ready to serve.

use std::sync::Arc;

use lodesman_objects::{Key, Secret};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SigningKey},
};
use x509_parser::{extensions::GeneralName, prelude::X509Certificate};

#[derive(Debug)]
pub struct Certificate {
    pub secret: Key,
    pub key: Arc<CertifiedKey>,
    /// Seconds since the Unix epoch.
    pub expires: i64,
    /// The DNS names that it covers, in lower case.
    pub names: Box<[String]>,
}

impl Certificate {
    pub(crate) fn read(secret: &Secret) -> Result<Self, String> {
        let entry = |name| secret.data.get(name).ok_or_else(|| format!("it has no {name}"));
        let chain = CertificateDer::pem_slice_iter(entry("tls.crt")?)
            .collect::<Result<Vec<_>, _>>()
            .map_err(|_| "tls.crt is not valid PEM")?;
        let leaf = chain.first().ok_or("tls.crt holds no PEM certificate")?;
        let (_, leaf) = x509_parser::parse_x509_certificate(leaf)
            .map_err(|error| format!("tls.crt is not an X.509 certificate: {error}"))?;
        let key = signing_key(entry("tls.key")?)?;
        if key.public_key().is_some_and(|public| public.as_ref() != leaf.public_key().raw) {
            return Err("tls.key is not the key of the first certificate in tls.crt".into());
        }
        Ok(Self {
            secret: secret.key.clone(),
            expires: leaf.validity().not_after.timestamp(),
            names: names(&leaf),
            key: Arc::new(CertifiedKey::new(chain, key)),
        })
    }

    pub(crate) fn covers(&self, host: &str) -> bool {
        covers(&self.names, host)
    }
}

pub(crate) fn covers(names: &[String], host: &str) -> bool {
    let parent = host.split_once('.').map(|(_, parent)| parent);
    names.iter().any(|name| name == host || parent.is_some() && name.strip_prefix("*.") == parent)
}

fn signing_key(pem: &[u8]) -> Result<Arc<dyn SigningKey>, String> {
    let key = PrivateKeyDer::from_pem_slice(pem)
        .map_err(|_| "tls.key holds no unencrypted PEM private key")?;
    rustls::crypto::aws_lc_rs::sign::any_supported_type(&key)
        .map_err(|_| "tls.key is not an RSA (2048 bits or more), ECDSA or Ed25519 key".into())
}

/// Like ingress-nginx, this falls back to the common name when there is no alternative name.
pub(crate) fn names(leaf: &X509Certificate) -> Box<[String]> {
    let alternatives = leaf.subject_alternative_name().ok().flatten();
    let alternatives = alternatives.iter().flat_map(|extension| &extension.value.general_names);
    let mut names: Vec<_> = alternatives
        .filter_map(|name| if let GeneralName::DNSName(name) = name { Some(*name) } else { None })
        .collect();
    if names.is_empty() {
        names.extend(leaf.subject().iter_common_name().filter_map(|name| name.as_str().ok()));
    }
    names.into_iter().map(str::to_ascii_lowercase).collect()
}
