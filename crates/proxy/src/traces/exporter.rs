//! The thread that gathers the workers' spans into batches, and sends them to the collector.
//!
//! A batch that the collector does not take is dropped. Keeping it would only push newer spans out.

use std::{
    io,
    sync::{Arc, atomic::Ordering},
    thread,
    time::Duration,
};

use arc_swap::ArcSwap;
use lodesman_route::{RouteTable, settings::traces::Export};
use lodesman_serving::LogThrottle;
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::InstrumentationScope,
    resource::v1::Resource,
    trace::v1::{ResourceSpans, ScopeSpans, Span},
};
use tokio::{
    runtime,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Traces, collector::Collector, text_attribute};
use crate::{config::Identity, dns::Resolver};

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a shutdown waits for a collector.
const LAST_EXPORT_TIMEOUT: Duration = Duration::from_secs(2);
/// Meanwhile the queues fill, and workers stop making spans.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
static COMPLAINTS: LogThrottle = LogThrottle::new(Duration::from_mins(1));

/// What the exporter needs of the proxy.
pub(crate) struct Source {
    pub table: Arc<ArcSwap<RouteTable>>,
    pub resolver: Resolver,
    pub identity: Identity,
    pub stopped: CancellationToken,
}

struct Exporter {
    traces: Arc<Traces>,
    source: Source,
    collector: Option<Collector>,
}

pub(super) fn spawn(traces: Arc<Traces>, source: Source) {
    let finishing = traces.finished.clone().drop_guard();
    let start = || -> io::Result<()> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let run = move || {
            let _finishing = finishing;
            runtime.block_on(Exporter { traces, source, collector: None }.run());
        };
        thread::Builder::new().name("traces".into()).spawn(run).map(drop)
    };
    if let Err(error) = start() {
        tracing::error!("cannot start the thread that exports spans: {error}");
    }
}

impl Exporter {
    async fn run(mut self) {
        let stopped = self.source.stopped.clone();
        let overdue = async {
            stopped.cancelled().await;
            sleep(LAST_EXPORT_TIMEOUT).await;
        };
        let rounds = async {
            loop {
                let due = timeout(self.settings().delay, self.traces.has_batch.notified());
                let is_last = stopped.run_until_cancelled(due).await.is_none();
                let has_failed = !self.round().await;
                if is_last {
                    return;
                } else if has_failed {
                    stopped.run_until_cancelled(sleep(PAUSE_AFTER_FAILURE)).await;
                }
            }
        };
        tokio::select! {
            () = rounds => {}
            () = overdue => {}
        }
    }

    /// Sends all that is queued, and returns whether the collector took it.
    async fn round(&mut self) -> bool {
        let (export, traces) = (self.settings(), self.traces.clone());
        let taken = traces.queues.iter().map(|queue| std::mem::take(&mut *queue.0.lock()));
        let mut spans = taken.flatten().collect::<Vec<_>>().into_iter();
        while spans.len() > 0 {
            let batch: Vec<_> = spans.by_ref().take(export.batch_limit.max(1)).collect();
            let count = batch.len() as u64;
            let outcome = timeout(EXPORT_TIMEOUT, self.send(batch, &export)).await;
            match outcome.unwrap_or_else(|_| Err("it does not answer".into())) {
                Ok(rejected) => {
                    traces.exported.fetch_add(count.saturating_sub(rejected), Ordering::Relaxed);
                    traces.dropped.fetch_add(rejected.min(count), Ordering::Relaxed);
                }
                Err(cause) => {
                    self.collector = None;
                    traces.dropped.fetch_add(count + spans.len() as u64, Ordering::Relaxed);
                    if COMPLAINTS.allows() {
                        let (host, port) = (export.host.unwrap_or_default(), export.port);
                        tracing::warn!("spans are dropped: the collector {host}:{port}: {cause}");
                    }
                    return false;
                }
            }
        }
        true
    }

    /// Returns how many of the spans the collector has rejected.
    async fn send(&mut self, spans: Vec<Span>, export: &Export) -> Result<u64, String> {
        let host = export.host.as_ref().ok_or("`otlp-collector-host` is not set")?;
        let request = self.request(spans, &export.service);
        // A collector closes idle connections, so a failure on an old one is tried again.
        if let Some(collector) = self.collector.as_mut().filter(|it| it.is_at(host, export.port))
            && let Ok(rejected) = collector.export(&request).await
        {
            return Ok(rejected);
        }
        let collector = Collector::connect(&self.source.resolver, host, export.port).await?;
        self.collector.insert(collector).export(&request).await
    }

    fn request(&self, spans: Vec<Span>, service: &str) -> ExportTraceServiceRequest {
        let Identity { namespace, pod, .. } = &self.source.identity;
        let known =
            [("service.name", service), ("k8s.namespace.name", namespace), ("k8s.pod.name", pod)];
        let known = known.into_iter().filter(|(_, value)| !value.is_empty());
        let attributes = known.map(|(key, value)| text_attribute(key, value)).collect();
        let (name, version) = ("lodesman".into(), env!("CARGO_PKG_VERSION").into());
        let scope = Some(InstrumentationScope { name, version, ..<_>::default() });
        let all = ResourceSpans {
            resource: Some(Resource { attributes, ..<_>::default() }),
            scope_spans: vec![ScopeSpans { scope, spans, ..<_>::default() }],
            ..<_>::default()
        };
        ExportTraceServiceRequest { resource_spans: vec![all] }
    }

    fn settings(&self) -> Export {
        self.source.table.load().settings.traces.export.clone()
    }
}
