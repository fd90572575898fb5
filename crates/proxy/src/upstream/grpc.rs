//! Sends a request to a backend over HTTP/2, be it a gRPC call or any other, on a connection from
//! `pool` that many requests share.

use std::{
    cell::Cell,
    future::poll_fn,
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream, client::ResponseFuture};
use http::{Method, Request, Response, StatusCode, Uri, Version, uri::PathAndQuery};
use lodesman_http::{Frame, Headers, header, http1::decimal, strict_url_text};
use lodesman_route::{Backend, Forward};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Answer, AttemptResult, Failure, Target, deadline::Deadline, dial::dial, failure::Cause,
};
use crate::{
    budgets::Resource,
    pool::grpc::{Channel, ProbeOnDrop},
    request::{RequestBody, RequestContext, headers},
    watchdog::Watchdog,
};

/// A response's body. The request's goes on in a task of its own, so neither holds up the other.
pub(crate) struct GrpcBody {
    stream: RecvStream,
    watchdog: Watchdog,
    read_timeout: Duration,
    deadline: Deadline,
    /// What is left of the length that the backend stated, if the client is to be told of that.
    remaining: Option<u64>,
    uploaded: Rc<Cell<u64>>,
    uploaded_at_last_look: u64,
    _upload: Option<AbortOnDropHandle<()>>,
    _channel: Rc<Channel>,
}

/// A request's head, and how its response is to be read.
pub(super) struct Call<'a> {
    pub request: Request<()>,
    /// The backend whose budget pays for a new connection.
    pub charged: Option<&'a Arc<Backend>>,
    pub has_small_windows: bool,
    /// Keep even the headers that are usually hidden from the client, such as `Server`.
    pub keeps_all: bool,
    /// The response ends with its `Content-Length`, and any trailers are not waited for.
    pub states_length: bool,
}

struct Upload {
    body: RequestBody,
    stream: SendStream<Bytes>,
    pending: Bytes,
    is_done: bool,
    sent: Rc<Cell<u64>>,
}

pub(super) async fn send(
    target: &Target<'_>,
    context: &RequestContext,
    forward: &Forward,
    body: RequestBody,
) -> AttemptResult {
    let head = context.routed_head();
    let scope = context.scope(&head);
    let takes_trailers = target.protocol.is_grpc() || head.headers.lists(&header::TE, b"trailers");
    let mut headers = framing(takes_trailers, body.length());
    headers::to_backend(context, &scope, forward.target.is_some(), &mut headers);
    let (host, path) = (headers::host(&scope), forward.target_for(&head));
    let Some(request) = request(target, head.method, &host, path, headers) else {
        return Err((Failure::before_send(Cause::Client(StatusCode::BAD_REQUEST)), body));
    };
    let outgoing = Call {
        request,
        charged: context.charged_backend(),
        has_small_windows: context.client.read_limit().is_some(),
        keeps_all: context.needs_all_backend_headers(),
        // HTTP/1 has either a length or trailers. HTTP/2 has both, and gets the header as it is.
        states_length: !takes_trailers && head.version != Version::HTTP_2,
    };
    call(target, outgoing, body).await
}

