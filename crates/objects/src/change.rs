//! The events in which objects reach the route compiler and the scheduler, from files and from
//! watches alike.

use std::sync::Arc;

use crate::{
    ConfigMap, Deployment, DisruptionBudget, EndpointSet, Ingress, IngressClass, Kind, Namespace,
    Node, ObjectRef, Pod, PodOwner, Secret, Service, StorageObject, devices::DeviceObject,
    gateway::GatewayObject,
};

/// One object was created, updated or deleted. `Put` carries the whole new version.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Put(Object),
    Delete(ObjectRef),
}

/// An object of any kind that Lodesman keeps. Cloning one copies only a pointer.
#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Ingress(Arc<Ingress>),
    IngressClass(Arc<IngressClass>),
    Service(Arc<Service>),
    EndpointSlice(Arc<EndpointSet>),
    Endpoints(Arc<EndpointSet>),
    Secret(Arc<Secret>),
    ConfigMap(Arc<ConfigMap>),
    Deployment(Arc<Deployment>),
    Pod(Arc<Pod>),
    Node(Arc<Node>),
    Namespace(Arc<Namespace>),
    /// A ReplicaSet, StatefulSet or ReplicationController.
    PodOwner(Kind, Arc<PodOwner>),
    DisruptionBudget(Arc<DisruptionBudget>),
    Storage(StorageObject),
    Device(DeviceObject),
    Gateway(GatewayObject),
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
            Self::Deployment(object) => (Kind::Deployment, &object.key),
            Self::Pod(object) => (Kind::Pod, &object.key),
            Self::Node(object) => (Kind::Node, &object.key),
            Self::Namespace(object) => (Kind::Namespace, &object.key),
            Self::PodOwner(kind, object) => (*kind, &object.key),
            Self::DisruptionBudget(object) => (Kind::PodDisruptionBudget, &object.key),
            Self::Storage(object) => object.identity(),
            Self::Device(object) => object.identity(),
            Self::Gateway(object) => object.identity(),
        };
        ObjectRef::new(kind, key.clone())
    }
}
