//! The figures of one run, and the check that its releases ended as they should have.

use anyhow::ensure;
use lodesman_testkit::Metrics;

use super::estate::{self, SHARE};
use super::traffic::{CLEAR_AT, PACE, Traffic};
use crate::bench::statistics::Quartiles;
use crate::bench::table;

pub const OUTCOMES: &str = "lodesman_canary_releases_total";
const BUCKETS: &str = "lodesman_canary_webhook_duration_seconds_bucket";

pub struct Measurement {
    pub deployments: u32,
    /// One for each release, in the order of the Deployments.
    pub traffic: Vec<Traffic>,
    /// The controller's metrics before the images changed.
    pub before: Metrics,
    pub after: Metrics,
    /// The controller's, in bytes.
    pub peak_memory: u64,
}

impl Measurement {
    pub fn markdown(&self) -> String {
        let releases = self.traffic.len();
        let total = |count: fn(&Traffic) -> usize| self.traffic.iter().map(count).sum::<usize>();
        let stops = self.failing().filter_map(Traffic::time_to_stop).map(|time| time.as_secs_f64());
        let failures = self.failing().map(|traffic| traffic.failures.len() as f64);
        let rows = [
            ("Figure", "Result".to_owned()),
            (
                "Controller's peak memory",
                format!("{:.1} MiB", self.peak_memory as f64 / 1024.0 / 1024.0),
            ),
            ("Webhook's p99", self.webhook_p99()),
            ("Seconds from clear evidence to the last response", spread(stops.collect(), 2)),
            ("Failed responses of each failing version", spread(failures.collect(), 0)),
            ("Good versions that passed", format!("{} of {}", self.ended("passed"), self.good())),
            (
                "Failing versions that failed",
                format!("{} of {}", self.ended("failed"), self.failing().count()),
            ),
            (
                "Other failed requests",
                format!("{} of {}", total(|one| one.lost), total(|one| one.requests)),
            ),
        ];
        format!(
            "{}\n\
             Of {} annotated Deployments, {releases} have one pod and got a new image at once. The \
             other {} are idle and have 0 replicas.\n\
             Each release has one step of {SHARE}%, and gets at most one request every {PACE:?}. A \
             failing version answers every request with 500.\n\
             The evidence counts as clear at a version's failed response number {CLEAR_AT}, though \
             the controller may need more. The time ends at the last response of that version.\n\
             The webhook's p99 is the upper bound of a bucket in the controller's own histogram.",
            table::markdown(&rows.map(|(name, value)| [name.to_owned(), value])),
            self.deployments,
            self.deployments as usize - releases,
        )
    }

    /// The figures mean nothing if a release had no verdict, or the wrong one.
    pub fn check(&self) -> anyhow::Result<()> {
        let seen = (self.ended("passed"), self.ended("failed"));
        let due = (self.good(), self.failing().count());
        ensure!(seen == due, "{seen:?} releases passed and failed, but {due:?} should have");
        let were_served = self.failing().all(|traffic| !traffic.failures.is_empty());
        ensure!(were_served, "a failing version never answered a request");
        Ok(())
    }

    fn failing(&self) -> impl Iterator<Item = &Traffic> {
        (0..).zip(&self.traffic).filter(|(index, _)| estate::fails(*index)).map(|(_, one)| one)
    }

    fn good(&self) -> usize {
        self.traffic.len() - self.failing().count()
    }

    fn ended(&self, outcome: &str) -> usize {
        self.growth(OUTCOMES, ("outcome", outcome))
    }

    fn growth(&self, name: &str, label: (&str, &str)) -> usize {
        (self.after.sum(name, &[label]) - self.before.sum(name, &[label])) as usize
    }

    fn webhook_p99(&self) -> String {
        let calls = self.growth(BUCKETS, ("le", "+Inf"));
        let bounds = self.after.series(BUCKETS).into_iter().filter_map(|labels| labels.get("le"));
        let enough = bounds.filter(|bound| self.growth(BUCKETS, ("le", bound)) * 100 >= calls * 99);
        let lowest = enough.filter_map(|bound| bound.parse().ok()).fold(f64::INFINITY, f64::min);
        match calls {
            0 => "no calls".to_owned(),
            _ if lowest.is_infinite() => format!("over every bucket, in {calls} calls"),
            _ => format!("at most {} ms, in {calls} calls", lowest * 1000.0),
        }
    }
}

fn spread(values: Vec<f64>, places: usize) -> String {
    let Some(most) = values.iter().copied().reduce(f64::max) else { return "none".to_owned() };
    format!("median {:.places$}, at most {most:.places$}", Quartiles::of(values).median)
}
