//! One worker's request metrics. A series is created on first use, and a scrape sums the series of
//! all workers.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lodesman_route::{Cause, Member, Name, Route, RouteTable, Source};

use super::{
    histograms::{Buckets, Histograms, Measure},
    outcome::{OUTCOME_LIMIT, Outcome},
    streams::StreamSet,
    tallies::Tallies,
};

/// A series outlives its route by one to two times this many seconds, so that its last counts
/// are scraped.
const SWEEP_TICKS: u32 = 120;

#[derive(Default)]
pub(crate) struct SeriesSet {
    pub series: HashMap<SeriesKey, Box<Series>>,
    /// All requests, including those that match no Ingress.
    pub requests: u64,
    /// The requests that were refused before they had a route, by cause and status.
    pub refusals: HashMap<(&'static str, u16), u64>,
    /// The responses that the proxy made itself, by Ingress, cause and status.
    pub local_replies: HashMap<(Option<Source>, Cause, Option<u16>), LocalReplies>,
    pub streams: StreamSet,
    pub tallies: Tallies,
    /// How many series each subject has.
    widths: HashMap<u64, usize>,
    ticks: u32,
}

#[derive(Default)]
pub(crate) struct LocalReplies {
    pub count: u64,
    is_orphan: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SeriesKey {
    /// Stands for the route's labels, and for the Service if one was chosen.
    subject: u64,
    pub outcome: Outcome,
}

#[derive(Clone)]
pub(crate) struct Series {
    pub labels: Arc<Labels>,
    pub counts: Counts,
    is_orphan: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Labels {
    pub namespace: Name,
    pub ingress: Name,
    pub host: Name,
    pub path: Name,
    pub service: Name,
    pub canary: Name,
    /// The Service that was chosen, if one was.
    pub answered_by: Option<Name>,
}

#[derive(Clone)]
pub(crate) struct Counts {
    pub histograms: Histograms,
    /// Requests that the Service answered with 5xx, or not at all, or not to the end.
    pub errors: u64,
}

impl SeriesSet {
    /// Gives `count` the counts for requests with these labels.
    #[inline]
    pub fn count(
        &mut self,
        (route, chosen, outcome): (&Route, Option<&Member>, Outcome),
        buckets: &Buckets,
        count: impl FnOnce(&mut Counts),
    ) {
        let key = SeriesKey { subject: subject(route, chosen), outcome };
        count(match self.series.get_mut(&key) {
            Some(series) => &mut series.counts,
            None => self.create(key, (route, chosen), buckets),
        });
    }

    /// A subject that has too many series gets a wider one, so that memory stays bounded.
    #[cold]
    fn create(
        &mut self,
        mut key: SeriesKey,
        (route, chosen): (&Route, Option<&Member>),
        buckets: &Buckets,
    ) -> &mut Counts {
        let width = self.widths.entry(key.subject).or_default();
        if *width >= OUTCOME_LIMIT && !key.outcome.is_usual() {
            key.outcome = key.outcome.folded();
        }
        let new = || {
            *width += 1;
            let counts = Counts { histograms: Histograms::new(buckets), errors: 0 };
            let labels = Arc::new(Labels::new(route, chosen));
            Box::new(Series { labels, counts, is_orphan: false })
        };
        &mut self.series.entry(key).or_insert_with(new).counts
    }

    /// Called once a second. Now and then it drops the series of routes that are gone.
    pub fn tidy(&mut self, table: &RouteTable) {
        self.ticks = (self.ticks + 1) % SWEEP_TICKS;
        if self.ticks != 0 {
            return;
        }
        self.streams.sweep(table);
        if self.requests == 0 {
            return;
        }
        self.tallies.sweep(table);
        let (mut live, mut sources) = (HashSet::<u64>::default(), HashSet::<&Source>::default());
        for route in table.routes() {
            live.extend(route.members().map(Some).chain([None]).map(|it| subject(route, it)));
            sources.extend(&route.source);
        }
        let stays = |was_orphan: &mut bool, is_live: bool| {
            !std::mem::replace(was_orphan, !is_live) || is_live
        };
        self.series.retain(|key, it| stays(&mut it.is_orphan, live.contains(&key.subject)));
        self.local_replies.retain(|(source, ..), it| {
            stays(&mut it.is_orphan, source.as_ref().is_none_or(|it| sources.contains(&it)))
        });
        self.widths.clear();
        self.series.keys().for_each(|key| *self.widths.entry(key.subject).or_default() += 1);
    }
}

#[inline]
fn subject(route: &Route, chosen: Option<&Member>) -> u64 {
    chosen.map_or(route.id, |member| member.id).wrapping_add(route.labels_id)
}

impl Labels {
    fn new(route: &Route, chosen: Option<&Member>) -> Self {
        let named = chosen.or_else(|| route.members().find(|member| member.is_stable));
        let canary = chosen.filter(|member| !member.is_stable);
        Self {
            namespace: route.source.as_ref().map(|key| key.namespace.clone()).unwrap_or_default(),
            ingress: route.source.as_ref().map(|key| key.label()).unwrap_or_default(),
            host: if route.host.is_empty() { "_".into() } else { route.host.clone() },
            path: route.path.clone(),
            service: named.map(|member| member.service_label.clone()).unwrap_or_default(),
            canary: canary.map(|member| member.backend.name.clone()).unwrap_or_default(),
            answered_by: chosen.map(|member| member.backend.service.name.clone()),
        }
    }
}

impl Counts {
    pub fn requests(&self) -> u64 {
        self.histograms.count(Measure::RequestDuration)
    }

    pub fn add(&mut self, other: &Self) {
        self.histograms.add(&other.histograms);
        self.errors += other.errors;
    }
}
