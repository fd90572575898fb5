//! The path of one request: check it, route it, guard it, forward it, and answer.

mod body;
mod certificate;
mod check;
mod effort;
pub(crate) mod error_page;
mod filter;
mod guard;
mod gzip;
pub(crate) mod headers;
pub(crate) mod limit;
mod mirror;
mod redirect;
mod respond;
pub(crate) mod response_rules;
mod spool;
mod unread;

use std::{
    pin::{Pin, pin},
    rc::Rc,
};

pub(crate) use body::RequestBody;
pub(crate) use effort::Pause;
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use lodesman_routing::{Forward, Lookalike, Reply, choose, decide};
use respond::{Hangup, ResponseBody, reply, respond};

use crate::{
    client::Client,
    panics,
    telemetry::{Record, tallies},
    upstream::{self, Answer},
};

/// What a peer can make the proxy hold through one HTTP/2 stream's window, near enough.
const WINDOW_MEMORY: usize = 96 << 10;
/// After an internal redirect, the bytes received also count a body that is no longer held.
const HEAD_MEMORY: u64 = 64 << 10;

/// The record is opened at once, so that a client that leaves early is logged with 499. The future
/// is large, and is boxed here so that it is not copied on its way to hyper.
pub(crate) fn handle(
    client: &Rc<Client>,
    request: Request<Incoming>,
) -> Pin<Box<impl Future<Output = Result<Response<ResponseBody>, Hangup>> + use<>>> {
    let (head, body) = request.into_parts();
    let body = RequestBody::new(client, body, head.version);
    let (mut record, client) = (Record::open(client, head), client.clone());
    Box::pin(async move {
        let served = {
            let serving = pin!(serve(&mut record, body));
            client.pause.around(pin!(panics::contain_polls(serving))).await
        };
        let outcome = match served.unwrap_or_else(|| Err(StatusCode::INTERNAL_SERVER_ERROR.into()))
        {
            error if error_page::is_due(&record, &error) => {
                Box::pin(error_page::fetch(&mut record, error)).await
            }
            outcome => outcome,
        };
        match outcome {
            Ok(answer) => Ok(respond(record, answer)),
            Err(own) => reply(record, own),
        }
    })
}

/// The steps stand in the order of nginx's phases. An error is the proxy's own answer.
async fn serve(record: &mut Record, mut body: RequestBody) -> Result<Answer, Reply> {
    record.received = check::head(&record.head, record.settings.head_limits)?;
    for _ in 0..redirect::LIMIT + 1 {
        let lookalikes = route(record, &mut body)?;
        limit::admit(record)?;
        if guard::is_needed(record) {
            claim_room(record, &body, false)?;
            Box::pin(guard::admit(record)).await?;
        }
        if !lookalikes.is_empty() {
            Box::pin(guard::admit_to_lookalikes(record, lookalikes)).await?;
        }
        mirror::copy(record, &mut body);
        if body.awaits_buffering(record) {
            claim_room(record, &body, false)?;
            Box::pin(body.buffer_for(record)).await?;
        }
        #[cfg(test)]
        crate::fault_tests::trip(record, "serve");
        let forward = choose_version(record)?;
        effort::check_headers(&record.scope(&record.routed_head()))?;
        claim_room(record, &body, forward.protocol.is_grpc())?;
        tallies::begin(record);
        let outcome = upstream::forward(record, &forward, body).await;
        tallies::count_head(record, outcome.as_ref().ok().map(|answer| &answer.headers));
        let mut answer = outcome?;
        let Some(target) = answer.internal_redirect.take() else {
            effort::within_budget(|| response_rules::filter(record, &mut answer.headers))?;
            return Ok(answer);
        };
        let Some(uri) = redirect::target(&target) else { break };
        record.redirect_internally(uri, answer.headers);
        body = RequestBody::empty();
    }
    Err(StatusCode::INTERNAL_SERVER_ERROR.into())
}

fn route(record: &mut Record, body: &mut RequestBody) -> Result<Vec<Lookalike>, Reply> {
    let (reply, client_auth, lookalikes);
    (record.route, record.visit, reply, client_auth, lookalikes) =
        record.client.worker.with_table(|table| {
            let decision = decide(table, &record.routed_head());
            let (route, client_auth) = (decision.route.cloned(), decision.client_auth.cloned());
            (route, decision.visit, decision.reply, client_auth, decision.lookalikes)
        });
    certificate::apply(record, client_auth.as_deref(), reply.as_ref());
    body.limit_to(record.policy().and_then(|policy| policy.body_limit))?;
    reply.map_or(Ok(lookalikes), Err)
}

/// Counts the request against its backend's share of the budgets, before it waits for anything.
fn claim_room(record: &mut Record, body: &RequestBody, is_grpc: bool) -> Result<(), StatusCode> {
    record.admission = None;
    let Some(backend) = record.payer() else { return Ok(()) };
    // gRPC calls share their connections, but each has a window that its backend can fill.
    let (window, descriptors) = if is_grpc { (WINDOW_MEMORY, 0) } else { (0, 1) };
    let upload = if body.has_open_window() { WINDOW_MEMORY } else { 0 };
    // The head is held twice: as it came, and as it is sent on.
    let memory = window + upload + 2 * record.received.min(HEAD_MEMORY) as usize;
    record.admission =
        Some(record.client.worker.shared.budgets.admit(backend, memory, descriptors)?);
    Ok(())
}

fn choose_version(record: &mut Record) -> Result<Forward, Reply> {
    let (worker, head) = (&record.client.worker, record.routed_head());
    let forward = worker
        .with_table(|table| choose(table, &record.scope(&head), &mut worker.dealer.borrow_mut()))?;
    record.member = Some(forward.member);
    if forward.is_fallback {
        error_page::describe(record, StatusCode::SERVICE_UNAVAILABLE);
    }
    Ok(forward)
}
