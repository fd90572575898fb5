//! Converts between the names of Kubernetes objects and the route model's own.

use lodesman_objects::{Key, PortRef};
use lodesman_route::{Backend, Endpoints, Port, QualifiedName, Source};

/// The key of the object that a route was compiled from.
pub fn source_key(source: &Source) -> Key {
    Key::new(source.namespace.clone(), source.name.clone())
}

pub(crate) fn qualified_name(key: &Key) -> QualifiedName {
    QualifiedName { namespace: key.namespace.clone(), name: key.name.clone() }
}

pub(crate) fn new_backend(
    service: &Key,
    port: &PortRef,
    endpoints: impl Into<Endpoints>,
) -> Backend {
    let port = match port {
        PortRef::Number(number) => Port::Number(*number),
        PortRef::Name(name) => Port::Name(name.clone()),
    };
    Backend::new(qualified_name(service), port, endpoints)
}

pub(crate) fn service_key(backend: &Backend) -> Key {
    Key::new(backend.service.namespace.clone(), backend.service.name.clone())
}

pub(crate) fn port_ref(backend: &Backend) -> PortRef {
    match &backend.port {
        Port::Number(number) => PortRef::Number(*number),
        Port::Name(name) => PortRef::Name(name.clone()),
    }
}
