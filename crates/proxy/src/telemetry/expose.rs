//! The text of `/metrics`, under ingress-nginx's names and our own.

use std::{collections::BTreeMap, sync::atomic::Ordering};

use prometheus::{
    TextEncoder,
    proto::{self, LabelPair, Metric, MetricFamily, MetricType},
};

use super::series::{Counts, Histogram, LENGTHS, SECONDS, SIZES};
use crate::{server::Shared, worker::WorkerHandle};

type LabelSet = Vec<(&'static str, String)>;
type Pick = fn(&Counts) -> &Histogram;

const REQUEST_HISTOGRAMS: [(&str, &str, &[f64], Pick); 7] = [
    (
        "request_duration_seconds",
        "Time from a request's head to its response's end.",
        SECONDS,
        |counts| &counts.request_duration,
    ),
    ("connect_duration_seconds", "Time to connect to the backend.", SECONDS, |counts| {
        &counts.connect_duration
    }),
    ("header_duration_seconds", "Time until the backend's response began.", SECONDS, |counts| {
        &counts.header_duration
    }),
    ("response_duration_seconds", "Time until the backend's response ended.", SECONDS, |counts| {
        &counts.response_duration
    }),
    ("request_size", "Bytes of a request, head included.", LENGTHS, |counts| &counts.request_size),
    ("response_size", "Bytes of a response, head included.", LENGTHS, |counts| {
        &counts.response_size
    }),
    ("bytes_sent", "Bytes of a response, in wider buckets.", SIZES, |counts| &counts.bytes_sent),
];

pub(crate) fn expose(shared: &Shared) -> prometheus::Result<String> {
    let mut page = Page { shared, text: String::new() };
    page.requests()?;
    page.process()?;
    Ok(page.text)
}

struct Page<'a> {
    shared: &'a Shared,
    text: String,
}

enum Value<'a> {
    Counter(u64),
    Gauge(f64),
    Histogram(&'a [f64], &'a Histogram),
}

