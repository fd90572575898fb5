//! Serves HTTP/1, and puts hyper and its buffers away while the connection is idle.

use std::{
    future::poll_fn,
    pin::pin,
    rc::Rc,
    task::Poll,
    time::{Duration, Instant},
};

use bytes::Buf;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::AsyncWriteExt,
    time::{sleep, timeout},
};

use super::{BUSY_TICK, Client, HEAD_TIMEOUT, QUIET, io::Io};
use crate::request;

const BUFFER_LIMIT: usize = 128 << 10;
const HEADER_COUNT_LIMIT: usize = 256;
/// How long the rest of an unwanted request is read, in all and between two pieces.
const LINGER: Duration = Duration::from_secs(30);
const LINGER_GAP: Duration = Duration::from_secs(5);

enum End {
    Idle,
    Done,
    /// The client sent something that is not HTTP, and has had hyper's answer to it.
    Refused,
    Broken,
}

pub(super) async fn serve(client: &Rc<Client>) {
    let mut is_busy = false;
    let rested = || client.idle_since.get().elapsed();
    let end = loop {
        match Box::pin(serve_while_busy(client, is_busy)).await {
            End::Idle
                if client.wait_for_bytes(client.keep_alive().saturating_sub(rested())).await =>
            {
                is_busy = rested() < QUIET;
            }
            end => break end,
        }
    };
    match (end, client.tunnel.take()) {
        (End::Broken, _) => {}
        (End::Done, Some(tunnel)) => Box::pin(tunnel.run(Io(client.clone()))).await,
        (end, _) => {
            client.reset_at_close(false);
            // A client that was told to leave may have sent further requests already.
            let lingers = client.has_unread_body.get()
                || client.is_retired.get()
                || matches!(end, End::Refused);
            drop(Box::pin(timeout(LINGER, close(client, lingers))).await);
        }
    }
}

/// Only a client that has come back quickly, and so `is_busy`, is waited for. Otherwise a burst of
/// connections with one request each would hold all their buffers at once.
async fn serve_while_busy(client: &Rc<Client>, is_busy: bool) -> End {
    let service = service_fn(|request| request::handle(client, request));
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_buf_size(BUFFER_LIMIT.max(client.head_room()))
        .max_headers(HEADER_COUNT_LIMIT)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(Io(client.clone())), service);

    // One timer serves every deadline, and is left alone while requests keep coming.
    let mut timer = pin!(sleep(QUIET));
    let mut watch = Watch { head: None, is_long_wait: false };
    let end = poll_fn(|cx| {
        if let Poll::Ready(result) = connection.poll_without_shutdown(cx) {
            return Poll::Ready(match result {
                Ok(()) => End::Done,
                Err(error) if error.is_parse() => End::Refused,
                Err(_) => End::Broken,
            });
        }
        if !is_busy && client.is_at_rest() && client.is_between_requests() {
            return Poll::Ready(End::Idle);
        }
        let mut is_due = watch.is_long_wait && client.is_at_rest();
        while std::mem::take(&mut is_due) || timer.as_mut().poll(cx).is_ready() {
            match watch.next_look(client) {
                Ok(wait) => timer.as_mut().reset(tokio::time::Instant::now() + wait),
                Err(end) => return Poll::Ready(end),
            }
        }
        Poll::Pending
    })
    .await;

    let mut left_over = connection.into_parts().read_buf;
    let wire = &mut *client.wire.borrow_mut();
    if !left_over.is_empty() {
        let length = left_over.len() + wire.unread.len();
        wire.unread = (&mut left_over).chain(&mut wire.unread).copy_to_bytes(length);
    }
    end
}

struct Watch {
    /// The request whose head is still coming, and when that was first seen.
    head: Option<(u32, Instant)>,
    is_long_wait: bool,
}

impl Watch {
    /// How long until the next look, or why there will be none.
    fn next_look(&mut self, client: &Client) -> Result<Duration, End> {
        self.is_long_wait = !client.is_at_rest();
        if client.is_stalled() {
            return Err(End::Broken);
        }
        if self.is_long_wait {
            return Ok(BUSY_TICK);
        }
        if client.is_between_requests() {
            let quiet_in = QUIET.saturating_sub(client.idle_since.get().elapsed());
            return if quiet_in.is_zero() { Err(End::Idle) } else { Ok(quiet_in) };
        }
        let request = client.requests.get();
        let head = self.head.filter(|(waited_for, _)| *waited_for == request);
        let (_, since) = *self.head.insert(head.unwrap_or_else(|| (request, Instant::now())));
        if since.elapsed() >= HEAD_TIMEOUT { Err(End::Broken) } else { Ok(QUIET) }
    }
}

impl Client {
    /// No request is in flight, and the last response has left.
    fn is_at_rest(&self) -> bool {
        self.in_flight.get() == 0 && self.wire.borrow().blocked_since.is_none()
    }

    fn is_between_requests(&self) -> bool {
        !self.wire.borrow().has_read && !self.has_unread_body.get()
    }
}

/// Closing with unread bytes sends a reset, which can destroy the response on its way.
async fn close(client: &Rc<Client>, lingers: bool) {
    if !lingers && !client.connection.is_secure {
        return;
    }
    if Io(client.clone()).shutdown().await.is_ok() && lingers {
        while client.wait_for_bytes(LINGER_GAP).await {
            client.wire.borrow_mut().unread.clear();
        }
    }
}
