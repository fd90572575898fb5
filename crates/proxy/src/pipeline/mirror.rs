//! Implements `mirror-target` and Gateway API's RequestMirror filter: sends a copy of a request on a
//! task of its own. If the mirror is slow or resources are short, the copy is dropped, so the real
//! request never waits for it.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use foldhash::HashMap;
use lodesman_http::header;
use lodesman_route::{Forward, Route, Scope, policy::filters::MirrorTo};
use tokio::{task::spawn_local, time::timeout};

use crate::{
    budgets::Resource,
    request::{
        RequestBody, RequestContext,
        headers::{self, ExceptHeaders, HeaderSink},
    },
    upstream::{
        RequestCopy,
        subrequest::{Subrequest, log_failure},
    },
    worker::Worker,
};

/// The copies that a worker may have in flight for one route, and in all. A mirror that hangs fills
/// only its own route's share.
const ROUTE_LIMIT: Load = Load { copies: 256, bytes: 32 << 20 };
const WORKER_LIMIT: Load = Load { copies: 1024, bytes: 128 << 20 };
const DEADLINE: Duration = Duration::from_mins(1);

thread_local!(static UNDER_WAY: RefCell<HashMap<u64, Load>> = RefCell::default());

#[derive(Clone, Copy, Default)]
struct Load {
    copies: usize,
    bytes: u64,
}

/// Counts one copy towards the limits until it is dropped.
struct CopyPermit {
    route: u64,
    bytes: u64,
}

/// The route of copies that wait for their body. If it never comes whole, dropping this says so.
struct Awaited(Option<Arc<Route>>);

/// An internal redirect is the same request, and gets no second copy.
#[inline]
pub(super) fn copy(context: &RequestContext, body: &mut RequestBody) {
    match &context.route {
        Some(route) if route.policy.mirror.is_on() && context.attempts.is_empty() => {
            start(context, route, body);
        }
        _ => {}
    }
}

/// Copies the request to the mirrors of its route's filters, and of the chosen member's. `forward`
/// is `None` if the proxy answers the request itself.
#[inline]
pub(super) fn copy_to_services(
    context: &RequestContext,
    forward: Option<&Forward>,
    body: &mut RequestBody,
) {
    let Some(route) = &context.route else { return };
    if let Some(filters) = &route.policy.filters {
        // What a member's filters add, such as a token, is only for that member.
        let head = context.routed_head();
        let scope = Scope { member: None, ..context.scope(&head) };
        let head = || RequestCopy::new(context, &scope, scope.rewritten_target());
        start_all(context, route, &filters.mirrors, head, body);
    }
    if let Some(forward) = forward.filter(|_| route.policy.is_standard)
        && let Some(filters) = context.chosen().and_then(|member| member.filters.as_ref())
    {
        let head = context.routed_head();
        let head = || RequestCopy::new(context, &context.scope(&head), forward.target.clone());
        start_all(context, route, &filters.mirrors, head, body);
    }
}

fn start_all(
    context: &RequestContext,
    route: &Arc<Route>,
    mirrors: &[MirrorTo],
    head: impl FnOnce() -> RequestCopy,
    body: &mut RequestBody,
) {
    let worker = &context.client.worker;
    let is_due = |it: &&MirrorTo| worker.dealer.borrow_mut().chance(it.numerator, it.denominator);
    let due = mirrors.iter().filter(|it| it.member.fault.is_none()).filter(is_due);
    let members: Vec<_> = due.map(|mirror| mirror.member.clone()).collect();
    if members.is_empty() {
        return;
    }
    let (worker, head, awaited) = (worker.clone(), Rc::new(head()), Awaited(Some(route.clone())));
    body.when_whole(Box::new(move |body| {
        let Some(route) = awaited.arrived() else { return };
        let bytes = head.size() as u64 + body.received();
        for member in members {
            let Some(body) = body.second_reading() else { return };
            let (own_worker, head) = (worker.clone(), head.clone());
            spawn(&worker, &route, bytes, async move {
                let sent = head.send(&own_worker, &member, body).await;
                sent.map_err(|cause| format!("{} failed: {cause}", member.backend.service))
            });
        }
    }));
}

fn start(context: &RequestContext, route: &Arc<Route>, body: &mut RequestBody) {
    let Some(subrequest) = subrequest_for(context, route) else { return };
    let (worker, copies_body) = (context.client.worker.clone(), route.policy.mirror.copies_body);
    let route = route.clone();
    let send = move |body: Option<RequestBody>| {
        let bytes =
            subrequest.head.text.len() as u64 + body.as_ref().map_or(0, RequestBody::received);
        let own_worker = worker.clone();
        spawn(&worker, &route, bytes, async move {
            subrequest.send(&own_worker, None, body).await.map(drop)
        });
    };
    match copies_body {
        true => body.when_whole(Box::new(move |body| send(Some(body)))),
        false => send(None),
    }
}

