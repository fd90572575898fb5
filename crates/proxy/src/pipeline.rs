//! The stages that each request goes through: check its head, route it, apply limits and guards,
//! forward it, and respond. Both versions of HTTP call [`serve`], and the submodules are the stages.

mod certificate;
mod check;
mod compress;
mod error_page;
mod filter;
mod grpc_status;
mod guard;
mod limit;
mod mirror;
mod redirect;
mod respond;
mod response_body;
mod response_rules;
mod work_limit;

use std::pin::pin;

use http::StatusCode;
use lodesman_http::Headers;
use lodesman_route::{Cause, Forward, Lookalike, Reply, choose, decide};

use self::respond::{reply, respond};
pub(crate) use self::{
    respond::Response,
    response_body::{CutOff, ResponseBody},
};
use crate::{
    panics,
    request::{RequestBody, RequestContext, metrics, trace},
    upstream::{self, Answer},
};

/// An estimate of the memory that a peer can make us hold through one HTTP/2 stream's window.
const WINDOW_MEMORY: usize = 96 << 10;
/// The most that is charged for a request's head. A cap is needed because after an internal
/// redirect, the bytes received include a body that is no longer held.
const HEAD_MEMORY: u64 = 64 << 10;

/// Serves one request, up to the head of its response. `None` means that the client is to get no
/// response, as after nginx's `return 444`.
pub(crate) async fn serve(context: &mut RequestContext, body: RequestBody) -> Option<Response> {
    let client = context.client.clone();
    let served = {
        let stages = pin!(run_stages(context, body));
        client.cooldown.around(pin!(panics::contain_polls(stages))).await
    };
    let served = served.unwrap_or_else(|| Err(StatusCode::INTERNAL_SERVER_ERROR.into()));
    // The cause is noted before an error page can take the reply's place.
    if let Err(own) = &served {
        context.note_reply(own);
    }
    let outcome = match served {
        error if error_page::is_due(context, &error) => {
            Box::pin(error_page::fetch(context, error)).await
        }
        outcome => outcome,
    };
    match outcome {
        Ok(answer) => Some(respond(context, answer)),
        Err(own) => reply(context, own),
    }
}

/// Runs the stages in the order of nginx's phases. An error is a response that the proxy makes
/// itself.
async fn run_stages(context: &mut RequestContext, mut body: RequestBody) -> Result<Answer, Reply> {
    check::head(context)?;
    for _ in 0..redirect::LIMIT + 1 {
        let lookalikes = route(context, &mut body)?;
        let unedited = context.edit_headers()?;
        if let Some(delay) = limit::admit(context)? {
            reserve_resources(context, &body, false)?;
            Box::pin(tokio::time::sleep(delay)).await;
        }
        if guard::is_needed(context) {
            reserve_resources(context, &body, false)?;
            Box::pin(guard::admit(context)).await?;
        }
        if !lookalikes.is_empty() {
            reserve_resources(context, &body, false)?;
            Box::pin(guard::admit_to_lookalikes(context, lookalikes)).await?;
        }
        mirror::copy(context, &mut body);
        if body.awaits_buffering(context) {
            reserve_resources(context, &body, false)?;
            Box::pin(body.buffer_for(context)).await?;
        }
        #[cfg(test)]
        crate::fault_tests::trip(context, "serve");
        let forward = choose_version(context, unedited.as_ref().map(|it| &it.headers));
        mirror::copy_to_services(context, forward.as_ref().ok(), &mut body);
        let forward = forward?;
        work_limit::check_headers(context)?;
        reserve_resources(context, &body, forward.protocol.is_http2())?;
        metrics::begin(context);
        let outcome = upstream::forward(context, &forward, body).await;
        metrics::count_head(context, outcome.as_ref().ok().map(|answer| &answer.headers));
        let mut answer = outcome?;
        let Some(target) =
            answer.internal_redirect.take().filter(|_| redirect::is_followed(context))
        else {
            work_limit::within_budget(|| response_rules::filter(context, &mut answer.headers))?;
            return Ok(answer);
        };
        let Some(target) = redirect::target(&target) else { break };
        context.redirect_internally(&target, answer.headers);
        body = RequestBody::empty();
    }
    let reason = "the backend's `X-Accel-Redirect` has no path, or goes round in a circle";
    Err(Reply::new(StatusCode::INTERNAL_SERVER_ERROR, reason).because(Cause::BackendFailed))
}

fn route(context: &mut RequestContext, body: &mut RequestBody) -> Result<Vec<Lookalike>, Reply> {
    let (reply, client_auth, lookalikes);
    (context.route, context.visit, reply, client_auth, lookalikes) =
        context.client.worker.with_table(|table| {
            let decision = decide(table, &context.routed_head());
            let (route, client_auth) = (decision.route.cloned(), decision.client_auth.cloned());
            (route, decision.visit, decision.reply, client_auth, decision.lookalikes)
        });
    trace::begin(context);
    if let Some(allows) = context.policy().and_then(|policy| policy.headers.allows_underscores) {
        context.provenance.allows_underscores = allows;
    }
    certificate::apply(context, client_auth.as_deref(), reply.as_ref());
    body.limit_to(context.policy().and_then(|policy| policy.body_limit))?;
    if reply.as_ref().is_some_and(|reply| reply.location.is_some()) {
        mirror::copy_to_services(context, None, body);
    }
    reply.map_or(Ok(lookalikes), Err)
}

/// Counts the request against its backend's share of the budgets, before it waits for anything.
fn reserve_resources(
    context: &mut RequestContext,
    body: &RequestBody,
    is_http2: bool,
) -> Result<(), StatusCode> {
    context.permit = None;
    let Some(backend) = context.charged_backend() else { return Ok(()) };
    // HTTP/2 requests share connections, which are counted when they are opened. But each has a
    // window that its backend can fill.
    let (window, descriptors) = if is_http2 { (WINDOW_MEMORY, 0) } else { (0, 1) };
    let upload = if body.has_open_window() { WINDOW_MEMORY } else { 0 };
    // The head is held twice: as it came, and as it is sent on.
    let memory = window + upload + 2 * context.received.min(HEAD_MEMORY) as usize;
    context.permit =
        Some(context.client.worker.shared.budgets.admit(backend, memory, descriptors)?);
    Ok(())
}

/// As in ingress-nginx, a canary's rules read the headers as they were before any snippet changed
/// them, which are `unedited`.
fn choose_version(
    context: &mut RequestContext,
    unedited: Option<&Headers>,
) -> Result<Forward, Reply> {
    let (worker, mut head) = (&context.client.worker, context.routed_head());
    head.headers = unedited.unwrap_or(head.headers);
    let chosen = worker
        .with_table(|table| choose(table, &context.scope(&head), &mut worker.dealer.borrow_mut()));
    let mut forward = chosen.inspect_err(|reply| {
        context.member = reply.member.map(usize::from);
        if reply.status.is_server_error() {
            metrics::count_unserved(context);
        }
    })?;
    (context.member, context.canary) = (Some(forward.member), forward.canary.take());
    if forward.is_fallback {
        error_page::describe(context, StatusCode::SERVICE_UNAVAILABLE);
    }
    Ok(forward)
}
