//! Serves an HTTP/1 connection: reads a head, has `pipeline` serve it, writes the response, and
//! starts again. It all happens on one task, which ends when the connection is idle.

mod response_head;
mod writer;

use std::{
    future::poll_fn,
    pin::pin,
    rc::Rc,
    task::{Context, Poll, Waker, ready},
    time::{Duration, Instant},
};

use bytes::Buf;
use http::{Method, StatusCode};
use lodesman_http::http1::{Decoder, Framing, HeadReader, RefusedRequest, RequestStart, Sender};
use tokio::{io::AsyncWriteExt, time::timeout};

use self::writer::{ResponseWriter, Written};
use crate::{
    client::{Client, ClientIo, ClientSocket, Incoming},
    pipeline,
    relay::Tunnel,
    request::{RequestBody, RequestContext},
    watchdog::Alarm,
    worker::QUIET,
};

/// Before a close, the rest of an unwanted request is read and discarded. These limit the total
/// time for that, and the gap between two reads.
const LINGER: Duration = Duration::from_secs(30);
const LINGER_GAP: Duration = Duration::from_secs(5);

/// Why no further request is read for now.
enum End {
    Idle,
    /// The last response is complete, or the client has closed between two requests.
    Done,
    Upgraded(Box<Tunnel>),
    Broken,
}

/// A connection while requests keep coming.
struct Requests<'c> {
    client: &'c Rc<Client>,
    reader: HeadReader,
    alarm: Alarm,
    /// Whether the task waits a moment for the next request. That pays only for a client that came
    /// back quickly last time. Otherwise a burst of new connections would hold all their tasks.
    is_busy: bool,
    /// When the first part of an unfinished head was noticed.
    head_began: Option<Instant>,
}

type Head = Result<RequestStart, Box<RefusedRequest>>;

enum Arrival {
    Head(Head),
    /// Some old clients end a body with an extra line break, which starts no request.
    EmptyLines,
    /// The end of the stream.
    End,
}

pub(super) async fn serve(mut client: Rc<Client>, is_busy: bool) {
    loop {
        // The future is large, and a tunnel or a close should not keep its memory.
        match Box::pin(serve_requests(&client, is_busy)).await {
            End::Idle => match Rc::try_unwrap(client) {
                Ok(only) => return only.park(),
                // A task of the last request, such as a subrequest's, has not ended yet.
                Err(shared) if shared.wait_for_bytes(shared.keep_alive()).await => client = shared,
                Err(_) => return,
            },
            End::Done => return drop(Box::pin(timeout(LINGER, close(&client))).await),
            End::Upgraded(tunnel) => return Box::pin(tunnel.run(ClientIo(client))).await,
            End::Broken => return,
        }
    }
}

async fn serve_requests(client: &Rc<Client>, is_busy: bool) -> End {
    let (reader, alarm) = Default::default();
    let mut requests = Requests { client, reader, alarm, is_busy, head_began: None };
    loop {
        let ended = match poll_fn(|cx| requests.poll_next_head(cx)).await {
            Ok(head) => requests.exchange(head).await,
            Err(end) => Some(end),
        };
        if let Some(end) = ended {
            return end;
        }
    }
}

