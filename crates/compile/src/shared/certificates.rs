//! Parses each TLS Secret once, and remembers its last good certificate.

use std::sync::Arc;

use foldhash::HashMap;
use lodesman_objects::{Key, Secret};
use lodesman_route::{
    Certificate,
    tls::{certificate::dns_names, trust::Trust},
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SigningKey},
};

use super::{names::qualified_name, store::Store};

#[derive(Default)]
pub(crate) struct Certificates(HashMap<Key, (Arc<Secret>, Loaded)>);

/// The certificate to serve for a Secret. With a `fault`, it is the last good one, if there was
/// any.
#[derive(Clone, Default)]
pub(crate) struct Loaded {
    pub certificate: Option<Arc<Certificate>>,
    pub fault: Option<String>,
}

/// A TLS Secret whose key has been checked ahead of a compilation. That takes milliseconds for
/// each key, so a caller with many of them does it on other threads.
pub struct ParsedSecret {
    pub(crate) secret: Arc<Secret>,
    pub(crate) certificate: Result<Certificate, String>,
}

impl ParsedSecret {
    /// `None` for a Secret that holds no key.
    pub fn new(secret: Arc<Secret>) -> Option<Self> {
        secret
            .data
            .contains_key("tls.key")
            .then(|| Self { certificate: read_certificate(&secret), secret })
    }
}

impl Certificates {
    pub fn get(&mut self, store: &Store, key: &Key) -> Loaded {
        let Some(secret) = store.secrets.get(key) else {
            self.forget(key);
            return Loaded { certificate: None, fault: Some(format!("there is no Secret {key}")) };
        };
        self.enter(secret, || read_certificate(secret))
    }

    /// A copy with only these Secrets, for a trial compilation that must not change the cache.
    pub fn excerpt(&self, keys: impl Iterator<Item = Key>) -> Self {
        Self(keys.filter_map(|key| self.0.get(&key).cloned().map(|known| (key, known))).collect())
    }

    pub fn enter(
        &mut self,
        secret: &Arc<Secret>,
        read: impl FnOnce() -> Result<Certificate, String>,
    ) -> Loaded {
        let key = &secret.key;
        let loaded = match self.0.get(key) {
            Some((known, loaded)) if Arc::ptr_eq(known, secret) => return loaded.clone(),
            Some((known, loaded)) if known == secret => loaded.clone(),
            earlier => match read() {
                Ok(certificate) => Loaded { certificate: Some(Arc::new(certificate)), fault: None },
                Err(cause) => Loaded {
                    certificate: earlier.and_then(|(_, loaded)| loaded.certificate.clone()),
                    fault: Some(format!("the Secret {key} cannot be used: {cause}")),
                },
            },
        };
        self.0.insert(key.clone(), (secret.clone(), loaded.clone()));
        loaded
    }

    pub fn forget(&mut self, key: &Key) {
        self.0.remove(key);
    }
}

impl Loaded {
    /// Says which certificate is served when the Secret cannot be used.
    pub fn effect(&self) -> String {
        match self.certificate {
            Some(_) => "its last good certificate is served".into(),
            None => "the default certificate is served".into(),
        }
    }
}

pub(crate) fn read_certificate(secret: &Secret) -> Result<Certificate, String> {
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
    Ok(Certificate {
        secret: qualified_name(&secret.key),
        expires: leaf.validity().not_after.timestamp(),
        names: dns_names(&leaf),
        key: Arc::new(CertifiedKey::new(chain, key)),
    })
}

fn signing_key(pem: &[u8]) -> Result<Arc<dyn SigningKey>, String> {
    let key = PrivateKeyDer::from_pem_slice(pem)
        .map_err(|_| "tls.key holds no unencrypted PEM private key")?;
    rustls::crypto::aws_lc_rs::sign::any_supported_type(&key)
        .map_err(|_| "tls.key is not an RSA (2048 bits or more), ECDSA or Ed25519 key".into())
}

/// The authorities in a Secret's `ca.crt`, with the revocation lists in its `ca.crl`.
pub(crate) fn read_trust(secret: &Secret, depth: usize) -> Result<Trust, String> {
    let pem = secret.data.get("ca.crt").ok_or("it has no ca.crt")?;
    Trust::from_pem(pem, secret.data.get("ca.crl").map(Vec::as_slice), depth)
}
