//! What a proxy replica tells of its releases. It holds counts and names, never a rule's value.

use std::time::Duration;

use lodesman_objects::Name;
use serde::{Deserialize, Serialize};

/// On the healthz port; the namespace follows.
pub const PATH: &str = "/releases/";

/// Each doubling of a time is cut into this many buckets, so a bucket's middle is within 3%.
const STEPS: u64 = 16;
const UNIT_MICROSECONDS: u64 = 16;
/// Enough for an hour.
const BUCKETS: usize = 400;

/// One replica's, for one namespace, since it started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    /// Differs after a restart.
    pub process: String,
    pub uptime_seconds: f64,
    pub ingresses: Vec<Served>,
    pub versions: Vec<Version>,
}

/// An Ingress that is in force.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Served {
    pub name: Name,
    /// That of its `lodesman/release` record.
    pub revision: Option<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(flatten)]
    pub tally: Tally,
}

/// One Service on one route.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    pub ingress: Name,
    pub route: String,
    pub service: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// Those that the Service answered, or failed.
    pub requests: u64,
    /// Those with a 5xx, a failed try or a response that broke off.
    pub errors: u64,
    /// Further requests, whose client left before any answer.
    pub abandoned: u64,
    /// Times until the response's head, or the failure.
    pub latencies: Latencies,
}

/// A histogram whose buckets widen with the time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latencies(Vec<u64>);

impl Tally {
    /// All that were sent to the Service.
    pub fn sent(&self) -> u64 {
        self.requests.saturating_add(self.abandoned)
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    pub fn since(&self, earlier: &Self) -> Self {
        let mut growth = self.clone();
        growth.combine(earlier, u64::saturating_sub);
        growth
    }

    fn combine(&mut self, other: &Self, with: fn(u64, u64) -> u64) {
        self.requests = with(self.requests, other.requests);
        self.errors = with(self.errors, other.errors);
        self.abandoned = with(self.abandoned, other.abandoned);
        let (own, others) = (&mut self.latencies.0, &other.latencies.0);
        own.resize(own.len().max(others.len()).min(BUCKETS), 0);
        own.iter_mut().zip(others).for_each(|(count, other)| *count = with(*count, *other));
    }
}

impl Latencies {
    pub fn observe(&mut self, time: Duration) {
        let units = u64::try_from(time.as_micros()).unwrap_or(u64::MAX) / UNIT_MICROSECONDS;
        let doublings = (units / STEPS).checked_ilog2().unwrap_or(0);
        let bucket = (u64::from(doublings) * STEPS + (units >> doublings)) as usize;
        let bucket = bucket.min(BUCKETS - 1);
        if self.0.len() <= bucket {
            self.0.resize(bucket + 1, 0);
        }
        self.0[bucket] += 1;
    }

    pub fn count(&self) -> u64 {
        self.count_above(Duration::ZERO)
    }

    pub fn count_above(&self, limit: Duration) -> u64 {
        let above = self.buckets().filter(|(time, _)| *time > limit);
        above.fold(0, |sum, (_, count)| sum.saturating_add(count))
    }

    /// `None` when nothing was observed.
    pub fn quantile(&self, fraction: f64) -> Option<Duration> {
        let mut left = ((self.count() as f64 * fraction).ceil() as u64).max(1);
        self.buckets().find_map(|(time, count)| {
            left = left.saturating_sub(count);
            (left == 0).then_some(time)
        })
    }

    /// The middle and the count of each.
    fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        (0..BUCKETS as u64).zip(&self.0).map(|(bucket, &count)| {
            let doublings = (bucket / STEPS).saturating_sub(1);
            let halves = 2 * (bucket - doublings * STEPS) + 1;
            (Duration::from_micros((halves << doublings) * UNIT_MICROSECONDS / 2), count)
        })
    }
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
