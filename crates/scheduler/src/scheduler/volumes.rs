//! VolumeBinding's `reserve` and `preBind`: from a pod's unbound claims to bound ones.
//!
//! After [`Outcome::Bind`](super::Outcome::Bind), a pod for which [`Scheduler::volume_writes`]
//! answers must not be bound until [`Scheduler::next_prepared`] hands it back.

use std::{sync::Arc, time::Duration};

use lodesman_objects::{Claim, Key, Kind, Name, Node, PersistentVolume, Pod, StorageObject};

use super::Scheduler;
use crate::{
    cache::{NodeId, Reservation, Reserved},
    framework::Event,
    plugins::volume_binding::{Claims, reaches},
    queue::Place,
};

/// Each must take effect only on the version of the object that it holds.
#[derive(Clone, Debug, PartialEq)]
pub enum VolumeWrite {
    /// Makes the volume name the claim. The volume controller does the rest.
    Bind { volume: Arc<PersistentVolume>, claim: Arc<Claim> },
    /// Asks the claim's provisioner for a volume that the node can reach.
    Provision { claim: Arc<Claim>, node: Name },
}

/// The wait for a pod's volumes is over. [`Scheduler::bind_ended`] must follow.
#[derive(Debug)]
pub struct Prepared {
    pub pod: Arc<Pod>,
    pub node: Name,
    pub attempts: u32,
    pub first_attempt: Duration,
    /// The time of its cycle.
    pub began: Duration,
    /// Why the pod may not be bound.
    pub failure: Option<String>,
}

impl Scheduler {
    /// `None` if the pod has no claim to wait for. Otherwise [`Self::volumes_written`] must follow,
    /// or [`Self::bind_ended`] if a write fails.
    pub fn volume_writes(&self, pod: &Pod) -> Option<Vec<VolumeWrite>> {
        let reservation = self.cache.storage.reservations.of(&pod.key)?;
        let write = |Reserved { claim, volume }| match volume {
            Some(volume) => VolumeWrite::Bind { volume, claim },
            None => VolumeWrite::Provision { claim, node: reservation.node.clone() },
        };
        Some(reservation.claims.iter().filter(|it| needs_write(it)).cloned().map(write).collect())
    }

    /// Starts the bind timeout.
    pub fn volumes_written(&mut self, pod: &Pod, now: Duration) {
        if self.is_at(pod, Place::Binding) {
            self.cache.storage.reservations.start_waiting(&pod.key, now);
        }
    }

    /// A pod that has gone meanwhile, or was bound by another, is not handed back.
    pub fn next_prepared(&mut self, now: Duration) -> Option<Prepared> {
        loop {
            let key = self.cache.storage.reservations.pop_due(now)?;
            let reservation = self.cache.storage.reservations.of(&key);
            let Some((reservation, entry)) = reservation.zip(self.queue.get(&key)) else {
                continue;
            };
            let failure = match self.are_bound(reservation) {
                Ok(true) => None,
                Ok(false) if reservation.deadline > Some(now) => continue,
                Ok(false) => Some("context deadline exceeded".into()),
                Err(cause) => Some(cause),
            };
            let prepared = Prepared {
                pod: entry.pod.clone(),
                node: reservation.node.clone(),
                attempts: entry.attempts,
                first_attempt: entry.first_attempt.unwrap_or(now),
                began: reservation.made,
                failure: failure.map(|cause| format!("binding volumes: {cause}")),
            };
            self.cache.storage.reservations.stop_waiting(&key);
            return Some(prepared);
        }
    }

    /// Fails with a filter's reason.
    pub(super) fn reserve_volumes(
        &mut self,
        pod: &Pod,
        profile: usize,
        id: NodeId,
        now: Duration,
    ) -> Result<(), String> {
        let timeout = self.profiles[profile].volume_bind_timeout;
        let Some(timeout) = timeout.filter(|_| !pod.spec.volumes.is_empty()) else { return Ok(()) };
        let node = self.cache.view(id).node();
        let claims = Claims::of(pod, &self.cache.storage)?.choose(node)?;
        if !claims.is_empty() {
            let node = node.key.name.clone();
            let reservation = Reservation { node, claims, made: now, timeout, deadline: None };
            self.cache.storage.reservations.add(&pod.key, reservation);
        }
        Ok(())
    }

