//! Parses each TLS Secret once, and remembers its last good certificate.

use std::sync::Arc;

use foldhash::HashMap;
use lodesman_objects::{Key, Secret};

use super::store::Store;
use crate::Certificate;

#[derive(Default)]
pub(super) struct Certificates(HashMap<Key, (Arc<Secret>, Loaded)>);

#[derive(Clone, Default)]
pub(super) struct Loaded {
    pub certificate: Option<Arc<Certificate>>,
    pub fault: Option<String>,
}

/// A TLS Secret whose key has been checked ahead of a compilation. That takes milliseconds for
/// each key, so a caller with many of them does it on other threads.
pub struct ParsedSecret {
    secret: Arc<Secret>,
    certificate: Result<Certificate, String>,
}

impl ParsedSecret {
    /// `None` for a Secret that holds no key.
    pub fn new(secret: Arc<Secret>) -> Option<Self> {
        secret
            .data
            .contains_key("tls.key")
            .then(|| Self { certificate: Certificate::read(&secret), secret })
    }
}

impl super::Router {
    /// Call it before the change that puts the same Secret.
    pub fn take_parsed(&mut self, parsed: ParsedSecret) {
        self.certificates.enter(&parsed.secret, || parsed.certificate);
    }
}

impl Certificates {
    pub fn get(&mut self, store: &Store, key: &Key) -> Loaded {
        let Some(secret) = store.secrets.get(key) else {
            self.forget(key);
            return Loaded { certificate: None, fault: Some(format!("there is no Secret {key}")) };
        };
        self.enter(secret, || Certificate::read(secret))
    }

    /// A copy with only these Secrets, for a compilation that must leave no trace.
    pub fn excerpt(&self, keys: impl Iterator<Item = Key>) -> Self {
        Self(keys.filter_map(|key| self.0.get(&key).cloned().map(|known| (key, known))).collect())
    }

    fn enter(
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
    /// What is served in spite of the fault.
    pub fn effect(&self) -> String {
        match self.certificate {
            Some(_) => "its last good certificate is served".into(),
            None => "the default certificate is served".into(),
        }
    }
}
