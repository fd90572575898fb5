//! Turns a backend's answer, or the proxy's own, into the client's response.

use std::{
    io,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Version, header};
use http_body::{Body, Frame, SizeHint};
use lodesman_routing::Reply;

use super::{effort::within_budget, filter::Filter, response_rules};
use crate::{
    budgets::Admission,
    client::{BodyPoll, NARROW_READ, Outflow, Piece, Tunnel},
    telemetry::{Record, tallies},
    upstream::{Answer, Download, Failure},
};

/// The length of a status line and of the `Date` header that hyper adds, near enough.
const FIXED_HEAD_LENGTH: usize = 56;
const NO_RESPONSE: u16 = 444;

/// Holds the request's record, which is written when the body is dropped.
pub(crate) struct ResponseBody {
    source: Download,
    filter: Option<Box<Filter>>,
    outflow: Option<Rc<Outflow>>,
    record: Option<Box<Record>>,
    failure: Option<io::Error>,
}

/// Ends the exchange without a response, as nginx's `return 444` does.
#[derive(Debug, thiserror::Error)]
#[error("a rule closed the connection")]
pub(crate) struct Hangup;

pub(super) fn reply(
    mut record: Box<Record>,
    reply: Reply,
) -> Result<Response<ResponseBody>, Hangup> {
    if reply.status == NO_RESPONSE && reply.text.is_none() {
        record.status = NO_RESPONSE;
        return Err(Hangup);
    }
    let answer = own_answer(reply, &record.head.method);
    Ok(respond(record, answer))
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

pub(super) fn respond(mut record: Box<Record>, answer: Answer) -> Response<ResponseBody> {
    let Answer { mut status, mut reason, mut headers, mut body, .. } = answer;
    let (client, own) = (record.client.clone(), &record.settings.headers);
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
    record.status = status.as_u16();
    record.carry_over(&mut headers);
    if let Err(refusal) = within_budget(|| response_rules::apply(&mut record, status, &mut headers))
    {
        // Some of the rules' headers are missing, and those may have been for the client's safety.
        Answer { status, reason, headers, body, .. } = own_answer(refusal, &record.head.method);
        record.status = status.as_u16();
    }
    let filter = Filter::new(&record, status, &mut headers);
    if record.settings.log.reads_response {
        record.extras().sent_headers.clone_from(&headers);
    }

    let settings = &record.settings;
    let is_last = client.has_had(settings.keep_alive_requests)
        || settings.keep_alive.is_zero()
        || client.has_unread_body.get()
        || client.worker.shared.is_draining();
    if is_last && record.head.version < Version::HTTP_2 && !status.is_informational() {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        client.is_retired.set(true);
    }
    if record.head.version == Version::HTTP_10 && !headers.contains_key(header::CONTENT_LENGTH) {
        client.reset_at_close(true);
    }
    let lines = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4);
    record.sent_head = (FIXED_HEAD_LENGTH + lines.sum::<usize>()) as u64;

    let body = match body {
        Download::Upgraded(backend, early) => {
            let idle_limit =
                record.route.as_ref().map(|route| route.policy.timeouts.read).unwrap_or_default();
            record.admission.iter_mut().for_each(Admission::become_tunnel);
            client.tunnel.set(Some(Box::new(Tunnel {
                backend: *backend,
                early,
                idle_limit,
                record,
            })));
            let source = Download::Whole(Bytes::new());
            ResponseBody { source, filter: None, outflow: None, record: None, failure: None }
        }
        source => {
            let is_short = matches!(&source, Download::Whole(bytes) if bytes.len() <= NARROW_READ);
            let outflow = (!is_short || filter.is_some()).then(|| track(&record));
            ResponseBody { source, filter, outflow, record: Some(record), failure: None }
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

fn track(record: &Record) -> Rc<Outflow> {
    let client = &record.client;
    let outflow = client.outflow(client.worker.shared.budgets.claim(record.payer()));
    if record.head.version == Version::HTTP_2 {
        client.new_outflow.set(Some(outflow.clone()));
    }
    outflow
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
    type Data = Piece;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Piece>>>> {
        let this = self.get_mut();
        if let Some(failure) = this.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        let Some(record) = &mut this.record else { return Poll::Ready(None) };
        if let Some(outflow) = &this.outflow {
            record.client.last_body_poll.set(Some(BodyPoll::WaitsForClient));
            this.source.limit_reads(ready!(outflow.poll_room(cx, record.client.in_flight())));
        }
        let next = match &mut this.filter {
            Some(filter) => filter.poll_frame(&mut this.source, this.outflow.as_deref(), cx),
            None => this.source.poll_frame(cx),
        };
        #[cfg(test)]
        crate::fault_tests::trip(record, "body");
        record.client.last_body_poll.set(Some(match next {
            Poll::Ready(_) => BodyPoll::GaveMore,
            Poll::Pending => BodyPoll::WaitsForBackend,
        }));
        match ready!(next) {
            Some(Ok(frame)) => {
                record.sent_body += frame.data_ref().map_or(0, Bytes::len) as u64;
                if let Some(trailers) = frame.trailers_ref() {
                    tallies::note_trailers(record, trailers);
                }
                Poll::Ready(Some(
                    Ok(frame.map_data(|data| Piece::new(data, this.outflow.as_ref()))),
                ))
            }
            Some(Err(failure)) => {
                record.cut_off(&failure);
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
        if let Some(record) = &mut self.record {
            record.received += self.source.uploaded();
            if let Some(bytes) = self.filter.as_ref().and_then(|filter| filter.consumed()) {
                record.extras().uncompressed = Some(bytes);
            }
        }
    }
}