    /// Ends the pod's reservation, whether it has served or not.
    pub(super) fn release_volumes(&mut self, pod: &Key, now: Duration) {
        let storage = &mut self.cache.storage;
        let Some(reservation) = storage.reservations.remove(pod) else { return };
        let is_bound = |it: &Reserved| storage.claim(&it.claim.key).is_some_and(|it| it.is_bound);
        if !reservation.claims.iter().all(is_bound) {
            self.notify(&Event::VolumesReleased, now);
        }
    }

    /// Stands in for the writes and the volume controller. A new volume's reach is not known, so
    /// its claim stays tied to the node.
    pub(super) fn simulate_volumes(&mut self, pod: &Key) {
        let storage = &mut self.cache.storage;
        let Some(Reservation { node, claims, .. }) = storage.reservations.remove(pod) else {
            return;
        };
        for Reserved { claim, volume } in claims {
            let mut claim = Arc::unwrap_or_clone(claim);
            match volume.map(Arc::unwrap_or_clone) {
                Some(mut volume) => {
                    (claim.volume, claim.is_bound) = (Some(volume.key.name.clone()), true);
                    volume.claim = Some((claim.key.clone(), claim.uid.clone()));
                    storage.put(StorageObject::Volume(Arc::new(volume)));
                }
                None => claim.selected_node = Some(node.clone()),
            }
            storage.put(StorageObject::Claim(Arc::new(claim)));
        }
    }

    pub(super) fn put_storage(&mut self, object: StorageObject, now: Duration) {
        let former = self.cache.storage.put(object.clone());
        if former.as_ref() != Some(&object) {
            self.cache.storage.reservations.note_object(&object);
            self.notify(&Event::Storage(former.as_ref(), Some(&object)), now);
        }
    }

    pub(super) fn delete_storage(&mut self, kind: Kind, key: &Key, now: Duration) {
        let Some(former) = self.cache.storage.remove(kind, key) else { return };
        self.cache.storage.reservations.note_object(&former);
        self.notify(&Event::Storage(Some(&former), None), now);
    }

    /// Fails when waiting cannot help.
    fn are_bound(&self, reservation: &Reservation) -> Result<bool, String> {
        let name = &reservation.node;
        let id = self.cache.id(name);
        let id =
            id.ok_or_else(|| format!("failed to get node {name:?}: node {name:?} not found"))?;
        let node = self.cache.view(id).node();
        reservation.claims.iter().try_fold(true, |all, each| Ok(self.is_bound(each, node)? && all))
    }

    /// A write was conditional on the version that was reserved, so any other version shows it.
    fn is_bound(&self, reserved: &Reserved, node: &Node) -> Result<bool, String> {
        let (storage, key) = (&self.cache.storage, &reserved.claim.key);
        let gone = |kind, name| format!("failed to check binding: {kind} {name:?} not found");
        let claim = storage.claim(key).filter(|claim| claim.uid == reserved.claim.uid);
        let claim = claim.ok_or_else(|| gone("persistentvolumeclaim", &key.name))?;
        let mut volume = claim.volume.as_ref().and_then(|name| storage.volume(name));
        match &reserved.volume {
            _ if claim.is_bound => {}
            Some(chosen) => {
                let name = &chosen.key.name;
                let seen = storage.volume(name).ok_or_else(|| gone("persistentvolume", name))?;
                if seen.version != chosen.version && !seen.is_for(claim) {
                    return Err(format!("ClaimRef got reset for pv {name:?}"));
                }
                volume = Some(seen);
            }
            None if claim.version == reserved.claim.version => {}
            None if claim.selected_node.as_ref() == Some(&node.key.name) => {}
            None => return Err(format!("provisioning failed for PVC {:?}", key.name)),
        }
        match volume {
            Some(volume) if !reaches(volume, node, storage) => Err(format!(
                "pv {:?} node affinity doesn't match node {:?}: no matching NodeSelectorTerms",
                volume.key.name, node.key.name
            )),
            _ => Ok(volume.is_some() && claim.is_bound),
        }
    }
}

/// An earlier attempt, or a person, may have made the write already.
fn needs_write(Reserved { claim, volume }: &Reserved) -> bool {
    match volume {
        Some(volume) => volume.claim != Some((claim.key.clone(), claim.uid.clone())),
        None => claim.selected_node.is_none(),
    }
}
