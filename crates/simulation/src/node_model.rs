//! Makes copies of a node for `simulate --grow`, each with all that a new machine of its kind brings.

use std::sync::Arc;

use anyhow::anyhow;
use lodesman_objects::{
    CsiNode, Key, Labels, Life, Name, Node, Object, Operator, Pod, Reach, Resources, Selector,
    StorageCapacity, StorageObject,
    devices::{DeviceObject, DeviceReach, ResourceClaim, ResourceSlice},
    nearest,
};

use crate::snapshot::{Snapshot, belongs_to_node};

pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
/// Taints that begin so tell of one machine's state, such as a cordon, and not of its kind.
const PASSING_TAINTS: [&str; 3] =
    ["node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler", "DeletionCandidateOf"];

pub(crate) struct NodeModel<'a> {
    pub node: &'a Node,
    /// Its DaemonSet pods and static pods.
    pods: Vec<&'a Pod>,
    /// The storage and device objects that are this node's alone.
    local: Vec<&'a Object>,
}

impl<'a> NodeModel<'a> {
    pub fn find(snapshot: &'a Snapshot, name: &str) -> anyhow::Result<Self> {
        let name = name.strip_prefix("node/").unwrap_or(name);
        let node = snapshot.nodes().find(|node| *node.key.name == *name).ok_or_else(|| {
            let meant = nearest(name, snapshot.nodes().map(|node| &*node.key.name));
            let advice = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
            anyhow!("there is no node {name} to copy{advice}")
        })?;
        let mut model = Self { node, pods: Vec::new(), local: Vec::new() };
        let copy = model.node(0);
        let pin = [Operator::In([node.key.name.clone()].into())];
        let is_here = |pod: &Pod| match &pod.node {
            Some(own) => *own == node.key.name,
            None => pod.spec.node_affinity.required.iter().flatten().any(|it| *it.name == pin),
        };
        model.pods = (snapshot.pods.iter().map(|pod| &**pod))
            .filter(|pod| pod.life == Life::Active && belongs_to_node(pod) && is_here(pod))
            .filter(|pod| pod.spec.node_selector.matches(&copy.labels))
            .collect();
        model.local = snapshot.others.iter().filter(|it| model.copy(it, &copy).is_some()).collect();
        Ok(model)
    }

    /// The name of a copy. No real node has it, because of the `+`.
    pub fn name(&self, number: usize) -> Name {
        format!("{}+{number}", self.node.key.name).into()
    }

    /// A new node, and the objects that come with it.
    pub fn objects(&self, number: usize) -> Vec<Object> {
        let node = Arc::new(self.node(number));
        let mut objects = vec![Object::Node(node.clone())];
        objects.extend(self.local.iter().filter_map(|object| self.copy(object, &node)));
        objects.extend(self.pods.iter().map(|&pod| {
            let (key, node) = (on(&pod.key, &node), Some(node.key.name.clone()));
            Object::Pod(Arc::new(Pod { key, node, uid: None, nominated_node: None, ..pod.clone() }))
        }));
        objects
    }

    /// The most pods with these requests that a copy has room for.
    pub fn room_for(&self, requests: &Resources) -> usize {
        let fitting = requests.iter().filter_map(|(name, amount)| {
            let taken = self.pods.iter().map(|pod| pod.spec.requests.get(&name));
            let free = taken.fold(self.node.allocatable.get(&name), i64::saturating_sub);
            // A resource that the node lacks may still be served by devices.
            (free > 0).then(|| free / amount)
        });
        let slots = self.node.pod_limit.saturating_sub(self.pods.len() as i64);
        fitting.fold(slots, i64::min).try_into().unwrap_or(0)
    }

