//! Says which Services the Gateways want in a cluster, and takes what they have been given.

use std::{collections::BTreeSet, sync::Arc};

use lodesman_objects::{Key, Name, gateway::Gateway};

use super::Gateways;
use crate::{
    gateway::{
        addresses::{is_sharing, requested, transport},
        exposure::{Exposure, WantedService},
        listener::served_as,
    },
    shared::store::Store,
};

impl Gateways {
    pub fn set_exposure(&mut self, gateway: &Key, exposure: Option<Exposure>) {
        if self.exposures.get(gateway) != exposure.as_ref() {
            match exposure {
                Some(exposure) => self.exposures.insert(gateway.clone(), exposure),
                None => self.exposures.remove(gateway),
            };
            self.stale.gateways.insert(gateway.clone());
        }
    }

    pub fn set_ingress_addresses(&mut self, addresses: Vec<Name>) {
        if self.ingress_addresses != addresses {
            self.ingress_addresses = addresses;
            self.mark_all();
        }
    }

    pub fn wanted_services(&self, store: &Store) -> Vec<WantedService> {
        // A class that is deleted and made again must not cost its Gateways their addresses.
        let waits_for_class = |gateway: &Gateway| {
            !store.gateway.classes.contains_key(&Key::new("", gateway.class_name.clone()))
                && self.exposure_of(gateway).is_some()
        };
        let gateways = store.gateway.gateways.values().filter(|gateway| {
            !is_sharing(gateway)
                && (self.planned.contains_key(&gateway.meta.key) || waits_for_class(gateway))
        });
        let mut services: Vec<_> = gateways.map(|it| self.wanted_service(it, store)).collect();
        services.sort_unstable_by(|one, other| one.gateway.meta.key.cmp(&other.gateway.meta.key));
        services
    }

    pub(super) fn exposure_of(&self, gateway: &Gateway) -> Option<&Exposure> {
        self.exposures.get(&gateway.meta.key).filter(|it| it.gateway_uid == gateway.meta.uid)
    }

    /// A listener with a fault has its port too, so that the Service does not change with the fault.
    fn wanted_service(&self, gateway: &Arc<Gateway>, store: &Store) -> WantedService {
        let (store, key) = (&store.gateway, &gateway.meta.key);
        let sets = (self.sets_of.get(key))
            .filter(|set| store.admits(&gateway.allowed_listeners, &key.namespace, &set.namespace))
            .filter_map(|set| store.listener_sets.get(set));
        let listeners = gateway.listeners.iter().chain(sets.flat_map(|set| &set.listeners));
        let ports: BTreeSet<_> = listeners
            .filter_map(|it| Some((transport(served_as(&it.protocol)?), it.port)))
            .collect();
        let ports = ports.into_iter().collect();
        WantedService { gateway: gateway.clone(), ports, address: requested(gateway) }
    }
}
