//! Parses each TLS Secret once, and remembers its last good certificate.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use lodesman_objects::{Key, Secret};
use lodesman_route::{
    Certificate,
    tls::{certificate::dns_names, pem, trust::Trust},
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
    /// A warning, if the certificate has expired by `now`. It is served all the same.
    pub fn expiry(&self, now: Timestamp) -> Option<String> {
        let certificate = self.certificate.as_ref()?;
        let end = Timestamp::from_second(certificate.expires).ok().filter(|end| *end < now)?;
        let (secret, day) = (&certificate.secret, end.strftime("%Y-%m-%d"));
        Some(format!(
            "the certificate in the Secret {secret} expired on {day}, so clients refuse it"
        ))
    }

    /// Says which certificate is served when the Secret cannot be used.
    pub fn effect(&self) -> String {
        match self.certificate {
            Some(_) => "its last good certificate is served".into(),
            None => "the default certificate is served".into(),
        }
    }
}

pub(crate) fn read_certificate(secret: &Secret) -> Result<Certificate, String> {
    let entry = |name: &'static str| match secret.data.get(name) {
        Some(bytes) => Ok((name, &bytes[..])),
        None => Err(format!("it has no {name}")),
    };
    let key = Arc::new(pem::certified_key(entry("tls.crt")?, entry("tls.key")?)?);
    let leaf = key.end_entity_cert().map_err(|error| error.to_string())?;
    let (_, leaf) = x509_parser::parse_x509_certificate(leaf).map_err(|error| error.to_string())?;
    Ok(Certificate {
        secret: qualified_name(&secret.key),
        expires: leaf.validity().not_after.timestamp(),
        names: dns_names(&leaf),
        key: key.clone(),
    })
}

/// The authorities in a Secret's `ca.crt`, with the revocation lists in its `ca.crl`.
pub(crate) fn read_trust(secret: &Secret, depth: usize) -> Result<Trust, String> {
    let pem = secret.data.get("ca.crt").ok_or("it has no ca.crt")?;
    Trust::from_pem(pem, secret.data.get("ca.crl").map(Vec::as_slice), depth)
}
