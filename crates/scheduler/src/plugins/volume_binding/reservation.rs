//! VolumeBinding's side of the reservation protocol: it takes a pod's unbound claims to bound ones.
//!
//! For each claim we either point an existing volume at it, or ask its provisioner for a new one.
//! Kubernetes' volume controller then binds the claim, and the pod waits for that.

use std::{sync::Arc, time::Duration};

use lodesman_objects::{Claim, Key, Kind, Name, Node, ObjectRef, PersistentVolume, StorageObject};
use serde_json::json;

use super::reaches;
use crate::{
    cache::{Cache, Choice, Storage},
    framework::{Readiness, Reservation, Verb, Write},
};

pub(super) struct VolumeReservation {
    node: Name,
    bindings: Vec<ClaimBinding>,
    timeout: Duration,
}

/// A claim and the volume chosen for it, both as they were when the choice was made.
pub(super) struct ClaimBinding {
    pub claim: Arc<Claim>,
    /// `None` if a new volume is to be provisioned.
    pub volume: Option<Arc<PersistentVolume>>,
}

impl VolumeReservation {
    /// Notes the choices in `storage`, where the filter sees them for later pods.
    pub fn new(
        node: Name,
        bindings: Vec<ClaimBinding>,
        timeout: Duration,
        storage: &mut Storage,
    ) -> Self {
        bindings.iter().for_each(|each| storage.assumed.add(&each.claim.key, each.choice(&node)));
        Self { node, bindings, timeout }
    }

    fn forget_choices(&self, storage: &mut Storage) {
        for binding in &self.bindings {
            storage.assumed.remove(&binding.claim.key, &binding.choice(&self.node));
        }
    }

    /// Whether every claim is bound. An error means that more waiting cannot help.
    fn is_complete(&self, cache: &Cache) -> Result<bool, String> {
        let name = &self.node;
        let id = cache
            .id(name)
            .ok_or_else(|| format!("failed to get node {name:?}: node {name:?} not found"))?;
        let node = cache.view(id).node();
        self.bindings
            .iter()
            .try_fold(true, |all, each| Ok(each.is_bound(node, &cache.storage)? && all))
    }

    /// The objects that `is_complete` reads.
    fn objects(&self, storage: &Storage) -> Vec<ObjectRef> {
        let global = |kind, name: &Name| ObjectRef::new(kind, Key::new("", name.clone()));
        let mut objects = vec![global(Kind::Node, &self.node)];
        for ClaimBinding { claim, volume } in &self.bindings {
            objects.push(ObjectRef::new(Kind::PersistentVolumeClaim, claim.key.clone()));
            let chosen = volume.as_ref().map(|volume| &volume.key.name);
            let named = storage.claim(&claim.key).and_then(|claim| claim.volume.as_ref());
            objects.extend(
                chosen.into_iter().chain(named).map(|name| global(Kind::PersistentVolume, name)),
            );
        }
        objects
    }
}

impl Reservation for VolumeReservation {
    fn writes(&self) -> Vec<Write> {
        self.bindings.iter().filter_map(|binding| binding.write(&self.node)).collect()
    }

    fn ready(&self, cache: &Cache) -> Readiness {
        match self.is_complete(cache) {
            Ok(true) => Readiness::Ready,
            Ok(false) => Readiness::Waiting {
                objects: self.objects(&cache.storage),
                timeout: self.timeout,
                timeout_message: "binding volumes: context deadline exceeded",
            },
            Err(cause) => Readiness::Failed(format!("binding volumes: {cause}")),
        }
    }

    fn release(self: Box<Self>, cache: &mut Cache) -> bool {
        self.forget_choices(&mut cache.storage);
        let is_bound = |key| cache.storage.claim(key).is_some_and(|claim| claim.is_bound);
        !self.bindings.iter().all(|each| is_bound(&each.claim.key))
    }

