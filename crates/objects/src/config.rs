//! Secrets and ConfigMaps, reduced to their data. Ingresses refer to them for certificates,
//! passwords and settings.

use std::{collections::BTreeMap, fmt};

use crate::{Key, Name};

#[derive(Clone, PartialEq)]
pub struct Secret {
    pub key: Key,
    pub uid: Option<Name>,
    /// The decoded `data`, merged with `stringData`, which wins where both have a key.
    pub data: BTreeMap<String, Vec<u8>>,
}

// This prints only the keys, so that secret values stay out of logs and failed assertions.
impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").field("key", &self.key).field("data", &self.data.keys()).finish()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConfigMap {
    pub key: Key,
    pub data: BTreeMap<String, String>,
}
