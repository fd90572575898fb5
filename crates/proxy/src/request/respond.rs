//! Turns a backend's answer, or the proxy's own, into the client's response.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Version, header};
use http_body::{Body, Frame, SizeHint};

use crate::{
    client::Tunnel,
    telemetry::Record,
    upstream::{Answer, Download, Failure},
};

/// The length of a status line and of the `Date` header that hyper adds, near enough.
const FIXED_HEAD_LENGTH: usize = 56;

/// Holds the request's record, which is written when the body is dropped.
pub(crate) struct ResponseBody {
    source: Download,
    record: Option<Box<Record>>,
    failure: Option<io::Error>,
}

pub(super) fn reply(
    record: Box<Record>,
    status: StatusCode,
    location: Option<String>,
) -> Response<ResponseBody> {
    let mut headers = HeaderMap::new();
    if let Some(location) = location.and_then(|location| HeaderValue::try_from(location).ok()) {
        headers.insert(header::LOCATION, location);
    }
    let page = match status.is_success() {
        true => String::new(),
        false => format!("<!doctype html>\n<title>{status}</title>\n<h1>{status}</h1>\n"),
    };
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html"));
    headers.insert(header::CONTENT_LENGTH, page.len().into());
    let page = if record.head.method == Method::HEAD { Bytes::new() } else { page.into() };
    respond(
        record,
        Answer { status, headers, internal_redirect: None, body: Download::Whole(page) },
    )
}

pub(super) fn respond(mut record: Box<Record>, answer: Answer) -> Response<ResponseBody> {
    let Answer { status, mut headers, body, .. } = answer;
    let (client, settings) = (record.client.clone(), &record.settings);
    if let Some(hsts) = settings.hsts_header.as_ref().filter(|_| client.port.is_secure) {
        headers.insert(header::STRICT_TRANSPORT_SECURITY, hsts.clone());
    }
    if settings.server_tokens {
        headers.insert(header::SERVER, HeaderValue::from_static("lodesman"));
    }
    let is_last = client.has_had(settings.keep_alive_requests)
        || settings.keep_alive.is_zero()
        || client.has_unread_body.get()
        || client.worker.shared.is_draining();
    if is_last && record.head.version < Version::HTTP_2 && !status.is_informational() {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    record.carry_over(&mut headers);
    record.status = status.as_u16();
    let lines = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4);
    record.sent_head = (FIXED_HEAD_LENGTH + lines.sum::<usize>()) as u64;

    let body = match body {
        Download::Upgraded(backend, early) => {
            let idle_limit =
                record.route.as_ref().map(|route| route.policy.timeouts.read).unwrap_or_default();
            client.tunnel.set(Some(Box::new(Tunnel {
                backend: *backend,
                early,
                idle_limit,
                record,
            })));
            ResponseBody { source: Download::Whole(Bytes::new()), record: None, failure: None }
        }
        source => ResponseBody { source, record: Some(record), failure: None },
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        if let Some(failure) = this.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        let Some(record) = &mut this.record else { return Poll::Ready(None) };
        match ready!(this.source.poll_frame(cx)) {
            Some(Ok(frame)) => {
                record.sent_body += frame.data_ref().map_or(0, Bytes::len) as u64;
                Poll::Ready(Some(Ok(frame)))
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
        self.failure.is_none() && self.source.remaining() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.source.remaining().map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        if let Some(record) = &mut self.record {
            record.received += self.source.uploaded();
        }
    }
}
