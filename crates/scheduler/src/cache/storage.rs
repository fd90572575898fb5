//! The cached claims, volumes and other storage objects, with the indexes that the volume plugins
//! need.

mod assumed;

use std::{collections::BTreeMap, hash::Hash, sync::Arc};

use foldhash::HashMap;
use lodesman_objects::{
    Claim, CsiDriver, CsiNode, Key, Kind, Name, PersistentVolume, Pod, StorageCapacity,
    StorageClass, StorageObject, Volume, VolumeAttachment,
};

pub(crate) use self::assumed::{AssumedClaims, Choice};

#[derive(Default)]
pub(crate) struct Storage {
    claims: HashMap<Key, Arc<Claim>>,
    volumes: HashMap<Name, Arc<PersistentVolume>>,
    classes: HashMap<Name, Arc<StorageClass>>,
    drivers: HashMap<Name, Arc<CsiDriver>>,
    nodes: HashMap<Name, Arc<CsiNode>>,
    capacities: HashMap<Key, Arc<StorageCapacity>>,
    attachments: HashMap<Name, Arc<VolumeAttachment>>,
    /// The volumes that name no claim, by class, and sorted by size and name.
    unclaimed: HashMap<Name, BTreeMap<(i64, Name), Arc<PersistentVolume>>>,
    /// The volumes that name a claim, by that claim.
    claimed: Groups<Key, Arc<PersistentVolume>>,
    /// The VolumeAttachments, by node.
    attached: Groups<Name, Arc<VolumeAttachment>>,
    /// For each claim, the node of every pod that uses it.
    users: Groups<Key, Name>,
    pub assumed: AssumedClaims,
}

/// A map from each key to a short list of values.
struct Groups<K, V>(HashMap<K, Vec<V>>);

impl Storage {
    pub fn claim(&self, key: &Key) -> Option<&Arc<Claim>> {
        self.claims.get(key)
    }

    pub fn volume(&self, name: &str) -> Option<&Arc<PersistentVolume>> {
        self.volumes.get(name)
    }

    pub fn class(&self, name: &str) -> Option<&StorageClass> {
        self.classes.get(name).map(Arc::as_ref)
    }

    pub fn driver(&self, name: &str) -> Option<&CsiDriver> {
        self.drivers.get(name).map(Arc::as_ref)
    }

    pub fn node(&self, name: &str) -> Option<&CsiNode> {
        self.nodes.get(name).map(Arc::as_ref)
    }

    /// The CSIStorageCapacity objects of the class. `None` if its driver does not report capacity.
    pub fn capacities<'a>(
        &'a self,
        class: &'a StorageClass,
    ) -> Option<impl Iterator<Item = &'a Arc<StorageCapacity>>> {
        let driver = self.drivers.get(class.provisioner.as_ref()?)?;
        let own = self.capacities.values().filter(|capacity| capacity.class == class.key.name);
        driver.reports_capacity.then_some(own)
    }

    /// The unclaimed volumes of the claim's class that are large enough for it, the smallest first.
    pub fn unclaimed(&self, claim: &Claim) -> impl Iterator<Item = &Arc<PersistentVolume>> {
        let (volumes, least) = (self.unclaimed.get(&claim.traits.class), claim.traits.bytes);
        let large = volumes.into_iter().flat_map(move |all| all.range((least, Name::default())..));
        large.map(|(_, volume)| volume)
    }

    pub fn claimed_by(&self, claim: &Key) -> &[Arc<PersistentVolume>] {
        self.claimed.get(claim)
    }

    pub fn attached_to(&self, node: &Name) -> &[Arc<VolumeAttachment>] {
        self.attached.get(node)
    }

    pub fn nodes_using(&self, claim: &Key) -> &[Name] {
        self.users.get(claim)
    }

    /// Returns the object's former version.
    pub fn put(&mut self, object: StorageObject) -> Option<StorageObject> {
        let (kind, key) = object.identity();
        let (former, Key { namespace, name }) = (self.remove(kind, key), key.clone());
        match object {
            StorageObject::Claim(claim) => _ = self.claims.insert(Key { namespace, name }, claim),
            StorageObject::Volume(volume) => {
                match &volume.claim {
                    Some((claim, _)) => self.claimed.add(claim.clone(), volume.clone()),
                    None => {
                        let class = self.unclaimed.entry(volume.traits.class.clone()).or_default();
                        class.insert((volume.traits.bytes, name.clone()), volume.clone());
                    }
                }
                self.volumes.insert(name, volume);
            }
            StorageObject::Class(class) => _ = self.classes.insert(name, class),
            StorageObject::Driver(driver) => _ = self.drivers.insert(name, driver),
            StorageObject::Node(node) => _ = self.nodes.insert(name, node),
            StorageObject::Capacity(it) => _ = self.capacities.insert(Key { namespace, name }, it),
            StorageObject::Attachment(attachment) => {
                self.attached.add(attachment.node.clone(), attachment.clone());
                self.attachments.insert(name, attachment);
            }
        }
        former
    }

    pub fn remove(&mut self, kind: Kind, key: &Key) -> Option<StorageObject> {
        match kind {
            Kind::PersistentVolumeClaim => self.claims.remove(key).map(StorageObject::Claim),
            Kind::PersistentVolume => self.remove_volume(&key.name).map(StorageObject::Volume),
            Kind::StorageClass => self.classes.remove(&key.name).map(StorageObject::Class),
            Kind::CSIDriver => self.drivers.remove(&key.name).map(StorageObject::Driver),
            Kind::CSINode => self.nodes.remove(&key.name).map(StorageObject::Node),
            Kind::CSIStorageCapacity => self.capacities.remove(key).map(StorageObject::Capacity),
            Kind::VolumeAttachment => {
                let attachment = self.attachments.remove(&key.name)?;
                self.attached.remove(&attachment.node, &attachment);
                Some(StorageObject::Attachment(attachment))
            }
            _ => None,
        }
    }

    /// Notes that a pod has come to its node, or left it.
    #[inline]
    pub(super) fn count(&mut self, pod: &Pod, has_come: bool) {
        for volume in &pod.spec.volumes {
            let (Volume::Claim(name), Some(node)) = (volume, &pod.node) else { continue };
            match has_come {
                true => self.users.add(pod.key.sibling(name.clone()), node.clone()),
                false => self.users.remove(&pod.key.sibling(name.clone()), node),
            }
        }
    }

    fn remove_volume(&mut self, name: &Name) -> Option<Arc<PersistentVolume>> {
        let volume = self.volumes.remove(name)?;
        if let Some((claim, _)) = &volume.claim {
            self.claimed.remove(claim, &volume);
        } else if let Some(class) = self.unclaimed.get_mut(&volume.traits.class) {
            class.remove(&(volume.traits.bytes, name.clone()));
            if class.is_empty() {
                self.unclaimed.remove(&volume.traits.class);
            }
        }
        Some(volume)
    }
}

impl<K: Eq + Hash, V: PartialEq> Groups<K, V> {
    fn get(&self, key: &K) -> &[V] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    fn add(&mut self, key: K, value: V) {
        self.0.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(value);
    }

    /// Removes one occurrence of the value.
    fn remove(&mut self, key: &K, value: &V) {
        let Some(values) = self.0.get_mut(key) else { return };
        if let Some(position) = values.iter().position(|each| each == value) {
            values.swap_remove(position);
        }
        if values.is_empty() {
            self.0.remove(key);
        }
    }
}

impl<K, V> Default for Groups<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}
