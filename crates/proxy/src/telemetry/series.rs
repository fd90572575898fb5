//! One worker's request metrics. A series is created on first use, and a scrape sums the series of
//! all workers.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use http::Method;
use lodesman_route::{Member, Name, Route, RouteTable};

use super::{histograms::Histograms, tallies::Tallies};

/// Any other method is counted under one label, so that clients cannot create series without limit.
const METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH", "OPTIONS", "CONNECT", "TRACE"];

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
    pub tallies: Tallies,
    ticks: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SeriesKey {
    /// Stands for the route's labels, and for the Service if one was chosen.
    subject: u64,
    pub status: u16,
    method: u8,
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

#[derive(Clone, Default)]
pub(crate) struct Counts {
    pub histograms: Histograms,
    /// Requests that the Service answered with 5xx, or not at all, or not to the end.
    pub errors: u64,
}

impl SeriesSet {
    /// The counts for requests with these labels. The series is created on first use.
    #[inline]
    pub fn counts(
        &mut self,
        route: &Route,
        chosen: Option<&Member>,
        method: &Method,
        status: u16,
    ) -> &mut Counts {
        let key =
            SeriesKey { subject: subject(route, chosen), status, method: method_index(method) };
        let new = || {
            let labels = Arc::new(Labels::new(route, chosen));
            Box::new(Series { labels, counts: Counts::default(), is_orphan: false })
        };
        &mut self.series.entry(key).or_insert_with(new).counts
    }

    /// Called once a second. Now and then it drops the series of routes that are gone.
    pub fn tidy(&mut self, table: &RouteTable) {
        self.ticks = (self.ticks + 1) % SWEEP_TICKS;
        if self.ticks != 0 || self.requests == 0 {
            return;
        }
        self.tallies.sweep(table);
        let live: HashSet<u64> = table
            .routes()
            .flat_map(|route| route.members().map(Some).chain([None]).map(|it| subject(route, it)))
            .collect();
        self.series.retain(|key, series| {
            let was_orphan = std::mem::replace(&mut series.is_orphan, !live.contains(&key.subject));
            !(was_orphan && series.is_orphan)
        });
    }
}

#[inline]
fn subject(route: &Route, chosen: Option<&Member>) -> u64 {
    chosen.map_or(route.id, |member| member.id).wrapping_add(route.labels_id)
}

fn method_index(method: &Method) -> u8 {
    METHODS.iter().position(|known| *known == method.as_str()).unwrap_or(METHODS.len()) as u8
}

impl SeriesKey {
    pub fn method(self) -> &'static str {
        METHODS.get(usize::from(self.method)).unwrap_or(&"invalid_method")
    }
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
    pub fn add(&mut self, other: &Self) {
        self.histograms.add(&other.histograms);
        self.errors += other.errors;
    }
}
