//! The scheduler's leader election flags, which override `leaderElection` in its configuration.

use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use lodesman_cluster::Election;
use lodesman_objects::{Key, parse_namespace};
use lodesman_scheduler::config::LeaderElection;

use crate::flags::compat::{self, CompatArg};

#[derive(Args)]
#[command(next_help_heading = "Leader election (these override --config)")]
pub struct ElectionFlags {
    /// Schedule only while holding the Lease [default: true]
    #[arg(long, switch = true, default_value = None)]
    leader_elect: Option<bool>,

    /// The Lease [default: kube-scheduler if a profile is default-scheduler, else the first profile's name]
    #[arg(long = "leader-elect-resource-name", value_name = "NAME")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,

    /// The Lease's namespace [default: kube-system]
    #[arg(long = "leader-elect-resource-namespace", value_parser = parse_namespace)]
    namespace: Option<String>,

    /// How long the other replicas wait before they replace a leader that has stopped renewing
    /// [default: 15s]
    #[arg(long = "leader-elect-lease-duration", value_name = "TIME", value_parser = compat::duration)]
    lease_duration: Option<Duration>,

    /// How long the leader keeps scheduling while it cannot renew the Lease [default: 10s]
    #[arg(long = "leader-elect-renew-deadline", value_name = "TIME", value_parser = compat::duration)]
    renew_deadline: Option<Duration>,

    /// The time between tries to take or renew the Lease [default: 2s]
    #[arg(long = "leader-elect-retry-period", value_name = "TIME", value_parser = compat::duration)]
    retry_period: Option<Duration>,

    #[arg(long = "leader-elect-resource-lock", value_parser = ["leases"], hide = true)]
    _lock: Option<String>,
}

impl ElectionFlags {
    /// Applies the flags on top of the file's settings. Returns `None` if leader election is off.
    pub fn over(&self, file: LeaderElection) -> anyhow::Result<Option<Election>> {
        if !self.leader_elect.unwrap_or(file.enabled) {
            return Ok(None);
        }
        let namespace = self.namespace.clone().unwrap_or(file.namespace);
        let lease = Key::new(namespace, self.name.clone().unwrap_or(file.name));
        let duration = self.lease_duration.unwrap_or(file.lease_duration);
        let renew_deadline = self.renew_deadline.unwrap_or(file.renew_deadline);
        let retry_period = self.retry_period.unwrap_or(file.retry_period);
        ensure!(
            duration > renew_deadline,
            "the lease duration ({duration:?}) must exceed the renew deadline ({renew_deadline:?})"
        );
        ensure!(
            !retry_period.is_zero()
                && renew_deadline > retry_period.saturating_add(retry_period / 5),
            "the renew deadline ({renew_deadline:?}) must exceed 1.2 retry periods ({retry_period:?})"
        );
        Ok(Some(Election { lease, duration, renew_deadline, retry_period }))
    }
}
