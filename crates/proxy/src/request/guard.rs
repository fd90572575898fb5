//! Whether a request may reach its route.

use http::StatusCode;
use lodesman_routing::Reply;

use crate::telemetry::Record;

pub(super) fn admit(record: &Record) -> Result<(), Reply> {
    let Some(policy) = record.policy().filter(|policy| policy.is_guarded()) else { return Ok(()) };
    match policy.access.verdict(&record.routed_head()) {
        Some(false) => Err(StatusCode::FORBIDDEN.into()),
        _ => Ok(()),
    }
}
