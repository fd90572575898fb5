//! VolumeBinding: each of a pod's claims needs a volume that the node can reach. That is the volume
//! that the claim is bound to, or a free one, or one that can be provisioned there.
//!
//! This file has the filter. `reservation` binds the claims once a node is chosen.

mod reservation;
mod scoring;
mod unbound;

use std::{sync::Arc, time::Duration};

use lodesman_objects::{Claim, Key, Node, PersistentVolume, Pod, StorageObject, Volume};

use self::{
    reservation::{ClaimBinding, VolumeReservation},
    unbound::UnboundClaim,
};
use super::node_resources_fit::args::{Curve, ShapePoint, curve};
use crate::{
    cache::{Cache, NodeId, NodeView, Storage},
    config_file::{
        Location, ONLY_V1,
        Version::{V1, V1Beta1},
        VersionedField,
    },
    framework::{
        Args, ArgsContext, ArgsType, Arguments, Definition, Event, Filter, FilterStatus, Plugin,
        PreFilter, Reason, Reservation, args,
    },
    point::Point,
};

const OUT_OF_REACH: &str = "node(s) didn't match PersistentVolume's node affinity";
const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";
const NO_SPACE: &str = "node(s) did not have enough free storage";
const VOLUME_GONE: &str =
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)";

pub(super) const PLUGIN: Definition = Definition {
    points: &[
        Point::PreFilter,
        Point::Filter,
        Point::PreScore,
        Point::Score,
        Point::Reserve,
        Point::PreBind,
    ],
    args: Some(ArgsType::of::<VolumeBindingArgs>()),
    build: |arguments| Box::new(arguments.get::<VolumeBinding>()),
};

#[derive(Clone, Debug, Default, PartialEq)]
struct VolumeBinding {
    /// How long a pod may wait for its claims to be bound.
    bind_timeout: Duration,
    /// Without a shape no node is scored, as in Kubernetes 1.34.
    shape: Option<Curve>,
}

/// A pod's claims, with the volumes that they have or could get.
struct Claims<'a> {
    storage: &'a Storage,
    bound: Vec<(&'a Claim, Option<&'a Arc<PersistentVolume>>)>,
    /// Claims that are tied to a node come first, and then the others from the smallest up.
    unbound: Vec<UnboundClaim<'a>>,
}

/// Why a node does not fit, and the claim that this is about.
type Conflict<'a> = (&'static str, &'a Claim);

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

    fn score(&self, pod: &Pod, cache: &Cache, nodes: &[NodeId], scores: &mut [i64]) -> bool {
        let Some(shape) = &self.shape else { return false };
        let claims = Claims::of(pod, &cache.storage);
        let Some(claims) = claims.ok().filter(|it| !it.unbound.is_empty()) else { return false };
        for (score, &id) in scores.iter_mut().zip(nodes) {
            *score = scoring::score(&claims, cache.view(id).node(), shape);
        }
        true
    }

    fn reserve(
        &self,
        pod: &Pod,
        node: NodeId,
        cache: &mut Cache,
    ) -> Result<Option<Box<dyn Reservation>>, String> {
        if pod.spec.volumes.is_empty() {
            return Ok(None);
        }
        let node = cache.view(node).node();
        let bindings = Claims::of(pod, &cache.storage)?.choose(node)?;
        if bindings.is_empty() {
            return Ok(None);
        }
        let (node, storage) = (node.key.name.clone(), &mut cache.storage);
        Ok(Some(Box::new(VolumeReservation::new(node, bindings, self.bind_timeout, storage))))
    }

    fn is_helped_by(&self, pod: &Pod, event: &Event) -> bool {
        use StorageObject::*;
        match event {
            Event::Node(former, Some(node)) => former.is_none_or(|it| it.labels != node.labels),
            Event::Storage(_, Some(Claim(claim))) => pod.uses(&claim.key),
            Event::Storage(_, Some(Volume(volume))) => {
                volume.claim.as_ref().is_none_or(|(claim, _)| pod.uses(claim))
            }
            // While a volume named the claim, the claim could use no other, so its deletion may
            // help.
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
    /// Looks up the pod's claims. An error means that no node can fit, as when a claim is missing.
    fn of(pod: &Pod, storage: &'a Storage) -> Result<Self, String> {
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
                (None, Some(class)) => {
                    claims.unbound.push(UnboundClaim::new(claim, class, storage))
                }
                _ => return Err("pod has unbound immediate PersistentVolumeClaims".into()),
            }
        }
        claims.unbound.sort_by_key(|it| (!it.is_tied()).then_some(it.claim.traits.bytes));
        Ok(claims)
    }

    /// What each unbound claim would get on the node.
    fn choose(&self, node: &Node) -> Result<Vec<ClaimBinding>, &'static str> {
        let mut chosen = Vec::new();
        let conflict = self.bound_conflict(node).or_else(|| {
            self.unbound_conflict(node, |claim, volume| {
                chosen.push(ClaimBinding { claim: claim.clone(), volume: volume.cloned() });
            })
        });
        conflict.map_or(Ok(chosen), |(reason, _)| Err(reason))
    }

    fn conflicts(&self, node: &Node) -> impl Iterator<Item = Conflict<'a>> {
        self.bound_conflict(node).into_iter().chain(self.unbound_conflict(node, |_, _| ()))
    }

    fn bound_conflict(&self, node: &Node) -> Option<Conflict<'a>> {
        self.bound.iter().find_map(|&(claim, volume)| match volume {
            None => Some((VOLUME_GONE, claim)),
            Some(volume) => (!reaches(volume, node, self.storage)).then_some((OUT_OF_REACH, claim)),
        })
    }

    fn unbound_conflict(
        &self,
        node: &Node,
        mut on_choice: impl FnMut(&Arc<Claim>, Option<&Arc<PersistentVolume>>),
    ) -> Option<Conflict<'a>> {
        if let Some(unbound) = self.unbound.iter().find(|unbound| !unbound.allows(node)) {
            return Some((NO_VOLUME, unbound.claim));
        }
        let mut taken = smallvec::SmallVec::<[_; 4]>::new();
        for unbound in &self.unbound {
            let volume = unbound.volume_on(node, &taken);
            match volume {
                Some(volume) => taken.push(volume),
                None if !unbound.can_provision_on(node) => return Some((NO_VOLUME, unbound.claim)),
                None if !unbound.has_space_on(node) => return Some((NO_SPACE, unbound.claim)),
                None => {}
            }
            on_choice(unbound.claim, volume);
        }
        None
    }
}

