//! The selectors of Services and controllers. PodTopologySpread uses them to find which pods belong
//! together when a pod has no spread constraints of its own.

use foldhash::HashMap;
use lodesman_objects::{Key, Kind, Labels, Name, Pod, Selector};

#[derive(Default)]
pub(crate) struct Owners {
    /// The selector of each Service that has one, by namespace and name.
    services: HashMap<Name, HashMap<Name, Labels>>,
    controllers: HashMap<(Kind, Key), Selector>,
}

impl Owners {
    /// Returns whether the selector has changed. An empty selector removes the Service.
    pub fn set_service(&mut self, key: &Key, selector: Labels) -> bool {
        let services = self.services.entry(key.namespace.clone()).or_default();
        let former = match selector.is_empty() {
            true => services.remove(&key.name),
            false => services.insert(key.name.clone(), selector.clone()),
        };
        if services.is_empty() {
            self.services.remove(&key.namespace);
        }
        former.unwrap_or_default() != selector
    }

    /// Returns whether the selector has changed. `None` removes the controller.
    pub fn set_controller(&mut self, kind: Kind, key: Key, selector: Option<Selector>) -> bool {
        let former = match selector.clone() {
            Some(selector) => self.controllers.insert((kind, key), selector),
            None => self.controllers.remove(&(kind, key)),
        };
        former != selector
    }

    /// Selects the pods that share all of this pod's Services and its controller.
    pub fn peers_of(&self, pod: &Pod) -> Selector {
        let services = self.services.get(&pod.key.namespace).into_iter().flat_map(HashMap::values);
        let serving = services.filter(|selector| {
            selector.iter().all(|(key, value)| pod.labels.get(key) == Some(value))
        });
        let mut peers =
            Selector::from(&serving.flat_map(Labels::iter).cloned().collect()).0.to_vec();
        if let Some((kind, name)) = &pod.owner
            && let Some(own) = self.controllers.get(&(*kind, pod.key.sibling(name.clone())))
        {
            // If a ReplicationController and a Service select on the same label, kube-scheduler
            // keeps only the controller's value. For other controllers it requires both.
            if *kind == Kind::ReplicationController {
                peers.retain(|shared| own.0.iter().all(|each| each.key != shared.key));
            }
            peers.extend(own.0.iter().cloned());
        }
        Selector(peers.into())
    }
}
