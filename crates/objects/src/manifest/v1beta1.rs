//! Decodes v1beta1 Ingresses and IngressClasses, which k8s-openapi no longer has, and turns them
//! into v1 objects.

use k8s_openapi::{
    api::{core::v1::TypedLocalObjectReference, networking::v1},
    apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};
use serde::{Deserialize, de::IgnoredAny};

use crate::{FieldPath, Segment};

pub(super) type Ingress = Resource<Spec>;
pub(super) type IngressClass = Resource<v1::IngressClassSpec>;

/// Translates the path of a v1 field back to v1beta1, so that a diagnostic can be found in the
/// file.
pub(super) fn as_written(field: &FieldPath) -> FieldPath {
    let mut path = FieldPath::default();
    let mut in_backend = false;
    let mut segments = field.segments().iter();
    while let Some(segment) = segments.next() {
        path = match segment {
            Segment::Index(index) => path.index(*index),
            Segment::Field(name) if in_backend && &**name == "service" => {
                return match segments.next() {
                    Some(Segment::Field(name)) if &**name == "port" => path.field("servicePort"),
                    _ => path.field("serviceName"),
                };
            }
            Segment::Field(name) => {
                in_backend = matches!(&**name, "backend" | "defaultBackend");
                path.field(if in_backend { "backend".into() } else { name.clone() })
            }
        };
    }
    path
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Resource<S> {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    metadata: ObjectMeta,
    spec: S,
    #[serde(rename = "status")]
    _status: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    ingress_class_name: Option<String>,
    backend: Option<Backend>,
    rules: Vec<Rule>,
    tls: Vec<v1::IngressTLS>,
}

#[derive(Deserialize)]
struct Rule {
    host: Option<String>,
    http: Option<Http>,
}

#[derive(Deserialize)]
struct Http {
    #[serde(default)]
    paths: Vec<Path>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Path {
    path: Option<String>,
    path_type: Option<String>,
    backend: Backend,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Backend {
    service_name: Option<String>,
    service_port: Option<IntOrString>,
    resource: Option<TypedLocalObjectReference>,
}

impl From<IngressClass> for v1::IngressClass {
    fn from(class: IngressClass) -> Self {
        Self { metadata: class.metadata, spec: Some(class.spec) }
    }
}

impl From<Ingress> for v1::Ingress {
    fn from(Ingress { metadata, spec, .. }: Ingress) -> Self {
        let spec = v1::IngressSpec {
            ingress_class_name: spec.ingress_class_name,
            default_backend: spec.backend.map(Into::into),
            rules: Some(spec.rules.into_iter().map(Into::into).collect()),
            tls: Some(spec.tls),
        };
        Self { metadata, spec: Some(spec), status: None }
    }
}

impl From<Rule> for v1::IngressRule {
    fn from(Rule { host, http }: Rule) -> Self {
        let paths = http.map(|http| http.paths.into_iter().map(Into::into).collect());
        Self { host, http: paths.map(|paths| v1::HTTPIngressRuleValue { paths }) }
    }
}

impl From<Path> for v1::HTTPIngressPath {
    fn from(Path { path, path_type, backend }: Path) -> Self {
        let path_type = path_type.unwrap_or_else(|| "ImplementationSpecific".into());
        Self { path, path_type, backend: backend.into() }
    }
}

impl From<Backend> for v1::IngressBackend {
    fn from(Backend { service_name, service_port, resource }: Backend) -> Self {
        let port = service_port.map(|port| match port {
            IntOrString::Int(number) => v1::ServiceBackendPort { number: Some(number), name: None },
            IntOrString::String(name) => v1::ServiceBackendPort { number: None, name: Some(name) },
        });
        let service = service_name.map(|name| v1::IngressServiceBackend { name, port });
        Self { service, resource }
    }
}
