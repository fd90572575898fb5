//! Implements `custom-http-errors`: replaces an error response with a page from the default
//! backend.

use std::{mem, sync::Arc, time::Instant};

use http::{HeaderValue, StatusCode};
use lodesman_http::{HeaderName, header};
use lodesman_route::{Cause, Member, Reply, Route, Visit, choose, policy::error_pages::Culprit};
use smallvec::SmallVec;

use super::{reserve_resources, response_rules, work_limit::within_budget};
use crate::{
    attempt::Attempt,
    request::{ReplacedResponse, RequestBody, RequestContext},
    upstream::{self, Answer},
};

/// Borrows a request's context while its error page is fetched. Dropping this restores the route,
/// the chosen Service and the attempts, so the log is right even if the client leaves meanwhile.
struct ErrorPageRequest<'a> {
    context: &'a mut RequestContext,
    route: Option<Arc<Route>>,
    visit: Option<Box<Visit>>,
    member: Option<usize>,
    canary: Option<Box<Member>>,
    attempts: SmallVec<[Attempt; 1]>,
}

/// Whether the route wants this response replaced by an error page.
#[inline]
pub(super) fn is_due(context: &RequestContext, outcome: &Result<Answer, Reply>) -> bool {
    let (status, culprit) = match outcome {
        Ok(answer) => (answer.status, Culprit::Backend),
        Err(reply) => (reply.status, Culprit::Proxy(reply)),
    };
    status.as_u16() >= 300
        && context
            .route
            .as_ref()
            .is_some_and(|it| it.intercepts(&context.settings, status, culprit))
}

/// Fetches the error page. If that fails, the client gets the proxy's plain page and not the
/// backend's response, which may reveal too much.
pub(super) async fn fetch(
    context: &mut RequestContext,
    outcome: Result<Answer, Reply>,
) -> Result<Answer, Reply> {
    let reply = outcome.map_or_else(|reply| reply, |answer| discard(context, answer));
    context.extras().replaced = Some(ReplacedResponse { status: reply.status, at: Instant::now() });
    let worker = context.client.worker.clone();
    let route = worker.with_table(|table| context.route.as_ref()?.error_page_route(table));
    let Some(route) = route else { return Err(reply) };

    // Headers meant for the route's own backend, such as an identity, must not reach the error
    // Service.
    context.extras().to_backend.iter_mut().for_each(|(_, value)| *value = None);
    context.head.headers.remove(&header::UPGRADE);
    describe(context, reply.status);
    let original = HeaderValue::from_bytes(context.head.target.path_and_query()).ok();
    context.extras().to_backend.push((HeaderName::from_static("X-Original-URI"), original));

    let page_request = ErrorPageRequest::new(context, route);
    let failure = match ask(page_request.context).await {
        Ok(page) => return Ok(page),
        Err(failure) => failure,
    };
    drop(page_request);
    let reason = format!("the error page cannot be fetched: {}", failure.explanation());
    // An error of the proxy's own has been logged already, under its own cause.
    if context.cause.is_some() {
        context.note_failure(Cause::NoErrorPage, &reason);
    }
    Err(Reply { reason: reason.into(), ..reply })
}

/// Adds the headers, such as `X-Code`, that tell the error Service what failed.
pub(super) fn describe(context: &mut RequestContext, status: StatusCode) {
    let Some(route) = context.route.clone() else { return };
    let chosen = context.member.and_then(|index| route.version(index));
    let backend = chosen.or_else(|| route.members().next()).map(|member| &member.backend);
    let text = |text: &str| HeaderValue::from_str(text).ok();
    let headers = [
        ("X-Code", text(status.as_str())),
        ("X-Format", context.head.headers.text(&header::ACCEPT).and_then(text)),
        ("X-Namespace", route.source.as_ref().and_then(|key| text(&key.namespace))),
        ("X-Ingress-Name", route.source.as_ref().and_then(|key| text(&key.name))),
        ("X-Service-Name", backend.and_then(|backend| text(&backend.service.name))),
        ("X-Service-Port", backend.and_then(|backend| text(&backend.port.to_string()))),
    ];
    let headers = headers.map(|(name, value)| (HeaderName::from_static(name), value));
    context.extras().to_backend.extend(headers);
}

fn discard(context: &mut RequestContext, answer: Answer) -> Reply {
    context.received += answer.body.uploaded();
    if answer.status == StatusCode::UNAUTHORIZED {
        for challenge in answer.headers.get_all(&header::WWW_AUTHENTICATE) {
            context.extras().to_client.push((header::WWW_AUTHENTICATE, challenge.into()));
        }
    }
    Reply::from(answer.status).because(Cause::NoErrorPage)
}

async fn ask(context: &mut RequestContext) -> Result<Answer, Reply> {
    let (worker, head) = (&context.client.worker, context.routed_head());
    let mut forward = worker.with_table(|table| {
        choose(table, &context.scope(&head), &mut worker.dealer.borrow_mut())
    })?;
    forward.target = Some(head.target.query().map_or("/".into(), |query| [b"/?", query].concat()));
    (context.member, context.canary) = (Some(forward.member), forward.canary.take());
    let body = RequestBody::empty();
    reserve_resources(context, &body, false)?;
    let mut answer = upstream::forward(context, &forward, body).await?;
    within_budget(|| response_rules::filter(context, &mut answer.headers))?;
    Ok(answer)
}

impl<'a> ErrorPageRequest<'a> {
    fn new(context: &'a mut RequestContext, route: Arc<Route>) -> Self {
        Self {
            route: context.route.replace(route),
            visit: context.visit.take(),
            member: context.member.take(),
            canary: context.canary.take(),
            attempts: mem::take(&mut context.attempts),
            context,
        }
    }
}

impl Drop for ErrorPageRequest<'_> {
    fn drop(&mut self) {
        self.context.route = self.route.take();
        self.context.visit = self.visit.take();
        self.context.member = self.member;
        self.context.canary = self.canary.take();
        self.context.attempts = mem::take(&mut self.attempts);
    }
}
