//! The last stage: turns a backend's answer, or the proxy's own, into the response that
//! `downstream` sends to the client.

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode};
use lodesman_http::{Headers, header};
use lodesman_route::Reply;

use super::{
    filter::BodyFilter, grpc_status, response_body::ResponseBody, response_rules,
    work_limit::within_budget,
};
use crate::{request::RequestContext, upstream::Answer};

const NO_RESPONSE: u16 = 444;

/// A response for any version of HTTP. `downstream` adds the date and the framing.
pub(crate) struct Response {
    pub status: StatusCode,
    /// The backend's own reason phrase, in which some servers say why they refuse.
    pub reason: Option<Box<[u8]>>,
    pub headers: Headers,
    pub body: ResponseBody,
}

pub(super) fn reply(context: &mut RequestContext, reply: Reply) -> Option<Response> {
    context.note_reply(&reply);
    if reply.status == NO_RESPONSE && reply.text.is_none() {
        context.status = NO_RESPONSE;
        return None;
    }
    if let Some(answer) = grpc_status::answer(context, reply.status) {
        let response = respond(context, answer);
        // The log and the metrics show the error, and not the 200 that carries it.
        context.status = reply.status.as_u16();
        return Some(response);
    }
    let answer = own_answer(reply, &context.head.method);
    Some(respond(context, answer))
}

fn own_answer(reply: Reply, method: &Method) -> Answer {
    let (status, mut headers) = (reply.status, Headers::default());
    if let Some(location) = reply.location {
        headers.append(&header::LOCATION, location);
    }
    if matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
        return Answer::whole(status, headers, Bytes::new());
    }
    let (content_type, page) = match reply.text {
        Some(text) => *text,
        None if status.is_success() => (HeaderValue::from_static("text/html"), Vec::new()),
        None => {
            let title =
                format!("{} {}", status.as_u16(), status.canonical_reason().unwrap_or("Error"));
            let page = format!("<!doctype html>\n<title>{title}</title>\n<h1>{title}</h1>\n");
            (HeaderValue::from_static("text/html"), page.into())
        }
    };
    headers.append(&header::CONTENT_TYPE, content_type);
    headers.append(&header::CONTENT_LENGTH, itoa::Buffer::new().format(page.len()));
    Answer::whole(status, headers, if method == Method::HEAD { Bytes::new() } else { page.into() })
}

#[inline]
pub(super) fn respond(context: &mut RequestContext, answer: Answer) -> Response {
    let Answer { mut status, mut reason, mut headers, mut body, .. } = answer;
    if !context.is_standard() {
        let own = &context.settings.headers;
        if let Some(hsts) = own.hsts.as_ref().filter(|_| context.client.connection.is_secure) {
            headers.insert(&header::STRICT_TRANSPORT_SECURITY, hsts);
        }
        if own.server_tokens && !headers.contains(&header::SERVER) {
            headers.append(&header::SERVER, "lodesman");
        }
    }
    // HTTP/2 clients take a length without its bytes for a protocol error.
    if status == StatusCode::NO_CONTENT {
        headers.remove(&header::CONTENT_LENGTH);
    }
    context.status = status.as_u16();
    context.carry_over(&mut headers);
    if let Err(refusal) = within_budget(|| response_rules::apply(context, status, &mut headers)) {
        // The rules were cut short, so headers that protect the client may be missing. An error is
        // sent instead.
        context.note_reply(&refusal);
        Answer { status, reason, headers, body, .. } = own_answer(refusal, &context.head.method);
        context.status = status.as_u16();
    }
    let filter = BodyFilter::new(context, status, &mut headers);
    if context.settings.log.reads_response {
        context.extras().sent_headers.clone_from(&headers);
    }
    Response { status, reason, headers, body: ResponseBody::new(context, body, filter) }
}
