//! Warns that a running proxy may route a request differently than an explanation says.

use std::collections::BTreeSet;

use lodesman_compile::source_key;
use lodesman_objects::{Kind, Report, Severity, some_of};
use lodesman_route::Explanation;

/// Returns a warning if one of the problems in `reports` may affect the explained request.
///
/// When an object breaks, a running proxy keeps its last good values. An explanation is worked out
/// from the objects as they are now, so it can't know those values.
pub fn last_good_notice(explanation: &Explanation, reports: &[Report]) -> Option<String> {
    let ingress = explanation.route.as_ref().and_then(|route| route.source.as_ref());
    let subject = |report: &Report| {
        let (field, is_error) = (report.field.to_string(), report.severity == Severity::Error);
        let Some(object) = &report.object else {
            return report.file.as_ref().filter(|_| is_error).map(|file| file.to_string());
        };
        let bears = match (object.kind, ingress) {
            // Gateway API's objects are served as they stand, and no Ingress affects their routes.
            (kind, _) if Kind::GATEWAY.contains(&kind) => false,
            (Kind::Ingress, _) if explanation.listener.is_some() => false,
            // A bad value that ingress-nginx ignores is only a warning, but a proxy keeps the last
            // good value for it too.
            (Kind::Ingress, Some(ingress)) if object.key == source_key(ingress) => {
                is_error || report.severity == Severity::Warning && field.contains("annotations")
            }
            // A broken canary Ingress in the same namespace may belong to this route.
            (Kind::Ingress, Some(ingress)) => {
                is_error && object.key.namespace == ingress.namespace && field.contains("/canary")
            }
            _ => is_error,
        };
        bears.then(|| object.to_string())
    };
    let subjects: BTreeSet<_> = reports.iter().filter_map(subject).collect();
    (!subjects.is_empty()).then(|| {
        format!(
            "`lodesman check` reports problems with {}. Where a value is broken, a running proxy serves \
             the last good rules that it has seen, so it may answer differently",
            some_of(subjects.iter(), 3)
        )
    })
}
