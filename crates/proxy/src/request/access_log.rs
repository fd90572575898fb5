//! Writes a finished request's line into its worker's log buffer, unless the settings leave that
//! request out.

use lodesman_route::{Budget, Escape, Template};

use super::RequestContext;

pub(super) fn write(context: &RequestContext) {
    let log = &context.settings.log;
    if log.is_disabled || log.omits_requests || !is_wanted(context) {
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
    let log = &context.settings.log;
    context
        .response_rules()
        .rev()
        .find_map(|level| level.logs)
        .unwrap_or(!is_unclaimed || log.has_unclaimed)
        && !log.skips(context.head.target.path_and_query())
        && log.condition.as_ref().is_none_or(|condition| holds(condition, context))
}

/// A request is logged if the condition hits the step limit, so that no client can hide that way.
#[cold]
fn holds(condition: &Template, context: &RequestContext) -> bool {
    let (budget, head) = (Budget::open(), context.own_head());
    let value = condition.bytes(&context.scope(&head), Escape::None);
    budget.check().is_err() || !matches!(&value[..], b"" | b"0")
}
