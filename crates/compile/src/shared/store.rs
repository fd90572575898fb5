//! Holds the latest version of each object that routes are compiled from.

mod gateway;

use std::{hash::Hash, sync::Arc};

use foldhash::HashMap;
use lodesman_objects::{
    Change, ConfigMap, Deployment, EndpointSet, Ingress, IngressClass, Key, Kind, Name, Object,
    ObjectRef, Secret, Service,
};
use lodesman_route::condition::Condition;

use self::gateway::GatewayStore;
use crate::{options::Options, share::Share};

/// A share, with its testers' rules parsed.
pub(crate) struct ParsedShare {
    pub share: Share,
    pub testers: Arc<[Condition]>,
}

#[derive(Default)]
pub(crate) struct Store {
    pub ingresses: HashMap<Key, Arc<Ingress>>,
    pub classes: HashMap<Key, Arc<IngressClass>>,
    pub services: HashMap<Key, Arc<Service>>,
    pub secrets: HashMap<Key, Arc<Secret>>,
    pub config_maps: HashMap<Key, Arc<ConfigMap>>,
    /// EndpointSlices and Endpoints, by the Service that they belong to.
    pub endpoints: HashMap<Key, Vec<(Kind, Arc<EndpointSet>)>>,
    /// Only `check` supplies these. No route depends on them.
    pub deployments: HashMap<Key, Arc<Deployment>>,
    /// By Deployment, and again by each pod that they name.
    pub shares: HashMap<Key, Arc<ParsedShare>>,
    pub shares_by_pod: HashMap<Key, Arc<ParsedShare>>,
    pub gateway: GatewayStore,
    /// `--disable-svc-external-name`.
    pub refuses_external_names: bool,
    /// The zone that this replica runs in, if it follows the endpoints' hints.
    pub zone: Option<Name>,
    owners: HashMap<ObjectRef, Key>,
}

impl Store {
    pub fn new(options: &Options) -> Self {
        Self { refuses_external_names: options.disable_external_names, ..Self::default() }
    }

    /// Stores a change, and returns the objects that differ as a result. Changed endpoints are
    /// named by their Service's key.
    pub fn apply(&mut self, change: Change) -> Vec<ObjectRef> {
        let (reference, object) = match change {
            Change::Put(object) => (object.reference(), Some(object)),
            Change::Delete(reference) => (reference, None),
        };
        let key = &reference.key;
        let differs = match (object, reference.kind) {
            (Some(Object::EndpointSlice(set) | Object::Endpoints(set)), _) => {
                return self.set_endpoints(reference, Some(set));
            }
            (None, Kind::EndpointSlice | Kind::Endpoints) => {
                return self.set_endpoints(reference, None);
            }
            (Some(Object::Ingress(object)), _) => put(&mut self.ingresses, key, object),
            (Some(Object::IngressClass(object)), _) => put(&mut self.classes, key, object),
            (Some(Object::Service(object)), _) => put(&mut self.services, key, object),
            (Some(Object::Secret(object)), _) => put(&mut self.secrets, key, object),
            (Some(Object::ConfigMap(object)), _) => put(&mut self.config_maps, key, object),
            (Some(Object::Deployment(object)), _) => put(&mut self.deployments, key, object),
            (Some(Object::Gateway(object)), _) => self.gateway.put(&reference, object),
            (Some(Object::Namespace(object)), _) => {
                put(&mut self.gateway.namespaces, &key.name, object)
            }
            (None, Kind::Deployment) => self.deployments.remove(key).is_some(),
            (None, Kind::Ingress) => self.ingresses.remove(key).is_some(),
            (None, Kind::IngressClass) => self.classes.remove(key).is_some(),
            (None, Kind::Service) => self.services.remove(key).is_some(),
            (None, Kind::Secret) => self.secrets.remove(key).is_some(),
            (None, Kind::ConfigMap) => self.config_maps.remove(key).is_some(),
            (None, _) => self.gateway.remove(&reference),
            _ => false,
        };
        differs.then_some(reference).into_iter().collect()
    }

    fn set_endpoints(
        &mut self,
        reference: ObjectRef,
        set: Option<Arc<EndpointSet>>,
    ) -> Vec<ObjectRef> {
        let former = self.owners.remove(&reference);
        if let Some(service) = &former
            && let Some(sets) = self.endpoints.get_mut(service)
        {
            sets.retain(|(kind, set)| (*kind, &set.key) != (reference.kind, &reference.key));
            if sets.is_empty() {
                self.endpoints.remove(service);
            }
        }
        let owner = set.map(|set| {
            let service = set.key.sibling(set.service.clone());
            let sets =
                self.endpoints.entry(service.clone()).or_insert_with(|| Vec::with_capacity(1));
            sets.push((reference.kind, set));
            self.owners.insert(reference, service.clone());
            service
        });
        former.into_iter().chain(owner).map(|key| ObjectRef::new(Kind::Endpoints, key)).collect()
    }
}

fn put<K: Clone + Eq + Hash, T: PartialEq>(
    objects: &mut HashMap<K, Arc<T>>,
    key: &K,
    object: Arc<T>,
) -> bool {
    objects.insert(key.clone(), object.clone()).is_none_or(|former| former != object)
}
