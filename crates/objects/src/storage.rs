//! Claims, volumes and storage classes, and the CSI objects that say where a volume can be created
//! or attached. The scheduler's volume plugins read these.

use std::sync::Arc;

use crate::{InTree, Key, Kind, Labels, Name, Pod, Selector, VolumeHandle};

#[derive(Clone, Debug, PartialEq)]
pub enum StorageObject {
    Claim(Arc<Claim>),
    Volume(Arc<PersistentVolume>),
    Class(Arc<StorageClass>),
    Driver(Arc<CsiDriver>),
    Node(Arc<CsiNode>),
    Capacity(Arc<StorageCapacity>),
    Attachment(Arc<VolumeAttachment>),
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub key: Key,
    pub uid: Option<Name>,
    /// Its `resourceVersion`.
    pub version: Option<Name>,
    pub traits: VolumeTraits,
    /// Selects the volumes that the claim may bind to. `None`, for an invalid selector, matches no
    /// volume.
    pub selector: Option<Selector>,
    pub volume: Option<Name>,
    /// The volume controller has completed the binding.
    pub is_bound: bool,
    /// The node for which a scheduler has asked that a volume be provisioned.
    pub selected_node: Option<Name>,
    pub is_lost: bool,
    pub is_terminating: bool,
    /// Its controller's name and UID.
    pub owner: Option<(Name, Name)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PersistentVolume {
    pub key: Key,
    /// Its `resourceVersion`.
    pub version: Option<Name>,
    pub labels: Labels,
    pub traits: VolumeTraits,
    /// The claim that it is bound or promised to, and that claim's UID.
    pub claim: Option<(Key, Option<Name>)>,
    pub is_available: bool,
    pub is_terminating: bool,
    pub reach: Reach,
    /// Replaces `reach` on a node that has moved the volume's in-tree plugin to CSI.
    pub migrated_reach: Option<Reach>,
    pub handle: Option<VolumeHandle>,
}

/// What a claim asks for, or a volume offers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeTraits {
    /// The storage class, or empty if there is none.
    pub class: Name,
    pub bytes: i64,
    pub modes: AccessModes,
    pub is_block: bool,
    pub attributes_class: Option<Name>,
}

/// A set of access modes, such as `ReadWriteOnce`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AccessModes(pub(crate) u8);

/// The nodes from which some storage can be used: those that match at least one of the selectors.
/// `None` means all nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach(pub Option<Box<[Selector]>>);

#[derive(Clone, Debug, PartialEq)]
pub struct StorageClass {
    pub key: Key,
    /// `None` if the class has no provisioner, so that its volumes must be created by hand.
    pub provisioner: Option<Name>,
    pub waits_for_consumer: bool,
    pub reach: Reach,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CsiDriver {
    pub key: Key,
    pub reports_capacity: bool,
    /// `preventPodSchedulingIfMissing`: its volumes' pods go only to nodes that have the driver.
    pub must_be_installed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CsiNode {
    pub key: Key,
    /// The drivers that are installed on the node.
    pub drivers: Box<[Name]>,
    /// How many volumes the node can attach, by driver.
    pub limits: Box<[(Name, usize)]>,
    /// The in-tree plugins that this node has moved to CSI.
    pub migrated: Box<[InTree]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StorageCapacity {
    pub key: Key,
    pub class: Name,
    /// The size of the largest volume that can still be created.
    pub most_bytes: Option<i64>,
    /// The space that is left for all new volumes together.
    pub free_bytes: Option<i64>,
    pub reach: Reach,
}

#[derive(Clone, Debug, PartialEq)]
pub struct VolumeAttachment {
    pub key: Key,
    pub node: Name,
    pub driver: Name,
    pub volume: Option<Name>,
}

impl StorageObject {
    pub fn identity(&self) -> (Kind, &Key) {
        match self {
            Self::Claim(object) => (Kind::PersistentVolumeClaim, &object.key),
            Self::Volume(object) => (Kind::PersistentVolume, &object.key),
            Self::Class(object) => (Kind::StorageClass, &object.key),
            Self::Driver(object) => (Kind::CSIDriver, &object.key),
            Self::Node(object) => (Kind::CSINode, &object.key),
            Self::Capacity(object) => (Kind::CSIStorageCapacity, &object.key),
            Self::Attachment(object) => (Kind::VolumeAttachment, &object.key),
        }
    }
}

impl Claim {
    /// The annotation that asks a provisioner for a volume.
    pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

    /// Whether `pod` owns this claim. A pod from a file may have no UID, and is then compared by
    /// name.
    pub fn is_owned_by(&self, pod: &Pod) -> bool {
        self.owner.as_ref().is_some_and(|(name, uid)| match &pod.uid {
            Some(own) => own == uid,
            None => *name == pod.key.name,
        })
    }
}

impl PersistentVolume {
    /// Whether this volume is bound to `claim`, or reserved for it.
    pub fn is_for(&self, claim: &Claim) -> bool {
        let is_same = |uid: &Option<Name>| uid.is_none() || *uid == claim.uid;
        self.claim.as_ref().is_some_and(|(key, uid)| *key == claim.key && is_same(uid))
    }

    /// The nodes that can use this volume, taking into account whether `node` has moved its plugin
    /// to CSI.
    pub fn reach_on(&self, node: Option<&CsiNode>) -> &Reach {
        let plugin = self.handle.as_ref().and_then(|handle| handle.in_tree);
        let is_migrated = plugin.zip(node).is_some_and(|(it, node)| node.migrated.contains(&it));
        self.migrated_reach.as_ref().filter(|_| is_migrated).unwrap_or(&self.reach)
    }
}

impl AccessModes {
    pub const READ_WRITE_ONCE_POD: Self = Self(1 << 3);
    /// The name of each mode. Its index here is its bit in the set.
    pub(crate) const NAMES: [&str; 4] =
        ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl Reach {
    pub fn includes(&self, node: &Labels) -> bool {
        self.0.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }
}
