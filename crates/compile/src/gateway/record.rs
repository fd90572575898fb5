//! Reads the annotations in which `lodesman release` keeps its state on a route.
//!
//! They change no routing. A replica needs only the head of the record, to report which write it
//! serves and to notice a run that nobody watches.

use lodesman_objects::gateway::Route;
use lodesman_route::policy::{Policy, record::RecordHead};

use crate::shared::report::Reporter;

const RECORD: &str = "lodesman/release";

/// The annotations that a route may have.
pub(crate) const ANNOTATIONS: &[&str] = &[RECORD, "lodesman/runs"];

/// As on an Ingress, a damaged record is read as empty and not reported, since it harms no request.
pub(crate) fn read(route: &Route, policy: &mut Policy, _: &mut Reporter) {
    if let Some((_, text)) = route.annotations.iter().find(|(name, _)| **name == *RECORD) {
        *policy.record = serde_json::from_str(text).map(RecordHead::checked).unwrap_or_default();
    }
}