pub(super) async fn call(target: &Target<'_>, call: Call<'_>, body: RequestBody) -> AttemptResult {
    let Call { request, charged, has_small_windows, keeps_all, states_length } = call;
    let is_head = request.method() == Method::HEAD;
    let (channel, was_pooled) = match channel(target, charged, has_small_windows).await {
        Ok(found) => found,
        Err(cause) => return Err((Failure::before_send(cause), body)),
    };
    let (mut response, stream) = match channel.open_stream(request, body.is_end()) {
        Ok(opened) => opened,
        Err(error) => {
            return Err((
                Failure { cause: error.into(), was_sent: false, was_stale: was_pooled },
                body,
            ));
        }
    };
    let mut upload =
        Upload { is_done: body.is_end(), body, stream, pending: Bytes::new(), sent: Rc::default() };
    let mut watchdog = Watchdog::new();
    let (timeouts, probe_on_drop) = (target.timeouts, ProbeOnDrop(&channel));
    let (head, stream) = match poll_fn(|cx| {
        poll_head(cx, &mut response, &mut upload, &mut watchdog, target)
    })
    .await
    {
        Ok(response) => response.into_parts(),
        Err(cause) => {
            // RFC 9113, section 8.7: these two promise that the request was not processed.
            let was_refused = matches!(&cause, Cause::Http2(error)
                if error.is_remote() && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM)));
            return Err((
                Failure { cause, was_sent: !was_refused, was_stale: was_pooled },
                upload.body,
            ));
        }
    };

    channel.note_response();
    drop(probe_on_drop);

    let mut headers = Headers::from(&head.headers);
    headers.retain(|it| !headers::is_hop_by_hop(it) && (keeps_all || !headers::is_kept_back(it)));
    // A "trailers-only" response must reach the client as one frame too. A response to HEAD ends
    // with its head, although some servers go on to send a body.
    if stream.is_end_stream() || is_head {
        return Ok(Answer {
            uploaded: upload.sent.get(),
            ..Answer::whole(head.status, headers, Bytes::new())
        });
    }
    watchdog.feed();
    let body = super::BodySource::Grpc(Box::new(GrpcBody {
        stream,
        watchdog,
        read_timeout: timeouts.read,
        deadline: target.deadline,
        remaining: headers.get(&header::CONTENT_LENGTH).filter(|_| states_length).and_then(decimal),
        uploaded: upload.sent.clone(),
        uploaded_at_last_look: upload.sent.get(),
        _upload: (!upload.is_done).then(|| upload.continue_alone()),
        _channel: channel,
    }));
    Ok(Answer { body, ..Answer::whole(head.status, headers, Bytes::new()) })
}

/// A connection with room for one more stream, and whether it came from the pool.
async fn channel(
    target: &Target<'_>,
    charged: Option<&Arc<Backend>>,
    has_small_windows: bool,
) -> Result<(Rc<Channel>, bool), Cause> {
    let (worker, pool_key) = (target.worker, target.pool_key());
    let request_limit = worker.with_table(|table| table.settings.upstream_keepalive_requests);
    if target.may_reuse
        && let Some(channel) = worker.grpc_pool.find(&pool_key, request_limit, has_small_windows)
    {
        return Ok((channel, true));
    }
    // A pod that hangs never says how many calls a connection may carry, so each call opens one.
    let mut descriptor = worker.shared.budgets.claim(charged);
    descriptor.resize(Resource::Descriptors, 1).map_err(Cause::Client)?;
    let transport = dial(target).await?;
    Ok((worker.grpc_pool.open(pool_key, transport, descriptor, has_small_windows).await?, false))
}

/// The first of a request's headers: those that are about its body and the response's.
pub(super) fn framing(takes_trailers: bool, length: Option<u64>) -> Headers {
    let mut headers = Headers::default();
    if takes_trailers {
        headers.append(&header::TE, "trailers");
    }
    if let Some(length @ 1..) = length {
        headers.append(&header::CONTENT_LENGTH, itoa::Buffer::new().format(length));
    }
    headers
}

/// `None` if HTTP/2 cannot carry the host or the path.
pub(super) fn request(
    target: &Target<'_>,
    method: &Method,
    host: &[u8],
    path: &[u8],
    headers: Headers,
) -> Option<Request<()>> {
    let path = PathAndQuery::try_from(path).or_else(|_| strict_url_text(path).try_into());
    let uri = Uri::builder()
        .scheme(if target.protocol.is_secure() { "https" } else { "http" })
        .authority(host)
        .path_and_query(path.ok()?);
    let mut request = Request::builder().method(method).uri(uri.build().ok()?).body(()).ok()?;
    *request.headers_mut() = headers::for_http2(headers);
    Some(request)
}

