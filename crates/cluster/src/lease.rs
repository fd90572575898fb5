//! Leader election on a Lease, for both the ingress controller and the scheduler.
//!
//! Every write is a compare-and-swap. A Lease counts as expired when this replica has seen no
//! change in it for its duration, so the clocks of different machines are never compared.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use kube::{Api, api::PostParams};
use lodesman_objects::Key;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    Cluster,
    client::{describe, status_of},
};

/// The exit waits for the Lease's release, so a long Lease must not lengthen that.
const RELEASE_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Election {
    pub lease: Key,
    /// How long others wait, after the last renewal that they saw, before they take over.
    pub duration: Duration,
    /// How long the holder goes on without a renewal. It is shorter, so two never lead at once.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

pub struct Elector {
    election: Election,
    api: Api<Lease>,
    identity: String,
    /// The record as it was last seen, and since when. Other machines' clocks are never read.
    observed: Option<(LeaseSpec, Instant)>,
    /// The Lease as this replica last wrote it. A renewal from it saves the read.
    written: Option<Lease>,
    last_complaint: Option<String>,
}

enum Claim {
    /// It may be relied on until then.
    Held(Instant),
    Taken,
    /// Another write came first, or the request was given up. The next try need not wait.
    Interrupted,
    Failed,
}

impl Elector {
    pub fn new(cluster: &Cluster, election: Election) -> Self {
        Self {
            api: cluster.api(Some(&election.lease.namespace)),
            identity: format!("{}_{:016x}", replica_name(), rand::random::<u64>()),
            election,
            observed: None,
            written: None,
            last_complaint: None,
        }
    }

    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// Waits for the Lease. Returns the time until which it may be relied on.
    pub async fn acquire(&mut self) -> Instant {
        self.acquire_noting(|| ()).await
    }

    /// The same, telling `is_taken` each time that another is found to hold it.
    pub async fn acquire_noting(&mut self, mut is_taken: impl FnMut()) -> Instant {
        loop {
            match self.claim(self.election.renew_deadline).await {
                Claim::Held(valid_until) => {
                    tracing::info!("leading, as the holder of the Lease {}", self.election.lease);
                    return valid_until;
                }
                Claim::Taken => is_taken(),
                Claim::Interrupted | Claim::Failed => {}
            }
            sleep(self.election.retry_period.mul_f64(rand::random_range(0.8..1.2))).await;
        }
    }

    /// Renews the Lease until that fails, telling `renewed` each new time of validity.
    pub async fn hold(&mut self, mut valid_until: Instant, mut renewed: impl FnMut(Instant)) {
        let Election { renew_deadline, retry_period, .. } = self.election;
        // A request that hangs must leave time for another.
        let patience = (renew_deadline.saturating_sub(retry_period) / 2).max(renew_deadline / 4);
        let mut pause = retry_period;
        loop {
            let renewal = async {
                sleep(pause).await;
                self.claim(patience).await
            };
            pause = match timeout_at(valid_until, renewal).await {
                Ok(Claim::Held(until)) => {
                    valid_until = until;
                    renewed(valid_until);
                    retry_period
                }
                Ok(Claim::Interrupted) => retry_period / 20,
                Ok(Claim::Failed) => retry_period,
                Ok(Claim::Taken) | Err(_) => {
                    let lease = &self.election.lease;
                    return tracing::warn!("no longer leading: the Lease {lease} is lost");
                }
            };
        }
    }

    /// Lets another take over at once. All work as the leader must have stopped.
    pub async fn release(&mut self) {
        if self.observed.as_ref().is_none_or(|(spec, _)| !self.is_ours(spec)) {
            return;
        }
        let name = &self.election.lease.name;
        let release = async || {
            let mut lease = self.api.get(name).await?;
            let Some(spec) = lease.spec.as_mut().filter(|spec| self.is_ours(spec)) else {
                return Ok(());
            };
            (spec.holder_identity, spec.lease_duration_seconds) = (None, Some(1));
            self.api.replace(name, &PostParams::default(), &lease).await.map(drop)
        };
        // A renewal that was cut off may still land between the read and the write.
        let releasing =
            async { while release().await.is_err_and(|error| status_of(&error) == Some(409)) {} };
        // If this fails, the Lease runs out by itself.
        drop(timeout(self.election.renew_deadline.min(RELEASE_PATIENCE), releasing).await);
    }

    /// Each request is given up after `patience`.
    async fn claim(&mut self, patience: Duration) -> Claim {
        let (claim, complaint) = match self.read_and_write(patience).await {
            Ok(Claim::Interrupted) => {
                (Claim::Interrupted, format!("the API server did not answer within {patience:?}"))
            }
            Ok(claim) => {
                self.last_complaint = None;
                return claim;
            }
            Err(error) if status_of(&error) == Some(409) => return Claim::Interrupted,
            Err(error) => (Claim::Failed, describe(&error)),
        };
        if self.last_complaint.replace(complaint.clone()).as_ref() != Some(&complaint) {
            tracing::warn!("cannot write the Lease {}: {complaint}", self.election.lease);
        }
        claim
    }

    async fn read_and_write(&mut self, patience: Duration) -> kube::Result<Claim> {
        let name = self.election.lease.name.clone();
        let found = match self.written.take() {
            Some(written) => Some(written),
            None => match timeout(patience, self.api.get_opt(&name)).await {
                Ok(found) => found?,
                Err(_) => return Ok(Claim::Interrupted),
            },
        };
        let current = found.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let seen = self.observed.take().filter(|(spec, _)| *spec == current);
        let since =
            self.observed.insert(seen.unwrap_or_else(|| (current.clone(), Instant::now()))).1;
        let is_ours = self.is_ours(&current);
        let is_taken = current.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
        let duration =
            Duration::from_secs(current.lease_duration_seconds.unwrap_or(0).max(0) as u64);
        if is_taken && !is_ours && since.elapsed() < duration {
            return Ok(Claim::Taken);
        }

        let now = MicroTime(jiff::Timestamp::now());
        let changes_hands = i32::from(found.is_some() && !is_ours);
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.election.duration.as_secs_f64().ceil() as i32),
            acquire_time: current.acquire_time.clone().filter(|_| is_ours).or(Some(now.clone())),
            renew_time: Some(now),
            lease_transitions: Some(
                current.lease_transitions.unwrap_or(0).saturating_add(changes_hands),
            ),
            ..current
        });
        // Counted from before the request, as others may see the write at once.
        let (valid_until, params) =
            (Instant::now() + self.election.renew_deadline, PostParams::default());
        let writing = async {
            match found {
                // The resource version in its metadata makes this a compare-and-swap.
                Some(lease) => self.api.replace(&name, &params, &Lease { spec, ..lease }).await,
                None => {
                    let metadata =
                        ObjectMeta { name: Some(name.to_string()), ..ObjectMeta::default() };
                    self.api.create(&params, &Lease { metadata, spec }).await
                }
            }
        };
        let Ok(written) = timeout(patience, writing).await else { return Ok(Claim::Interrupted) };
        let written = self.written.insert(written?);
        self.observed = Some((written.spec.clone().unwrap_or_default(), Instant::now()));
        Ok(Claim::Held(valid_until))
    }

    fn is_ours(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity)
    }
}

/// The pod's name, or else the host's.
pub(crate) fn replica_name() -> String {
    let host = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    std::env::var("POD_NAME").ok().filter(|name| !name.is_empty()).unwrap_or_else(host)
}
