//! Sends a copy of a request on a task of its own. When in doubt, the copy is dropped.

use std::{cell::RefCell, time::Duration};

use foldhash::HashMap;
use http::header;
use lodesman_routing::Route;
use tokio::{task::spawn_local, time::timeout};

use super::{
    RequestBody,
    headers::{self, HeaderSink, Without},
};
use crate::{
    budgets::Resource,
    telemetry::Record,
    upstream::subrequest::{Subrequest, complain},
};

/// Of each worker. A mirror that hangs fills only its own route's share.
const ROUTE_LIMIT: Load = Load { copies: 256, bytes: 32 << 20 };
const WORKER_LIMIT: Load = Load { copies: 1024, bytes: 128 << 20 };
const DEADLINE: Duration = Duration::from_mins(1);

thread_local!(static UNDER_WAY: RefCell<HashMap<u64, Load>> = RefCell::default());

#[derive(Clone, Copy, Default)]
struct Load {
    copies: usize,
    bytes: u64,
}

/// One copy's part of the load.
struct Slot {
    route: u64,
    bytes: u64,
}

/// An internal redirect is the same request, and gets no second copy.
#[inline]
pub(super) fn copy(record: &Record, body: &mut RequestBody) {
    match &record.route {
        Some(route) if route.policy.mirror.is_on() && record.attempts.is_empty() => {
            start(record, route, body);
        }
        _ => {}
    }
}

fn start(record: &Record, route: &Route, body: &mut RequestBody) {
    let Some(subrequest) = subrequest_for(record, route) else { return };
    let (worker, ingress, id) = (record.client.worker.clone(), route.ingress.clone(), route.id);
    let send = move |body: Option<RequestBody>| {
        let bytes = subrequest.head.len() as u64 + body.as_ref().map_or(0, RequestBody::received);
        let Some(slot) = Slot::take(id, bytes) else {
            return complain(ingress.as_ref(), "the mirror cannot keep up, so copies are dropped");
        };
        let mut claim = worker.shared.budgets.claim(None);
        if claim.resize(Resource::Descriptors, 1).is_err() {
            return;
        }
        spawn_local(async move {
            match timeout(DEADLINE, subrequest.send(&worker, None, body)).await {
                Ok(Ok(_)) => {}
                Ok(Err(cause)) => complain(ingress.as_ref(), &format!("the mirror at {cause}")),
                Err(_) => complain(ingress.as_ref(), "the mirror took over a minute"),
            }
            drop((slot, claim));
        });
    };
    match route.policy.mirror.copies_body {
        true => body.when_whole(Box::new(move |body| send(Some(body)))),
        false => send(None),
    }
}

fn subrequest_for(record: &Record, route: &Route) -> Option<Subrequest> {
    let (policy, request) = (&route.policy, record.routed_head());
    let scope = record.scope(&request);
    let remote = policy.mirror.remote(&scope)?.inspect_err(|cause| {
        complain(route.ingress.as_ref(), &format!("`mirror-target` gets no copy: {cause}"));
    });
    let host = policy.mirror.host(&scope);
    let mut copy = Subrequest::new(
        request.method,
        &remote.ok()?,
        &policy.mirror.tls.profile,
        host.as_ref(),
        policy.timeouts,
    );
    copy.head.set("X-Request-ID", request.request_id);
    for name in ["X-Real-IP", "X-Forwarded-For"] {
        copy.head.set(name, request.client_text().as_bytes());
    }
    // The mirror is likely another copy of the backend, and believes the same headers.
    let decided = record.extras.iter().flat_map(|extras| &extras.to_backend).map(|(name, _)| name);
    let names = decided.chain(policy.headers.to_backend.iter().map(|(name, _)| name));
    let names = names.filter(|name| *name != header::AUTHORIZATION).collect();
    headers::pass_on(record, &request, &mut Without { names, sink: &mut copy.head });
    Some(copy)
}

impl Slot {
    /// The last one in may overshoot the bytes, so that a body of any size can be copied.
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

impl Drop for Slot {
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
        let fill = |route, bytes| Vec::from_iter(std::iter::from_fn(|| Slot::take(route, bytes)));
        let held = [fill(1, 1), fill(2, 20 << 20), fill(3, 1), fill(4, 1), fill(5, 1), fill(6, 1)];
        assert_eq!(held.each_ref().map(Vec::len), [256, 2, 256, 256, 254, 0]);
        drop(held);
        assert!(UNDER_WAY.with_borrow(HashMap::is_empty));
    }
}
