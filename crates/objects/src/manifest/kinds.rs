//! The kinds and API versions that are read.

use k8s_openapi::api::{
    core::v1 as core, discovery::v1 as discovery, networking::v1 as networking,
};
use serde::de::DeserializeOwned;

use super::{secret, v1beta1};
use crate::{
    Convert, Converted, Diagnostic, Kind, Severity,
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
];

/// One way to write a kind.
pub(super) struct Form {
    pub api_version: &'static str,
    name: &'static str,
    kind: Kind,
    /// Takes the document and the default namespace.
    pub read: fn(Node<'_>, &str) -> Converted,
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
    let forms = || FORMS.iter().filter(|form| wanted.contains(&form.kind));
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
    Form { api_version, name: T::KIND, kind: T::AS, read: read::<Written, T> }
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
            let metadata = |name| node.get("metadata")?.get(name).filter(|v| !v.is_null())?.text();
            let (namespace, name) = (metadata("namespace"), metadata("name"));
            let reference = identify(T::AS, namespace, name, default_namespace);
            Converted { reference, object: None, diagnostics: Vec::new() }
        }
    };
    for (severity, Remark { field, message, help }) in remarks {
        let diagnostic = Diagnostic::new(severity, converted.reference.clone(), field, message);
        converted.diagnostics.push(Diagnostic { help, ..diagnostic });
    }
    converted
}
