//! Writes the metrics that describe the process and the release runs.

use std::{collections::BTreeMap, sync::atomic::Ordering};

use lodesman_route::figures::Canary;
use rustix::time::{ClockId, clock_gettime};

use super::{
    MetricsWriter,
    family::{Value, bare},
};
use crate::shared::WorkerHandle;

impl MetricsWriter<'_> {
    pub(super) fn process(&mut self) -> prometheus::Result<()> {
        let shared = self.shared;
        let sum = |read: fn(&WorkerHandle) -> u64| shared.workers.iter().map(read).sum::<u64>();
        let state = |state: &str, value| (vec![("state", state.to_owned())], value);

        let open = Value::Gauge(sum(|worker| worker.connections.load(Ordering::Relaxed)) as f64);
        self.nginx(
            "nginx_process_connections",
            "Open client connections.",
            [state("active", open)],
        )?;
        let accepted = sum(|worker| worker.accepted.load(Ordering::Relaxed));
        let accepted = ["accepted", "handled"].map(|name| state(name, Value::Counter(accepted)));
        self.nginx("nginx_process_connections_total", "Client connections.", accepted)?;
        let requests = bare(Value::Counter(sum(|worker| worker.series.lock().requests)));
        self.nginx(
            "nginx_process_requests_total",
            "Requests, with or without an Ingress.",
            requests,
        )?;

        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        let cpu = bare(Value::FractionalCounter(cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9));
        self.nginx("nginx_process_cpu_seconds_total", "CPU time, user and system.", cpu)?;
        let memory = resident_bytes().map(|bytes| (Vec::new(), Value::Gauge(bytes as f64)));
        self.nginx("nginx_process_resident_memory_bytes", "Resident memory.", memory)?;

        let build = (vec![("release", env!("CARGO_PKG_VERSION").to_owned())], Value::Gauge(1.0));
        self.nginx("build_info", "Lodesman's version.", [build])?;
        let leadership = shared.leadership.lock().clone();
        let leadership = leadership
            .map(|(lease, holds)| (vec![("name", lease)], Value::Gauge(u8::from(holds).into())));
        self.nginx("leader_election_status", "1 on the replica that holds the Lease.", leadership)?;
        let spans = [("exported", &shared.traces.exported), ("dropped", &shared.traces.dropped)];
        let spans = spans.map(|(outcome, count)| {
            (vec![("outcome", outcome.to_owned())], Value::Counter(count.load(Ordering::Relaxed)))
        });
        self.own("trace_spans_total", "Sampled spans, by what became of them.", spans)?;
        let dropped = bare(Value::Counter(sum(|worker| worker.log.lock().dropped)));
        self.own("access_log_dropped_lines_total", "Log lines that stdout did not take.", dropped)
    }

    pub(super) fn refusals(&mut self) -> prometheus::Result<()> {
        let mut sums = BTreeMap::<_, u64>::new();
        for worker in &self.shared.workers {
            for (key, count) in &worker.series.lock().refusals {
                *sums.entry(*key).or_default() += count;
            }
        }
        let series = sums.into_iter().map(|((cause, status), count)| {
            (
                vec![("cause", cause.to_owned()), ("status", status.to_string())],
                Value::Counter(count),
            )
        });
        self.own("refused_requests_total", "Requests refused before they had a route.", series)
    }

    pub(super) fn runs(&mut self) -> prometheus::Result<()> {
        let runs = self.shared.run_monitor.runs().into_iter().map(|(canary, is_unwatched)| {
            let Canary { namespace, ingress, service } = canary;
            let labels = [("namespace", namespace), ("ingress", ingress), ("service", service)];
            let labels = labels.map(|(name, value)| (name, value.to_string()));
            (labels.into(), Value::Gauge(u8::from(is_unwatched).into()))
        });
        self.own("release_unwatched", "1 if a run is under way and nobody watches it.", runs)
    }
}

fn resident_bytes() -> Option<usize> {
    let pages = std::fs::read_to_string("/proc/self/statm").ok()?;
    Some(pages.split(' ').nth(1)?.parse::<usize>().ok()? * rustix::param::page_size())
}
