//! Turns the replicas' running totals into what has happened since they were last read.
//!
//! A replica counts from the start of its process. Runs and the status page need the growth between
//! two readings, also when a replica restarts or cannot be reached for a while.

use std::{collections::BTreeMap, time::Duration};

use lodesman_route::figures::{Figures, Latencies, Subject, Tally};

pub(crate) type Tallies = BTreeMap<Subject, Tally>;

#[derive(Clone, Default)]
pub(crate) struct Meter {
    /// The last totals, keyed by process id rather than by address. So nothing is counted twice
    /// when a replica restarts or is reached under two names.
    seen: BTreeMap<String, Tallies>,
}

impl Meter {
    /// Returns what the replicas have counted since the last call. `age` is the time since the
    /// first call.
    pub fn growth<'f>(
        &mut self,
        replicas: impl IntoIterator<Item = &'f Figures>,
        age: Duration,
    ) -> Tallies {
        let mut growth = Tallies::new();
        for figures in replicas {
            // If we first hear from a process that is older than the meter, we cannot tell when its
            // requests were made. Its totals then serve only as a baseline.
            let is_news = self.seen.contains_key(&figures.process)
                || figures.uptime_seconds < age.as_secs_f64();
            let seen = self.seen.entry(figures.process.clone()).or_default();
            let earlier = std::mem::replace(seen, totals([figures]));
            for (subject, tally) in seen.iter().filter(|_| is_news) {
                let more = earlier
                    .get(subject)
                    .map_or_else(|| tally.clone(), |earlier| tally.since(earlier));
                growth.entry(subject.clone()).or_default().add(&more);
            }
        }
        growth
    }
}

/// Sums all that the replicas have counted since they started.
pub(crate) fn totals<'f>(replicas: impl IntoIterator<Item = &'f Figures>) -> Tallies {
    let mut totals = Tallies::new();
    for version in distinct(replicas).flat_map(|figures| &figures.versions) {
        totals.entry(version.subject.clone()).or_default().add(&version.tally);
    }
    totals
}

/// How long the requests that have no answer yet have been waiting.
pub(crate) fn waiting<'f>(
    replicas: impl IntoIterator<Item = &'f Figures>,
) -> BTreeMap<&'f Subject, Latencies> {
    let mut waiting = BTreeMap::<_, Latencies>::new();
    for version in distinct(replicas).flat_map(|figures| &figures.versions) {
        waiting.entry(&version.subject).or_default().add(&version.waiting);
    }
    waiting
}

fn distinct<'f>(
    replicas: impl IntoIterator<Item = &'f Figures>,
) -> impl Iterator<Item = &'f Figures> {
    let by_process = replicas.into_iter().map(|each| (&each.process, each));
    by_process.collect::<BTreeMap<_, _>>().into_values()
}

pub(crate) fn sum<'t>(
    tallies: impl IntoIterator<Item = &'t Tallies>,
    is_wanted: impl Fn(&Subject) -> bool,
) -> Tally {
    let mut sum = Tally::default();
    tallies
        .into_iter()
        .flatten()
        .filter(|(subject, _)| is_wanted(subject))
        .for_each(|(_, tally)| sum.add(tally));
    sum
}

#[cfg(test)]
mod tests {
    use lodesman_route::figures::Version;

    use super::*;

    fn figures(process: &str, uptime_seconds: f64, requests: u64) -> Figures {
        let subject = Subject {
            ingress: "app".into(),
            route: "*/".into(),
            service: "new".into(),
            revision: None,
        };
        let tally = Tally { requests, ..Tally::default() };
        let versions = vec![Version { subject, tally, waiting: Latencies::default() }];
        Figures { process: process.into(), uptime_seconds, versions, ..Figures::default() }
    }

    #[test]
    fn restarts_gaps_and_second_names_count_each_request_once() {
        let mut meter = Meter::default();
        let mut look = |age, replicas: &[Figures]| {
            sum([&meter.growth(replicas, Duration::from_secs(age))], |_| true).requests
        };
        assert_eq!(look(0, &[figures("a", 90.0, 500)]), 0);
        assert_eq!(look(1, &[figures("a", 91.0, 510), figures("a", 91.0, 510)]), 10);
        // `b` was there all along, and could not be reached; `c` is `a` after a restart.
        assert_eq!(look(5, &[figures("b", 95.0, 700), figures("c", 2.0, 600)]), 600);
        assert_eq!(look(6, &[figures("c", 3.0, 601)]), 1);
        assert_eq!(look(7, &[figures("b", 97.0, 720), figures("c", 4.0, 603)]), 22);
    }
}