impl Filter for Claims<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        let conflicts = self.conflicts(node.node());
        conflicts.fold(FilterStatus::Success, |_, (reason, _)| {
            FilterStatus::Unresolvable.because(reason, reasons)
        })
    }

    fn detail(&self, node: &NodeView, reason: &Reason) -> Option<String> {
        let (_, claim) =
            self.conflicts(node.node()).find(|(text, _)| Reason::Text(text) == *reason)?;
        let name = &claim.key.name;
        Some(match (&claim.volume, &claim.selected_node) {
            (Some(volume), _) => format!("claim {name} is bound to {volume}"),
            (None, Some(node)) => format!("claim {name} is being provisioned for {node}"),
            (None, None) => format!("for claim {name}, of class {}", claim.traits.class),
        })
    }
}

/// Whether the node can mount the volume.
fn reaches(volume: &PersistentVolume, node: &Node, storage: &Storage) -> bool {
    let csi_node = volume.migrated_reach.as_ref().and_then(|_| storage.node(&node.key.name));
    volume.reach_on(csi_node).includes(&node.labels)
}

pub(super) fn not_found(claim: &Key) -> String {
    format!("persistentvolumeclaim {:?} not found", claim.name)
}

/// The claim, or the reason why the pod cannot use it.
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

args!(VolumeBindingArgs { bind_timeout_seconds: i64, shape: Vec<ShapePoint> });

impl Args for VolumeBindingArgs {
    const VERSIONED: &[VersionedField] = &[
        ("bindTimeoutSeconds", V1Beta1, V1, "it stands at the top of the file"),
        ("shape", V1, V1, ONLY_V1),
    ];

    fn complete(&mut self, args: &Location, context: &ArgsContext, arguments: &mut Arguments) {
        let global = context.bind_timeout_seconds;
        let at = if global.is_some() { context.root } else { args }.field("bindTimeoutSeconds");
        let seconds = *self.bind_timeout_seconds.get_or_insert(global.unwrap_or(600));
        at.within(seconds, 0..=i64::MAX);
        let shape = self.shape.as_mut().map(|points| {
            // kube-scheduler reads an empty shape as its default, which prefers the most free space.
            if points.is_empty() {
                let ends = [(0, 10), (100, 0)];
                points.extend(ends.map(|(utilization, score)| ShapePoint { utilization, score }));
            }
            curve(args, points)
        });
        if shape.is_some() && !context.scorers.contains(&"VolumeBinding") {
            args.field("shape").warn("shape has no effect, as VolumeBinding is disabled at score");
        }
        let bind_timeout = Duration::from_secs(seconds.unsigned_abs());
        arguments.set(VolumeBinding { bind_timeout, shape });
    }
}
