//! Reads an object without its managed fields and annotations, which are most of its bytes.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{apps::v1 as apps, core::v1 as core, policy::v1 as policy},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
};
use serde::{Deserialize, de::IgnoredAny};

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Lean<Spec, Status> {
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

/// A kind that names no status has it skipped too.
macro_rules! lean {
    ($kind:ty, $spec:ty, $status:ty) => {
        impl From<Lean<$spec, $status>> for $kind {
            fn from(Lean { metadata, spec, status }: Lean<$spec, $status>) -> Self {
                Self { metadata: metadata.into(), spec, status }
            }
        }
    };
    ($kind:ty, $spec:ty) => {
        impl From<Lean<$spec, IgnoredAny>> for $kind {
            fn from(Lean { metadata, spec, .. }: Lean<$spec, IgnoredAny>) -> Self {
                Self { metadata: metadata.into(), spec, status: None }
            }
        }
    };
}

lean!(core::Pod, core::PodSpec, core::PodStatus);
lean!(core::Node, core::NodeSpec, core::NodeStatus);
lean!(core::Namespace, core::NamespaceSpec);
lean!(core::Service, core::ServiceSpec);
lean!(core::ReplicationController, core::ReplicationControllerSpec);
lean!(apps::ReplicaSet, apps::ReplicaSetSpec);
lean!(apps::StatefulSet, apps::StatefulSetSpec);
lean!(
    policy::PodDisruptionBudget,
    policy::PodDisruptionBudgetSpec,
    policy::PodDisruptionBudgetStatus
);
