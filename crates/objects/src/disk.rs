//! The disks behind volumes. The scheduler uses these types to count a node's attachments, and to
//! keep two pods from mounting one disk in conflicting ways.

use crate::Name;

/// How a CSI driver identifies a volume. Volumes with the same driver and ID count as one
/// attachment.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VolumeHandle {
    pub driver: Name,
    pub id: Name,
    /// The in-tree plugin that the manifest names, if it doesn't name the CSI driver itself.
    pub in_tree: Option<InTree>,
}

/// Kubernetes' old built-in volume plugins, whose disks are now attached by CSI drivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InTree {
    AwsEbs,
    AzureDisk,
    Cinder,
    GcePd,
    Portworx,
}

/// A disk that is written directly in a pod's `volumes`, without a claim.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Disk {
    /// The volume's field, such as `rbd`.
    pub kind: &'static str,
    pub id: Name,
    /// For `rbd`, the Ceph monitors. Two disks with no monitor in common are in different clusters.
    pub monitors: Box<[Name]>,
    /// No other pod on the same node may use this disk.
    pub is_exclusive: bool,
    pub handle: Option<VolumeHandle>,
}

impl InTree {
    /// Looks up a plugin by its name, such as `kubernetes.io/aws-ebs`.
    pub fn named(plugin: &str) -> Option<Self> {
        match plugin.strip_prefix("kubernetes.io/")? {
            "aws-ebs" => Some(Self::AwsEbs),
            "azure-disk" => Some(Self::AzureDisk),
            "cinder" => Some(Self::Cinder),
            "gce-pd" => Some(Self::GcePd),
            "portworx-volume" => Some(Self::Portworx),
            _ => None,
        }
    }

    /// The name of the CSI driver that replaces the plugin.
    pub fn driver(self) -> &'static str {
        match self {
            Self::AwsEbs => "ebs.csi.aws.com",
            Self::AzureDisk => "disk.csi.azure.com",
            Self::Cinder => "cinder.csi.openstack.org",
            Self::GcePd => "pd.csi.storage.gke.io",
            Self::Portworx => "pxd.portworx.com",
        }
    }

    /// The node label that the CSI driver uses in place of `topology.kubernetes.io/zone`.
    pub(crate) fn zone_label(self) -> Option<&'static str> {
        match self {
            Self::AwsEbs => Some("topology.ebs.csi.aws.com/zone"),
            Self::Cinder => Some("topology.cinder.csi.openstack.org/zone"),
            Self::GcePd => Some("topology.gke.io/zone"),
            Self::AzureDisk | Self::Portworx => None,
        }
    }
}

impl Disk {
    /// Whether two pods on one node cannot use these two disks at the same time.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let is_same_cluster = self.monitors.is_empty()
            || self.monitors.iter().any(|monitor| other.monitors.contains(monitor));
        (self.is_exclusive || other.is_exclusive)
            && (self.kind, &self.id) == (other.kind, &other.id)
            && is_same_cluster
    }
}