    fn node(&self, number: usize) -> Node {
        let (model, name) = (self.node, self.name(number));
        // CSI drivers for local disks have labels of their own that name the node.
        let labels = model.labels.iter().map(|(key, value)| {
            let names_node = *value == model.key.name && key.ends_with("/node");
            (key.clone(), if names_node { name.clone() } else { value.clone() })
        });
        let taints = (model.taints.iter())
            .filter(|taint| !PASSING_TAINTS.iter().any(|start| taint.key.starts_with(start)));
        Node {
            labels: labels.chain([(HOSTNAME.into(), name.clone())]).collect(),
            key: Key::new("", name),
            is_unschedulable: false,
            taints: taints.cloned().collect(),
            ..model.clone()
        }
    }

    /// The new node's version of an object, if that is local to the model.
    fn copy(&self, object: &Object, node: &Node) -> Option<Object> {
        Some(match object {
            Object::Storage(StorageObject::Node(limits)) if limits.key == self.node.key => {
                let limits = CsiNode { key: node.key.clone(), ..CsiNode::clone(limits) };
                Object::Storage(StorageObject::Node(Arc::new(limits)))
            }
            Object::Storage(StorageObject::Capacity(local))
                if local.reach.includes(&self.node.labels)
                    && !local.reach.includes(&node.labels) =>
            {
                let host = Labels::from_iter([(HOSTNAME, node.key.name.clone())]);
                let (key, reach) =
                    (on(&local.key, node), Reach(Some([Selector::from(&host)].into())));
                let capacity = StorageCapacity { key, reach, ..StorageCapacity::clone(local) };
                Object::Storage(StorageObject::Capacity(Arc::new(capacity)))
            }
            Object::Device(DeviceObject::Slice(slice)) => {
                Object::Device(DeviceObject::Slice(Arc::new(self.slice(slice, node)?)))
            }
            Object::Device(DeviceObject::Claim(claim)) => {
                Object::Device(DeviceObject::Claim(Arc::new(self.claim(claim, node)?)))
            }
            _ => return None,
        })
    }

    fn slice(&self, slice: &ResourceSlice, node: &Node) -> Option<ResourceSlice> {
        let is_local = |reach: &Option<DeviceReach>| match reach {
            Some(DeviceReach::Node(name)) => *name == self.node.key.name,
            Some(DeviceReach::Selected(selection)) => {
                let reaches = |node| selection.terms.iter().any(|term| term.matches(node));
                reaches(self.node) && !reaches(node)
            }
            Some(DeviceReach::AllNodes) | None => false,
        };
        let is_whole = is_local(&slice.reach);
        if !is_whole && !slice.devices.iter().any(|device| is_local(&device.reach)) {
            return None;
        }
        let devices = slice.devices.iter().filter(|device| is_whole || is_local(&device.reach));
        let mut copy = ResourceSlice {
            key: on(&slice.key, node),
            pool: suffixed(&slice.pool, node),
            reach: Some(DeviceReach::Node(node.key.name.clone())),
            devices: devices.cloned().collect(),
            ..slice.clone()
        };
        copy.devices.iter_mut().for_each(|device| device.reach = None);
        Some(copy)
    }

    /// A DaemonSet's pod holds the same devices on the new node as on the model.
    fn claim(&self, claim: &ResourceClaim, node: &Node) -> Option<ResourceClaim> {
        let (owner, _) = claim.owner.as_ref()?;
        let is_owner =
            |pod: &&&Pod| pod.key.name == *owner && pod.key.namespace == claim.key.namespace;
        self.pods.iter().find(is_owner)?;
        let mut allocation = Arc::unwrap_or_clone(claim.allocation.clone()?);
        allocation.devices.iter_mut().for_each(|it| it.id.pool = suffixed(&it.id.pool, node));
        let (key, allocation) = (on(&claim.key, node), Some(Arc::new(allocation)));
        Some(ResourceClaim { key, uid: None, allocation, ..claim.clone() })
    }
}

fn on(key: &Key, node: &Node) -> Key {
    key.sibling(suffixed(&key.name, node))
}

fn suffixed(name: &str, node: &Node) -> Name {
    format!("{name}-{}", node.key.name).into()
}
