//! VolumeZone: if a pod's volume has zone or region labels, the node must be in that zone or
//! region.

use lodesman_objects::{Key, Name, PersistentVolume, Pod, StorageObject};

use super::volume_binding::not_found;
use crate::{
    cache::{Cache, NodeView, Storage},
    framework::{Definition, Event, Filter, FilterStatus, Plugin, PreFilter, Reason},
    point::Point,
};

/// Each label that a volume may have, and the newer label that is read from a node that lacks it.
const LABELS: [(&str, &str); 4] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
];
/// Separates the zones in the label of a volume that is in several.
const SEPARATOR: &str = "__";

pub(super) const PLUGIN: Definition = Definition {
    points: &[Point::PreFilter, Point::Filter],
    args: None,
    build: |_| Box::new(VolumeZone),
};

struct VolumeZone;

struct Zones<'a>(Vec<Zone<'a>>);

struct Zone<'a> {
    volume: &'a Name,
    labels: (&'static str, &'static str),
    values: &'a str,
}

impl Plugin for VolumeZone {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, cache: &'a Cache) -> PreFilter<'a> {
        let mut zones = Vec::new();
        for claim in pod.named_claims() {
            match volume_of(&claim, &cache.storage) {
                Ok(volume) => zones.extend(volume.into_iter().flat_map(zones_of)),
                Err(reason) => return PreFilter::Reject(reason),
            }
        }
        if zones.is_empty() { PreFilter::Skip } else { PreFilter::Filter(Box::new(Zones(zones))) }
    }

    fn is_helped_by(&self, pod: &Pod, event: &Event) -> bool {
        use StorageObject::*;
        match event {
            Event::Node(former, Some(node)) => former.is_none_or(|it| it.labels != node.labels),
            Event::Storage(_, Some(Claim(claim))) => pod.uses(&claim.key),
            Event::Storage(_, Some(Class(class))) => class.waits_for_consumer,
            Event::Storage(Some(Volume(former)), Some(Volume(it))) => former.labels != it.labels,
            Event::Storage(None, Some(Volume(_))) => true,
            _ => false,
        }
    }
}

impl Zones<'_> {
    /// The first of the volumes' labels that the node does not match. A node without any zone or
    /// region label passes, since its cluster probably has only one zone.
    fn unmet(&self, node: &NodeView) -> Option<&Zone<'_>> {
        let own = &node.node().labels;
        let unmet = self.0.iter().find(|Zone { labels, values, .. }| {
            let value = own.get(labels.0).or_else(|| own.get(labels.1));
            !value.is_some_and(|value| values.split(SEPARATOR).any(|each| each == &**value))
        });
        unmet.filter(|_| LABELS.iter().any(|(label, _)| own.get(label).is_some()))
    }
}

impl Filter for Zones<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        match self.unmet(node) {
            Some(_) => {
                FilterStatus::Unresolvable.because("node(s) had no available volume zone", reasons)
            }
            None => FilterStatus::Success,
        }
    }

    fn detail(&self, node: &NodeView, _: &Reason) -> Option<String> {
        let Zone { volume, labels, values } = self.unmet(node)?;
        Some(format!("volume {volume} has {}={values}", labels.0))
    }
}

/// The claim's volume, or `None` if the claim waits for its first pod before it is bound.
fn volume_of<'a>(key: &Key, storage: &'a Storage) -> Result<Option<&'a PersistentVolume>, String> {
    let claim = storage.claim(key).ok_or_else(|| not_found(key))?;
    if let Some(name) = &claim.volume {
        let volume =
            storage.volume(name).ok_or_else(|| format!("persistentvolume {name:?} not found"));
        return volume.map(|volume| Some(&**volume));
    }
    let name = &claim.traits.class;
    match storage.class(name) {
        Some(class) if class.waits_for_consumer => Ok(None),
        Some(_) => Err("PersistentVolume had no name".into()),
        None if name.is_empty() => {
            Err("PersistentVolumeClaim had no pv name and storageClass name".into())
        }
        None => Err(format!("storageclass.storage.k8s.io {name:?} not found")),
    }
}

/// The volume's zone and region labels. As in kube-scheduler, a label that lists an empty zone is
/// ignored.
fn zones_of(volume: &PersistentVolume) -> impl Iterator<Item = Zone<'_>> {
    LABELS.into_iter().filter_map(|labels| {
        let values = volume.labels.get(labels.0)?;
        let zone = Zone { volume: &volume.key.name, labels, values };
        (!values.split(SEPARATOR).any(str::is_empty)).then_some(zone)
    })
}
