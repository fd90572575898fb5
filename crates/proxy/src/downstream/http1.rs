//! Serves an HTTP/1 connection with hyper. While the connection is idle, hyper's state and buffers
//! are dropped, so that idle connections take little memory.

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

use crate::{
    client::{Client, ClientIo},
    config::HEAD_TIMEOUT,
    pipeline,
    worker::QUIET,
};

const BUFFER_LIMIT: usize = 128 << 10;
const HEADER_COUNT_LIMIT: usize = 256;
/// Before a close, the rest of an unwanted request is read and discarded. These limit the total
/// time for that, and the gap between two reads.
const LINGER: Duration = Duration::from_secs(30);
const LINGER_GAP: Duration = Duration::from_secs(5);

/// Why hyper stopped serving the connection.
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
        (End::Done, Some(tunnel)) => Box::pin(tunnel.run(ClientIo(client.clone()))).await,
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

/// Runs hyper until the connection is idle or ends. hyper is kept between requests only if the
/// client `is_busy`, meaning that it came back quickly last time. Otherwise a burst of connections
/// with one request each would hold all their buffers at once.
async fn serve_while_busy(client: &Rc<Client>, is_busy: bool) -> End {
    let service = service_fn(|request| pipeline::handle(client, request));
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_buf_size(BUFFER_LIMIT.max(client.head_room()))
        .max_headers(HEADER_COUNT_LIMIT)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(ClientIo(client.clone())), service);

    // One timer serves every deadline, and is left alone while requests keep coming.
    let mut timer = pin!(sleep(QUIET));
    let mut deadlines = Deadlines { head: None, is_long_wait: false };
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
        let mut is_due = deadlines.is_long_wait && client.is_at_rest();
        while std::mem::take(&mut is_due) || timer.as_mut().poll(cx).is_ready() {
            match deadlines.next_check(client) {
                Ok(wait) => timer.as_mut().reset(tokio::time::Instant::now() + wait),
                Err(end) => return Poll::Ready(end),
            }
        }
        Poll::Pending
    })
    .await;

    let mut left_over = connection.into_parts().read_buf;
    let socket = &mut *client.socket.borrow_mut();
    if !left_over.is_empty() {
        let length = left_over.len() + socket.unread.len();
        socket.unread = (&mut left_over).chain(&mut socket.unread).copy_to_bytes(length);
    }
    end
}

struct Deadlines {
    /// The number of the request whose head is still arriving, and when that was first noticed.
    head: Option<(u32, Instant)>,
    is_long_wait: bool,
}

impl Deadlines {
    /// Checks the deadlines. Returns the time until the next check, or the reason to stop.
    fn next_check(&mut self, client: &Client) -> Result<Duration, End> {
        self.is_long_wait = !client.is_at_rest();
        if client.is_stalled() {
            return Err(End::Broken);
        }
        if self.is_long_wait {
            return Ok(client.worker.shared.send_timeout.check_interval);
        }
        if client.is_between_requests() {
            let quiet_in = QUIET.saturating_sub(client.idle_since.get().elapsed());
            return if quiet_in.is_zero() { Err(End::Idle) } else { Ok(quiet_in) };
        }
        let request = client.requests();
        let head = self.head.filter(|(waited_for, _)| *waited_for == request);
        let (_, since) = *self.head.insert(head.unwrap_or_else(|| (request, Instant::now())));
        if since.elapsed() >= HEAD_TIMEOUT { Err(End::Broken) } else { Ok(QUIET) }
    }
}

/// Closes the connection, and if it `lingers`, first reads what the client still sends. Closing
/// with unread bytes would send a reset, which can destroy a response that is on its way.
async fn close(client: &Rc<Client>, lingers: bool) {
    if !lingers && !client.connection.is_secure {
        return;
    }
    if ClientIo(client.clone()).shutdown().await.is_ok() && lingers {
        while client.wait_for_bytes(LINGER_GAP).await {
            client.socket.borrow_mut().unread.clear();
        }
    }
}
