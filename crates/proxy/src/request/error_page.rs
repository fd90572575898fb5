//! Hands an error to a Service that makes pages for errors.

use std::{mem, sync::Arc, time::Instant};

use http::{HeaderName, HeaderValue, StatusCode, header};
use lodesman_routing::{Reply, Route, Visit, choose, policy::error_pages::Culprit};
use smallvec::SmallVec;

use super::{RequestBody, claim_room, effort::within_budget, response_rules};
use crate::{
    telemetry::{Attempt, Record},
    upstream::{self, Answer},
};

/// The response that an error page took the place of. The metrics count this, not the page.
#[derive(Clone, Copy)]
pub(crate) struct Covered {
    pub status: StatusCode,
    pub at: Instant,
}

/// Lends a record to the request for a page. The route, the chosen Service and its tries come
/// back on drop, and so also when the client leaves meanwhile.
struct Detour<'a> {
    record: &'a mut Record,
    route: Option<Arc<Route>>,
    visit: Option<Box<Visit>>,
    member: Option<usize>,
    attempts: SmallVec<[Attempt; 1]>,
}

#[inline]
pub(super) fn is_due(record: &Record, outcome: &Result<Answer, Reply>) -> bool {
    let (status, culprit) = match outcome {
        Ok(answer) => (answer.status, Culprit::Backend),
        Err(reply) => (reply.status, Culprit::Proxy(reply)),
    };
    status.as_u16() >= 300
        && record.route.as_ref().is_some_and(|it| it.intercepts(&record.settings, status, culprit))
}

/// Without a page the client gets the proxy's own: a backend's may say more than it should.
pub(super) async fn fetch(
    record: &mut Record,
    outcome: Result<Answer, Reply>,
) -> Result<Answer, Reply> {
    let reply = outcome.map_or_else(|reply| reply, |answer| discard(record, answer));
    record.extras().covered = Some(Covered { status: reply.status, at: Instant::now() });
    let worker = record.client.worker.clone();
    let route = worker.with_table(|table| record.route.as_ref()?.error_page_route(table));
    let Some(route) = route else { return Err(reply) };

    // What was decided for the route's own backend is no business of this one's.
    record.extras().to_backend.iter_mut().for_each(|(_, value)| *value = None);
    record.head.headers.remove(header::UPGRADE);
    describe(record, reply.status);
    let original = HeaderValue::from_str(record.own_head().target()).ok();
    record.extras().to_backend.push((HeaderName::from_static("x-original-uri"), original));

    let detour = Detour::new(record, route);
    ask(detour.record).await.ok_or(reply)
}

/// Tells the backend whose error it covers.
pub(super) fn describe(record: &mut Record, status: StatusCode) {
    let Some(route) = record.route.clone() else { return };
    let chosen = record.member.and_then(|index| route.version(index));
    let backend = chosen.or_else(|| route.members().next()).map(|member| &member.backend);
    let text = |text: &str| HeaderValue::from_str(text).ok();
    let headers = [
        ("x-code", text(status.as_str())),
        ("x-format", record.head.headers.get(header::ACCEPT).cloned()),
        ("x-namespace", route.ingress.as_ref().and_then(|key| text(&key.namespace))),
        ("x-ingress-name", route.ingress.as_ref().and_then(|key| text(&key.name))),
        ("x-service-name", backend.and_then(|backend| text(&backend.service.name))),
        ("x-service-port", backend.and_then(|backend| text(&backend.port.to_string()))),
    ];
    let headers = headers.map(|(name, value)| (HeaderName::from_static(name), value));
    record.extras().to_backend.extend(headers);
}

fn discard(record: &mut Record, answer: Answer) -> Reply {
    record.received += answer.body.uploaded();
    if answer.status == StatusCode::UNAUTHORIZED {
        let challenges = answer.headers.get_all(header::WWW_AUTHENTICATE).into_iter().cloned();
        record.extras().to_client.extend(challenges.map(|line| (header::WWW_AUTHENTICATE, line)));
    }
    answer.status.into()
}

async fn ask(record: &mut Record) -> Option<Answer> {
    let (worker, head) = (&record.client.worker, record.routed_head());
    let mut forward = worker
        .with_table(|table| choose(table, &record.scope(&head), &mut worker.dealer.borrow_mut()))
        .ok()?;
    forward.target = Some(head.uri.query().map_or("/".into(), |query| format!("/?{query}")));
    record.member = Some(forward.member);
    let body = RequestBody::empty();
    claim_room(record, &body, false).ok()?;
    let mut answer = upstream::forward(record, &forward, body).await.ok()?;
    within_budget(|| response_rules::filter(record, &mut answer.headers)).ok()?;
    Some(answer)
}

impl<'a> Detour<'a> {
    fn new(record: &'a mut Record, route: Arc<Route>) -> Self {
        Self {
            route: record.route.replace(route),
            visit: record.visit.take(),
            member: record.member.take(),
            attempts: mem::take(&mut record.attempts),
            record,
        }
    }
}

impl Drop for Detour<'_> {
    fn drop(&mut self) {
        self.record.route = self.route.take();
        self.record.visit = self.visit.take();
        self.record.member = self.member;
        self.record.attempts = mem::take(&mut self.attempts);
    }
}
