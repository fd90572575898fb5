//! Finds the ResourceClaims of a pod, and says why it cannot use one.

use std::sync::Arc;

use lodesman_objects::{
    Key, Name, Node, Pod,
    devices::{Allocation, ClaimSource, Consumer, PodClaim, ResourceClaim},
};

use crate::cache::{Cache, ClaimChange};

/// The API server refuses a longer `reservedFor`.
const MAX_CONSUMERS: usize = 256;

/// The keys of those of the pod's claims whose names are known.
pub(crate) fn claim_keys(pod: &Pod) -> impl Iterator<Item = Key> {
    let names = pod.spec.resource_claims.iter().filter_map(|entry| name_of(pod, entry).ok()?);
    names.map(|name| pod.key.sibling(name.clone()))
}

/// Each of the pod's claims, once. The errors are in kube-scheduler's words.
pub(super) fn claims_of(pod: &Pod, cache: &Cache) -> Result<Vec<Arc<ResourceClaim>>, String> {
    let mut claims = Vec::<Arc<ResourceClaim>>::new();
    for entry in &pod.spec.resource_claims {
        let Some(name) = name_of(pod, entry)? else { continue };
        let claim = cache.devices.claim(&pod.key.sibling(name.clone()));
        let claim = claim.ok_or_else(|| {
            format!("could not find ResourceClaim \"{}/{name}\"", pod.key.namespace)
        })?;
        if claim.is_terminating {
            return Err(format!("resourceclaim {name:?} is being deleted"));
        }
        if matches!(entry.source, ClaimSource::Template(_)) && !is_owner(pod, claim) {
            return Err(format!(
                "ResourceClaim {} was not created for pod {} (pod is not owner)",
                claim.key, pod.key
            ));
        }
        if claims.iter().all(|each| each.key != claim.key) {
            claims.push(claim.clone());
        }
    }
    Ok(claims)
}

/// Fails if the claim is in the middle of a change, or has no room for another consumer.
pub(super) fn check_is_open(claim: &ResourceClaim, pod: &Pod, cache: &Cache) -> Result<(), String> {
    let mut joining = 0;
    for (other, change) in cache.claims_in_flight.of(&claim.key) {
        let doing = match change {
            ClaimChange::Leaving => "released",
            ClaimChange::Allocating if claim.allocation.is_none() => "allocated",
            _ => {
                joining += usize::from(claim.reserved_for.iter().all(|it| it.name != other.name));
                continue;
            }
        };
        return Err(format!("resource claim {} is in the process of being {doing}", claim.key));
    }
    if claim.reserved_for.len() + joining >= MAX_CONSUMERS && !is_reserved(claim, &consumer(pod)) {
        let key = &claim.key;
        return Err(format!("resource claim {key} has reached its limit of {MAX_CONSUMERS} pods"));
    }
    Ok(())
}

/// The pod as an entry of `reservedFor`. Only a pod from a file has no UID.
pub(super) fn consumer(pod: &Pod) -> Consumer {
    let uid = pod.uid.clone().unwrap_or_default();
    Consumer { resource: "pods".into(), name: pod.key.name.clone(), uid }
}

/// Whether the entry is for this pod. Files may leave out UIDs, and then the name decides.
pub(super) fn is_same(entry: &Consumer, pod: &Consumer) -> bool {
    match entry.uid.is_empty() || pod.uid.is_empty() {
        true => (&entry.resource, &entry.name) == (&pod.resource, &pod.name),
        false => entry.uid == pod.uid,
    }
}

pub(super) fn is_reserved(claim: &ResourceClaim, pod: &Consumer) -> bool {
    claim.reserved_for.iter().any(|entry| is_same(entry, pod))
}

pub(super) fn reaches(allocation: &Allocation, node: &Node) -> bool {
    allocation.nodes.as_ref().is_none_or(|nodes| nodes.terms.iter().any(|term| term.matches(node)))
}

/// `None` if the pod needs no claim for this entry.
fn name_of<'a>(pod: &'a Pod, entry: &'a PodClaim) -> Result<Option<&'a Name>, String> {
    if let ClaimSource::Named(name) = &entry.source {
        return Ok(Some(name));
    }
    let generated = pod.generated_claims.iter().find(|(name, _)| *name == entry.name);
    generated
        .map(|(_, claim)| claim.as_ref())
        .ok_or_else(|| format!("pod \"{}\": ResourceClaim not created yet", pod.key))
}

pub(super) fn is_owner(pod: &Pod, claim: &ResourceClaim) -> bool {
    claim.owner.as_ref().is_some_and(|(name, uid)| {
        let owner = Consumer { resource: "pods".into(), name: name.clone(), uid: uid.clone() };
        is_same(&owner, &consumer(pod))
    })
}