fn poll_head(
    cx: &mut Context<'_>,
    response: &mut ResponseFuture,
    upload: &mut Upload,
    watchdog: &mut Watchdog,
    Target { timeouts, deadline, .. }: &Target<'_>,
) -> Poll<Result<Response<RecvStream>, Cause>> {
    let before = upload.sent.get();
    if let Poll::Ready(Err(status)) = upload.poll(cx) {
        return Poll::Ready(Err(Cause::Client(status)));
    }
    if let Poll::Ready(response) = Pin::new(response).poll(cx) {
        return Poll::Ready(Ok(response?));
    }
    deadline.check(!upload.is_done && upload.pending.is_empty())?;
    if upload.sent.get() != before {
        watchdog.feed();
    }
    let (limit, activity) = match upload.pending.is_empty() {
        true => (timeouts.read, "reading the response"),
        false => (timeouts.send, "sending the request"),
    };
    watchdog.poll_expired(cx, deadline.cap(limit)).map(|()| Err(Cause::Timeout(activity)))
}

impl Upload {
    /// Sends as much of the body as the backend takes. If it takes no more, this ends without an
    /// error, since the response will say why.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), StatusCode>> {
        while !self.is_done {
            let sent = if self.pending.is_empty() {
                match ready!(self.body.poll_frame(cx)).transpose()? {
                    Some(Frame::Data(data)) => {
                        self.pending = data;
                        continue;
                    }
                    Some(Frame::Trailers(trailers)) => {
                        self.stream.send_trailers(headers::for_http2(*trailers)).map(|()| true)
                    }
                    None => self.stream.send_data(Bytes::new(), true).map(|()| true),
                }
            } else {
                ready!(self.poll_send_pending(cx))
            };
            self.is_done = sent.unwrap_or(true);
        }
        Poll::Ready(Ok(()))
    }

    /// `true` when that was the last of the body.
    fn poll_send_pending(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, h2::Error>> {
        self.stream.reserve_capacity(self.pending.len());
        while self.stream.capacity() == 0 {
            ready!(self.stream.poll_capacity(cx)).ok_or(Reason::STREAM_CLOSED)??;
        }
        let data = self.pending.split_to(self.stream.capacity().min(self.pending.len()));
        let is_last = self.pending.is_empty() && self.body.is_end();
        self.sent.set(self.sent.get() + data.len() as u64);
        Poll::Ready(self.stream.send_data(data, is_last).map(|()| is_last))
    }

    fn continue_alone(mut self) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::task::spawn_local(async move {
            if poll_fn(|cx| self.poll(cx)).await.is_err() {
                self.stream.send_reset(Reason::CANCEL);
            }
        }))
    }
}

impl GrpcBody {
    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame, Cause>>> {
        self.deadline.check(false)?;
        let frame = match self.stream.poll_data(cx)? {
            Poll::Ready(Some(data)) => {
                self.remaining = self.remaining.map(|left| left.saturating_sub(data.len() as u64));
                self.stream.flow_control().release_capacity(data.len())?;
                Poll::Ready(Some(Frame::Data(data)))
            }
            Poll::Ready(None) => self
                .stream
                .poll_trailers(cx)?
                .map(|trailers| trailers.map(|map| Frame::Trailers(Box::new((&map).into())))),
            Poll::Pending => Poll::Pending,
        };
        if let Poll::Ready(frame) = frame {
            self.watchdog.feed();
            return Poll::Ready(frame.map(Ok));
        }
        loop {
            ready!(self.watchdog.poll_expired(cx, self.deadline.cap(self.read_timeout)));
            self.deadline.check(false)?;
            // A client that is still sending keeps the call alive.
            if std::mem::replace(&mut self.uploaded_at_last_look, self.uploaded.get())
                == self.uploaded.get()
            {
                return Poll::Ready(Some(Err(Cause::Timeout("reading the response"))));
            }
            self.watchdog.feed();
        }
    }

    pub(super) fn remaining(&self) -> Option<u64> {
        self.remaining
    }

    pub(super) fn uploaded(&self) -> u64 {
        self.uploaded.get()
    }
}
