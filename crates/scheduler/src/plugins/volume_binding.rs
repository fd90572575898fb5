//! Each claim needs a volume that the node can reach: its own, a free one, or a new one.
//!
//! Reserving and binding the volumes is in `scheduler::volumes`.

mod offers;

use std::sync::Arc;

use lodesman_objects::{Claim, Key, Node, PersistentVolume, Pod, StorageObject, Volume};

use self::offers::Offers;
use crate::{
    cache::{Cache, NodeView, Reserved, Storage},
    framework::{Event, Filter, Plugin, PreFilter, Reason, Verdict},
};

const OUT_OF_REACH: &str = "node(s) didn't match PersistentVolume's node affinity";
const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";
const NO_SPACE: &str = "node(s) did not have enough free storage";
const VOLUME_GONE: &str =
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)";

pub(super) struct VolumeBinding;

pub(crate) struct Claims<'a> {
    storage: &'a Storage,
    bound: Vec<(&'a Claim, Option<&'a Arc<PersistentVolume>>)>,
    /// Those that are tied to a node, and then the smallest first.
    unbound: Vec<Offers<'a>>,
}

/// A reason, and the claim that it is about.
type Fault<'a> = (&'static str, &'a Claim);

impl Plugin for VolumeBinding {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, cache: &'a Cache) -> PreFilter<'a> {
        if pod.claims().next().is_none() {
            return PreFilter::Skip;
        }
        match Claims::of(pod, &cache.storage) {
            Ok(claims) => PreFilter::Filter(Box::new(claims)),
            Err(reason) => PreFilter::Reject(reason),
        }
    }

    fn is_helped_by(&self, pod: &Pod, event: &Event) -> bool {
        use StorageObject::*;
        match event {
            Event::Node(former, Some(node)) => former.is_none_or(|it| it.labels != node.labels),
            Event::VolumesReleased => true,
            Event::Storage(_, Some(Claim(claim))) => pod.uses(&claim.key),
            Event::Storage(_, Some(Volume(volume))) => {
                volume.claim.as_ref().is_none_or(|(claim, _)| pod.uses(claim))
            }
            // A volume that was promised to the claim ruled out all others.
            Event::Storage(Some(Volume(volume)), None) => {
                volume.claim.as_ref().is_some_and(|(claim, _)| pod.uses(claim))
            }
            Event::Storage(Some(Node(former)), Some(Node(node))) => {
                former.migrated != node.migrated
            }
            Event::Storage(Some(Driver(former)), _) => former.reports_capacity,
            Event::Storage(Some(Capacity(former)), Some(Capacity(capacity))) => {
                capacity.most_bytes > former.most_bytes || capacity.reach != former.reach
            }
            Event::Storage(_, Some(Class(_) | Node(_) | Capacity(_))) => true,
            _ => false,
        }
    }
}

impl<'a> Claims<'a> {
    /// Fails if the pod can go to no node at all.
    pub fn of(pod: &Pod, storage: &'a Storage) -> Result<Self, String> {
        let mut found = Vec::<&Arc<Claim>>::new();
        for (key, volume) in pod.claims() {
            let claim = usable(pod, &key, volume, storage)?;
            found.extend((!found.iter().any(|each| each.key == key)).then_some(claim));
        }
        let mut claims = Self { storage, bound: Vec::new(), unbound: Vec::new() };
        for claim in found {
            let class = storage.class(&claim.traits.class).filter(|it| it.waits_for_consumer);
            match (&claim.volume, class) {
                (Some(name), _) if claim.is_bound => {
                    claims.bound.push((claim, storage.volume(name)))
                }
                (None, Some(class)) => claims.unbound.push(Offers::new(claim, class, storage)),
                _ => return Err("pod has unbound immediate PersistentVolumeClaims".into()),
            }
        }
        claims.unbound.sort_by_key(|it| (!it.is_tied()).then_some(it.claim.traits.bytes));
        Ok(claims)
    }