impl Page<'_> {
    fn requests(&mut self) -> prometheus::Result<()> {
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
        let requests = |counts: &Counts| Value::Counter(counts.request_duration.count());
        self.nginx("requests", "Requests from clients.", each(&by_route, requests))?;
        for (name, help, bounds, pick) in REQUEST_HISTOGRAMS {
            self.nginx(
                name,
                help,
                each(&by_route, |counts| Value::Histogram(bounds, pick(counts))),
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
        let durations =
            each(&by_service, |counts| Value::Histogram(SECONDS, &counts.response_duration));
        self.own(
            "service_response_duration_seconds",
            "Time until a Service's response ended.",
            durations,
        )
    }

    fn process(&mut self) -> prometheus::Result<()> {
        let shared = self.shared;
        let sum = |read: fn(&WorkerHandle) -> u64| shared.workers.iter().map(read).sum::<u64>();
        let state = |state: &str, value| (vec![("state", state.to_owned())], value);
        let bare = |value| [(Vec::new(), value)];

        let open = Value::Gauge(sum(|worker| worker.connections.load(Ordering::Relaxed)) as f64);
        self.nginx(
            "nginx_process_connections",
            "Open client connections.",
            [state("active", open)],
        )?;
        let accepted = sum(|worker| worker.accepted.load(Ordering::Relaxed));
        let accepted = ["accepted", "handled"].map(|name| state(name, Value::Counter(accepted)));
        self.nginx("nginx_process_connections_total", "Client connections.", accepted)?;
        let requests = Value::Counter(sum(|worker| worker.series.lock().requests));
        self.nginx(
            "nginx_process_requests_total",
            "Requests, with or without an Ingress.",
            bare(requests),
        )?;
        let tables = Value::Counter(shared.tables_served.load(Ordering::Relaxed));
        self.nginx("success", "Route tables put in force.", bare(tables))?;
        let build = (vec![("release", env!("CARGO_PKG_VERSION").to_owned())], Value::Gauge(1.0));
        self.nginx("build_info", "Lodesman's version.", [build])?;
        let leadership = shared.leadership.lock().clone();
        let leadership = leadership
            .map(|(lease, holds)| (vec![("name", lease)], Value::Gauge(u8::from(holds).into())));
        self.nginx("leader_election_status", "1 on the replica that holds the Lease.", leadership)?;

        let table = shared.table.load_full();
        let expiries = table.certificates().map(|(host, certificate)| {
            let secret = &certificate.secret;
            let labels =
                [("host", host), ("namespace", &secret.namespace), ("secret_name", &secret.name)];
            (
                labels.map(|(name, value)| (name, value.to_owned())).into(),
                Value::Gauge(certificate.expires as f64),
            )
        });
        self.nginx(
            "ssl_expire_time_seconds",
            "When a certificate expires, since the Unix epoch.",
            expiries,
        )?;
        let dropped = Value::Counter(sum(|worker| worker.log.lock().dropped));
        self.own(
            "access_log_dropped_lines_total",
            "Log lines that stdout did not take.",
            bare(dropped),
        )
    }

    fn nginx<'v>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (LabelSet, Value<'v>)>,
    ) -> prometheus::Result<()> {
        let identity = &self.shared.identity;
        let controller = [
            ("controller_class", identity.class.clone()),
            ("controller_namespace", identity.namespace.clone()),
            ("controller_pod", identity.pod.clone()),
        ];
        let series =
            series.into_iter().map(|(labels, value)| ([&labels[..], &controller].concat(), value));
        self.family(format!("nginx_ingress_controller_{name}"), help, series)
    }

    fn own<'v>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (LabelSet, Value<'v>)>,
    ) -> prometheus::Result<()> {
        self.family(format!("lodesman_{name}"), help, series)
    }

    fn family<'v>(
        &mut self,
        name: String,
        help: &str,
        series: impl IntoIterator<Item = (LabelSet, Value<'v>)>,
    ) -> prometheus::Result<()> {
        let mut family = MetricFamily::default();
        let metrics: Vec<_> = (series.into_iter())
            .map(|(labels, value)| {
                let mut metric = Metric::from_label(label_pairs(labels));
                family.set_field_type(value.store(&mut metric));
                metric
            })
            .collect();
        if metrics.is_empty() {
            return Ok(());
        }
        family.set_name(name);
        family.set_help(help.into());
        family.set_metric(metrics);
        TextEncoder.encode_utf8(&[family], &mut self.text)
    }
}

fn label_pairs(mut labels: LabelSet) -> Vec<LabelPair> {
    labels.sort_unstable();
    let pair = |(name, value): (&str, String)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value);
        pair
    };
    labels.into_iter().map(pair).collect()
}

impl Value<'_> {
    fn store(self, metric: &mut Metric) -> MetricType {
        match self {
            Self::Counter(count) => {
                let mut counter = proto::Counter::default();
                counter.set_value(count as f64);
                metric.set_counter(counter);
                MetricType::COUNTER
            }
            Self::Gauge(value) => {
                let mut gauge = proto::Gauge::default();
                gauge.set_value(value);
                metric.set_gauge(gauge);
                MetricType::GAUGE
            }
            Self::Histogram(bounds, observed) => {
                let mut below = 0;
                let buckets = bounds.iter().zip(observed.buckets).map(|(bound, count)| {
                    below += count;
                    let mut bucket = proto::Bucket::default();
                    bucket.set_upper_bound(*bound);
                    bucket.set_cumulative_count(below);
                    bucket
                });
                let mut histogram = proto::Histogram::default();
                histogram.set_bucket(buckets.collect());
                histogram.set_sample_count(observed.count());
                histogram.set_sample_sum(observed.sum);
                metric.set_histogram(histogram);
                MetricType::HISTOGRAM
            }
        }
    }
}
