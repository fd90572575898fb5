//! What `/metrics` holds, under ingress-nginx's names and our own.

use std::{collections::BTreeMap, io::Write, sync::atomic::Ordering};

use super::{
    family::{self, LabelSet, Value},
    histograms::Measure,
    series::Counts,
};
use crate::{server::Shared, worker::WorkerHandle};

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

pub(super) fn expose(shared: &Shared, output: &mut dyn Write) -> prometheus::Result<()> {
    let mut page = Page { shared, output };
    page.requests()?;
    page.process()
}

struct Page<'a> {
    shared: &'a Shared,
    output: &'a mut dyn Write,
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
        family::write(self.output, &format!("nginx_ingress_controller_{name}"), help, series)
    }

    fn own<'v>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (LabelSet, Value<'v>)>,
    ) -> prometheus::Result<()> {
        family::write(self.output, &format!("lodesman_{name}"), help, series)
    }
}
