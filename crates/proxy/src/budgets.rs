//! Limits the memory, disk space and file descriptors that all requests hold together, so that one
//! slow backend cannot starve the others.
//!
//! Whatever a request holds is counted against its backend. A backend may hold at most three times
//! as much as is still free, so on its own it can take three quarters of a budget. As a budget
//! fills, the backend that holds most is the first to be refused, and one that holds little is
//! still served.

mod defaults;

use std::{
    cell::Cell,
    sync::{Arc, atomic::AtomicUsize, atomic::Ordering::Relaxed},
    time::Duration,
};

use http::StatusCode;
use lodesman_route::{Backend, Holdings};
use lodesman_serving::LogThrottle;
use tokio_util::task::TaskTracker;

/// A backend may hold this many times what is free.
const SHARE_FACTOR: usize = 3;
/// An estimate of the memory that a request's state and its smallest buffers take.
const REQUEST_MEMORY: usize = 32 << 10;
/// The most requests that a worker runs without counting them, which keeps shared counters off the
/// usual path. With small budgets the limit is lower, so that such requests take at most a
/// sixteenth.
const UNCOUNTED_LIMIT: usize = 256;

thread_local!(static UNCOUNTED: Cell<usize> = const { Cell::new(0) });

#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Memory,
    /// Disk space for buffered request bodies.
    Spool,
    Descriptors,
}

pub(crate) struct Budgets {
    /// This and the next three fields are indexed by [`Resource`].
    limits: [usize; 3],
    used: [AtomicUsize; 3],
    /// What is held by requests that have no backend.
    others: Holdings,
    warnings: [LogThrottle; 3],
    /// Listeners and client connections, which take a descriptor each.
    clients: TaskTracker,
    uncounted_limit: AtomicUsize,
}

/// What one request, or one part of it, holds. It is given back when this is dropped.
pub(crate) struct BudgetClaim {
    budgets: Arc<Budgets>,
    backend: Option<Arc<Backend>>,
    amounts: [usize; 3],
}

/// Permission for a request to proceed, held until the request ends.
pub(crate) enum RequestPermit {
    /// One of a worker's first few requests, which touch no counter that other workers share.
    Uncounted,
    Counted(BudgetClaim),
}

impl Budgets {
    /// Sizes are in bytes. `None` takes the default for this machine.
    pub fn new(memory: Option<usize>, spool: Option<usize>, clients: TaskTracker) -> Self {
        let memory = memory.unwrap_or_else(defaults::memory);
        let descriptors = defaults::descriptors();
        Self {
            limits: [memory, spool.unwrap_or_else(defaults::spool), descriptors],
            used: Default::default(),
            others: Holdings::default(),
            warnings: [const { LogThrottle::new(Duration::from_secs(1)) }; 3],
            clients,
            uncounted_limit: AtomicUsize::new(0),
        }
    }

    /// Shares the requests that need not be counted among this many workers.
    pub fn set_workers(&self, workers: usize) {
        let [memory, _, descriptors] = self.limits;
        let requests = descriptors.min(memory / REQUEST_MEMORY);
        self.uncounted_limit.store(UNCOUNTED_LIMIT.min(requests / 16 / workers), Relaxed);
    }

    /// Checks that another connection may be accepted. Clients get only three quarters of the
    /// descriptors, since their requests need the rest to reach backends.
    pub fn check_room_for_client(&self) -> Result<(), String> {
        let limit = self.limits[Resource::Descriptors as usize] / 4 * 3;
        match self.clients.len() {
            open if open < limit && self.free(Resource::Descriptors) > 0 => Ok(()),
            open => Err(format!("{open} are open, and the limit on open files allows no more")),
        }
    }

    /// Lets a request proceed, or returns 503. `extra_memory` is what it needs beyond
    /// [`REQUEST_MEMORY`].
    #[inline]
    pub fn admit(
        self: &Arc<Self>,
        backend: &Arc<Backend>,
        extra_memory: usize,
        descriptors: usize,
    ) -> Result<RequestPermit, StatusCode> {
        if UNCOUNTED.get() < self.uncounted_limit.load(Relaxed) {
            UNCOUNTED.set(UNCOUNTED.get() + 1);
            return Ok(RequestPermit::Uncounted);
        }
        let mut claim = self.claim(Some(backend));
        claim.resize(Resource::Memory, REQUEST_MEMORY + extra_memory)?;
        claim.resize(Resource::Descriptors, descriptors)?;
        Ok(RequestPermit::Counted(claim))
    }

