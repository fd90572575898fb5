//! Limits the CPU time that a route's regular expressions and templates take for one request, so
//! that they cannot hold up the worker.

use lodesman_route::{Budget, Escape, Reply};

use crate::request::RequestContext;

/// Header templates that read at most this many variables in all cannot come near the limit.
const FEW_VALUES: usize = 8;

/// Runs `work` under the step limit. An error means that it was cut short.
#[inline]
pub(super) fn within_budget<T>(work: impl FnOnce() -> T) -> Result<T, Reply> {
    let budget = Budget::open();
    let result = work();
    budget.check()?;
    Ok(result)
}

/// Evaluates the route's header templates once in advance, if they could exceed the step limit. The
/// request can then be refused before anything is sent.
#[inline]
pub(super) fn check_headers(context: &RequestContext) -> Result<(), Reply> {
    let own = context.policy().map_or(&[][..], |policy| &policy.headers.to_backend);
    if own.iter().map(|(_, value)| value.breadth()).sum::<usize>() <= FEW_VALUES {
        return Ok(());
    }
    let head = context.routed_head();
    let scope = context.scope(&head);
    within_budget(|| own.iter().for_each(|(_, value)| drop(value.bytes(&scope, Escape::Header))))
}
