//! Decodes a watched object without its managed fields and annotations. They are most of its bytes,
//! and the scheduler does not read them. Pods and nodes are also checked for unknown fields.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{apps::v1 as apps, core::v1 as core, policy::v1 as policy},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
};
use lodesman_objects::{FieldPath, convert::Watched};
use serde::{Deserialize, de::IgnoredAny};

use super::{checked::Checked, newer_server::warn_of_unknown_fields};

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Trimmed<Spec, Status> {
    metadata: Metadata,
    spec: Option<Spec>,
    status: Option<Status>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    owner_references: Option<Vec<OwnerReference>>,
}

impl From<Metadata> for ObjectMeta {
    fn from(read: Metadata) -> Self {
        Self {
            name: read.name,
            namespace: read.namespace,
            uid: read.uid,
            resource_version: read.resource_version,
            labels: read.labels,
            creation_timestamp: read.creation_timestamp,
            deletion_timestamp: read.deletion_timestamp,
            owner_references: read.owner_references,
            ..Self::default()
        }
    }
}

impl<Spec, Status> Trimmed<Checked<Spec>, Checked<Status>> {
    /// Warns of the unknown fields, and returns their paths from the object's root.
    fn unknown_fields(&self, kind: &'static str) -> Vec<FieldPath> {
        let spec = self.spec.iter().flat_map(|it| &it.unknown_fields).map(|it| ("spec", it));
        let status = self.status.iter().flat_map(|it| &it.unknown_fields).map(|it| ("status", it));
        let paths = spec.chain(status).map(|(part, it)| FieldPath::root(part).join(it.segments()));
        let paths = Vec::from_iter(paths);
        warn_of_unknown_fields(kind, &paths);
        paths
    }
}

impl From<Trimmed<Checked<core::PodSpec>, Checked<core::PodStatus>>> for Watched<core::Pod> {
    fn from(read: Trimmed<Checked<core::PodSpec>, Checked<core::PodStatus>>) -> Self {
        let unknown_fields = read.unknown_fields("Pod");
        let (spec, status) = (read.spec.map(|it| it.value), read.status.map(|it| it.value));
        Self { object: core::Pod { metadata: read.metadata.into(), spec, status }, unknown_fields }
    }
}

impl From<Trimmed<Checked<core::NodeSpec>, Checked<core::NodeStatus>>> for core::Node {
    fn from(read: Trimmed<Checked<core::NodeSpec>, Checked<core::NodeStatus>>) -> Self {
        read.unknown_fields("Node");
        let (spec, status) = (read.spec.map(|it| it.value), read.status.map(|it| it.value));
        Self { metadata: read.metadata.into(), spec, status }
    }
}

/// Lets a kind be built from its trimmed form. If no status type is given, the status is skipped
/// too.
macro_rules! trimmed {
    ($kind:ty, required $spec:ty) => {
        impl From<Trimmed<$spec, IgnoredAny>> for $kind {
            fn from(Trimmed { metadata, spec, .. }: Trimmed<$spec, IgnoredAny>) -> Self {
                Self { metadata: metadata.into(), spec: spec.unwrap_or_default(), status: None }
            }
        }
    };
    ($kind:ty, $spec:ty, $status:ty) => {
        impl From<Trimmed<$spec, $status>> for $kind {
            fn from(Trimmed { metadata, spec, status }: Trimmed<$spec, $status>) -> Self {
                Self { metadata: metadata.into(), spec, status }
            }
        }
    };
    ($kind:ty, $spec:ty) => {
        impl From<Trimmed<$spec, IgnoredAny>> for $kind {
            fn from(Trimmed { metadata, spec, .. }: Trimmed<$spec, IgnoredAny>) -> Self {
                Self { metadata: metadata.into(), spec, status: None }
            }
        }
    };
}

trimmed!(core::Namespace, core::NamespaceSpec);
trimmed!(core::Service, core::ServiceSpec);
trimmed!(core::ReplicationController, core::ReplicationControllerSpec);
trimmed!(apps::ReplicaSet, required apps::ReplicaSetSpec);
trimmed!(apps::StatefulSet, required apps::StatefulSetSpec);
trimmed!(
    policy::PodDisruptionBudget,
    policy::PodDisruptionBudgetSpec,
    policy::PodDisruptionBudgetStatus
);

#[cfg(test)]
mod tests {
    use lodesman_objects::{Object, convert};

    use super::*;

    fn hold_of(spec: &str) -> Option<String> {
        let text =
            format!(r#"{{"metadata": {{"name": "p", "annotations": {{}}}}, "spec": {spec}}}"#);
        let pod: Watched<core::Pod> = serde_json::from_str::<Trimmed<_, _>>(&text).unwrap().into();
        let Some(Object::Pod(pod)) = convert(pod, "default").object else { panic!("no pod") };
        pod.spec.hold.as_deref().map(String::from)
    }

    #[test]
    fn a_watched_pod_is_held_by_an_unknown_constraint_but_by_no_other_unknown_field() {
        let claims = r#"{"resourceClaims": [{"name": "gpu", "novel": 1}]}"#;
        assert!(hold_of(claims).unwrap().contains("spec.resourceClaims[0].novel"));
        assert!(hold_of(r#"{"workloadRef": {"name": "train"}}"#).unwrap().contains("gang"));
        assert_eq!(hold_of(r#"{"novel": {"affinity": 1}}"#), None);
    }
}