    /// What each unbound claim would get on the node.
    pub fn choose(&self, node: &Node) -> Result<Vec<Reserved>, &'static str> {
        let mut chosen = Vec::new();
        let fault = self.bound_fault(node).or_else(|| {
            self.unbound_fault(node, |claim, volume| {
                chosen.push(Reserved { claim: claim.clone(), volume: volume.cloned() });
            })
        });
        fault.map_or(Ok(chosen), |(reason, _)| Err(reason))
    }

    fn faults(&self, node: &Node) -> impl Iterator<Item = Fault<'a>> {
        self.bound_fault(node).into_iter().chain(self.unbound_fault(node, |_, _| ()))
    }

    fn bound_fault(&self, node: &Node) -> Option<Fault<'a>> {
        self.bound.iter().find_map(|&(claim, volume)| match volume {
            None => Some((VOLUME_GONE, claim)),
            Some(volume) => (!reaches(volume, node, self.storage)).then_some((OUT_OF_REACH, claim)),
        })
    }

    fn unbound_fault(
        &self,
        node: &Node,
        mut on_choice: impl FnMut(&Arc<Claim>, Option<&Arc<PersistentVolume>>),
    ) -> Option<Fault<'a>> {
        if let Some(offers) = self.unbound.iter().find(|offers| !offers.allows(node)) {
            return Some((NO_VOLUME, offers.claim));
        }
        let mut taken = smallvec::SmallVec::<[_; 4]>::new();
        for offers in &self.unbound {
            let volume = offers.volume_on(node, &taken);
            match volume {
                Some(volume) => taken.push(volume),
                None if !offers.can_provision_on(node) => return Some((NO_VOLUME, offers.claim)),
                None if !offers.has_space_on(node) => return Some((NO_SPACE, offers.claim)),
                None => {}
            }
            on_choice(offers.claim, volume);
        }
        None
    }
}

impl Filter for Claims<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> Verdict {
        let faults = self.faults(node.node());
        faults.fold(Verdict::Fits, |_, (reason, _)| Verdict::Unresolvable.because(reason, reasons))
    }

    fn detail(&self, node: &NodeView, reason: &Reason) -> Option<String> {
        let (_, claim) =
            self.faults(node.node()).find(|(text, _)| Reason::Text(text) == *reason)?;
        let name = &claim.key.name;
        Some(match (&claim.volume, &claim.selected_node) {
            (Some(volume), _) => format!("claim {name} is bound to {volume}"),
            (None, Some(node)) => format!("claim {name} is being provisioned for {node}"),
            (None, None) => format!("for claim {name}, of class {}", claim.traits.class),
        })
    }
}

pub(crate) fn reaches(volume: &PersistentVolume, node: &Node, storage: &Storage) -> bool {
    let csi_node = volume.migrated_reach.as_ref().and_then(|_| storage.node(&node.key.name));
    volume.reach_on(csi_node).includes(&node.labels)
}

pub(super) fn not_found(claim: &Key) -> String {
    format!("persistentvolumeclaim {:?} not found", claim.name)
}

fn usable<'a>(
    pod: &Pod,
    key: &Key,
    volume: &Volume,
    storage: &'a Storage,
) -> Result<&'a Arc<Claim>, String> {
    let (name, is_ephemeral) = (&key.name, matches!(volume, Volume::Ephemeral(_)));
    match storage.claim(key) {
        None if is_ephemeral => Err(format!(
            "waiting for ephemeral volume controller to create the persistentvolumeclaim {name:?}"
        )),
        None => Err(not_found(key)),
        Some(claim) if claim.is_lost => Err(format!(
            "persistentvolumeclaim {name:?} bound to non-existent persistentvolume {:?}",
            claim.volume.as_deref().unwrap_or_default()
        )),
        Some(claim) if claim.is_terminating => {
            Err(format!("persistentvolumeclaim {name:?} is being deleted"))
        }
        Some(claim) if is_ephemeral && !claim.is_owned_by(pod) => {
            Err(format!("PVC {key} was not created for pod {} (pod is not owner)", pod.key))
        }
        Some(claim) => Ok(claim),
    }
}
