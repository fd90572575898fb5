//! Converts PersistentVolumeClaims and PersistentVolumes to what the scheduler needs to match them.

use std::sync::Arc;

use k8s_openapi::{api::core::v1 as api, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use super::{Convert, FieldRef, Findings, disks, labels, pod::name, requests::ResourceList};
use crate::{
    AccessModes, Claim, Key, Kind, Name, Object, PersistentVolume, Reach, Selector, StorageObject,
    VolumeTraits, quantity::Quantity,
};

/// The annotation with which the volume controller marks a claim as bound.
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
/// The old annotation for the storage class. It overrides `storageClassName`.
pub const CLASS: &str = "volume.beta.kubernetes.io/storage-class";

impl Convert for api::PersistentVolumeClaim {
    const AS: Kind = Kind::PersistentVolumeClaim;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        Object::Storage(StorageObject::Claim(Arc::new(findings.claim(self, key, FieldRef::SPEC))))
    }
}

impl Convert for api::PersistentVolume {
    const AS: Kind = Kind::PersistentVolume;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let (metadata, spec, at) = (self.metadata, self.spec.unwrap_or_default(), FieldRef::SPEC);
        let labels = labels(&metadata.labels);
        let (handle, reach) = (disks::handle(&spec, &labels), findings.volume_reach(&spec));
        let plugin = handle.as_ref().and_then(|handle| handle.in_tree);
        let phase = self.status.and_then(|status| status.phase);
        let volume = PersistentVolume {
            key,
            version: name(&metadata.resource_version),
            traits: VolumeTraits {
                class: class(&metadata, &spec.storage_class_name),
                bytes: findings.bytes(&spec.capacity, Quantity::default(), at.field("capacity")),
                modes: findings.access_modes(&spec.access_modes, at),
                is_block: findings.is_block(&spec.volume_mode, at),
                attributes_class: name(&spec.volume_attributes_class_name),
            },
            claim: spec.claim_ref.map(|claim| {
                let (namespace, named) = (name(&claim.namespace), name(&claim.name));
                (
                    Key::new(namespace.unwrap_or_default(), named.unwrap_or_default()),
                    name(&claim.uid),
                )
            }),
            // Only a volume in a hand-written manifest has no phase, and it counts as available.
            is_available: phase.is_none_or(|phase| phase == "Available"),
            is_terminating: metadata.deletion_timestamp.is_some(),
            migrated_reach: plugin.and_then(|it| disks::migrated_reach(it, &reach, &labels)),
            labels,
            reach,
            handle,
        };
        Object::Storage(StorageObject::Volume(Arc::new(volume)))
    }
}

impl Findings {
    /// Converts a claim. `at` is the path of its spec, which may be inside a workload's template.
    pub fn claim(&mut self, found: api::PersistentVolumeClaim, key: Key, at: FieldRef) -> Claim {
        let (metadata, spec) = (found.metadata, found.spec.unwrap_or_default());
        let requests = spec.resources.and_then(|resources| resources.requests);
        let mut owners = metadata.owner_references.iter().flatten();
        let owner = owners.find(|owner| owner.controller == Some(true));
        let volume = name(&spec.volume_name);
        Claim {
            key,
            uid: name(&metadata.uid),
            version: name(&metadata.resource_version),
            traits: VolumeTraits {
                class: class(&metadata, &spec.storage_class_name),
                bytes: self.bytes(
                    &requests,
                    Quantity::MAX,
                    at.field("resources").field("requests"),
                ),
                modes: self.access_modes(&spec.access_modes, at),
                is_block: self.is_block(&spec.volume_mode, at),
                attributes_class: name(&spec.volume_attributes_class_name),
            },
            selector: match &spec.selector {
                Some(selector) => self.selector(Some(selector), at.field("selector")),
                None => Some(Selector::default()),
            },
            is_bound: volume.is_some() && annotation(&metadata, BIND_COMPLETED).is_some(),
            volume,
            selected_node: annotation(&metadata, Claim::SELECTED_NODE).map(Name::from),
            is_lost: found.status.and_then(|status| status.phase).is_some_and(|it| it == "Lost"),
            is_terminating: metadata.deletion_timestamp.is_some(),
            owner: owner.map(|owner| (owner.name.as_str().into(), owner.uid.as_str().into())),
        }
    }

    /// The nodes that can use a volume. Kubernetes matches a volume's node affinity only against
    /// labels, and ignores `matchFields`.
    fn volume_reach(&mut self, spec: &api::PersistentVolumeSpec) -> Reach {
        let required = spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref());
        Reach(required.map(|required| {
            let at = FieldRef::SPEC.field("nodeAffinity");
            (at.field("required").field("nodeSelectorTerms").each(&required.node_selector_terms))
                .filter_map(|(term, at)| self.node_term(term, at))
                .filter(|term| !(term.labels.is_empty() && term.name.is_empty()))
                .map(|term| term.labels)
                .collect()
        }))
    }

    fn bytes(&mut self, list: &Option<ResourceList>, unreadable: Quantity, at: FieldRef) -> i64 {
        let size = self.amounts(list, unreadable, at).get("storage");
        if size.is_none() {
            self.error(at.field("storage"), "a size is required");
        }
        size.unwrap_or_default().units()
    }

    fn access_modes(&mut self, modes: &Option<Vec<String>>, spec: FieldRef) -> AccessModes {
        let at = spec.field("accessModes");
        if at.items(modes).next().is_none() {
            self.error(at, "an access mode is required");
        }
        let bits = at.items(modes).filter_map(|(it, at)| self.one_of(at, it, &AccessModes::NAMES));
        AccessModes(bits.fold(0, |modes, bit| modes | 1 << bit))
    }

    fn is_block(&mut self, mode: &Option<String>, spec: FieldRef) -> bool {
        let choices = [("Filesystem", false), ("Block", true)];
        self.choose(spec.field("volumeMode"), mode.as_deref(), choices)
    }
}

pub fn annotation<'m>(metadata: &'m ObjectMeta, key: &str) -> Option<&'m str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

fn class(metadata: &ObjectMeta, field: &Option<String>) -> Name {
    annotation(metadata, CLASS).or(field.as_deref()).unwrap_or_default().into()
}
