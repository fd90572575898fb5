//! Runs the scheduler on a cluster. The `lodesman-scheduler` crate makes the decisions; this module
//! feeds it from watches, makes its writes, and holds the Lease.
//!
//! One thread owns the scheduler's state, and does all of its I/O.

mod bind;
mod checked;
mod definitions;
mod driver;
mod events;
mod extenders;
mod metrics;
mod newer_server;
mod preempt;
mod probes;
mod rate_limiter;
mod rights;
mod statuses;
mod tasks;
mod trimmed;
mod undo;
mod watches;
mod webhook;
mod writer;
mod writes;

use std::sync::Arc;

use lodesman_scheduler::plan::Plan;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::{
    definitions::definitions,
    extenders::{ClusterObjects, Extenders, HttpExtenderClient, Whole, WholeObjects},
    metrics::Metrics,
    probes::{Probes, ProbesError},
    rate_limiter::Rate,
    watches::{Listing, Refused, snapshot},
    webhook::Webhook,
};
use self::{
    driver::Driver,
    writer::{LONGEST_WRITE, LeaseFence},
};
use crate::{Cluster, Election, Elector};

/// One scheduler process, which schedules while it is the leader.
pub struct Replica {
    pub cluster: Cluster,
    /// The current configuration. A new one takes effect between two scheduling cycles.
    pub setups: watch::Receiver<Setup>,
    pub rate: Rate,
    /// With `None`, the replica schedules without holding a Lease.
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
    /// Builds the extenders' clients. It must be called inside a tokio runtime.
    pub fn new(plan: Plan) -> Result<Self, String> {
        Ok(Self { extenders: Extenders::new(&plan.extenders)?, plan: Arc::new(plan) })
    }

    pub fn has_profile(&self, name: &str) -> bool {
        self.plan.profiles.iter().any(|profile| *profile.name == *name)
    }
}

impl Replica {
    /// Schedules whenever this replica is the leader, until `stop` is cancelled.
    ///
    /// Each term as leader starts by listing all objects again, so it sees every bind of the leader
    /// before it. A replica that stands by holds no objects.
    pub async fn run(&self, stop: &CancellationToken) {
        tokio::spawn(newer_server::warn_if_newer(self.cluster.clone()));
        let Some(election) = &self.election else {
            Driver::new(self, LeaseFence::unlimited()).run(stop).await;
            return;
        };
        let mut elector = Elector::new(&self.cluster, election.clone());
        // How long another replica waits after we have given the Lease up for lost, before it takes
        // over.
        let margin = election.duration.saturating_sub(election.renew_deadline);
        while let Some(valid_until) =
            stop.run_until_cancelled(self.stand_by(&mut elector, election)).await
        {
            self.metrics.set_leading(&election.lease.name, true);
            let fence = LeaseFence::until(valid_until, margin / 2);
            let is_settled = tokio::select! {
                biased;
                () = elector.hold(valid_until, |until| fence.extend(until)) => None,
                is_settled = self.lead(fence.clone(), election, stop) => Some(is_settled),
            };
            self.metrics.set_leading(&election.lease.name, false);
            let pause = match is_settled {
                Some(true) if stop.is_cancelled() => break,
                // A right was refused. The other replicas get the first try at the Lease.
                Some(true) => {
                    elector.release().await;
                    election.retry_period.saturating_mul(2)
                }
                Some(false) => {
                    tracing::warn!("a bind may yet succeed, so the Lease is left to run out");
                    LONGEST_WRITE
                }
                // We have lost the Lease. A bind that we sent may still take effect, and must do so
                // before we could lead and list again.
                None => margin,
            };
            if stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return;
            }
        }
        elector.release().await;
    }

    /// Schedules until `stop` is cancelled or a right is refused. Returns whether every bind that was
    /// sent is known to be over.
    async fn lead(&self, fence: LeaseFence, election: &Election, stop: &CancellationToken) -> bool {
        let term = stop.child_token();
        let reviewing = async {
            let cause = rights::binding_revoked(&self.cluster, election.retry_period).await;
            tracing::warn!("giving up the Lease: {cause}");
            term.cancel();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            is_settled = Driver::new(self, fence).run(&term) => is_settled,
            never = reviewing => never,
        }
    }

    /// Proves this replica's rights, and then waits for the Lease.
    async fn stand_by(&self, elector: &mut Elector, election: &Election) -> tokio::time::Instant {
        self.metrics.set_leading(&election.lease.name, false);
        let (resources, lacks) = (watches::required_resources(), || self.metrics.set_ready(false));
        rights::prove(&self.cluster, &resources, election.retry_period, lacks).await;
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