impl Requests<'_> {
    fn poll_next_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<Head, End>> {
        let (limit, socket) = (self.client.head_room(), &mut *self.client.socket.borrow_mut());
        while let Poll::Ready(arrival) = poll_head(cx, socket, &mut self.reader, limit) {
            self.head_began = None;
            match arrival {
                Arrival::Head(head) => return Poll::Ready(Ok(head)),
                // Empty lines are no request, so they must not keep a connection open.
                Arrival::EmptyLines if !self.client.is_overdue() => {}
                Arrival::EmptyLines | Arrival::End => return Poll::Ready(Err(End::Done)),
            }
        }
        if !socket.unread.is_empty() {
            let began = *self.head_began.get_or_insert_with(Instant::now);
            let deadline = began + self.client.head_timeout();
            return self.alarm.poll_until(cx, deadline).map(|()| Err(End::Broken));
        }
        if self.is_busy {
            ready!(self.alarm.poll_until(cx, self.client.idle_since.get() + QUIET));
        }
        Poll::Ready(Err(End::Idle))
    }

    /// Serves one request. `None` means that another may follow.
    async fn exchange(&mut self, head: Head) -> Option<End> {
        let (mut context, body, keeps_alive) = match head {
            Ok(RequestStart { request, framing, keeps_alive, expects_continue, .. }) => {
                if expects_continue {
                    self.owe_continue(framing);
                }
                (RequestContext::open(self.client, request), self.body(framing), keeps_alive)
            }
            Err(mut refused) => {
                // Even a refusal of a HEAD must have no body.
                if refused
                    .request
                    .target
                    .unreadable_line()
                    .is_some_and(|it| it.starts_with(b"HEAD "))
                {
                    refused.request.method = Method::HEAD;
                }
                let mut context = RequestContext::open(self.client, refused.request);
                context.malformed = Some(refused.cause);
                (context, RequestBody::empty(), false)
            }
        };
        let response = {
            let mut serving = pin!(pipeline::serve(&mut context, body));
            poll_fn(|cx| match serving.as_mut().poll(cx) {
                Poll::Pending => self.poll_gone(cx).map(|()| None),
                response => response,
            })
            .await
        };
        let Some(mut response) = response else { return Some(End::Broken) };
        let (mut writer, keeps_alive) = response_head::begin(&mut context, &response, keeps_alive);
        let written = poll_fn(|cx| match writer.poll_body(cx, &mut response.body, &mut context) {
            Poll::Pending => self.poll_gone(cx).map(|()| Written::Failed),
            written => written,
        })
        .await;
        // The request is logged and counted before its last bytes leave. So whoever has seen the
        // response finds it in the metrics.
        response.body.finish(&mut context);
        let tunnel = match response.status {
            StatusCode::SWITCHING_PROTOCOLS => response.body.into_tunnel(Box::new(context)),
            _ => {
                drop(response);
                drop(context);
                None
            }
        };
        let is_sent = written != Written::Failed && self.flush(&mut writer).await;
        match tunnel {
            _ if !is_sent || written == Written::CutOff => Some(End::Broken),
            Some(tunnel) => Some(End::Upgraded(tunnel)),
            None => (!keeps_alive).then_some(End::Done),
        }
    }

    /// `100 Continue` is sent when the body is first read, so a refused body is never asked for.
    /// An empty body is never read, yet some clients wait to be asked for it all the same.
    fn owe_continue(&self, framing: Framing) {
        self.client.socket.borrow_mut().owe_continue();
        if framing == Framing::Length(0) {
            self.client.socket.borrow_mut().send_continue(&mut Context::from_waker(Waker::noop()));
        }
    }

    #[inline]
    fn body(&self, framing: Framing) -> RequestBody {
        match framing {
            Framing::Length(0) => RequestBody::empty(),
            _ => RequestBody::new(
                self.client,
                Incoming::Http1(Decoder::new(framing, Sender::Client)),
            ),
        }
    }

    /// Sends what the writer still holds, and returns whether the client took it.
    async fn flush(&mut self, writer: &mut ResponseWriter) -> bool {
        let mut has_waited = false;
        let is_sent = poll_fn(|cx| match writer.poll_send(cx, self.client) {
            Poll::Pending => {
                has_waited = true;
                self.poll_stalled(cx).map(|()| false)
            }
            sent => sent.map(|sent| sent.is_ok()),
        })
        .await;
        if has_waited {
            self.client.idle_since.set(Instant::now());
        }
        is_sent
    }

    /// Ready when the client has left or has stopped reading. As in nginx, a client that only
    /// closes its sending side has left too.
    fn poll_gone(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // While there is a body, the socket is read by whoever reads that.
        if self.client.has_unread_body.get() {
            self.client.wake_at_end_of_body(cx.waker());
        } else if self.client.socket.borrow_mut().poll_arrival(cx) == Poll::Ready(false) {
            return Poll::Ready(());
        }
        self.poll_stalled(cx)
    }

    fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(since) = self.client.socket.borrow().blocked_since else { return Poll::Pending };
        self.alarm.poll_until(cx, since + self.client.worker.shared.send_timeout.limit)
    }
}

/// Reads until a head is whole.
fn poll_head(
    cx: &mut Context<'_>,
    socket: &mut ClientSocket,
    reader: &mut HeadReader,
    limit: usize,
) -> Poll<Arrival> {
    loop {
        if is_empty_lines(&socket.unread) {
            socket.unread.clear();
            *reader = HeadReader::default();
            return Poll::Ready(Arrival::EmptyLines);
        }
        if socket.unread.is_empty() {
            // Most heads come in one read, and are parsed where that put them.
            let parse = |socket: &mut ClientSocket, bytes: &[u8]| {
                let head = reader.request(bytes, limit).transpose();
                let used = if let Some(Ok(start)) = &head { start.length } else { 0 };
                socket.unread.extend_from_slice(&bytes[used..]);
                head
            };
            match ready!(socket.poll_borrowed(cx, parse)) {
                Some(None) => continue,
                outcome => {
                    return Poll::Ready(outcome.flatten().map_or(Arrival::End, Arrival::Head));
                }
            }
        }
        if let Some(head) = reader.request(&socket.unread, limit).transpose() {
            return Poll::Ready(Arrival::Head(
                head.inspect(|start| socket.unread.advance(start.length)),
            ));
        }
        if !ready!(socket.poll_more(cx)) {
            return Poll::Ready(Arrival::End);
        }
    }
}

#[inline]
fn is_empty_lines(bytes: &[u8]) -> bool {
    let mut lines = bytes.split_inclusive(|&byte| byte == b'\n');
    bytes.ends_with(b"\n") && lines.all(|line| matches!(line, b"\n" | b"\r\n"))
}

/// Closes the connection. If the client may still be sending, that is read first: closing with
/// unread bytes would send a reset, which can destroy a response that is on its way.
async fn close(client: &Rc<Client>) {
    client.reset_at_close(false);
    let lingers = client.is_retired.get() || !client.socket.borrow().unread.is_empty();
    if !lingers && !client.connection.is_secure {
        return;
    }
    if ClientIo(client.clone()).shutdown().await.is_ok() && lingers {
        while client.wait_for_bytes(LINGER_GAP).await {
            client.socket.borrow_mut().unread.clear();
        }
    }
}
