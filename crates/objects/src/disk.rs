//! Disks as their drivers know them, and those that a pod names itself.

use crate::Name;

/// Equal drivers and ids are one attachment.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VolumeHandle {
    pub driver: Name,
    pub id: Name,
    /// The plugin that it was written for, if that is not the CSI driver itself.
    pub in_tree: Option<InTree>,
}

/// The volume plugins whose disks a CSI driver now attaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InTree {
    AwsEbs,
    AzureDisk,
    Cinder,
    GcePd,
    Portworx,
}

/// A disk that a pod names itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Disk {
    /// The volume's field, such as `rbd`.
    pub kind: &'static str,
    pub id: Name,
    /// Ceph's, which tell its clusters apart.
    pub monitors: Box<[Name]>,
    /// No other pod of the node may use it.
    pub is_exclusive: bool,
    pub handle: Option<VolumeHandle>,
}

impl InTree {
    /// By a name such as `kubernetes.io/aws-ebs`.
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

    pub fn driver(self) -> &'static str {
        match self {
            Self::AwsEbs => "ebs.csi.aws.com",
            Self::AzureDisk => "disk.csi.azure.com",
            Self::Cinder => "cinder.csi.openstack.org",
            Self::GcePd => "pd.csi.storage.gke.io",
            Self::Portworx => "pxd.portworx.com",
        }
    }

    /// The node label that its driver reads in place of the zone's.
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
    pub fn clashes_with(&self, other: &Self) -> bool {
        let is_same_cluster = self.monitors.is_empty()
            || self.monitors.iter().any(|monitor| other.monitors.contains(monitor));
        (self.is_exclusive || other.is_exclusive)
            && (self.kind, &self.id) == (other.kind, &other.id)
            && is_same_cluster
    }
}
