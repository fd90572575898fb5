//! Applies the rules that settings, annotations and snippets make for a response's headers.

use std::time::SystemTime;

use http::{HeaderMap, StatusCode};
use lodesman_routing::ResponseRules;
use smallvec::SmallVec;

use super::headers::is_kept_back;
use crate::telemetry::Record;

/// Whether some rule, or the log, needs a backend's headers as they came.
pub(crate) fn need_all_headers(record: &Record) -> bool {
    record.settings.log.reads_response
        || levels(record).any(|level| !level.passed.is_empty() || level.reads_response())
}

/// Takes out the headers of a backend that the client does not get, and mends others.
pub(super) fn filter(record: &mut Record, headers: &mut HeaderMap) {
    if need_all_headers(record) {
        record.extras().backend_headers.clone_from(headers);
        let is_passed = |name| levels(record).any(|level| level.passed.contains(name));
        let kept_back = headers.keys().filter(|name| is_kept_back(name) && !is_passed(name));
        for name in kept_back.cloned().collect::<Vec<_>>() {
            headers.remove(name);
        }
    }
    if let Some(policy) = record.policy().filter(|policy| !policy.replacements.is_empty()) {
        policy.replacements.apply(&record.scope(&record.routed_head()), headers);
    }
    for name in levels(record).flat_map(|level| &level.hidden) {
        if !levels(record).any(|level| level.passed.contains(name) && !level.hidden.contains(name))
        {
            headers.remove(name);
        }
    }
}

pub(super) fn apply(record: &mut Record, status: StatusCode, headers: &mut HeaderMap) {
    if levels(record).any(|level| !level.is_empty()) {
        if levels(record).any(ResponseRules::reads_response) {
            record.extras().sent_headers.clone_from(headers);
        }
        let (head, levels) = (record.routed_head(), levels(record).collect::<SmallVec<[_; 3]>>());
        ResponseRules::apply(&levels, &record.scope(&head), status, headers, SystemTime::now());
    }
    if let Some(policy) = record.policy().filter(|policy| policy.cors.is_enabled()) {
        policy.cors.decorate(&record.own_head(), headers);
    }
}

/// From the outermost in.
pub(crate) fn levels(record: &Record) -> impl DoubleEndedIterator<Item = &ResponseRules> {
    let own = record.policy().map(|policy| &*policy.response);
    let branch = record.visit.as_ref().and_then(|visit| visit.branch());
    [Some(&record.settings.response), own, branch].into_iter().flatten()
}
