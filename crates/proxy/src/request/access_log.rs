//! Writes a finished request's line into its worker's log buffer, unless the settings leave that
//! request out.

use super::RequestContext;

pub(super) fn write(context: &RequestContext) {
    let log = &context.settings.log;
    if log.is_disabled || !is_wanted(context) {
        return;
    }
    let (worker, head) = (&context.client.worker, context.own_head());
    let was_empty = worker.handle().log.lock().append(|line| {
        log.format.write(&context.scope(&head), log.escape(), line);
        line.push(b'\n');
    });
    if was_empty {
        worker.log_writer.unpark();
    }
}

fn is_wanted(context: &RequestContext) -> bool {
    // As in ingress-nginx, requests that match no Ingress are not logged by default. They are
    // mostly probes and scans.
    let is_unclaimed = context.route.as_ref().is_some_and(|route| route.source.is_none());
    let is_skipped = |target: &String| target.as_bytes() == context.head.target.path_and_query();
    let log = &context.settings.log;
    context
        .response_rules()
        .rev()
        .find_map(|level| level.logs)
        .unwrap_or(!is_unclaimed || log.has_unclaimed)
        && !log.skipped.iter().any(is_skipped)
}
