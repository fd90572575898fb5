//! The part of the store that holds Gateway API's objects, and the namespaces that they select.

use std::sync::Arc;

use foldhash::HashMap;
use lodesman_objects::{
    Key, Kind, Labels, Name, Namespace, ObjectRef,
    gateway::{
        BackendTlsPolicy, Gateway, GatewayClass, GatewayObject, ListenerSet, Namespaces,
        ReferenceGrant, Route,
    },
};

use super::put;

/// The API server gives every namespace this label.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Default)]
pub(crate) struct GatewayStore {
    pub classes: HashMap<Key, Arc<GatewayClass>>,
    pub gateways: HashMap<Key, Arc<Gateway>>,
    pub listener_sets: HashMap<Key, Arc<ListenerSet>>,
    pub grants: HashMap<Key, Arc<ReferenceGrant>>,
    pub tls_policies: HashMap<Key, Arc<BackendTlsPolicy>>,
    pub routes: HashMap<ObjectRef, Arc<Route>>,
    pub namespaces: HashMap<Name, Arc<Namespace>>,
}

impl GatewayStore {
    /// Whether an object in the namespace `owner` lets objects of `namespace` attach to it.
    pub fn admits(&self, allowed: &Namespaces, owner: &Name, namespace: &Name) -> bool {
        match allowed {
            Namespaces::None => false,
            Namespaces::Same => owner == namespace,
            Namespaces::All => true,
            Namespaces::Selected(selector) => {
                let stored = self.namespaces.get(namespace).into_iter();
                let labels = stored.flat_map(|it| it.labels.iter()).cloned();
                let name = (Name::from(NAME_LABEL), namespace.clone());
                selector.matches(&labels.chain([name]).collect::<Labels>())
            }
        }
    }

    /// Returns whether the object differs from the one that was stored.
    pub(super) fn put(&mut self, reference: &ObjectRef, object: GatewayObject) -> bool {
        let key = &reference.key;
        match object {
            GatewayObject::Class(object) => put(&mut self.classes, key, object),
            GatewayObject::Gateway(object) => put(&mut self.gateways, key, object),
            GatewayObject::ListenerSet(object) => put(&mut self.listener_sets, key, object),
            GatewayObject::Route(object) => put(&mut self.routes, reference, object),
            GatewayObject::Grant(object) => put(&mut self.grants, key, object),
            GatewayObject::BackendTlsPolicy(object) => put(&mut self.tls_policies, key, object),
        }
    }

    /// Returns whether there was such an object.
    pub(super) fn remove(&mut self, reference: &ObjectRef) -> bool {
        let key = &reference.key;
        match reference.kind {
            Kind::GatewayClass => self.classes.remove(key).is_some(),
            Kind::Gateway => self.gateways.remove(key).is_some(),
            Kind::ListenerSet => self.listener_sets.remove(key).is_some(),
            Kind::ReferenceGrant => self.grants.remove(key).is_some(),
            Kind::BackendTLSPolicy => self.tls_policies.remove(key).is_some(),
            Kind::Namespace => self.namespaces.remove(&key.name).is_some(),
            _ => self.routes.remove(reference).is_some(),
        }
    }
}
