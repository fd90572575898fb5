//! Counts what each version of a split route answers, for `lodesman release` to judge.
//!
//! A request is noted three times: when it is sent, so that one that hangs shows as waiting; when
//! the response begins, so that a stream counts while it is open; and when it ends, in case the
//! response breaks off or its trailers report a failure.

mod relapses;

use std::{collections::BTreeSet, time::Instant};

use foldhash::{HashMap, HashSet};
use http::{HeaderMap, HeaderName, StatusCode};
use lodesman_objects::Name;
use lodesman_routing::{
    Rotation, RouteTable, Turn,
    figures::{EDITION, Figures, Latencies, Served, Subject, Tally, Version},
};
use slab::Slab;

use self::relapses::Relapses;
use super::Record;
use crate::server::Shared;

static GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");

/// One worker's counts.
#[derive(Default)]
pub(super) struct Tallies {
    /// By [`Member::version_id`](lodesman_routing::Member::version_id).
    versions: HashMap<u64, Counted>,
    /// The version and the start of each request that has no answer yet.
    waiting: Slab<(u64, Instant)>,
}

struct Counted {
    namespace: Name,
    subject: Subject,
    tally: Tally,
    relapses: Relapses,
}

/// How far a request has been counted.
#[derive(Clone, Copy)]
pub(super) enum Tracked {
    /// Earlier attempts than `first_attempt` were those of a route that redirected to this one.
    Waiting { slot: usize, first_attempt: usize },
    /// The head reported success. `ending` is what the trailers say, if there are any.
    Streaming { version: u64, ending: Outcome },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Success,
    ClientError,
    Error,
}

/// Call it when the version is chosen.
#[inline]
pub(crate) fn begin(record: &mut Record) {
    record.tracked = None;
    if record.route.as_ref().is_some_and(|route| route.versions().len() > 1) {
        let slot = record.client.worker.handle().series.lock().tallies.begin(record);
        let first_attempt = record.attempts.len();
        record.tracked = slot.map(|slot| Tracked::Waiting { slot, first_attempt });
    }
}

/// Call it after the last try, with the response's headers if there is a response. That is before
/// a custom error page could hide a failure.
#[inline]
pub(crate) fn count_head(record: &mut Record, headers: Option<&HeaderMap>) {
    if record.tracked.is_some() {
        let mut series = record.client.worker.handle().series.lock();
        let tracked = series.tallies.count_head(record, headers, Instant::now);
        drop(series);
        record.tracked = tracked;
    }
}

pub(crate) fn note_trailers(record: &mut Record, trailers: &HeaderMap) {
    if let Some(Tracked::Streaming { ending, .. }) = &mut record.tracked {
        *ending = Outcome::of_grpc(trailers);
    }
}

/// This replica's counts for one namespace.
pub(crate) fn figures(shared: &Shared, namespace: &str) -> Figures {
    let table = shared.table.load_full();
    let served = table.routes().filter(|route| !route.versions().is_empty()).filter_map(|route| {
        let key = route.ingress.as_ref().filter(|key| *key.namespace == *namespace)?;
        Some(Served { name: key.name.clone(), revision: route.revision().cloned() })
    });
    let ingresses: BTreeSet<_> = served.collect();
    let mut versions = HashMap::default();
    for worker in &shared.workers {
        worker.series.lock().tallies.add_to(&mut versions, namespace);
    }
    let runs = shared.watchers.runs().into_iter();
    let unwatched =
        runs.filter(|(run, is_unwatched)| *is_unwatched && *run.namespace == *namespace);
    Figures {
        edition: EDITION,
        process: format!("{:016x}", shared.process),
        uptime_seconds: shared.started.elapsed().as_secs_f64(),
        ingresses: ingresses.into_iter().collect(),
        versions: versions.into_values().collect(),
        unwatched: unwatched.map(|(run, _)| run).collect(),
    }
}

impl Tallies {
    #[inline]
    pub fn count_end(&mut self, record: &Record, now: Instant) {
        match record.tracked {
            None => {}
            Some(Tracked::Waiting { .. }) => _ = self.count_head(record, None, || now),
            Some(Tracked::Streaming { version, ending }) => {
                let ending = if record.was_cut_off { Outcome::Error } else { ending };
                if let Some(counted) = self.versions.get_mut(&version) {
                    ending.add_to(&mut counted.tally);
                }
            }
        }
    }

    pub fn sweep(&mut self, table: &RouteTable) {
        if !self.versions.is_empty() {
            let members = table.routes().flat_map(|route| route.versions());
            let live: HashSet<u64> = members.map(|member| member.version_id).collect();
            self.versions.retain(|id, _| live.contains(id));
            self.versions.values_mut().for_each(|counted| counted.relapses.forget_old());
            self.waiting.shrink_to_fit();
        }
    }

