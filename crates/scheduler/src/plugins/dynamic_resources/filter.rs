//! DynamicResources' filter: whether a node reaches the devices that a pod's claims have, and has
//! free ones for the claims that have none.

use std::{sync::Arc, time::Duration};

use lodesman_objects::{
    Node, Pod,
    devices::{Allocation, ResourceClaim},
};

use super::{
    claims::{check_is_open, claims_of, consumer, is_same, reaches},
    reservation::{ClaimUse, Deallocation},
};
use crate::{
    cache::{Cache, NodeView},
    devices::allocator::{Allocator, Fit},
    framework::{ChosenDevice, DeviceFindings, Filter, FilterStatus, Reason, Remedy},
};

const OUT_OF_REACH: &str = "resourceclaim not available on the node";
const NO_DEVICES: &str = "cannot allocate all claims";
const GAVE_UP: &str = "timed out trying to allocate devices";

pub(super) struct ClaimFilter<'a> {
    pod: &'a Pod,
    cache: &'a Cache,
    allocated: Vec<(Arc<ResourceClaim>, Arc<Allocation>)>,
    unallocated: Vec<Arc<ResourceClaim>>,
    /// `None` if every claim has its devices.
    allocator: Option<Allocator<'a>>,
}

impl<'a> ClaimFilter<'a> {
    /// `None` if the pod needs no claim. An error is a reason that holds on every node.
    pub fn new(pod: &'a Pod, cache: &'a Cache, timeout: Duration) -> Result<Option<Self>, String> {
        Self::including(None, pod, cache, timeout)
    }

    /// Like [`Self::new`], with a further claim that the scheduler has made for the pod.
    pub fn including(
        made: Option<Arc<ResourceClaim>>,
        pod: &'a Pod,
        cache: &'a Cache,
        timeout: Duration,
    ) -> Result<Option<Self>, String> {
        if pod.spec.resource_claims.is_empty() && made.is_none() {
            return Ok(None);
        }
        if let Some(cause) = &cache.devices_unavailable {
            return Err(format!(
                "the pod has resource claims, but devices are unavailable: {cause}"
            ));
        }
        let (mut allocated, mut unallocated) = (Vec::new(), Vec::new());
        for claim in claims_of(pod, cache)? {
            check_is_open(&claim, pod, cache)?;
            match claim.allocation.clone() {
                Some(allocation) => allocated.push((claim, allocation)),
                None => unallocated.push(claim),
            }
        }
        unallocated.extend(made);
        let allocator = match unallocated[..] {
            [] if allocated.is_empty() => return Ok(None),
            [] => None,
            _ => Some(Allocator::new(&cache.devices, &unallocated)?.within(timeout)),
        };
        Ok(Some(Self { pod, cache, allocated, unallocated, allocator }))
    }

    /// Each claim, with the devices that it is to get on the node.
    pub fn choose(&self, node: &Node) -> Result<Vec<ClaimUse>, String> {
        let fresh = self.unallocated.iter().zip(self.allocate(node)?.ok_or(NO_DEVICES)?);
        let fresh = fresh.map(|(claim, allocation)| (claim, Some(allocation)));
        let all = fresh.chain(self.allocated.iter().map(|(claim, _)| (claim, None)));
        Ok(all.map(|(claim, given)| ClaimUse::new(claim.clone(), given, self.cache)).collect())
    }

    fn allocate(&self, node: &Node) -> Result<Option<Vec<Allocation>>, String> {
        self.allocator.as_ref().map_or(Ok(Some(Vec::new())), |allocator| allocator.allocate(node))
    }

    fn out_of_reach(&self, node: &Node) -> impl Iterator<Item = &Arc<ResourceClaim>> {
        let beyond = self.allocated.iter().filter(move |(_, held)| !reaches(held, node));
        beyond.map(|(claim, _)| claim)
    }

    /// Whether freeing the claim would take devices from no other pod.
    fn is_ours_alone(&self, claim: &ResourceClaim) -> bool {
        let pod = consumer(self.pod);
        claim.reserved_for.iter().all(|entry| is_same(entry, &pod))
            && self.cache.claims_in_flight.of(&claim.key).is_empty()
    }
}

impl Filter for ClaimFilter<'_> {
    /// Evicting a pod does not free its devices at once, if at all, so no failure is resolvable.
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        let node = node.node();
        if self.out_of_reach(node).next().is_some() {
            return FilterStatus::Unresolvable.because(OUT_OF_REACH, reasons);
        }
        match self.allocator.as_ref().map_or(Ok(Fit::Yes), |allocator| allocator.fits(node)) {
            Ok(Fit::Yes) => FilterStatus::Success,
            Ok(Fit::No) => FilterStatus::Unresolvable.because(NO_DEVICES, reasons),
            Ok(Fit::Undecided) => FilterStatus::Unresolvable.because(GAVE_UP, reasons),
            Err(cause) => {
                reasons.push(Reason::Error(cause.into()));
                FilterStatus::Unresolvable
            }
        }
    }

    fn detail(&self, node: &NodeView, _: &Reason) -> Option<String> {
        self.out_of_reach(node.node()).next().map(|claim| claim.key.to_string())
    }

    fn post_filter(&self, stopped: &mut dyn Iterator<Item = &Node>) -> Option<Remedy> {
        let may_free = self.allocated.iter().any(|(claim, _)| self.is_ours_alone(claim));
        let mut stopped = stopped.take(if may_free { usize::MAX } else { 0 });
        let misplaced = stopped
            .find_map(|node| self.out_of_reach(node).find(|claim| self.is_ours_alone(claim)));
        Some(match misplaced.cloned() {
            Some(claim) => Remedy {
                message: "deallocation of ResourceClaim completed",
                abandoned: Some(Box::new(Deallocation { pod: self.pod.key.clone(), claim })),
            },
            None => Remedy { message: "still not schedulable", abandoned: None },
        })
    }

    fn devices(&self, node: &Node) -> Option<DeviceFindings> {
        let elsewhere = |claim: &Arc<ResourceClaim>| {
            format!("claim {} has devices that this node does not reach", claim.key)
        };
        let obstacles: Vec<_> = self.out_of_reach(node).map(elsewhere).collect();
        if !obstacles.is_empty() {
            return Some(DeviceFindings::Obstacles(obstacles));
        }
        let Ok(Some(fresh)) = self.allocate(node) else {
            return Some(DeviceFindings::Obstacles(self.allocator.as_ref()?.explain(node)));
        };
        let held = self.allocated.iter().map(|(claim, allocation)| (claim, &**allocation));
        let chosen = self.unallocated.iter().zip(&fresh).chain(held).flat_map(|(claim, given)| {
            given.devices.iter().map(|device| ChosenDevice {
                claim: claim.key.clone(),
                request: device.request.clone(),
                device: device.id.clone(),
            })
        });
        Some(DeviceFindings::Chosen(chosen.collect()))
    }
}
