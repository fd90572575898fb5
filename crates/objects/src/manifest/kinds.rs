//! The kinds and API versions that are read.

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
const FORMS: &[Form] = &[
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

/// Whoever reads pods needs these to complete them.
const POD_CLASSES: [Kind; 3] = [Kind::PriorityClass, Kind::RuntimeClass, Kind::LimitRange];

/// One way to write a kind.
pub(super) struct Form {
    pub api_version: &'static str,
    name: &'static str,
    kind: Kind,
    /// Takes the document and the default namespace. `None` leaves the object to admission.
    read: Option<fn(Node<'_>, &str) -> Converted>,
}

impl Form {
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
    Known(&'static Form),
    /// Passed over, but probably meant to be read.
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
    let forms = || FORMS.iter().filter(|form| is_wanted(&form.kind));
    if let Some(form) = forms().find(|form| form.name == name && form.api_version == version) {
        return Recognition::Known(form);
    }
    if let Some(form) = forms().find(|form| form.name == name) {
        if is_custom_group(version) && nearest(version, [form.api_version]).is_none() {
            return Recognition::Other;
        }
        let message = match version {
            "" => format!("this {name} is passed over: it has no apiVersion"),
            _ => format!("this {name} is passed over: apiVersion {version:?} is unknown"),
        };
        let help = format!("use `apiVersion: {}`", form.api_version);
        return Recognition::NearMiss { field: "apiVersion", message, help };
    }
    let neighbours = forms().filter(|form| form.api_version == version).map(|form| form.name);
    match nearest(name, neighbours) {
        Some(meant) if FORMS.iter().all(|form| form.name != name) => Recognition::NearMiss {
            field: "kind",
            message: format!("unknown kind {name:?} is passed over"),
            help: format!("did you mean `{meant}`?"),
        },
        _ if name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '-') => {
            Recognition::NearMiss {
                field: "kind",
                message: format!("unknown kind {name:?} is passed over"),
                help: "a kind is made of ASCII letters and digits".into(),
            }
        }
        _ => Recognition::Other,
    }
}

/// Custom resources reuse names: Knative has both a Service and an Ingress.
fn is_custom_group(version: &str) -> bool {
    let group = version.split_once('/').map_or("", |(group, _)| group);
    group.contains('.') && !group.ends_with(".k8s.io")
}

const fn current<T: Convert + DeserializeOwned>() -> Form {
    other::<T, T>(T::API_VERSION)
}

/// A form that is decoded as `Written`, and then is a `T`.
const fn other<Written: DeserializeOwned + Into<T>, T: Convert>(api_version: &'static str) -> Form {
    Form { api_version, name: T::KIND, kind: T::AS, read: Some(read::<Written, T>) }
}

const fn deferred<T: Resource>(kind: Kind) -> Form {
    Form { api_version: T::API_VERSION, name: T::KIND, kind, read: None }
}

/// What `kubectl create` would make of `generateName`. The object's place stands in for chance.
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
