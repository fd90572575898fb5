//! Counts what each version of a split route answers, for `lodesman release` to judge.
//!
//! A request is noted three times: when it is sent, so that one that hangs shows as waiting; when
//! the response begins, so that a stream counts while it is open; and when it ends, in case the
//! response breaks off or its trailers report a failure.

mod relapses;

use std::{collections::hash_map::Entry, time::Instant};

use foldhash::{HashMap, HashSet};
use http::StatusCode;
use lodesman_http::{Headers, header};
use lodesman_route::{
    Member, Name, Rotation, Route, RouteTable, Turn,
    figures::{Latencies, Subject, Tally, Version},
};
use slab::Slab;

use self::relapses::Relapses;
use crate::attempt::Attempt;

/// One worker's counts.
#[derive(Default)]
pub(crate) struct Tallies {
    /// By [`Member::version_id`].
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

/// How far one request has got in being counted.
#[derive(Clone, Copy)]
pub(crate) enum Tracked {
    /// The request awaits its response. Attempts before `first_attempt` belong to a route that
    /// redirected to this one.
    Waiting { slot: usize, first_attempt: usize },
    /// The head reported success. `ending` is what the trailers say, if there are any.
    Streaming { version: u64, ending: ResponseClass },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ResponseClass {
    Success,
    ClientError,
    Error,
}

impl Tallies {
    #[inline]
    pub fn count_end(
        &mut self,
        tracked: Tracked,
        attempts: &[Attempt],
        was_cut_off: bool,
        now: Instant,
    ) {
        match tracked {
            Tracked::Waiting { .. } => _ = self.count_head(tracked, attempts, None, || now),
            Tracked::Streaming { version, ending } => {
                let ending = if was_cut_off { ResponseClass::Error } else { ending };
                if let Some(counted) = self.versions.get_mut(&version) {
                    ending.add_to(&mut counted.tally);
                }
            }
        }
    }

    pub fn sweep(&mut self, table: &RouteTable) {
        if !self.versions.is_empty() {
            let members = table.routes().flat_map(|route| route.versions());
            let mut live = HashSet::default();
            for member in members {
                live.insert(member.version_id);
                if member.backend.has_canaries() {
                    live.extend(
                        member
                            .backend
                            .endpoints()
                            .canaries
                            .iter()
                            .map(|it| member.version_id_of(it)),
                    );
                }
            }
            self.versions.retain(|id, _| live.contains(id));
            self.versions.values_mut().for_each(|counted| counted.relapses.forget_old());
            self.waiting.shrink_to_fit();
        }
    }

    /// Notes a request that is about to be sent to `member` of `route`. Returns its
    /// place among the waiting requests.
    pub fn begin(&mut self, route: &Route, member: &Member) -> Option<usize> {
        self.counted(route, member)?;
        Some(self.waiting.insert((member.version_id, Instant::now())))
    }

    /// Counts an error that the proxy itself gave in place of `member`. On a route of Gateway API, a
    /// backend that is invalid or has no ready endpoint keeps its share, and fails it.
    pub fn count_unserved(&mut self, route: &Route, member: &Member) {
        if let Some(Counted { tally, .. }) = self.counted(route, member) {
            tally.requests += 1;
            tally.errors += 1;
        }
    }

    fn counted(&mut self, route: &Route, member: &Member) -> Option<&mut Counted> {
        Some(match self.versions.entry(member.version_id) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let (namespace, subject) = route.subject(member)?;
                let (tally, relapses) = Default::default();
                entry.insert(Counted { namespace, subject, tally, relapses })
            }
        })
    }

    /// Counts the response's head, or its absence. Returns `None` if nothing remains to be counted.
    pub fn count_head(
        &mut self,
        tracked: Tracked,
        attempts: &[Attempt],
        headers: Option<&Headers>,
        now: impl FnOnce() -> Instant,
    ) -> Option<Tracked> {
        let Tracked::Waiting { slot, first_attempt } = tracked else { return None };
        let (version, started) = self.waiting.try_remove(slot)?;
        let Counted { tally, relapses, .. } = self.versions.get_mut(&version)?;
        let (last, earlier) = attempts.get(first_attempt..)?.split_last()?;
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
        let outcome = ResponseClass::of(status, headers);
        tally.requests += 1;
        // A failing pod is set aside and then causes no more retries, but its version is no
        // healthier for that. So a request that was diverted from such a pod counts as retried.
        let was_spared = !earlier.is_empty() || last.turn == Turn::Diverted;
        tally.retried += u64::from(was_spared && outcome != ResponseClass::Error);
        // A pod that still answers with errors on its trial after being set aside is broken, not
        // just evicted, since an evicted pod could not answer at all.
        let is_still_broken =
            last.turn == Turn::Trial && !last.has_failed && Rotation::is_bad(status);
        tally.relapses += u64::from(is_still_broken);
        outcome.add_to(tally);
        (outcome == ResponseClass::Success)
            .then_some(Tracked::Streaming { version, ending: outcome })
    }

    /// Adds this worker's counts for `namespace` to `sums`. Versions whose release has ended are
    /// included, or their old counts would look like new requests when the next release begins.
    pub fn add_to(&self, sums: &mut HashMap<u64, Version>, namespace: &str) {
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

impl Tracked {
    /// A gRPC call reports in its trailers whether it failed.
    pub fn note_trailers(&mut self, trailers: &Headers) {
        if let Self::Streaming { ending, .. } = self {
            *ending = ResponseClass::of_grpc(trailers);
        }
    }
}

impl ResponseClass {
    fn of(status: StatusCode, headers: Option<&Headers>) -> Self {
        match status.as_u16() {
            500.. => Self::Error,
            400.. => Self::ClientError,
            _ => headers.map_or(Self::Success, Self::of_grpc),
        }
    }

    fn of_grpc(headers: &Headers) -> Self {
        match headers.get(&header::GRPC_STATUS) {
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
