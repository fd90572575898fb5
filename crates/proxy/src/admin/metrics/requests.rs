//! Writes the request metrics, summed over all workers.

use std::collections::BTreeMap;

use lodesman_route::hash::identity;

use super::{
    MetricsWriter,
    family::{LabelSet, Value},
    source_labels,
};
use crate::{
    shared::Shared,
    telemetry::{
        MetricsConfig,
        histograms::Measure,
        outcome::Outcome,
        room::Detail,
        series::{Counts, Labels},
    },
};

/// The workers' counts, under the labels that each family of metrics has.
#[derive(Default)]
struct Sums {
    requests: BTreeMap<LabelSet, u64>,
    histograms: BTreeMap<LabelSet, Counts>,
    by_service: BTreeMap<LabelSet, Counts>,
}

impl MetricsWriter<'_> {
    pub(super) fn requests(&mut self) -> prometheus::Result<()> {
        fn each<'a, T>(
            series: &'a BTreeMap<LabelSet, T>,
            value: impl Fn(&'a T) -> Value<'a>,
        ) -> impl Iterator<Item = (LabelSet, Value<'a>)> {
            series.iter().map(move |(labels, counts)| (labels.clone(), value(counts)))
        }
        let (config, sums) = (&self.shared.metrics, Sums::of(self.shared));
        if config.shows("requests") {
            let requests = each(&sums.requests, |count| Value::Counter(*count));
            self.nginx("requests", "Requests from clients.", requests)?;
        }
        for measure in Measure::ALL.into_iter().filter(|measure| config.shows(measure.name())) {
            let histograms = each(&sums.histograms, |counts| {
                Value::Histogram(&counts.histograms, &config.buckets, measure)
            });
            self.nginx(measure.name(), measure.help(), histograms)?;
        }
        let requests = each(&sums.by_service, |counts| Value::Counter(counts.requests()));
        self.own("service_requests_total", "Requests sent to a Service.", requests)?;
        let help = "Requests that a Service answered with 5xx, or not at all, or not to the end.";
        let errors = each(&sums.by_service, |counts| Value::Counter(counts.errors));
        self.own("service_errors_total", help, errors)?;
        let durations = each(&sums.by_service, |counts| {
            Value::Histogram(&counts.histograms, &config.buckets, Measure::ResponseDuration)
        });
        let help = "Time until a Service's response ended.";
        self.own("service_response_duration_seconds", help, durations)
    }

    pub(super) fn local_replies(&mut self) -> prometheus::Result<()> {
        let mut sums = BTreeMap::<_, u64>::new();
        for worker in &self.shared.workers {
            for (key, replies) in &worker.series.lock().local_replies {
                *sums.entry(key.clone()).or_default() += replies.count;
            }
        }
        let series = sums.into_iter().map(|((source, cause, status), count)| {
            let mut labels = source_labels(source.as_ref());
            let status = status.map(|status| status.to_string()).unwrap_or_default();
            labels.extend([("cause", cause.label().to_owned()), ("status", status)]);
            (labels, Value::Counter(count))
        });
        self.own("local_replies_total", "Responses that the proxy made itself.", series)
    }
}

impl Sums {
    fn of(shared: &Shared) -> Self {
        let (config, mut sums) = (&shared.metrics, Self::default());
        // The lock is taken first, or a scrape with older counts could undo a newer one's allotment.
        let mut room = shared.room.lock();
        let mut by_route = BTreeMap::<(LabelSet, Outcome), Counts>::new();
        for worker in &shared.workers {
            let copy: Vec<_> = (worker.series.lock().series.iter())
                .map(|(key, series)| (key.outcome, series.clone()))
                .collect();
            for (outcome, series) in copy {
                let outcome = if config.has_status_classes { outcome.by_class() } else { outcome };
                let route = route_labels(&series.labels, config);
                if let Some(service) = &series.labels.answered_by {
                    let labels = [&route[..2], &[("service", service.to_string())]].concat();
                    add(&mut sums.by_service, labels, &series.counts);
                }
                add(&mut by_route, (route, outcome), &series.counts);
            }
        }
        let all =
            by_route.iter().map(|((it, outcome), sum)| ((identity(it), *outcome), sum.requests()));
        room.allot(all.collect(), config.histogram_limit);
        for ((route, outcome), counts) in by_route {
            let (of_counter, of_histograms) = match room.detail((identity(&route), outcome)) {
                Detail::All => (outcome, outcome),
                Detail::Counter => (outcome, outcome.folded()),
                Detail::None => (outcome.folded(), outcome.folded()),
            };
            let labels = |outcome: Outcome| {
                let method = ("method", outcome.method_label().to_owned());
                [&route[..], &[method, ("status", outcome.status_label())]].concat()
            };
            *sums.requests.entry(labels(of_counter)).or_default() += counts.requests();
            add(&mut sums.histograms, labels(of_histograms), &counts);
        }
        sums
    }
}

/// The first two name the Ingress.
fn route_labels(labels: &Labels, config: &MetricsConfig) -> LabelSet {
    let always = [
        ("namespace", &labels.namespace),
        ("ingress", &labels.ingress),
        ("path", &labels.path),
        ("service", &labels.service),
        ("canary", &labels.canary),
    ];
    let host = config.has_host_label.then_some(("host", &labels.host));
    always.into_iter().chain(host).map(|(name, value)| (name, value.to_string())).collect()
}

fn add<K: Ord>(sums: &mut BTreeMap<K, Counts>, key: K, counts: &Counts) {
    sums.entry(key).and_modify(|sum| sum.add(counts)).or_insert_with(|| counts.clone());
}
