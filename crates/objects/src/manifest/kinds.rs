//! The table of the kinds and API versions that manifests may hold, and how each is decoded. It
//! also spots a misspelt kind or version, so that such an object is not skipped in silence.

use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::{
    Resource,
    api::{
        apps::v1 as apps, batch::v1 as batch, core::v1 as core, discovery::v1 as discovery,
        networking::v1 as networking, node::v1 as node, policy::v1 as policy,
        scheduling::v1 as scheduling, storage::v1 as storage,
    },
};
use serde::de::DeserializeOwned;

use super::{secret, v1beta1};
use crate::{
    Convert, Converted, Diagnostic, FieldPath, Kind, Severity,
    convert::{convert, identify},
    nearest,
    yaml::{Decoded, Node, Remark, decode},
};

/// A kind's current version comes first.
const KNOWN_TYPES: &[KnownType] = &[
    current::<networking::Ingress>(),
    other::<v1beta1::Ingress, networking::Ingress>("networking.k8s.io/v1beta1"),
    other::<v1beta1::Ingress, networking::Ingress>("extensions/v1beta1"),
    current::<networking::IngressClass>(),
    other::<v1beta1::IngressClass, networking::IngressClass>("networking.k8s.io/v1beta1"),
    current::<core::Service>(),
    current::<discovery::EndpointSlice>(),
    current::<core::Endpoints>(),
    other::<secret::Secret, core::Secret>("v1"),
    current::<core::ConfigMap>(),
    deferred::<core::Pod>(Kind::Pod),
    deferred::<core::Node>(Kind::Node),
    deferred::<core::Namespace>(Kind::Namespace),
    deferred::<core::ReplicationController>(Kind::ReplicationController),
    deferred::<core::LimitRange>(Kind::LimitRange),
    deferred::<apps::ReplicaSet>(Kind::ReplicaSet),
    deferred::<apps::StatefulSet>(Kind::StatefulSet),
    deferred::<apps::Deployment>(Kind::Deployment),
    deferred::<apps::DaemonSet>(Kind::DaemonSet),
    deferred::<batch::Job>(Kind::Job),
    deferred::<policy::PodDisruptionBudget>(Kind::PodDisruptionBudget),
    deferred::<scheduling::PriorityClass>(Kind::PriorityClass),
    deferred::<node::RuntimeClass>(Kind::RuntimeClass),
    deferred::<core::PersistentVolumeClaim>(Kind::PersistentVolumeClaim),
    deferred::<core::PersistentVolume>(Kind::PersistentVolume),
    deferred::<storage::StorageClass>(Kind::StorageClass),
    deferred::<storage::CSIDriver>(Kind::CSIDriver),
    deferred::<storage::CSINode>(Kind::CSINode),
    deferred::<storage::CSIStorageCapacity>(Kind::CSIStorageCapacity),
    deferred::<storage::VolumeAttachment>(Kind::VolumeAttachment),
];

/// These kinds add defaults to pods, so they are read whenever pods are.
const POD_CLASSES: [Kind; 3] = [Kind::PriorityClass, Kind::RuntimeClass, Kind::LimitRange];