    /// We cannot know which nodes would reach a new volume, so its claim stays tied to this node.
    fn simulate(self: Box<Self>, cache: &mut Cache) {
        let storage = &mut cache.storage;
        self.forget_choices(storage);
        for ClaimBinding { claim, volume } in self.bindings {
            let mut claim = Arc::unwrap_or_clone(claim);
            match volume.map(Arc::unwrap_or_clone) {
                Some(mut volume) => {
                    (claim.volume, claim.is_bound) = (Some(volume.key.name.clone()), true);
                    volume.claim = Some((claim.key.clone(), claim.uid.clone()));
                    storage.put(StorageObject::Volume(Arc::new(volume)));
                }
                None => claim.selected_node = Some(self.node.clone()),
            }
            storage.put(StorageObject::Claim(Arc::new(claim)));
        }
    }
}

impl ClaimBinding {
    fn choice(&self, node: &Name) -> Choice {
        match &self.volume {
            Some(volume) => Choice::Volume(volume.key.name.clone()),
            None => Choice::ProvisionOn(node.clone()),
        }
    }

    /// `None` if an earlier attempt, or a person, has made the write already.
    fn write(&self, node: &Name) -> Option<Write> {
        let claim = &self.claim;
        match &self.volume {
            Some(volume) if volume.claim == Some((claim.key.clone(), claim.uid.clone())) => None,
            Some(volume) => Some(set_claim_ref(volume, claim)),
            None => claim.selected_node.is_none().then(|| select_node(claim, node)),
        }
    }

    /// The watch may still show an object as it was before our write. That write was conditional on
    /// the version that we reserved, so any other version must show it, unless someone has undone it.
    fn is_bound(&self, node: &Node, storage: &Storage) -> Result<bool, String> {
        let key = &self.claim.key;
        let gone = |kind, name| format!("failed to check binding: {kind} {name:?} not found");
        let claim = storage.claim(key).filter(|claim| claim.uid == self.claim.uid);
        let claim = claim.ok_or_else(|| gone("persistentvolumeclaim", &key.name))?;
        let mut volume = claim.volume.as_ref().and_then(|name| storage.volume(name));
        match &self.volume {
            _ if claim.is_bound => {}
            Some(chosen) => {
                let name = &chosen.key.name;
                let seen = storage.volume(name).ok_or_else(|| gone("persistentvolume", name))?;
                if seen.version != chosen.version && !seen.is_for(claim) {
                    return Err(format!("ClaimRef got reset for pv {name:?}"));
                }
                volume = Some(seen);
            }
            None if claim.version == self.claim.version => {}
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

/// Makes the volume name the claim. The volume controller then completes the binding.
fn set_claim_ref(volume: &PersistentVolume, claim: &Claim) -> Write {
    let reference = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "namespace": claim.key.namespace, "name": claim.key.name,
        "uid": claim.uid, "resourceVersion": claim.version,
    });
    let mut metadata = json!({"resourceVersion": volume.version});
    // This annotation lets the volume controller free the volume again. It must not do that to a
    // volume that a person has set aside for the claim.
    if volume.claim.is_none() {
        metadata["annotations"] = json!({"pv.kubernetes.io/bound-by-controller": "yes"});
    }
    Write {
        verb: Verb::Patch,
        path: format!("/api/v1/persistentvolumes/{}", volume.key.name),
        patch: json!({"metadata": metadata, "spec": {"claimRef": reference}}),
        proof: "/spec/claimRef/uid",
    }
}

/// Asks the claim's provisioner for a volume that the node can reach.
fn select_node(claim: &Claim, node: &Name) -> Write {
    let Key { namespace, name } = &claim.key;
    let annotations = json!({Claim::SELECTED_NODE: node});
    Write {
        verb: Verb::Patch,
        path: format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"),
        patch: json!({"metadata": {"resourceVersion": claim.version, "annotations": annotations}}),
        proof: "/metadata/annotations/volume.kubernetes.io~1selected-node",
    }
}
