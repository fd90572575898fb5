//! The path of one request: check it, route it, forward it, and answer.

mod body;
mod check;
pub(crate) mod headers;
mod respond;

use std::rc::Rc;

pub(crate) use body::RequestBody;
use http::{Method, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use lodesman_routing::{Action, Forward, decide};
use respond::{ResponseBody, reply, respond};

use crate::{client::Client, telemetry::Record, upstream};

/// nginx's bound on `X-Accel-Redirect`.
const INTERNAL_REDIRECT_LIMIT: usize = 10;

/// The record is opened at once, so that a client that leaves early is logged with 499.
pub(crate) fn handle(
    client: &Rc<Client>,
    request: Request<Incoming>,
) -> impl Future<Output = Response<ResponseBody>> + use<> {
    let (head, body) = request.into_parts();
    let mut body = RequestBody::new(client, body);
    let mut record = Record::open(client, head);
    async move {
        match check::head(&record.head) {
            Ok(length) => record.received = length,
            Err(status) => return reply(record, status, None),
        }
        for _ in 0..INTERNAL_REDIRECT_LIMIT {
            let (route, action) = record.client.worker.with_table(|table| {
                let dealer = &mut record.client.worker.dealer.borrow_mut();
                let decision = decide(table, &record.routed_head(), dealer);
                (decision.route.cloned(), decision.action)
            });
            record.route = route;
            if let Err(status) =
                body.limit_to(record.route.as_ref().and_then(|route| route.policy.body_limit))
            {
                return reply(record, status, None);
            }
            let forward: Forward = match action {
                Action::Forward(forward) => forward,
                Action::Reply(answer) => return reply(record, answer.status, answer.location),
            };
            record.member = Some(forward.member);
            let answer = match upstream::forward(&mut record, &forward, body).await {
                Ok(answer) => answer,
                Err(status) => return reply(record, status, None),
            };
            let Some(target) = answer.internal_redirect.clone() else {
                return respond(record, answer);
            };
            let Ok(uri) = Uri::from_maybe_shared(target) else { break };
            record.redirect_internally(uri, answer.headers);
            body = RequestBody::empty(&record.client);
        }
        reply(record, StatusCode::INTERNAL_SERVER_ERROR, None)
    }
}

/// The method of a request that a backend has sent on to another path.
pub(crate) fn redirected_method(method: &Method) -> Method {
    if method == Method::HEAD { Method::HEAD } else { Method::GET }
}
