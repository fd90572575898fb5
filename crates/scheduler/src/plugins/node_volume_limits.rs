//! NodeVolumeLimits: a node can attach only as many volumes of a CSI driver as its CSINode allows.
//! A driver may also insist on being installed on the node.

use lodesman_objects::{Claim, CsiNode, InTree, Key, Name, Pod, StorageObject, VolumeHandle};
use smallvec::SmallVec;

use super::volume_binding::not_found;
use crate::{
    cache::{Cache, NodeView, Storage},
    framework::{Definition, Event, Filter, FilterStatus, Plugin, PreFilter, Reason},
    point::Point,
};

pub(super) const PLUGIN: Definition = Definition {
    points: &[Point::PreFilter, Point::Filter],
    args: None,
    build: |_| Box::new(NodeVolumeLimits),
};

struct NodeVolumeLimits;

struct Wanted<'a> {
    storage: &'a Storage,
    volumes: Vec<Attachable<'a>>,
    /// The volumes whose driver must be installed on the node, each with the reason if it is not.
    insisting: Vec<(Attachable<'a>, Name)>,
}

/// The filter for a pod with a missing claim. It fails each node, instead of rejecting the pod in
/// `preFilter`, so that an earlier filter's reason comes first as it does in kube-scheduler.
struct Missing(Name);

/// A volume that counts towards a driver's limit.
#[derive(Clone, Copy)]
struct Attachable<'a> {
    driver: &'a str,
    id: Id<'a>,
    in_tree: Option<InTree>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Id<'a> {
    Handle(&'a str),
    /// A volume that is not provisioned yet goes by its claim.
    Claim(&'a Key),
}

struct Excess<'a> {
    driver: &'a str,
    attached: usize,
    added: usize,
    limit: usize,
}

impl Plugin for NodeVolumeLimits {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, cache: &'a Cache) -> PreFilter<'a> {
        if pod.spec.volumes.is_empty() {
            return PreFilter::Skip;
        }
        let storage = &cache.storage;
        if let Some((key, _)) = pod.claims().find(|(key, _)| storage.claim(key).is_none()) {
            let reason = format!("looking up PVC {key}: {}", not_found(&key));
            return PreFilter::Filter(Box::new(Missing(reason.into())));
        }
        match Vec::from_iter(attachables(pod, storage)) {
            volumes if volumes.is_empty() => PreFilter::Skip,
            volumes => PreFilter::Filter(Box::new(Wanted::new(storage, volumes))),
        }
    }

    fn is_helped_by(&self, pod: &Pod, event: &Event) -> bool {
        use StorageObject::*;
        match event {
            Event::Pod(Some(gone), None) => !gone.spec.volumes.is_empty(),
            // A node and its CSINode come in either order.
            Event::Node(None, Some(_)) => true,
            Event::Storage(_, Some(Claim(claim))) => pod.uses(&claim.key),
            Event::Storage(Some(Driver(former)), _) => former.must_be_installed,
            Event::Storage(Some(Attachment(_)), None) => true,
            Event::Storage(Some(Node(_)), _) | Event::Storage(_, Some(Node(_))) => true,
            _ => false,
        }
    }
}

impl<'a> Wanted<'a> {
    fn new(storage: &'a Storage, volumes: Vec<Attachable<'a>>) -> Self {
        let reason = |driver| format!("{driver} CSI driver is not installed on the node").into();
        let insisting = (volumes.iter())
            .filter(|volume| storage.driver(volume.driver).is_some_and(|it| it.must_be_installed))
            .map(|volume| (*volume, reason(volume.driver)))
            .collect();
        Self { storage, volumes, insisting }
    }

    /// The reason, if the node lacks a driver that must be installed.
    fn missing_driver(&self, view: &NodeView) -> Option<&Name> {
        let missing = self.insisting.iter().find(|(volume, _)| {
            let node = self.storage.node(&view.node().key.name);
            let mut installed = node.into_iter().flat_map(|node| &node.drivers);
            volume.is_csi_on(node) && !installed.any(|driver| **driver == *volume.driver)
        });
        missing.map(|(_, reason)| reason)
    }

