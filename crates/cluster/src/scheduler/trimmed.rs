//! Decodes a watched object without its managed fields and annotations. They are most of its bytes,
//! and the scheduler does not read them.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{apps::v1 as apps, core::v1 as core, policy::v1 as policy},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
};
use serde::{Deserialize, de::IgnoredAny};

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

trimmed!(core::Pod, core::PodSpec, core::PodStatus);
trimmed!(core::Node, core::NodeSpec, core::NodeStatus);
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
