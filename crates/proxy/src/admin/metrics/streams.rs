//! Writes the metrics of TCP and UDP sessions and of relayed TLS, summed over all workers.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed};

use lodesman_route::Cause;

use super::{
    MetricsWriter,
    family::{LabelSet, Value},
};
use crate::telemetry::streams::{StreamLabels, session_status};

impl MetricsWriter<'_> {
    pub(super) fn streams(&mut self) -> prometheus::Result<()> {
        let [mut ended, mut open, mut received, mut sent]: [BTreeMap<LabelSet, u64>; 4] =
            Default::default();
        for worker in &self.shared.workers {
            for (labels, series) in &worker.series.lock().streams.0 {
                let labels = label_set(labels);
                for (cause, count) in &series.ended {
                    let status = ("status", session_status(*cause).to_string());
                    let cause = ("cause", cause.map_or("", Cause::label).to_owned());
                    *ended.entry([&labels[..], &[status, cause]].concat()).or_default() += count;
                }
                *open.entry(labels.clone()).or_default() += series.open_sessions() as u64;
                *received.entry(labels.clone()).or_default() += series.bytes.received.load(Relaxed);
                *sent.entry(labels).or_default() += series.bytes.sent.load(Relaxed);
            }
        }
        for (name, help, sums) in [
            ("stream_sessions_total", "TCP, UDP and TLS sessions that have ended.", ended),
            ("stream_received_bytes_total", "Bytes relayed from clients.", received),
            ("stream_sent_bytes_total", "Bytes relayed to clients.", sent),
        ] {
            let series = sums.into_iter().map(|(labels, sum)| (labels, Value::Counter(sum)));
            self.own(name, help, series)?;
        }
        let open = open.into_iter().map(|(labels, sum)| (labels, Value::Gauge(sum as f64)));
        self.own("stream_open_sessions", "TCP, UDP and TLS sessions that are open.", open)
    }
}

fn label_set(labels: &StreamLabels) -> LabelSet {
    let StreamLabels { protocol, port, source, service } = labels;
    vec![
        ("protocol", (*protocol).to_owned()),
        ("port", port.to_string()),
        ("namespace", labels.namespace().map(ToString::to_string).unwrap_or_default()),
        ("ingress", source.as_ref().map(|it| it.label().to_string()).unwrap_or_default()),
        ("service", service.as_ref().map(|it| it.name.to_string()).unwrap_or_default()),
    ]
}
