//! The form of a line in the error log that gives a cause. Requests and sessions both use it.

use std::fmt::Display;

use lodesman_route::Source;

/// A client chooses much of what is logged, and must not make a line long.
const VALUE_LIMIT: usize = 256;

/// Logs `reason` for `source`, at the level that suits `cause`. Further fields follow as in
/// `tracing`'s macros, each with a comma after it.
macro_rules! log_cause {
    ($cause:expr, $source:expr, $reason:expr, $($fields:tt)*) => {{
        let (cause, source): (lodesman_route::Cause, Option<&lodesman_route::Source>) =
            ($cause, $source);
        let message = $crate::telemetry::error_log::message(source, $reason);
        let label = source.map(lodesman_route::Source::label);
        let (namespace, ingress) = (source.map(|it| &*it.namespace), label.as_deref());
        match cause.is_trouble() {
            true => tracing::warn!(cause = %cause.label(), namespace, ingress, $($fields)* "{message}"),
            false => tracing::info!(cause = %cause.label(), namespace, ingress, $($fields)* "{message}"),
        }
    }};
}
pub(crate) use log_cause;

pub(crate) fn message(source: Option<&Source>, reason: &dyn Display) -> String {
    let message = match source {
        Some(source) => format!("{} {source}: {reason}", source.kind),
        None => reason.to_string(),
    };
    message.replace(char::is_control, " ")
}

/// The start of a client's bytes, as text. The log quotes and escapes it.
pub(crate) fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(VALUE_LIMIT)]).into_owned()
}
