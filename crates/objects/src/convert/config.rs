//! Converts Secrets and ConfigMaps, and validates the keys of their data.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1 as api;

use super::{Convert, Findings, names};
use crate::{ConfigMap, FieldPath, Key, Kind, Object, Secret};

impl Convert for api::Secret {
    const AS: Kind = Kind::Secret;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let encoded = checked(self.data, "data", findings).into_iter();
        let plain = checked(self.string_data, "stringData", findings).into_iter();
        let mut data: BTreeMap<_, _> = encoded.map(|(name, value)| (name, value.0)).collect();
        data.extend(plain.map(|(name, value)| (name, value.into_bytes())));
        if self.type_.as_deref() == Some("kubernetes.io/tls") {
            for name in ["tls.crt", "tls.key"].into_iter().filter(|name| !data.contains_key(*name))
            {
                findings.error(FieldPath::root("data"), format!("a TLS Secret needs {name}"));
            }
        }
        Object::Secret(Arc::new(Secret { key, uid: self.metadata.uid.map(Into::into), data }))
    }
}

impl Convert for api::ConfigMap {
    const AS: Kind = Kind::ConfigMap;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        Object::ConfigMap(Arc::new(ConfigMap { key, data: checked(self.data, "data", findings) }))
    }
}

fn checked<T>(
    data: Option<BTreeMap<String, T>>,
    field: &str,
    findings: &mut Findings,
) -> BTreeMap<String, T> {
    let data = data.unwrap_or_default();
    for name in data.keys() {
        findings.check(|| FieldPath::root(field).field(&**name), name, names::data_key);
    }
    data
}
