//! The choices that VolumeBinding has made for the claims of assumed pods.
//!
//! The watches do not show these choices yet. They are kept beside the objects as last seen, so
//! undoing a choice only takes removing it from here.

use lodesman_objects::{Key, Name};

use super::Groups;

#[derive(Default)]
pub(crate) struct AssumedClaims {
    /// One entry for each pod. Pods that share a claim have made the same choice for it.
    by_claim: Groups<Key, Choice>,
    /// The claim that each chosen volume is meant for, once for each pod.
    by_volume: Groups<Name, Key>,
}

/// How an unbound claim is to get its volume.
#[derive(PartialEq)]
pub(crate) enum Choice {
    /// It is bound to this existing volume.
    Volume(Name),
    /// A new volume is provisioned for this node.
    ProvisionOn(Name),
}

impl AssumedClaims {
    pub fn choice_for(&self, claim: &Key) -> Option<&Choice> {
        self.by_claim.get(claim).first()
    }

    /// Whether the volume has been chosen for some claim.
    pub fn holds(&self, volume: &Name) -> bool {
        !self.by_volume.get(volume).is_empty()
    }

    pub fn add(&mut self, claim: &Key, choice: Choice) {
        if let Choice::Volume(volume) = &choice {
            self.by_volume.add(volume.clone(), claim.clone());
        }
        self.by_claim.add(claim.clone(), choice);
    }

    pub fn remove(&mut self, claim: &Key, choice: &Choice) {
        if let Choice::Volume(volume) = choice {
            self.by_volume.remove(volume, claim);
        }
        self.by_claim.remove(claim, choice);
    }
}
