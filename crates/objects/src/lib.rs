//! Manifests in: Kubernetes objects as small valid types, change events and diagnostics.
//!
//! Files and watches both emit [`Change`]s, so nothing downstream knows which one it reads.

mod change;
mod config;
mod diagnostic;
mod ingress;
mod meta;
mod service;
mod suggest;

pub use change::{Change, Object};
pub use config::{ConfigMap, Secret};
pub use diagnostic::{Diagnostic, FieldPath, Severity, Step};
pub use ingress::{Backend, Ingress, IngressClass, IngressPath, IngressRule, IngressTls, PathType};
pub use meta::{Key, Kind, Name, ObjectRef};
pub use service::{EndpointPort, EndpointSet, PortRef, Protocol, Service, ServicePort};
pub use suggest::nearest;
