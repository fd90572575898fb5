//! Writes a request's line in the access log.

use super::Record;
use crate::request::response_rules::levels;

pub(super) fn write(record: &Record) {
    let log = &record.settings.log;
    if log.is_disabled || !is_wanted(record) {
        return;
    }
    let (worker, head) = (&record.client.worker, record.own_head());
    let was_empty = worker.handle().log.lock().append(|line| {
        log.format.write(&record.scope(&head), log.escape(), line);
        line.push(b'\n');
    });
    if was_empty {
        worker.log_writer.unpark();
    }
}

fn is_wanted(record: &Record) -> bool {
    // Like ingress-nginx, the log leaves out what no Ingress claims: mostly probes and scans.
    let is_unclaimed = record.route.as_ref().is_some_and(|route| route.ingress.is_none());
    let is_skipped = |target: &String| target == record.own_head().target();
    let log = &record.settings.log;
    levels(record).rev().find_map(|level| level.logs).unwrap_or(!is_unclaimed || log.has_unclaimed)
        && !log.skipped.iter().any(is_skipped)
}
