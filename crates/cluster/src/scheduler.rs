//! Drives the scheduler on a cluster. One thread owns its state, and does all of its I/O.

mod bind;
mod driver;
mod events;
mod extenders;
mod metrics;
mod preempt;
mod probes;
mod rate_limiter;
mod statuses;
mod tasks;
mod trimmed;
mod watches;
mod writer;
mod writes;

use std::sync::Arc;

use lodesman_scheduler::plan::Plan;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::{driver::Driver, writer::LeaseFence};
pub use self::{
    extenders::{ClusterObjects, Extenders, HttpExtenderClient, Whole, WholeObjects},
    metrics::Metrics,
    probes::{Probes, ProbesError},
    rate_limiter::Rate,
    watches::snapshot,
};
use crate::{Cluster, Election, Elector};

pub struct Replica {
    pub cluster: Cluster,
    /// A new one applies between two cycles.
    pub setups: watch::Receiver<Setup>,
    pub rate: Rate,
    /// `None` schedules without a Lease.
    pub election: Option<Election>,
    pub metrics: Arc<Metrics>,
}

/// A plan, with the clients of its extenders.
#[derive(Clone)]
pub struct Setup {
    plan: Arc<Plan>,
    extenders: Extenders,
}

impl Setup {
    /// It needs a runtime.
    pub fn new(plan: Plan) -> Result<Self, String> {
        Ok(Self { extenders: Extenders::new(&plan.extenders)?, plan: Arc::new(plan) })
    }
}

impl Replica {
    /// Schedules, whenever it leads, until `stop`.
    ///
    /// A term starts from new lists and leaves nothing behind, so a leader knows every bind of the
    /// one before it, and a replica that stands by holds no objects.
    pub async fn run(&self, stop: &CancellationToken) {
        let Some(election) = &self.election else {
            Driver::new(self, LeaseFence::unlimited()).run(stop).await;
            return;
        };
        let mut elector = Elector::new(&self.cluster, election.clone());
        // The time between our giving up and another's taking over.
        let margin = election.duration.saturating_sub(election.renew_deadline);
        while let Some(valid_until) =
            stop.run_until_cancelled(self.stand_by(&mut elector, election)).await
        {
            self.metrics.set_leading(&election.lease.name, true);
            let fence = LeaseFence::until(valid_until, margin / 2);
            let is_settled = tokio::select! {
                biased;
                () = elector.hold(valid_until, |until| fence.extend(until)) => None,
                is_settled = Driver::new(self, fence.clone()).run(stop) => Some(is_settled),
            };
            self.metrics.set_leading(&election.lease.name, false);
            match is_settled {
                Some(true) => break,
                Some(false) => {
                    return tracing::warn!(
                        "a bind may yet succeed, so the Lease is left to run out"
                    );
                }
                // Our own last binds must be over before we list again.
                None if stop.run_until_cancelled(tokio::time::sleep(margin)).await.is_none() => {
                    return;
                }
                None => {}
            }
        }
        elector.release().await;
    }

    async fn stand_by(&self, elector: &mut Elector, election: &Election) -> tokio::time::Instant {
        self.metrics.set_leading(&election.lease.name, false);
        let mut is_announced = false;
        let held_by_another = || {
            self.metrics.set_ready(true);
            if !std::mem::replace(&mut is_announced, true) {
                tracing::info!("standing by, as another holds the Lease {}", election.lease);
            }
        };
        elector.acquire_noting(held_by_another).await
    }
}
