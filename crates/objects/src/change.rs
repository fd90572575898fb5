//! The events that files and watches emit.

use std::sync::Arc;

use crate::{ConfigMap, EndpointSet, Ingress, IngressClass, Kind, ObjectRef, Secret, Service};

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Put(Object),
    Delete(ObjectRef),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Ingress(Arc<Ingress>),
    IngressClass(Arc<IngressClass>),
    Service(Arc<Service>),
    EndpointSlice(Arc<EndpointSet>),
    Endpoints(Arc<EndpointSet>),
    Secret(Arc<Secret>),
    ConfigMap(Arc<ConfigMap>),
}

impl Object {
    pub fn reference(&self) -> ObjectRef {
        let (kind, key) = match self {
            Self::Ingress(object) => (Kind::Ingress, &object.key),
            Self::IngressClass(object) => (Kind::IngressClass, &object.key),
            Self::Service(object) => (Kind::Service, &object.key),
            Self::EndpointSlice(object) => (Kind::EndpointSlice, &object.key),
            Self::Endpoints(object) => (Kind::Endpoints, &object.key),
            Self::Secret(object) => (Kind::Secret, &object.key),
            Self::ConfigMap(object) => (Kind::ConfigMap, &object.key),
        };
        ObjectRef::new(kind, key.clone())
    }
}
