//! What assumed pods have been promised for their claims, until they are bound or give up.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use foldhash::HashMap;
use lodesman_objects::{Claim, Key, Name, PersistentVolume, StorageObject};

use super::Groups;

#[derive(Default)]
pub(crate) struct Reservations {
    by_pod: HashMap<Key, Reservation>,
    /// Pods may share a claim, and then have made the same choice.
    by_claim: Groups<Key, Key>,
    by_volume: Groups<Name, Key>,
    /// The pods that wait, by when to look at them: at their deadline, or at once after a change.
    agenda: BTreeSet<(Duration, Key)>,
}

pub(crate) struct Reservation {
    pub node: Name,
    pub claims: Vec<Reserved>,
    pub made: Duration,
    pub timeout: Duration,
    /// Set from the end of its writes until its verdict.
    pub deadline: Option<Duration>,
}

/// The objects are as they were when the choice was made.
#[derive(Clone)]
pub(crate) struct Reserved {
    pub claim: Arc<Claim>,
    /// `None` asks for a new one.
    pub volume: Option<Arc<PersistentVolume>>,
}

pub(crate) enum Choice<'a> {
    Volume(&'a Name),
    ProvisionOn(&'a Name),
}

impl Reservations {
    pub fn of(&self, pod: &Key) -> Option<&Reservation> {
        self.by_pod.get(pod)
    }

    pub fn choice_for(&self, claim: &Key) -> Option<Choice<'_>> {
        let reservation = self.of(self.by_claim.get(claim).first()?)?;
        let reserved = reservation.claims.iter().find(|each| each.claim.key == *claim)?;
        Some(match &reserved.volume {
            Some(volume) => Choice::Volume(&volume.key.name),
            None => Choice::ProvisionOn(&reservation.node),
        })
    }

    pub fn holds(&self, volume: &Name) -> bool {
        !self.by_volume.get(volume).is_empty()
    }

    pub fn add(&mut self, pod: &Key, reservation: Reservation) {
        for Reserved { claim, volume } in &reservation.claims {
            self.by_claim.add(claim.key.clone(), pod.clone());
            volume.iter().for_each(|it| self.by_volume.add(it.key.name.clone(), pod.clone()));
        }
        self.by_pod.insert(pod.clone(), reservation);
    }

    pub fn remove(&mut self, pod: &Key) -> Option<Reservation> {
        self.stop_waiting(pod);
        let reservation = self.by_pod.remove(pod)?;
        for Reserved { claim, volume } in &reservation.claims {
            self.by_claim.remove(&claim.key, pod);
            volume.iter().for_each(|it| self.by_volume.remove(&it.key.name, pod));
        }
        Some(reservation)
    }

    pub fn start_waiting(&mut self, pod: &Key, now: Duration) {
        let Some(reservation) = self.by_pod.get_mut(pod) else { return };
        let deadline = *reservation.deadline.insert(now.saturating_add(reservation.timeout));
        self.agenda.extend([Duration::ZERO, deadline].map(|due| (due, pod.clone())));
    }

    pub fn stop_waiting(&mut self, pod: &Key) {
        let Some(deadline) = self.by_pod.get_mut(pod).and_then(|it| it.deadline.take()) else {
            return;
        };
        for due in [Duration::ZERO, deadline] {
            self.agenda.remove(&(due, pod.clone()));
        }
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.agenda.first().map(|(due, _)| *due)
    }

    /// A waiting pod whose objects have changed, or whose time is up.
    pub fn pop_due(&mut self, now: Duration) -> Option<Key> {
        self.next_due().filter(|due| *due <= now)?;
        self.agenda.pop_first().map(|(_, pod)| pod)
    }

    pub fn note_object(&mut self, object: &StorageObject) {
        let pods = match object {
            StorageObject::Claim(claim) => self.by_claim.get(&claim.key).to_vec(),
            StorageObject::Volume(volume) => {
                let by_claim = volume.claim.iter().flat_map(|(claim, _)| self.by_claim.get(claim));
                by_claim.chain(self.by_volume.get(&volume.key.name)).cloned().collect()
            }
            _ => return,
        };
        let waiting = pods.into_iter().filter(|pod| self.by_pod[pod].deadline.is_some());
        self.agenda.extend(waiting.map(|pod| (Duration::ZERO, pod)));
    }

    pub fn note_node(&mut self, node: &Name) {
        let waiting =
            self.by_pod.iter().filter(|(_, it)| it.node == *node && it.deadline.is_some());
        self.agenda.extend(waiting.map(|(pod, _)| (Duration::ZERO, pod.clone())));
    }
}
