//! The two forms of a log line: text for people, and one JSON object for log collectors.

use std::{
    fmt::{self, Debug, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use serde_json::Value;
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    fmt::{
        FmtContext, FormatEvent, FormatFields,
        format::{Format, Writer},
        time::{FormatTime, SystemTime},
    },
    registry::LookupSpan,
};

static IS_JSON: AtomicBool = AtomicBool::new(false);

/// Makes every later line a JSON object.
pub fn use_json() {
    IS_JSON.store(true, Ordering::Relaxed);
}

pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

/// Writes each event in the form that is in force.
pub(crate) struct Lines;

/// The members of a JSON object, each with a comma before it.
struct Members(String);

impl<S, N> FormatEvent<S, N> for Lines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        if !is_json() {
            return Format::default().with_target(false).format_event(context, writer, event);
        }
        let (mut time, mut members) = (String::new(), Members(String::new()));
        SystemTime.format_time(&mut Writer::new(&mut time))?;
        event.record(&mut members);
        let level = event.metadata().level().as_str().to_ascii_lowercase();
        writeln!(writer, r#"{{"time":"{time}","level":"{level}"{}}}"#, members.0)
    }
}

impl Members {
    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        _ = write!(self.0, ",{}:{}", Value::from(field.name()), value.into());
    }
}

impl Visit for Members {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }
}
