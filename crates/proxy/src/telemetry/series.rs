//! One worker's request metrics. A series is made on first use; a scrape sums the workers'.

use std::{sync::Arc, time::Instant};

use foldhash::{HashMap, HashSet};
use http::Method;
use lodesman_objects::Name;
use lodesman_routing::{Member, Route, RouteTable};

use super::{
    Record,
    histograms::{Histograms, Measure},
    tallies::Tallies,
};

/// A client must not be able to mint label values.
const METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH", "OPTIONS", "CONNECT", "TRACE"];

/// A series outlives its route by one to two times this many seconds, so that its last counts
/// are scraped.
const SWEEP_TICKS: u32 = 120;

#[derive(Default)]
pub(crate) struct SeriesSet {
    pub(super) series: HashMap<SeriesKey, Box<Series>>,
    /// Also those that no Ingress claims.
    pub(super) requests: u64,
    pub(super) tallies: Tallies,
    ticks: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SeriesKey {
    /// The id of the chosen member, or else of the route.
    subject: u64,
    pub status: u16,
    method: u8,
}

#[derive(Clone)]
pub(super) struct Series {
    pub labels: Arc<Labels>,
    pub counts: Counts,
    is_orphan: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Labels {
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
pub(super) struct Counts {
    pub histograms: Histograms,
    /// Requests that the Service answered with 5xx, or not at all, or not to the end.
    pub errors: u64,
}

impl SeriesSet {
    pub(super) fn count(&mut self, record: &Record, now: Instant) {
        self.requests += 1;
        self.tallies.count_end(record, now);
        if record.client.worker.shared.disable_request_metrics {
            return;
        }
        let Some(route) = record.route.as_deref().filter(|route| route.ingress.is_some()) else {
            return;
        };
        // An error page, which may well come with 200, must not make a failing version look sound.
        let covered = record.covered();
        let key = SeriesKey {
            subject: record.chosen().map_or(route.id, |member| member.id),
            status: covered.map_or(record.status, |covered| covered.status.as_u16()),
            method: method_index(&record.head.method),
        };
        let new = || {
            let labels = Arc::new(Labels::new(route, record.chosen()));
            Box::new(Series { labels, counts: Counts::default(), is_orphan: false })
        };
        let Counts { histograms, errors } = &mut self.series.entry(key).or_insert_with(new).counts;
        let sent = (record.sent_head + record.sent_body) as f64;
        histograms
            .observe(Measure::RequestDuration, now.duration_since(record.started).as_secs_f64());
        histograms.observe(Measure::RequestSize, record.received as f64);
        histograms.observe(Measure::ResponseSize, sent);
        histograms.observe(Measure::BytesSent, sent);
        let Some(attempt) = record.attempts.last() else { return };
        histograms.observe(Measure::ConnectDuration, attempt.connect_time.as_secs_f64());
        let response_time = covered.map_or(now, |it| it.at).duration_since(attempt.started);
        histograms.observe(Measure::ResponseDuration, response_time.as_secs_f64());
        if let Some(time) = attempt.header_time.filter(|_| !attempt.has_failed) {
            histograms.observe(Measure::HeaderDuration, time.as_secs_f64());
        }
        let is_error =
            record.was_cut_off || attempt.status.is_some_and(|status| status.is_server_error());
        *errors += u64::from(is_error);
    }

    /// Called once a second.
    pub fn tidy(&mut self, table: &RouteTable) {
        self.ticks = (self.ticks + 1) % SWEEP_TICKS;
        if self.ticks != 0 || self.requests == 0 {
            return;
        }
        self.tallies.sweep(table);
        let live: HashSet<u64> = table
            .routes()
            .flat_map(|route| route.members().map(|member| member.id).chain([route.id]))
            .collect();
        self.series.retain(|key, series| {
            let was_orphan = std::mem::replace(&mut series.is_orphan, !live.contains(&key.subject));
            !(was_orphan && series.is_orphan)
        });
    }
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
            namespace: route.ingress.as_ref().map(|key| key.namespace.clone()).unwrap_or_default(),
            ingress: route.ingress.as_ref().map(|key| key.name.clone()).unwrap_or_default(),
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
