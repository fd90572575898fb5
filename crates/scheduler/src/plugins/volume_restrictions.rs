//! VolumeRestrictions: some kinds of disk can be used by only one pod on a node, and a
//! ReadWriteOncePod claim by only one pod in the cluster.

use lodesman_objects::{AccessModes, Disk, Key, Pod, StorageObject};

use super::volume_binding::not_found;
use crate::{
    cache::{Cache, NodeView},
    framework::{Definition, Event, Filter, FilterStatus, Plugin, PreFilter, Reason},
    point::Point,
};

const DISK_IN_USE: &str = "node(s) had no available disk";
const CLAIM_IN_USE: &str = "node(s) unavailable due to PersistentVolumeClaim with \
                            ReadWriteOncePod access mode already in-use by another pod";

pub(super) const PLUGIN: Definition = Definition {
    points: &[Point::PreFilter, Point::Filter],
    args: None,
    build: |_| Box::new(VolumeRestrictions),
};

struct VolumeRestrictions;

struct Exclusive<'a> {
    pod: &'a Pod,
    /// Each of the pod's ReadWriteOncePod claims, with the number of its uses by placed pods.
    claims: Vec<(Key, i64)>,
}

impl Plugin for VolumeRestrictions {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, cache: &'a Cache) -> PreFilter<'a> {
        let mut claims = Vec::new();
        for key in pod.named_claims() {
            let Some(claim) = cache.storage.claim(&key) else {
                return PreFilter::Reject(not_found(&key));
            };
            if claim.traits.modes.contains(AccessModes::READ_WRITE_ONCE_POD) {
                let nodes = cache.storage.nodes_using(&key).iter();
                let uses = nodes.filter(|node| cache.id(node).is_some()).count();
                claims.push((key, uses as i64));
            }
        }
        match pod.disks().next().is_some() || claims.iter().any(|(_, uses)| *uses > 0) {
            true => PreFilter::Filter(Box::new(Exclusive { pod, claims })),
            false => PreFilter::Skip,
        }
    }

    fn is_helped_by(&self, pod: &Pod, event: &Event) -> bool {
        match event {
            Event::Pod(Some(gone), None) => {
                clash(pod, gone).is_some() || gone.named_claims().any(|claim| pod.uses(&claim))
            }
            // Once a node is deleted, its pods no longer hold their claims.
            Event::Node(None, _) => true,
            Event::Storage(None, Some(StorageObject::Claim(claim))) => pod.uses(&claim.key),
            _ => false,
        }
    }
}

impl Exclusive<'_> {
    fn claim_in_use(&self, node: &NodeView) -> Option<&Key> {
        let in_use = self.claims.iter().find(|(claim, uses)| {
            let uses_by =
                |pod: &Pod| pod.named_claims().filter(|each| each == claim).count() as i64;
            uses + node.difference(uses_by) > 0
        });
        in_use.map(|(claim, _)| claim)
    }
}

impl Filter for Exclusive<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        let has_disks = self.pod.disks().next().is_some();
        if has_disks && node.pods().any(|other| clash(self.pod, other).is_some()) {
            return FilterStatus::Unschedulable.because(DISK_IN_USE, reasons);
        }
        match self.claim_in_use(node) {
            Some(_) => FilterStatus::Unschedulable.because(CLAIM_IN_USE, reasons),
            None => FilterStatus::Success,
        }
    }

    fn detail(&self, node: &NodeView, _: &Reason) -> Option<String> {
        let holders = node.pods().filter_map(|other| Some((&other.key, clash(self.pod, other)?)));
        match holders.min_by_key(|(holder, _)| *holder) {
            Some((holder, disk)) => Some(format!("{holder} has {} {}", disk.kind, disk.id)),
            None => Some(format!("claim {} is in use", self.claim_in_use(node)?.name)),
        }
    }
}

fn clash<'a>(pod: &'a Pod, other: &Pod) -> Option<&'a Disk> {
    pod.disks().find(|wanted| other.disks().any(|taken| wanted.clashes_with(taken)))
}
