//! An object as a watch delivers it: the API's type, and the fields that were lost in decoding it.

use k8s_openapi::{Metadata, Resource, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use super::{Convert, Findings};
use crate::{FieldPath, Key, Kind, Object};

#[derive(Clone, Debug)]
pub struct Watched<K> {
    pub object: K,
    /// See [`Findings::unknown_fields`].
    pub unknown_fields: Vec<FieldPath>,
}

impl<K: Convert> Convert for Watched<K> {
    const AS: Kind = K::AS;
    const IS_ALWAYS_KEPT: bool = K::IS_ALWAYS_KEPT;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        findings.unknown_fields = self.unknown_fields;
        self.object.to_object(key, findings)
    }
}

impl<K: Resource> Resource for Watched<K> {
    const API_VERSION: &str = K::API_VERSION;
    const GROUP: &str = K::GROUP;
    const KIND: &str = K::KIND;
    const VERSION: &str = K::VERSION;
    const URL_PATH_SEGMENT: &str = K::URL_PATH_SEGMENT;
    type Scope = K::Scope;
}

impl<K: Convert> Metadata for Watched<K> {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        self.object.metadata()
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        self.object.metadata_mut()
    }
}
