//! The figures that a proxy replica reports about each version in a release.
//!
//! The proxy serves them as JSON, and `lodesman release` judges by them. They hold counts and
//! names, but never the value in a rule, which may be a secret.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::name::Name;

/// The path of the figures on the healthz port. The namespace follows it.
pub const PATH: &str = "/releases/";
/// A run asks with `?watch=INGRESS/SERVICE`, so that replicas know that it is still there.
pub const WATCH_PARAMETER: &str = "watch=";
/// The release controller asks with `?controller`, so that replicas know that there is one.
pub const CONTROLLER_PARAMETER: &str = "controller";
/// Goes up when replicas begin to count something that a verdict cannot do without.
pub const EDITION: u32 = 2;
/// Each doubling of a time is cut into this many buckets, so a bucket's middle is within 3%.
const STEPS: u64 = 16;
const UNIT_MICROSECONDS: u64 = 16;
/// Enough for an hour.
const BUCKETS: usize = 400;

/// One replica's figures for one namespace, counted since it started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    /// The replica's [`EDITION`].
    #[serde(default)]
    pub edition: u32,
    /// Identifies the process, so that a reader notices a restart.
    pub process: String,
    pub uptime_seconds: f64,
    pub ingresses: Vec<Served>,
    pub versions: Vec<Version>,
    /// The runs under way that have stopped asking this replica for figures.
    #[serde(default)]
    pub unwatched: Vec<Canary>,
    /// The namespace's Services that an HTTP route leads to. `None` if the replica does not say.
    #[serde(default)]
    pub services: Option<Vec<Name>>,
    /// A release controller has asked this replica for figures lately.
    #[serde(default)]
    pub has_controller: bool,
    /// The Deployments' new revisions whose pods this replica knows.
    #[serde(default)]
    pub canaries: Vec<Followed>,
}

/// A Deployment's new revision, as one replica serves it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Followed {
    pub deployment: Name,
    /// As `DEPLOYMENT-HASH`.
    pub revision: Name,
    /// Names the step that is in force. `None` if the share has lapsed or the revision has failed.
    pub stamp: Option<Name>,
    /// Every route that leads to the revision's pods.
    pub subjects: Vec<Subject>,
}

/// The new version in a `release run`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Canary {
    pub namespace: Name,
    pub ingress: Name,
    pub service: Name,
}

/// An Ingress, HTTPRoute or GRPCRoute that is in force.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Served {
    /// Its [label](crate::Source::label).
    pub name: Name,
    /// The revision in its `lodesman/release` record.
    pub revision: Option<Name>,
}

/// The figures of one Service on one route.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(flatten)]
    pub tally: Tally,
    /// How long each request that has no answer yet has been waiting.
    #[serde(default)]
    pub waiting: Latencies,
}

/// One Service on one route.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    /// The [label](crate::Source::label) of the route's source. If the source is in another
    /// namespace than the Service, that namespace and a slash come first.
    pub ingress: Name,
    pub route: String,
    pub service: Name,
    /// `DEPLOYMENT-HASH` for a Deployment's new pods, and `None` for the Service's other pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Name>,
}

/// The counts for one Service on one route. A request is counted when its response begins, so that
/// a long stream counts while it is still open.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tally {
    /// The requests that the Service answered or failed.
    pub requests: u64,
    /// The requests that ended in a 5xx, a gRPC status that blames the server, or a missing or
    /// cut-off response.
    pub errors: u64,
    /// The requests that ended in a 4xx, or in any other gRPC status but OK.
    pub client_errors: u64,
    /// The requests that avoided an error only because of a retry, or because the pod whose turn it
    /// was had been set aside.
    pub retried: u64,
    /// How often a pod failed a try, answered again, and then failed once more, or answered badly
    /// again after it was set aside.
    pub relapses: u64,
    /// The requests whose client left before any answer. They are not part of `requests`.
    pub abandoned: u64,
    /// Times until the response's head, the failure, or the client's leaving.
    pub latencies: Latencies,
}

/// A histogram whose buckets widen with the time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latencies(Vec<u64>);

impl Canary {
    /// The warning for a run that has stopped while its canary still gets traffic.
    pub fn unwatched_warning(&self) -> String {
        let Self { namespace, ingress, service } = self;
        format!(
            "nobody watches the release of {service}: its `release run` has stopped, and {service} keeps its share; \
             resume with `lodesman release run {ingress} {service} -n {namespace}`, \
             or undo with `lodesman release rollback {ingress} -n {namespace}`"
        )
    }
}