    fn begin(&mut self, record: &Record) -> Option<usize> {
        let route = record.route.as_ref()?;
        let (key, member) = (route.ingress.as_ref()?, route.version(record.member?)?);
        self.versions.entry(member.version_id).or_insert_with(|| {
            let service = member.backend.service.name.clone();
            Counted {
                namespace: key.namespace.clone(),
                subject: Subject { ingress: key.name.clone(), route: route.name(), service },
                tally: Tally::default(),
                relapses: Relapses::default(),
            }
        });
        Some(self.waiting.insert((member.version_id, Instant::now())))
    }

    /// Returns what is left to track.
    fn count_head(
        &mut self,
        record: &Record,
        headers: Option<&HeaderMap>,
        now: impl FnOnce() -> Instant,
    ) -> Option<Tracked> {
        let Some(Tracked::Waiting { slot, first_attempt }) = record.tracked else { return None };
        let (version, started) = self.waiting.try_remove(slot)?;
        let Counted { tally, relapses, .. } = self.versions.get_mut(&version)?;
        let (last, earlier) = record.attempts.get(first_attempt..)?.split_last()?;
        let ended = last.header_time.map_or_else(now, |time| last.started + time);
        tally.latencies.observe(ended.saturating_duration_since(started));
        for failed in earlier {
            tally.relapses += u64::from(relapses.failed(&failed.endpoint, ended));
        }
        let Some(status) = last.status else {
            tally.abandoned += 1;
            return None;
        };
        if last.has_failed {
            tally.relapses += u64::from(relapses.failed(&last.endpoint, ended));
        } else if !last.connect_time.is_zero() {
            relapses.accepted(&last.endpoint, last.started);
        }
        let outcome = Outcome::of(status, headers);
        tally.requests += 1;
        // A pod that is set aside fails no more tries, but its version is none the healthier. So a
        // request that takes its turn counts like one that had failed there first.
        let was_spared = !earlier.is_empty() || last.turn == Turn::Diverted;
        tally.retried += u64::from(was_spared && outcome != Outcome::Error);
        // A pod that is gone cannot answer, so one that answers badly again after its pause is broken.
        let is_still_broken =
            last.turn == Turn::Trial && !last.has_failed && Rotation::is_bad(status);
        tally.relapses += u64::from(is_still_broken);
        outcome.add_to(tally);
        (outcome == Outcome::Success).then_some(Tracked::Streaming { version, ending: outcome })
    }

    /// Versions whose release has ended are added too. Left out now, their counts would look like
    /// new requests when the next release begins.
    fn add_to(&self, sums: &mut HashMap<u64, Version>, namespace: &str) {
        for (id, counted) in self.versions.iter().filter(|(_, it)| *it.namespace == *namespace) {
            let sum = sums.entry(*id).or_insert_with(|| Version {
                subject: counted.subject.clone(),
                tally: Tally::default(),
                waiting: Latencies::default(),
            });
            sum.tally.add(&counted.tally);
        }
        let now = Instant::now();
        for (_, (id, started)) in &self.waiting {
            if let Some(sum) = sums.get_mut(id) {
                sum.waiting.observe(now.saturating_duration_since(*started));
            }
        }
    }
}

impl Outcome {
    fn of(status: StatusCode, headers: Option<&HeaderMap>) -> Self {
        match status.as_u16() {
            500.. => Self::Error,
            400.. => Self::ClientError,
            _ => headers.map_or(Self::Success, Self::of_grpc),
        }
    }

    fn of_grpc(headers: &HeaderMap) -> Self {
        match headers.get(&GRPC_STATUS).map(|status| status.as_bytes()) {
            None | Some(b"0") => Self::Success,
            // From CANCELLED to UNAUTHENTICATED, the codes that stand for an HTTP 4xx.
            Some(b"1" | b"3" | b"5" | b"6" | b"7" | b"8" | b"9" | b"10" | b"11" | b"16") => {
                Self::ClientError
            }
            // UNKNOWN, DEADLINE_EXCEEDED, UNIMPLEMENTED, INTERNAL, UNAVAILABLE and DATA_LOSS.
            // Clients read any other code as UNKNOWN.
            Some(_) => Self::Error,
        }
    }

    fn add_to(self, tally: &mut Tally) {
        tally.errors += u64::from(self == Self::Error);
        tally.client_errors += u64::from(self == Self::ClientError);
    }
}
