//! Converts the source of a volume (a CSI volume, an EBS disk and so on).
//!
//! Kubernetes hands disks of its old in-tree plugins to CSI drivers. Such a disk is translated here
//! to the driver's name and ID, so that it counts against the same attachment limit as a CSI
//! volume.

use k8s_openapi::api::core::v1 as api;

use crate::{
    Disk, InTree, Labels, Name, Operator, Reach, Requirement, Selector, Volume, VolumeHandle,
};

const ZONE: &str = "topology.kubernetes.io/zone";
const OLD_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
const REGION: &str = "topology.kubernetes.io/region";
const OLD_REGION: &str = "failure-domain.beta.kubernetes.io/region";

/// Returns `None` for a volume that doesn't affect scheduling, such as a ConfigMap.
pub(super) fn pod_volume(found: &api::Volume) -> Option<Volume> {
    if let Some(claim) = &found.persistent_volume_claim {
        return Some(Volume::Claim(claim.claim_name.as_str().into()));
    }
    if found.ephemeral.is_some() {
        return Some(Volume::Ephemeral(found.name.as_str().into()));
    }
    disk(found).map(|disk| Volume::Disk(Box::new(disk)))
}

/// The driver and ID by which a PersistentVolume is attached, or `None` if no CSI driver attaches
/// it.
pub(super) fn handle(spec: &api::PersistentVolumeSpec, labels: &Labels) -> Option<VolumeHandle> {
    if let Some(csi) = &spec.csi {
        let (driver, id) = (csi.driver.as_str().into(), csi.volume_handle.as_str().into());
        return Some(VolumeHandle { driver, id, in_tree: None });
    }
    let zones = zones(labels, OLD_ZONE).or(zones(labels, ZONE)).unwrap_or_default();
    (spec.aws_elastic_block_store.as_ref().map(ebs))
        .or_else(|| Some(gce(&spec.gce_persistent_disk.as_ref()?.pd_name, zones)))
        .or_else(|| azure(spec.azure_disk.as_ref()?))
        .or_else(|| Some(migrated(InTree::Cinder, &spec.cinder.as_ref()?.volume_id)))
        .or_else(|| Some(migrated(InTree::Portworx, &spec.portworx_volume.as_ref()?.volume_id)))
}

/// The nodes that can use an in-tree volume once its plugin has moved to CSI. The zones come from
/// the volume's node affinity, or else from its labels, and are matched against the CSI driver's
/// own zone label.
pub(super) fn migrated_reach(plugin: InTree, reach: &Reach, labels: &Labels) -> Option<Reach> {
    let label = Name::from(plugin.zone_label()?);
    let requirements = || reach.0.iter().flatten().flat_map(|term| &term.0);
    let required =
        [ZONE, OLD_ZONE].into_iter().find(|key| requirements().any(|it| &*it.key == *key));
    let zone = required.or([ZONE, OLD_ZONE].into_iter().find(|key| labels.get(key).is_some()))?;
    let added = zones(labels, zone).filter(|_| required.is_none()).map(|zones| Requirement {
        key: label.clone(),
        operator: Operator::In(zones.split("__").map(Name::from).collect()),
    });
    let rename = |requirement: &Requirement| {
        let key = match &*requirement.key {
            key if key == zone => label.clone(),
            OLD_REGION if zone == OLD_ZONE => REGION.into(),
            _ => requirement.key.clone(),
        };
        Requirement { key, operator: requirement.operator.clone() }
    };
    let terms = reach.0.clone().unwrap_or_else(|| [Selector::default()].into());
    let term = |term: &Selector| Selector(term.0.iter().map(rename).chain(added.clone()).collect());
    Some(Reach(Some(terms.iter().map(term).collect())))
}

fn disk(found: &api::Volume) -> Option<Disk> {
    let new = |kind, id: &str, is_exclusive, handle| {
        Some(Disk { kind, id: id.into(), monitors: Box::default(), is_exclusive, handle })
    };
    let shared = |kind, plugin, id| new(kind, id, false, Some(migrated(plugin, id)));
    let writes = |read_only| read_only != Some(true);
    match found {
        api::Volume { aws_elastic_block_store: Some(it), .. } => {
            new("awsElasticBlockStore", &it.volume_id, true, Some(ebs(it)))
        }
        api::Volume { gce_persistent_disk: Some(it), .. } => {
            new("gcePersistentDisk", &it.pd_name, writes(it.read_only), Some(gce(&it.pd_name, "")))
        }
        api::Volume { iscsi: Some(it), .. } => new("iscsi", &it.iqn, writes(it.read_only), None),
        api::Volume { rbd: Some(it), .. } => {
            let id = format!("{}/{}", it.pool.as_deref().unwrap_or("rbd"), it.image);
            let monitors = it.monitors.iter().map(|monitor| Name::from(&**monitor)).collect();
            Some(Disk { monitors, ..new("rbd", &id, writes(it.read_only), None)? })
        }
        api::Volume { azure_disk: Some(it), .. } => {
            new("azureDisk", &it.disk_uri, false, azure(it))
        }
        api::Volume { cinder: Some(it), .. } => shared("cinder", InTree::Cinder, &it.volume_id),
        api::Volume { portworx_volume: Some(it), .. } => {
            shared("portworxVolume", InTree::Portworx, &it.volume_id)
        }
        _ => None,
    }
}

/// The id may be written as `aws://ZONE/ID`.
fn ebs(source: &api::AWSElasticBlockStoreVolumeSource) -> VolumeHandle {
    let path = source.volume_id.strip_prefix("aws://").and_then(|rest| rest.split_once('/'));
    migrated(InTree::AwsEbs, path.map_or(&source.volume_id, |(_, id)| id.trim_matches('/')))
}

/// The driver attaches only managed disks, which are not the default.
fn azure(source: &api::AzureDiskVolumeSource) -> Option<VolumeHandle> {
    (source.kind.as_deref() == Some("Managed"))
        .then(|| migrated(InTree::AzureDisk, &source.disk_uri))
}

/// A disk in several zones (written `a__b`) is a regional disk, whose ID names the region.
fn gce(name: &str, zones: &str) -> VolumeHandle {
    let place = match zones.split_once("__") {
        Some((zone, _)) => format!("regions/{}", zone.rsplit_once('-').map_or(zone, |it| it.0)),
        None if zones.is_empty() => "zones/UNSPECIFIED".into(),
        None => format!("zones/{zones}"),
    };
    migrated(InTree::GcePd, &format!("projects/UNSPECIFIED/{place}/disks/{name}"))
}

fn zones<'l>(labels: &'l Labels, key: &str) -> Option<&'l str> {
    labels.get(key).map(|zones| &**zones).filter(|zones| !zones.is_empty())
}

fn migrated(plugin: InTree, id: &str) -> VolumeHandle {
    VolumeHandle { driver: plugin.driver().into(), id: id.into(), in_tree: Some(plugin) }
}
