//! Secrets and ConfigMaps.

use std::{collections::BTreeMap, fmt};

use crate::Key;

#[derive(Clone, PartialEq)]
pub struct Secret {
    pub key: Key,
    /// `data` decoded, with `stringData` laid over it.
    pub data: BTreeMap<String, Vec<u8>>,
}

// Values stay out of logs and failed assertions.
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
