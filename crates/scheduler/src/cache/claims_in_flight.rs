//! What is being written to each ResourceClaim, which its cached copy may not show yet.

use foldhash::HashMap;
use lodesman_objects::Key;

/// For each claim, the pods for which it is being changed.
#[derive(Default)]
pub(crate) struct ClaimsInFlight(HashMap<Key, Vec<(Key, ClaimChange)>>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ClaimChange {
    /// The claim gets its devices, and the pod as its first consumer.
    Allocating,
    /// The claim has devices, and gets the pod as a further consumer.
    Joining,
    /// The pod leaves the claim, which may then lose its devices.
    Leaving,
}

impl ClaimsInFlight {
    pub fn of(&self, claim: &Key) -> &[(Key, ClaimChange)] {
        self.0.get(claim).map_or(&[], Vec::as_slice)
    }

    pub fn set(&mut self, claim: &Key, pod: &Key, change: ClaimChange) {
        let changes = self.0.entry(claim.clone()).or_default();
        changes.retain(|(each, _)| each != pod);
        changes.push((pod.clone(), change));
    }

    pub fn remove(&mut self, claim: &Key, pod: &Key) {
        let Some(changes) = self.0.get_mut(claim) else { return };
        changes.retain(|(each, _)| each != pod);
        if changes.is_empty() {
            self.0.remove(claim);
        }
    }
}