/// Runs `sending` within the limits. Its error names the mirror and the cause.
fn spawn(
    worker: &Worker,
    route: &Route,
    bytes: u64,
    sending: impl Future<Output = Result<(), String>> + 'static,
) {
    let source = route.source.clone();
    let Some(permit) = CopyPermit::take(route.id, bytes) else {
        return log_failure(source.as_ref(), "the mirror cannot keep up, so copies are dropped");
    };
    let mut claim = worker.shared.budgets.claim(None);
    if claim.resize(Resource::Descriptors, 1).is_err() {
        return;
    }
    spawn_local(async move {
        match timeout(DEADLINE, sending).await {
            Ok(Ok(())) => {}
            Ok(Err(cause)) => log_failure(source.as_ref(), &format!("the mirror at {cause}")),
            Err(_) => log_failure(source.as_ref(), "the mirror took over a minute"),
        }
        drop((permit, claim));
    });
}

fn subrequest_for(context: &RequestContext, route: &Route) -> Option<Subrequest> {
    let (policy, request) = (&route.policy, context.routed_head());
    let scope = context.scope(&request);
    let remote = policy.mirror.remote(&scope)?.inspect_err(|cause| {
        log_failure(route.source.as_ref(), &format!("`mirror-target` gets no copy: {cause}"));
    });
    let host = policy.mirror.host(&scope);
    let mut copy = Subrequest::new(
        request.method,
        &remote.ok()?,
        &policy.mirror.tls,
        host.as_ref(),
        policy.timeouts,
    );
    if !request.request_id.is_empty() {
        copy.head.set("X-Request-ID", request.request_id);
    }
    for name in ["X-Real-IP", "X-Forwarded-For"] {
        copy.head.set(name, request.client_text().as_bytes());
    }
    // A mirror is probably another instance of the backend and trusts the same headers, so the
    // client must not be able to forge those here either.
    let decided = context.extras.iter().flat_map(|extras| &extras.to_backend).map(|(name, _)| name);
    let names = decided.chain(policy.headers.to_backend.iter().map(|(name, _)| name));
    let names = names.filter(|name| **name != header::AUTHORIZATION).collect();
    headers::pass_on(context, &request, &mut ExceptHeaders { names, sink: &mut copy.head });
    Some(copy)
}

impl Awaited {
    fn arrived(mut self) -> Option<Arc<Route>> {
        self.0.take()
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if let Some(route) = &self.0 {
            let cause =
                "a request was not mirrored, as its body was too large or not read to its end";
            log_failure(route.source.as_ref(), cause);
        }
    }
}

impl CopyPermit {
    /// Returns `None` at a limit. The last copy let in may exceed the byte limit, so that a body of
    /// any size can be mirrored.
    fn take(route: u64, bytes: u64) -> Option<Self> {
        UNDER_WAY.with_borrow_mut(|loads| {
            let is_below =
                |load: Load, limit: Load| load.copies < limit.copies && load.bytes < limit.bytes;
            let total = loads.values().fold(Load::default(), |sum, load| Load {
                copies: sum.copies + load.copies,
                bytes: sum.bytes + load.bytes,
            });
            let own = loads.get(&route).copied().unwrap_or_default();
            (is_below(own, ROUTE_LIMIT) && is_below(total, WORKER_LIMIT)).then(|| {
                loads.insert(route, Load { copies: own.copies + 1, bytes: own.bytes + bytes });
                Self { route, bytes }
            })
        })
    }
}

impl Drop for CopyPermit {
    fn drop(&mut self) {
        let _ = UNDER_WAY.try_with(|loads| {
            let mut loads = loads.borrow_mut();
            if let Some(Load { copies: copies @ 2.., bytes }) = loads.remove(&self.route) {
                loads.insert(self.route, Load { copies: copies - 1, bytes: bytes - self.bytes });
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_are_bounded_by_route_and_by_worker() {
        let fill =
            |route, bytes| Vec::from_iter(std::iter::from_fn(|| CopyPermit::take(route, bytes)));
        let held = [fill(1, 1), fill(2, 20 << 20), fill(3, 1), fill(4, 1), fill(5, 1), fill(6, 1)];
        assert_eq!(held.each_ref().map(Vec::len), [256, 2, 256, 256, 254, 0]);
        drop(held);
        assert!(UNDER_WAY.with_borrow(HashMap::is_empty));
    }
}