    fn excess(&self, view: &NodeView) -> Option<Excess<'a>> {
        let name = &view.node().key.name;
        let node = self.storage.node(name)?;
        node.limits.iter().find_map(|(driver, limit)| {
            let id = |volume: Attachable<'a>| volume.id_with(driver, node);
            let mut added: SmallVec<[Id; 4]> =
                self.volumes.iter().copied().filter_map(id).collect();
            if added.is_empty() {
                return None;
            }
            let in_use = view.pods().flat_map(|pod| attachables(pod, self.storage));
            let mut attached: SmallVec<[Id; 32]> =
                in_use.filter_map(|volume| volume.id_with(driver, node)).collect();
            added.retain(|id| !attached.contains(id));
            // A volume stays attached for a while after its pod has gone.
            let attachments =
                self.storage.attached_to(name).iter().filter(|it| it.driver == *driver);
            let handles = attachments
                .filter_map(|it| self.storage.volume(it.volume.as_ref()?)?.handle.as_ref())
                .filter(|handle| handle.in_tree.is_none());
            attached.extend(handles.map(|handle| Id::Handle(&handle.id)));
            let (attached, added) = (distinct(&mut attached), distinct(&mut added));
            let excess = Excess { driver, attached, added, limit: *limit };
            (added > 0 && attached + added > *limit).then_some(excess)
        })
    }
}

impl Filter for Wanted<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        if let Some(reason) = self.missing_driver(node) {
            reasons.push(Reason::Composed(reason.clone()));
            return FilterStatus::Unresolvable;
        }
        match self.excess(node) {
            Some(_) => {
                FilterStatus::Unschedulable.because("node(s) exceed max volume count", reasons)
            }
            None => FilterStatus::Success,
        }
    }

    fn detail(&self, node: &NodeView, _: &Reason) -> Option<String> {
        if self.missing_driver(node).is_some() {
            return Some("its CSIDriver sets preventPodSchedulingIfMissing".into());
        }
        let Excess { driver, attached, added, limit } = self.excess(node)?;
        Some(format!("{driver} has {attached} of {limit} attached, and the pod adds {added}"))
    }
}

impl Filter for Missing {
    fn check(&self, _: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        reasons.push(Reason::Composed(self.0.clone()));
        FilterStatus::Unresolvable
    }
}

impl<'a> Attachable<'a> {
    fn of_handle(handle: &'a VolumeHandle) -> Self {
        Self { driver: &handle.driver, id: Id::Handle(&handle.id), in_tree: handle.in_tree }
    }

    fn of_claim(claim: &'a Claim, storage: &'a Storage) -> Option<Self> {
        if let Some(volume) = claim.volume.as_ref().and_then(|name| storage.volume(name)) {
            return volume.handle.as_ref().map(Self::of_handle);
        }
        let provisioner = storage.class(&claim.traits.class)?.provisioner.as_deref()?;
        let in_tree = InTree::named(provisioner);
        let driver = in_tree.map_or(provisioner, |plugin| plugin.driver());
        Some(Self { driver, id: Id::Claim(&claim.key), in_tree })
    }

    /// The volume's id, if this driver would attach it on this node.
    fn id_with(self, driver: &str, node: &CsiNode) -> Option<Id<'a>> {
        (self.is_csi_on(Some(node)) && self.driver == driver).then_some(self.id)
    }

    /// In-tree volumes always go through their CSI driver, except Portworx's on a node that has not
    /// migrated.
    fn is_csi_on(self, node: Option<&CsiNode>) -> bool {
        self.in_tree != Some(InTree::Portworx)
            || node.is_some_and(|node| node.migrated.contains(&InTree::Portworx))
    }
}

fn attachables<'a>(pod: &'a Pod, storage: &'a Storage) -> impl Iterator<Item = Attachable<'a>> {
    let claims =
        pod.claims().filter_map(|(key, _)| Attachable::of_claim(storage.claim(&key)?, storage));
    claims.chain(pod.disks().filter_map(|disk| disk.handle.as_ref()).map(Attachable::of_handle))
}

fn distinct(ids: &mut [Id]) -> usize {
    ids.sort_unstable();
    ids.chunk_by(PartialEq::eq).count()
}
