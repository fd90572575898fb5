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

impl Certificates {
    pub fn get(&mut self, store: &Store, key: &Key) -> Loaded {
        let Some(secret) = store.secrets.get(key) else {
            self.forget(key);
            return Loaded { certificate: None, fault: Some(format!("there is no Secret {key}")) };
        };
        let earlier = match self.0.get(key) {
            Some((read, loaded)) if Arc::ptr_eq(read, secret) => return loaded.clone(),
            Some((_, loaded)) => loaded.certificate.clone(),
            None => None,
        };
        let loaded = match Certificate::read(secret) {
            Ok(certificate) => Loaded { certificate: Some(Arc::new(certificate)), fault: None },
            Err(cause) => Loaded {
                certificate: earlier,
                fault: Some(format!("the Secret {key} cannot be used: {cause}")),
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