/// A kind in one API version.
pub(super) struct KnownType {
    pub api_version: &'static str,
    name: &'static str,
    kind: Kind,
    /// Converts a document, given the default namespace. `None` if admission converts this kind
    /// later.
    read: Option<fn(Node<'_>, &str) -> Converted>,
}

impl KnownType {
    pub fn read(&self, node: Node<'_>, file: &str, default_namespace: &str) -> Converted {
        let Some(read) = self.read else {
            let mut converted = unread(self.kind, node, default_namespace);
            if converted.reference.key.name.is_empty() {
                converted.reference.key.name =
                    generated_name(node, file).unwrap_or_default().into();
            }
            if converted.reference.key.name.is_empty() {
                let (object, field) = (converted.reference.clone(), FieldPath::root("metadata"));
                let message = "a name is required";
                converted.diagnostics.push(Diagnostic::new(
                    Severity::Error,
                    object,
                    field,
                    message,
                ));
            }
            return converted;
        };
        read(node, default_namespace)
    }
}

pub(super) enum Recognition {
    Known(&'static KnownType),
    /// The document is skipped, but it looks like a typo for a kind that is read.
    NearMiss {
        field: &'static str,
        message: String,
        help: String,
    },
    Other,
}

pub(super) fn recognise(version: &str, name: &str, wanted: &[Kind]) -> Recognition {
    let is_wanted =
        |kind| wanted.contains(kind) || POD_CLASSES.contains(kind) && wanted.contains(&Kind::Pod);
    let known_types = || KNOWN_TYPES.iter().filter(|known| is_wanted(&known.kind));
    if let Some(known) =
        known_types().find(|known| known.name == name && known.api_version == version)
    {
        return Recognition::Known(known);
    }
    if let Some(known) = known_types().find(|known| known.name == name) {
        if is_custom_group(version) && nearest(version, [known.api_version]).is_none() {
            return Recognition::Other;
        }
        let message = match version {
            "" => format!("this {name} is skipped: it has no apiVersion"),
            _ => format!("this {name} is skipped: apiVersion {version:?} is unknown"),
        };
        let help = format!("use `apiVersion: {}`", known.api_version);
        return Recognition::NearMiss { field: "apiVersion", message, help };
    }
    let neighbours =
        known_types().filter(|known| known.api_version == version).map(|known| known.name);
    match nearest(name, neighbours) {
        Some(meant) if KNOWN_TYPES.iter().all(|known| known.name != name) => {
            Recognition::NearMiss {
                field: "kind",
                message: format!("unknown kind {name:?} is skipped"),
                help: format!("did you mean `{meant}`?"),
            }
        }
        _ if name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '-') => {
            Recognition::NearMiss {
                field: "kind",
                message: format!("unknown kind {name:?} is skipped"),
                help: "a kind is made of ASCII letters and digits".into(),
            }
        }
        _ => Recognition::Other,
    }
}

/// Whether the API version belongs to a custom resource. Those may reuse a built-in kind's name:
/// Knative has both a Service and an Ingress.
fn is_custom_group(version: &str) -> bool {
    let group = version.split_once('/').map_or("", |(group, _)| group);
    group.contains('.') && !group.ends_with(".k8s.io")
}

const fn current<T: Convert + DeserializeOwned>() -> KnownType {
    other::<T, T>(T::API_VERSION)
}

/// A type that is decoded as `Written`, and then turned into the current API type `T`.
const fn other<Written: DeserializeOwned + Into<T>, T: Convert>(
    api_version: &'static str,
) -> KnownType {
    KnownType { api_version, name: T::KIND, kind: T::AS, read: Some(read::<Written, T>) }
}

const fn deferred<T: Resource>(kind: Kind) -> KnownType {
    KnownType { api_version: T::API_VERSION, name: T::KIND, kind, read: None }
}

/// Makes a name from `generateName`. The API server adds a random suffix. We hash the object's
/// position instead, so that the name is the same each time the file is read.
fn generated_name(node: Node<'_>, file: &str) -> Option<String> {
    let prefix = node.get("metadata")?.get("generateName").filter(|it| !it.is_null())?.text()?;
    let mut hasher = DefaultHasher::new();
    (file, node.span().start).hash(&mut hasher);
    (!prefix.is_empty()).then(|| format!("{prefix}{:08x}", hasher.finish() >> 32))
}

fn unread(kind: Kind, node: Node<'_>, default_namespace: &str) -> Converted {
    let metadata = |name| node.get("metadata")?.get(name).filter(|v| !v.is_null())?.text();
    let reference = identify(kind, metadata("namespace"), metadata("name"), default_namespace);
    Converted { reference, object: None, diagnostics: Vec::new() }
}

fn read<Written: DeserializeOwned + Into<T>, T: Convert>(
    node: Node<'_>,
    default_namespace: &str,
) -> Converted {
    let Decoded { value, warnings } = decode::<Written>(node);
    let mut remarks: Vec<_> =
        warnings.into_iter().map(|found| (Severity::Warning, found)).collect();
    let mut converted = match value {
        Ok(written) => convert(written.into(), default_namespace),
        Err(failure) => {
            remarks.push((Severity::Error, failure));
            unread(T::AS, node, default_namespace)
        }
    };
    for (severity, Remark { field, message, help }) in remarks {
        let diagnostic = Diagnostic::new(severity, converted.reference.clone(), field, message);
        converted.diagnostics.push(Diagnostic { help, ..diagnostic });
    }
    converted
}
