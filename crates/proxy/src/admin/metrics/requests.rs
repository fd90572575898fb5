//! Writes the request metrics, summed over all workers.

use std::collections::BTreeMap;

use super::{
    MetricsWriter,
    family::{LabelSet, Value},
};
use crate::telemetry::{histograms::Measure, series::Counts};

const REQUEST_HISTOGRAMS: [(&str, &str, Measure); 7] = [
    (
        "request_duration_seconds",
        "Time from a request's head to its response's end.",
        Measure::RequestDuration,
    ),
    ("connect_duration_seconds", "Time to connect to the backend.", Measure::ConnectDuration),
    (
        "header_duration_seconds",
        "Time until the backend's response began.",
        Measure::HeaderDuration,
    ),
    (
        "response_duration_seconds",
        "Time until the backend's response ended.",
        Measure::ResponseDuration,
    ),
    ("request_size", "Bytes of a request, head included.", Measure::RequestSize),
    ("response_size", "Bytes of a response, head included.", Measure::ResponseSize),
    ("bytes_sent", "Bytes of a response, in wider buckets.", Measure::BytesSent),
];

impl MetricsWriter<'_> {
    pub(super) fn requests(&mut self) -> prometheus::Result<()> {
        let (mut by_route, mut by_service) =
            (BTreeMap::<_, Counts>::new(), BTreeMap::<_, Counts>::new());
        for worker in &self.shared.workers {
            let copy: Vec<_> = worker
                .series
                .lock()
                .series
                .iter()
                .map(|(key, series)| (*key, series.clone()))
                .collect();
            for (key, series) in copy {
                let labels = &series.labels;
                let owner = [
                    ("namespace", labels.namespace.to_string()),
                    ("ingress", labels.ingress.to_string()),
                ];
                let request = [
                    ("host", labels.host.to_string()),
                    ("path", labels.path.to_string()),
                    ("service", labels.service.to_string()),
                    ("canary", labels.canary.to_string()),
                    ("method", key.method().to_owned()),
                    ("status", key.status.to_string()),
                ];
                by_route.entry([&owner[..], &request].concat()).or_default().add(&series.counts);
                if let Some(service) = &labels.answered_by {
                    let labels = [&owner[..], &[("service", service.to_string())]].concat();
                    by_service.entry(labels).or_default().add(&series.counts);
                }
            }
        }
        fn each<'a>(
            series: &'a BTreeMap<LabelSet, Counts>,
            value: impl Fn(&'a Counts) -> Value<'a>,
        ) -> impl Iterator<Item = (LabelSet, Value<'a>)> {
            series.iter().map(move |(labels, counts)| (labels.clone(), value(counts)))
        }
        let requests =
            |counts: &Counts| Value::Counter(counts.histograms.count(Measure::RequestDuration));
        self.nginx("requests", "Requests from clients.", each(&by_route, requests))?;
        for (name, help, measure) in REQUEST_HISTOGRAMS {
            self.nginx(
                name,
                help,
                each(&by_route, |counts| Value::Histogram(&counts.histograms, measure)),
            )?;
        }
        self.own(
            "service_requests_total",
            "Requests sent to a Service.",
            each(&by_service, requests),
        )?;
        let help = "Requests that a Service answered with 5xx, or not at all, or not to the end.";
        self.own(
            "service_errors_total",
            help,
            each(&by_service, |counts| Value::Counter(counts.errors)),
        )?;
        let durations = each(&by_service, |counts| {
            Value::Histogram(&counts.histograms, Measure::ResponseDuration)
        });
        self.own(
            "service_response_duration_seconds",
            "Time until a Service's response ended.",
            durations,
        )
    }
}