    /// Starts a claim that holds nothing yet, and is counted against `backend`.
    pub fn claim(self: &Arc<Self>, backend: Option<&Arc<Backend>>) -> BudgetClaim {
        BudgetClaim { budgets: self.clone(), backend: backend.cloned(), amounts: [0; 3] }
    }

    fn free(&self, resource: Resource) -> usize {
        let clients =
            if matches!(resource, Resource::Descriptors) { self.clients.len() } else { 0 };
        let used = self.used[resource as usize].load(Relaxed) + clients;
        self.limits[resource as usize].saturating_sub(used)
    }
}

impl BudgetClaim {
    /// Holds `amount` from now on, unless that would put the backend over its share.
    pub fn resize(&mut self, resource: Resource, amount: usize) -> Result<(), StatusCode> {
        let more = amount.saturating_sub(self.amounts[resource as usize]);
        if more > 0 && !self.has_room(resource, more) {
            self.report(resource);
            return Err(StatusCode::SERVICE_UNAVAILABLE);
        }
        self.set(resource, amount);
        Ok(())
    }

    /// Like [`Self::resize`], by `more` than it holds.
    pub fn grow(&mut self, resource: Resource, more: usize) -> Result<(), StatusCode> {
        self.resize(resource, self.amounts[resource as usize] + more)
    }

    /// Sets the amount without checking it, for what has already been allocated.
    pub fn set(&mut self, resource: Resource, amount: usize) {
        let before = std::mem::replace(&mut self.amounts[resource as usize], amount);
        if amount != before {
            // The sum wraps, so this subtracts when the amount has shrunk.
            let change = amount.wrapping_sub(before);
            self.budgets.used[resource as usize].fetch_add(change, Relaxed);
            self.held(resource).fetch_add(change, Relaxed);
        }
    }

    pub fn has_room(&self, resource: Resource, more: usize) -> bool {
        let free = self.budgets.free(resource).saturating_sub(more);
        self.held(resource).load(Relaxed) + more <= free.saturating_mul(SHARE_FACTOR)
    }

    /// Whether over half of the budget is free, so that something idle may be kept.
    pub fn is_plentiful(&self, resource: Resource) -> bool {
        self.budgets.free(resource) > self.budgets.limits[resource as usize] / 2
    }

    fn held(&self, resource: Resource) -> &AtomicUsize {
        let holdings = self.backend.as_ref().map_or(&self.budgets.others, |it| &it.holdings);
        &holdings[resource as usize]
    }

    #[cold]
    fn report(&self, resource: Resource) {
        if !self.budgets.warnings[resource as usize].allows() {
            return;
        }
        let (name, unit, shift) = match resource {
            Resource::Memory => ("memory", " MiB", 20),
            Resource::Spool => ("spool", " MiB", 20),
            Resource::Descriptors => ("descriptor", "", 0),
        };
        let holder = match &self.backend {
            Some(backend) => format!("Service {}", backend.service),
            None => "mirrors".to_owned(),
        };
        let [held, free, limit] = [
            self.held(resource).load(Relaxed),
            self.budgets.free(resource),
            self.budgets.limits[resource as usize],
        ]
        .map(|amount| amount >> shift);
        tracing::warn!(
            "refusing requests for {holder}, as the {name} budget is running out: its requests hold {held} of {limit}{unit}, with {free} free"
        );
    }
}

impl Drop for BudgetClaim {
    fn drop(&mut self) {
        for resource in [Resource::Memory, Resource::Spool, Resource::Descriptors] {
            self.set(resource, 0);
        }
    }
}

impl RequestPermit {
    /// A tunnel keeps its socket, but has no buffer while it is idle.
    pub fn become_tunnel(&mut self) {
        if let Self::Counted(claim) = self {
            claim.set(Resource::Memory, 0);
        }
    }
}

impl Drop for RequestPermit {
    #[inline]
    fn drop(&mut self) {
        if matches!(self, Self::Uncounted) {
            UNCOUNTED.set(UNCOUNTED.get() - 1);
        }
    }
}
