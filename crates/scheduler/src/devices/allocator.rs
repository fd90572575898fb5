//! Chooses devices on a node for all of a pod's claims at once.
//!
//! The choice is the first that works, with requests in their written order and devices in the
//! catalog's. That is kube-scheduler's choice too.

mod capacity;
mod explain;
mod needs;
mod outcome;
mod picks;
mod pruning;
mod search;
#[cfg(test)]
mod tests;

use std::{
    cell::{Cell, OnceCell},
    sync::Arc,
    time::Duration,
};

use lodesman_objects::{
    Node,
    devices::{Allocation, ResourceClaim},
};

use self::{
    needs::Needs,
    picks::{Obstacle, Picks},
    search::Search,
};
use super::inventory::{Catalog, Devices};

/// How many devices a search may examine after its first dead end, on one node and on all nodes
/// together. Steps are counted instead of time, so that a busy machine gives the same answers.
const STEPS_PER_NODE: usize = 500_000;
const STEPS_PER_POD: usize = 2_000_000;
/// What each node gets even when the pod's steps are spent, so that hard nodes hide no easy one.
const LEAST_STEPS: usize = 200;
/// What `filterTimeout` is worth. Its default of 10 s gives [`STEPS_PER_NODE`].
const STEPS_PER_MILLISECOND: u128 = 50;

/// Whether a node can serve the claims.
#[derive(Debug, PartialEq)]
pub(crate) enum Fit {
    Yes,
    No,
    /// The search ran out of steps.
    Undecided,
}

pub(crate) struct Allocator<'a> {
    devices: &'a Devices,
    catalog: &'a Catalog,
    needs: Needs,
    steps_per_node: usize,
    steps_left: Cell<usize>,
    /// An error fails the pod, so no further node is searched after the first.
    failure: OnceCell<String>,
}

impl<'a> Allocator<'a> {
    /// The claims are those of one pod that have no allocation yet.
    pub fn new(devices: &'a Devices, claims: &[Arc<ResourceClaim>]) -> Result<Self, String> {
        Ok(Self {
            devices,
            needs: Needs::new(devices, claims)?,
            catalog: devices.catalog(),
            steps_per_node: STEPS_PER_NODE,
            steps_left: Cell::new(STEPS_PER_POD),
            failure: OnceCell::new(),
        })
    }

    /// Limits the search on one node by `filterTimeout`. Zero leaves only the limit for all nodes.
    pub fn within(self, timeout: Duration) -> Self {
        let steps = (timeout.as_millis() * STEPS_PER_MILLISECOND).min(STEPS_PER_POD as u128);
        let steps_per_node = if timeout.is_zero() { STEPS_PER_POD } else { steps as usize };
        Self { steps_per_node, ..self }
    }

    /// Whether [`Self::allocate`] would find devices. An error fails the pod, not only the node.
    pub fn fits(&self, node: &Node) -> Result<Fit, String> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        let places = self.catalog.within_reach(node);
        let allowed = self.steps_left.get().max(LEAST_STEPS).min(self.steps_per_node);
        let mut search = Search::new(self.no_picks(), node, &places, allowed);
        let fits = search.run();
        self.steps_left.set(self.steps_left.get().saturating_sub(allowed - search.steps_left));
        match fits {
            Ok(true) => Ok(Fit::Yes),
            Ok(false) => Ok(Fit::No),
            Err(_) if search.has_given_up => Ok(Fit::Undecided),
            Err(failure) => Err(self.failure.get_or_init(|| failure).clone()),
        }
    }

    /// An allocation for each claim, in their order, or `None` if the node cannot serve them all.
    pub fn allocate(&self, node: &Node) -> Result<Option<Vec<Allocation>>, String> {
        let places = self.catalog.within_reach(node);
        let mut search = Search::new(self.no_picks(), node, &places, self.steps_per_node);
        search.run()?.then(|| outcome::allocations(&search.picks, node)).transpose()
    }

    /// Why the node cannot serve the claims: a line for the request that is left short, and one for
    /// each device. There are no lines if it can.
    pub fn explain(&self, node: &Node) -> Vec<String> {
        match self.allocate(node) {
            Ok(Some(_)) => Vec::new(),
            Ok(None) => explain::shortage(self.devices, self.no_picks(), node),
            Err(failure) => vec![self.broken_selector(node).unwrap_or(failure)],
        }
    }

    fn broken_selector(&self, node: &Node) -> Option<String> {
        let (picks, places) = (self.no_picks(), self.catalog.within_reach(node));
        self.needs.all().find_map(|need| {
            places.iter().find_map(|&place| match picks.check(need, place) {
                Err(Obstacle::BrokenSelector(index)) => {
                    Some(picks.selector_error(need, place, index))
                }
                _ => None,
            })
        })
    }

    fn no_picks(&self) -> Picks<'_> {
        Picks::new(self.catalog, &self.needs)
    }
}
