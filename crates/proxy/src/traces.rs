//! OpenTelemetry tracing. A traced request has one span, which `request::trace` begins and ends.
//!
//! Each worker keeps its finished spans in a [`SpanQueue`] of its own. The `exporter` thread takes
//! them from there and sends them to the collector, so a collector that is slow or dead costs only
//! spans. That thread starts with the first span.

mod collector;
mod context;
mod exporter;

use std::sync::{
    Arc, Once,
    atomic::{AtomicU64, Ordering},
};

use lodesman_route::settings::traces::Export;
use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, KeyValue, any_value::Value},
    trace::v1::Span,
};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub(crate) use self::{context::TraceContext, exporter::Source};

/// A longer name or value is cut, so that clients cannot make a full queue large.
const TEXT_LIMIT: usize = 1 << 10;

/// The spans of all workers on their way to the collector.
pub(crate) struct Traces {
    queues: Box<[SpanQueue]>,
    pub exported: AtomicU64,
    pub dropped: AtomicU64,
    /// Wakes the exporter before its time, when a queue holds a whole batch.
    has_batch: Notify,
    started: Once,
    /// Fires when the exporter has sent its last spans.
    finished: CancellationToken,
}

/// The alignment keeps workers off each other's cache lines.
#[derive(Default)]
#[repr(align(128))]
struct SpanQueue(Mutex<Vec<Span>>);

impl Traces {
    pub fn new(workers: usize) -> Arc<Self> {
        Arc::new(Self {
            queues: (0..workers).map(|_| SpanQueue::default()).collect(),
            exported: AtomicU64::new(0),
            dropped: AtomicU64::new(0),
            has_batch: Notify::new(),
            started: Once::new(),
            finished: CancellationToken::new(),
        })
    }

    /// Queues a worker's span, which is made only if there is room for it.
    pub fn record(
        self: &Arc<Self>,
        worker: usize,
        export: &Export,
        source: impl FnOnce() -> Source,
        span: impl FnOnce() -> Span,
    ) {
        self.started.call_once(|| exporter::spawn(self.clone(), source()));
        let Some(SpanQueue(queue)) = self.queues.get(worker) else { return };
        let mut queue = queue.lock();
        if queue.len() >= export.queue_limit {
            self.dropped.fetch_add(1, Ordering::Relaxed);
            return;
        }
        queue.push(span());
        if queue.len() >= export.batch_limit.min(export.queue_limit) {
            self.has_batch.notify_one();
        }
    }

    /// Waits for the last spans to be sent, once the proxy has stopped.
    pub async fn flushed(&self) {
        if self.started.is_completed() {
            self.finished.cancelled().await;
        }
    }
}

pub(crate) fn clipped(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(TEXT_LIMIT)]).into_owned()
}

pub(crate) fn text_attribute(key: &str, text: impl AsRef<[u8]>) -> KeyValue {
    attribute(key, Value::StringValue(clipped(text.as_ref())))
}

pub(crate) fn number_attribute(key: &str, number: u16) -> KeyValue {
    attribute(key, Value::IntValue(number.into()))
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..<_>::default() }
}
