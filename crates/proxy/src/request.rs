//! The path of one request: check it, route it, guard it, forward it, and answer.

mod body;
mod certificate;
mod check;
pub(crate) mod error_page;
mod filter;
mod guard;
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

/// The record is opened at once, so that a client that leaves early is logged with 499. The future
/// is large, and is boxed here so that it is not copied on its way to hyper.
pub(crate) fn handle(
    client: &Rc<Client>,
    request: Request<Incoming>,
) -> Pin<Box<impl Future<Output = Result<Response<ResponseBody>, Hangup>> + use<>>> {
    let (head, body) = request.into_parts();
    let body = RequestBody::new(client, body, head.version);
    let mut record = Record::open(client, head);
    Box::pin(async move {
        let served = panics::contain_polls(pin!(serve(&mut record, body))).await;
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
            Box::pin(guard::admit(record)).await?;
        }
        if !lookalikes.is_empty() {
            Box::pin(guard::admit_to_lookalikes(record, lookalikes)).await?;
        }
        mirror::copy(record, &mut body);
        if body.awaits_buffering(record) {
            Box::pin(body.buffer_for(record)).await?;
        }
        #[cfg(test)]
        crate::fault_tests::trip(record, "serve");
        let forward = choose_version(record)?;
        tallies::begin(record);
        let outcome = upstream::forward(record, &forward, body).await;
        tallies::count_head(record, outcome.as_ref().ok().map(|answer| &answer.headers));
        let mut answer = outcome?;
        let Some(target) = answer.internal_redirect.take() else {
            response_rules::filter(record, &mut answer.headers);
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