impl Tally {
    /// The number of requests that were sent to the Service and are no longer waiting.
    pub fn sent(&self) -> u64 {
        self.requests.saturating_add(self.abandoned)
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    pub fn since(&self, earlier: &Self) -> Self {
        let mut growth = self.clone();
        growth.combine(earlier, u64::saturating_sub);
        growth
    }

    #[inline]
    fn combine(&mut self, other: &Self, with: impl Fn(u64, u64) -> u64) {
        self.requests = with(self.requests, other.requests);
        self.errors = with(self.errors, other.errors);
        self.client_errors = with(self.client_errors, other.client_errors);
        self.retried = with(self.retried, other.retried);
        self.relapses = with(self.relapses, other.relapses);
        self.abandoned = with(self.abandoned, other.abandoned);
        self.latencies.combine(&other.latencies, with);
    }
}

impl Latencies {
    #[inline]
    pub fn observe(&mut self, time: Duration) {
        let bucket = bucket_of(time);
        if self.0.len() <= bucket {
            self.0.resize(bucket + 1, 0);
        }
        self.0[bucket] += 1;
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    /// Like [`add`](Self::add), without the times that are above `limit`.
    #[inline]
    pub fn add_up_to(&mut self, other: &Self, limit: Duration) {
        let kept = &other.0[..other.0.len().min(bucket_of(limit) + 1)];
        self.0.resize(self.0.len().max(kept.len()), 0);
        self.0.iter_mut().zip(kept).for_each(|(count, more)| *count = count.saturating_add(*more));
    }

    #[inline]
    pub fn count(&self) -> u64 {
        self.0.iter().fold(0, |sum, count| sum.saturating_add(*count))
    }

    #[inline]
    pub fn count_above(&self, limit: Duration) -> u64 {
        let bucket = bucket_of(limit);
        let above = self.0.iter().skip(bucket + usize::from(middle_of(bucket) <= limit));
        above.fold(0, |sum, count| sum.saturating_add(*count))
    }

    /// `None` when nothing was observed.
    #[inline]
    pub fn quantile(&self, fraction: f64) -> Option<Duration> {
        let mut left = ((self.count() as f64 * fraction).ceil() as u64).max(1);
        let bucket = self.0.iter().take(BUCKETS).position(|&count| {
            left = left.saturating_sub(count);
            left == 0
        });
        bucket.map(middle_of)
    }

    #[inline]
    fn combine(&mut self, other: &Self, with: impl Fn(u64, u64) -> u64) {
        self.0.resize(self.0.len().max(other.0.len()).min(BUCKETS), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(count, other)| *count = with(*count, *other));
    }
}

#[inline]
fn bucket_of(time: Duration) -> usize {
    let units = u64::try_from(time.as_micros()).unwrap_or(u64::MAX) / UNIT_MICROSECONDS;
    let doublings = (units / STEPS).checked_ilog2().unwrap_or(0);
    ((u64::from(doublings) * STEPS + (units >> doublings)) as usize).min(BUCKETS - 1)
}

#[inline]
fn middle_of(bucket: usize) -> Duration {
    let doublings = (bucket as u64 / STEPS).saturating_sub(1);
    let halves = 2 * (bucket as u64 - doublings * STEPS) + 1;
    Duration::from_micros((halves << doublings) * UNIT_MICROSECONDS / 2)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_quantile_is_within_a_thirty_second_of_the_exact_one(
            mut times in prop::collection::vec((8..31u32, 1.0..2.0f64), 1..200),
            fraction in 0.01..1.0f64,
        ) {
            let micros = |&(power, factor): &(u32, f64)| (f64::from(1u32 << power) * factor) as u64;
            let mut latencies = Latencies::default();
            times.iter().for_each(|time| latencies.observe(Duration::from_micros(micros(time))));
            times.sort_by_key(micros);
            let exact = micros(&times[(times.len() as f64 * fraction).ceil() as usize - 1]);
            let found = latencies.quantile(fraction).unwrap().as_micros() as u64;
            prop_assert!(found.abs_diff(exact) <= exact / 32, "{found} for {exact}");
        }
    }
}
