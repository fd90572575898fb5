//! The table of the kinds and API versions that manifests may hold, and how each is decoded. It
//! also spots a misspelt kind or version, so that such an object is not skipped in silence.

use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::{
    Resource,
    api::{
        apps::v1 as apps, batch::v1 as batch, core::v1 as core, discovery::v1 as discovery,
        networking::v1 as networking, node::v1 as node, policy::v1 as policy,
        resource::v1 as resource, scheduling::v1 as scheduling, storage::v1 as storage,
    },
};
use serde::de::DeserializeOwned;

use super::{secret, v1beta1};
use crate::{
    Convert, Converted, Diagnostic, FieldPath, Kind, Object, Severity,
    convert::{Findings, convert_written, gateway::check_current_route, identify},
    gateway::{GROUP, GatewayObject, api},
    nearest,
    yaml::{Decoded, Node, Remark, decode, decode_strictly},
};

const V1: &str = "gateway.networking.k8s.io/v1";
const V1BETA1: &str = "gateway.networking.k8s.io/v1beta1";
const V1ALPHA3: &str = "gateway.networking.k8s.io/v1alpha3";
const V1ALPHA2: &str = "gateway.networking.k8s.io/v1alpha2";
const OLD_DEVICE_VERSIONS: [&str; 2] = ["resource.k8s.io/v1alpha", "resource.k8s.io/v1beta"];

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
    current::<core::Namespace>(),
    strict::<api::GatewayClass>(V1),
    strict::<api::GatewayClass>(V1BETA1),
    strict::<api::Gateway>(V1),
    strict::<api::Gateway>(V1BETA1),
    strict::<api::ListenerSet>(V1),
    strict::<api::HttpRoute>(V1),
    strict::<api::HttpRoute>(V1BETA1),
    strict::<api::GrpcRoute>(V1),
    strict::<api::TlsRoute>(V1),
    strict::<api::TlsRoute>(V1ALPHA3),
    strict::<api::TlsRoute>(V1ALPHA2),
    strict::<api::TcpRoute>(V1),
    strict::<api::TcpRoute>(V1ALPHA2),
    strict::<api::UdpRoute>(V1),
    strict::<api::UdpRoute>(V1ALPHA2),
    strict::<api::ReferenceGrant>(V1),
    strict::<api::ReferenceGrant>(V1BETA1),
    strict::<api::BackendTlsPolicy>(V1),
    strict::<api::BackendTlsPolicy>(V1ALPHA3),
    deferred::<core::Pod>(Kind::Pod),
    deferred::<core::Node>(Kind::Node),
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
    deferred::<resource::ResourceClaim>(Kind::ResourceClaim),
    deferred::<resource::ResourceClaimTemplate>(Kind::ResourceClaimTemplate),
    deferred::<resource::DeviceClass>(Kind::DeviceClass),
    deferred::<resource::ResourceSlice>(Kind::ResourceSlice),
    deferred::<resource::DeviceTaintRule>(Kind::DeviceTaintRule),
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
        let versions = known_types().filter(|known| known.name == name).map(|it| it.api_version);
        if is_custom_group(version) && nearest(version, versions).is_none() {
            return Recognition::Other;
        }
        let message = match version {
            "" => format!("this {name} is skipped: it has no apiVersion"),
            _ if OLD_DEVICE_VERSIONS.iter().any(|old| version.starts_with(old)) => {
                format!(
                    "this {name} is skipped: {version:?} is older than the version that is read"
                )
            }
            _ => format!("this {name} is skipped: apiVersion {version:?} is unknown"),
        };
        let mut help = format!("use `apiVersion: {}`", known.api_version);
        match (version, known.kind) {
            ("resource.k8s.io/v1beta1", Kind::ResourceClaim | Kind::ResourceClaimTemplate) => {
                help += ", and put each request's fields, except its name, under `exactly`";
            }
            ("resource.k8s.io/v1beta1", Kind::ResourceSlice) => {
                help += ", and move each device's fields out of `basic`";
            }
            _ => {}
        }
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
        _ if wanted.contains(&Kind::Gateway) && version.split('/').next() == Some(GROUP) => {
            let kinds: Vec<_> = Kind::GATEWAY.iter().map(|kind| kind.name()).collect();
            Recognition::NearMiss {
                field: "kind",
                message: format!("unknown kind {name:?} is skipped"),
                help: match nearest(name, kinds.iter().copied()) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => format!("the kinds of this group are {}", kinds.join(", ")),
                },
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

/// A kind of Gateway API. All of a kind's versions have the same fields.
const fn strict<T: Convert + api::Custom>(api_version: &'static str) -> KnownType {
    KnownType { api_version, name: T::KIND, kind: T::AS, read: Some(read_strictly::<T>) }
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
    finish::<Written, T>(node, default_namespace, decode(node), Vec::new(), Into::into)
}

fn read_strictly<T: Convert + api::Custom>(node: Node<'_>, default_namespace: &str) -> Converted {
    let (decoded, errors) = decode_strictly(node);
    let mut converted = finish(node, default_namespace, decoded, errors, T::from_document);
    if let Some(Object::Gateway(GatewayObject::Route(route))) = &converted.object
        && node.get("apiVersion").and_then(Node::text) != Some(V1ALPHA2)
    {
        let mut findings = Findings::new(converted.reference.clone());
        check_current_route(route, &mut findings);
        converted.object.take_if(|_| findings.errors() > 0);
        converted.diagnostics.extend(findings.diagnostics);
    }
    converted
}

/// Converts a decoded document, and adds the decoder's remarks to the diagnostics. After an error
/// of the decoder nothing is converted, since that would only report the same mistake again.
fn finish<Written, T: Convert>(
    node: Node<'_>,
    default_namespace: &str,
    Decoded { value, warnings }: Decoded<Written>,
    mut errors: Vec<Remark>,
    into: fn(Written) -> T,
) -> Converted {
    let value = value.map_err(|failure| errors.push(failure)).ok();
    let mut converted = match value.filter(|_| errors.is_empty()) {
        Some(written) => convert_written(into(written), default_namespace),
        None => unread(T::AS, node, default_namespace),
    };
    let warnings = warnings.into_iter().map(|found| (Severity::Warning, found));
    let errors = errors.into_iter().map(|found| (Severity::Error, found));
    for (severity, Remark { field, message, help }) in warnings.chain(errors) {
        let diagnostic = Diagnostic::new(severity, converted.reference.clone(), field, message);
        converted.diagnostics.push(Diagnostic { help, ..diagnostic });
    }
    converted
}
