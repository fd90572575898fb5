//! Reads the settings that stand outside the profiles: the API client, leader election and
//! back-off.

use std::{path::PathBuf, time::Duration};

use super::{Profile, written};
use crate::config_file::{DEFAULT_SCHEDULER, Location, Version};

pub(super) const LEASE_NAMESPACE: &str = "kube-system";
pub(super) const LEASE_NAME: &str = "kube-scheduler";

/// The cap on times, in seconds, and on rates. Anything larger is as good as unlimited, and could
/// overflow a clock.
const ENDLESS: u32 = u32::MAX;
const SLOWEST_QPS: f64 = 0.001;

/// The file's `clientConnection`.
#[derive(Clone, Debug, PartialEq)]
pub struct Client {
    pub kubeconfig: Option<PathBuf>,
    /// Requests per second. It is always positive and finite.
    pub qps: f64,
    pub burst: u32,
}

/// The file's `leaderElection`. `namespace` and `name` are those of the Lease.
#[derive(Clone, Debug, PartialEq)]
pub struct LeaderElection {
    pub enabled: bool,
    pub namespace: String,
    pub name: String,
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl Client {
    pub(super) fn new(at: &Location, written: &written::ClientConnection) -> Self {
        let qps = match written.qps.unwrap_or(0.0) {
            0.0 => 50.0,
            // As in client-go, a negative rate is no limit.
            f64::MIN..0.0 => ENDLESS.into(),
            qps @ SLOWEST_QPS..=f64::MAX => qps.min(ENDLESS.into()),
            _ => {
                let at = at.field("qps").help("a negative number lifts the limit");
                at.error(format!("qps must be a finite number, at least {SLOWEST_QPS}"));
                SLOWEST_QPS
            }
        };
        let burst = at.field("burst").within(written.burst, 0..=i64::MAX);
        Self {
            kubeconfig: first_given([&written.kubeconfig]).map(Into::into),
            qps,
            burst: burst.try_into().ok().filter(|burst| *burst > 0).unwrap_or(100),
        }
    }
}

impl LeaderElection {
    pub(super) fn new(
        root: &Location,
        version: Version,
        written: &written::LeaderElection,
        profiles: &[Profile],
    ) -> Self {
        let at = root.field("leaderElection");
        let enabled = written.leader_elect.unwrap_or(true);
        let time = |name, text: &Option<String>, default| {
            let at = at.field(name);
            let given = text.as_deref().and_then(|text| at.duration(text, enabled));
            given.filter(|time| !time.is_zero()).unwrap_or(Duration::from_secs(default))
        };
        let namespace = first_given([&written.lock_object_namespace, &written.resource_namespace]);
        let name = first_given([&written.lock_object_name, &written.resource_name]);
        let election = Self {
            enabled,
            namespace: namespace.unwrap_or(LEASE_NAMESPACE).into(),
            name: name.map_or_else(|| lease_name(profiles), Into::into),
            lease_duration: time("leaseDuration", &written.lease_duration, 15),
            renew_deadline: time("renewDeadline", &written.renew_deadline, 10),
            retry_period: time("retryPeriod", &written.retry_period, 2),
        };
        if enabled {
            election.check(&at, version, &written.resource_lock);
        }
        election
    }

    fn check(&self, at: &Location, version: Version, lock: &str) {
        let Self { lease_duration: lease, renew_deadline: renew, retry_period: retry, .. } = *self;
        if lease <= renew {
            let message =
                format!("leaseDuration ({lease:?}) must exceed renewDeadline ({renew:?})");
            at.field("leaseDuration").error(message);
        }
        if renew * 5 <= retry * 6 {
            let message =
                format!("renewDeadline ({renew:?}) must exceed 1.2 times retryPeriod ({retry:?})");
            at.field("renewDeadline").error(message);
        }
        let at = at.field("resourceLock");
        match lock {
            "" | "leases" => {}
            "endpoints" | "configmaps" | "endpointsleases" | "configmapsleases"
                if version < Version::V1 =>
            {
                at.warn(format!("the resourceLock {lock} is gone: only a Lease is held"));
            }
            _ => at.error(format!("resourceLock is {lock:?}, but must be leases")),
        }
    }
}

/// Returns a pod's initial and maximum back-off.
pub(super) fn backoff(root: &Location, written: &written::Configuration) -> (Duration, Duration) {
    let at = root.field("podInitialBackoffSeconds");
    let initial = at.within(written.pod_initial_backoff_seconds.unwrap_or(1), 1..=i64::MAX);
    let max = written.pod_max_backoff_seconds.unwrap_or(10);
    if max < initial {
        let at = written.pod_max_backoff_seconds.map_or(at, |_| root.field("podMaxBackoffSeconds"));
        at.error(format!(
            "podMaxBackoffSeconds ({max}) is below podInitialBackoffSeconds ({initial})"
        ));
    }
    let time = |seconds: i64| Duration::from_secs(seconds.unsigned_abs().min(ENDLESS.into()));
    (time(initial), time(max))
}

/// Checks the fields that Lodesman does not act on.
pub(super) fn check_rest(root: &Location, version: Version, written: &written::Configuration) {
    root.field("parallelism").within(written.parallelism.unwrap_or(1), 1..=i64::MAX);
    let (no_profiler, by_flag) =
        ("there is no Go profiler", "use --bind-address and --secure-port");
    // A v1 file that has the addresses has been refused already, so it needs no warning.
    let is_old = version < Version::V1;
    for (name, is_set, why) in [
        ("enableProfiling", written.enable_profiling == Some(true), no_profiler),
        (
            "enableContentionProfiling",
            written.enable_contention_profiling == Some(true),
            no_profiler,
        ),
        ("healthzBindAddress", is_old && !written.healthz_bind_address.is_empty(), by_flag),
        ("metricsBindAddress", is_old && !written.metrics_bind_address.is_empty(), by_flag),
    ] {
        if is_set {
            root.field(name).help(why).warn(format!("{name} is not supported, and has no effect"));
        }
    }
}

fn first_given<const N: usize>(texts: [&String; N]) -> Option<&str> {
    texts.into_iter().map(String::as_str).find(|text| !text.is_empty())
}

/// The Lease's default name. It is kube-scheduler's only if we replace `default-scheduler`, since a
/// second scheduler must never compete for the Lease of the cluster's own.
fn lease_name(profiles: &[Profile]) -> String {
    let is_second = profiles.iter().all(|profile| &*profile.name != DEFAULT_SCHEDULER);
    let Some(Profile { name, .. }) = profiles.first().filter(|_| is_second) else {
        return LEASE_NAME.into();
    };
    let is_label = |part| lodesman_objects::parse_namespace(part).is_ok();
    if name.len() <= 253 && name.split('.').all(is_label) && &**name != LEASE_NAME {
        return name.to_string();
    }
    // A profile's name can be any text, but a Lease's cannot, so we use a hash of it. The hash must
    // never change, or an old and a new replica would each lead under a Lease of its own.
    format!("scheduler-{:08x}", const_fnv1a_hash::fnv1a_hash_str_32(name))
}
