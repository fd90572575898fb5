//! The last stage: turns a backend's answer, or the proxy's own, into the response that hyper sends
//! to the client.

use std::{
    io,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Version, header};
use http_body::{Body, Frame, SizeHint};
use lodesman_route::Reply;

use super::{filter::BodyFilter, response_rules, work_limit::within_budget};
use crate::{
    budgets::RequestPermit,
    client::{BodyChunk, BodyPoll, SMALL_READ, SendQueue},
    relay::Tunnel,
    request::RequestContext,
    upstream::{Answer, BodySource, Failure},
};

/// An estimate of the length of the status line and of the `Date` header that hyper adds.
const FIXED_HEAD_LENGTH: usize = 56;
const NO_RESPONSE: u16 = 444;

/// A response's body. It owns the request's context, so the request is logged when hyper drops the
/// body.
pub(crate) struct ResponseBody {
    source: BodySource,
    filter: Option<Box<BodyFilter>>,
    send_queue: Option<Rc<SendQueue>>,
    context: Option<Box<RequestContext>>,
    failure: Option<io::Error>,
}

/// Ends the exchange without a response, as nginx's `return 444` does.
#[derive(Debug, thiserror::Error)]
#[error("a rule closed the connection")]
pub(crate) struct Hangup;

pub(super) fn reply(
    mut context: Box<RequestContext>,
    reply: Reply,
) -> Result<Response<ResponseBody>, Hangup> {
    if reply.status == NO_RESPONSE && reply.text.is_none() {
        context.status = NO_RESPONSE;
        return Err(Hangup);
    }
    let answer = own_answer(reply, &context.head.method);
    Ok(respond(context, answer))
}

fn own_answer(reply: Reply, method: &Method) -> Answer {
    let (status, mut headers) = (reply.status, HeaderMap::new());
    if let Some(location) = reply.location.and_then(|location| HeaderValue::try_from(location).ok())
    {
        headers.insert(header::LOCATION, location);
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
    headers.insert(header::CONTENT_TYPE, content_type);
    headers.insert(header::CONTENT_LENGTH, page.len().into());
    Answer::whole(status, headers, if method == Method::HEAD { Bytes::new() } else { page.into() })
}

pub(super) fn respond(mut context: Box<RequestContext>, answer: Answer) -> Response<ResponseBody> {
    let Answer { mut status, mut reason, mut headers, mut body, .. } = answer;
    let (client, own) = (context.client.clone(), &context.settings.headers);
    if let Some(hsts) = own.hsts.as_ref().filter(|_| client.connection.is_secure) {
        headers.insert(header::STRICT_TRANSPORT_SECURITY, hsts.clone());
    }
    if own.server_tokens {
        headers.entry(header::SERVER).or_insert(HeaderValue::from_static("lodesman"));
    }
    // HTTP/2 clients take a length without its bytes for a protocol error.
    if status == StatusCode::NO_CONTENT {
        headers.remove(header::CONTENT_LENGTH);
    }
    context.status = status.as_u16();
    context.carry_over(&mut headers);
    if let Err(refusal) =
        within_budget(|| response_rules::apply(&mut context, status, &mut headers))
    {
        // The rules were cut short, so headers that protect the client may be missing. An error is
        // sent instead.
        Answer { status, reason, headers, body, .. } = own_answer(refusal, &context.head.method);
        context.status = status.as_u16();
    }
    let filter = BodyFilter::new(&context, status, &mut headers);
    if context.settings.log.reads_response {
        context.extras().sent_headers.clone_from(&headers);
    }

    let settings = &context.settings;
    let is_last = client.is_used_up(settings.keep_alive_requests)
        || settings.keep_alive.is_zero()
        || client.has_unread_body.get()
        || client.worker.shared.is_draining();
    if is_last && context.head.version < Version::HTTP_2 && !status.is_informational() {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        client.is_retired.set(true);
    }
    if context.head.version == Version::HTTP_10 && !headers.contains_key(header::CONTENT_LENGTH) {
        client.reset_at_close(true);
    }
    let lines = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4);
    context.sent_head = (FIXED_HEAD_LENGTH + lines.sum::<usize>()) as u64;

    let body = match body {
        BodySource::Upgraded(backend, early) => {
            let idle_limit =
                context.route.as_ref().map(|route| route.policy.timeouts.read).unwrap_or_default();
            context.permit.iter_mut().for_each(RequestPermit::become_tunnel);
            let on_close = Box::new(move |from_client: u64, from_backend: u64| {
                context.received += from_client;
                context.sent_body += from_backend;
            });
            client.tunnel.set(Some(Box::new(Tunnel {
                backend: *backend,
                early,
                idle_limit,
                on_close,
            })));
            let source = BodySource::Whole(Bytes::new());
            ResponseBody { source, filter: None, send_queue: None, context: None, failure: None }
        }
        source => {
            let is_short = matches!(&source, BodySource::Whole(bytes) if bytes.len() <= SMALL_READ);
            let send_queue = (!is_short || filter.is_some()).then(|| track(&context));
            ResponseBody { source, filter, send_queue, context: Some(context), failure: None }
        }
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    if let Some(reason) = reason {
        response.extensions_mut().insert(*reason);
    }
    response
}

fn track(context: &RequestContext) -> Rc<SendQueue> {
    let client = &context.client;
    let send_queue =
        client.send_queue(client.worker.shared.budgets.claim(context.charged_backend()));
    if context.head.version == Version::HTTP_2 {
        client.new_send_queue.set(Some(send_queue.clone()));
    }
    send_queue
}

impl ResponseBody {
    fn remaining(&self) -> Option<u64> {
        match &self.filter {
            Some(filter) => filter.remaining(&self.source),
            None => self.source.remaining(),
        }
    }
}

impl Body for ResponseBody {
    type Data = BodyChunk;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<BodyChunk>>>> {
        let this = self.get_mut();
        if let Some(failure) = this.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        let Some(context) = &mut this.context else { return Poll::Ready(None) };
        if let Some(send_queue) = &this.send_queue {
            context.client.last_body_poll.set(Some(BodyPoll::WaitsForClient));
            this.source.limit_reads(ready!(send_queue.poll_room(cx, context.client.in_flight())));
        }
        let next = match &mut this.filter {
            Some(filter) => filter.poll_frame(&mut this.source, this.send_queue.as_deref(), cx),
            None => this.source.poll_frame(cx),
        };
        #[cfg(test)]
        crate::fault_tests::trip(context, "body");
        context.client.last_body_poll.set(Some(match next {
            Poll::Ready(_) => BodyPoll::GaveMore,
            Poll::Pending => BodyPoll::WaitsForBackend,
        }));
        match ready!(next) {
            Some(Ok(frame)) => {
                context.sent_body += frame.data_ref().map_or(0, Bytes::len) as u64;
                if let Some(trailers) = frame.trailers_ref()
                    && let Some(tracked) = &mut context.tracked
                {
                    tracked.note_trailers(trailers);
                }
                Poll::Ready(Some(Ok(
                    frame.map_data(|data| BodyChunk::new(data, this.send_queue.as_ref()))
                )))
            }
            Some(Err(failure)) => {
                failure.cut_off_response(context);
                this.failure = Some(Failure::into_error(failure));
                // hyper drops what it has buffered on an error, so it first gets a turn to flush.
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            None => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.failure.is_none() && self.remaining() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.remaining().map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        if let Some(context) = &mut self.context {
            context.received += self.source.uploaded();
            if let Some(bytes) = self.filter.as_ref().and_then(|filter| filter.consumed()) {
                context.extras().uncompressed = Some(bytes);
            }
        }
    }
}
