//! Serves an HTTP/2 connection with the h2 crate, and sends GOAWAY when the connection is idle, has had
//! its share of requests, or the proxy drains.

mod output;
mod refusals;
mod stream;

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    pin::pin,
    rc::Rc,
    task::Poll,
    time::Duration,
};

use tokio::time::{Instant, sleep};

use self::output::{Http2Io, Output};
use crate::{client::Client, config::SendTimeout};

/// A client can make the proxy hold a window's worth for every stream, so the windows are small.
const STREAM_WINDOW: u32 = 64 << 10;
const SEND_BUFFER_LIMIT: usize = 128 << 10;
const RESET_LIMIT: usize = 256;
/// How long an idle client may take to acknowledge a GOAWAY.
const GOODBYE: Duration = Duration::from_secs(2);

pub(super) async fn serve(client: &Rc<Client>) {
    let (output, is_leaving) = (RefCell::default(), Cell::new(false));
    let mut connection = pin!(accept_streams(client, &output, &is_leaving));
    let SendTimeout { limit: send_limit, check_interval } = client.worker.shared.send_timeout;
    let mut timer = pin!(sleep(check_interval));
    let mut draining = pin!(client.worker.shared.draining.cancelled());
    let mut is_watching_drain = false;

    poll_fn(|cx| {
        let mut should_leave = client.worker.shared.is_draining()
            || client
                .worker
                .with_table(|table| client.is_used_up(table.settings.keep_alive_requests.max(1)));
        // One poll registers the task's waker; the flag above is cheaper to read than the token.
        if !std::mem::replace(&mut is_watching_drain, true) {
            should_leave |= draining.as_mut().poll(cx).is_ready();
        }
        while timer.as_mut().poll(cx).is_ready() {
            // The end of a response may still be going out after its request has ended.
            if client.take_send_progress() {
                client.idle_since.set(Instant::now().into_std());
            }
            let idle = (client.in_flight() == 0).then(|| client.idle_since.get().elapsed());
            let has_spoken = std::mem::take(&mut client.socket.borrow_mut().has_read);
            let is_flushed = client.socket.borrow().blocked_since.is_none();
            let is_gone = idle.is_some_and(|idle| {
                is_leaving.get()
                    && is_flushed
                    && (!has_spoken && idle >= GOODBYE || idle >= client.keep_alive() + send_limit)
            });
            if is_gone || client.is_stalled() {
                return Poll::Ready(());
            }
            should_leave |= idle.is_some_and(|idle| idle >= client.idle_limit());
            timer.as_mut().reset(Instant::now() + check_interval);
        }
        if should_leave && !is_leaving.replace(true) {
            timer.as_mut().reset(Instant::now() + GOODBYE);
            cx.waker().wake_by_ref();
        }
        let is_done = connection.as_mut().poll(cx).is_ready();
        let output = &mut *output.borrow_mut();
        output.refusals.report(client);
        let is_broken = matches!(output.poll_send(cx, client), Poll::Ready(Err(_)));
        if is_done || is_broken { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Drives the connection, and starts a task for each request. A failure needs no handling here:
/// h2 has told the client, and `refusals` has seen that.
async fn accept_streams(client: &Rc<Client>, output: &RefCell<Output>, is_leaving: &Cell<bool>) {
    let streams = client.worker.with_table(|table| table.settings.http2_streams);
    let handshake = h2::server::Builder::new()
        .max_concurrent_streams(streams)
        .max_header_list_size(u32::try_from(client.head_room()).unwrap_or(u32::MAX))
        .initial_window_size(STREAM_WINDOW)
        // The windows of all streams fit, so uploads that have to wait never block one that need not.
        .initial_connection_window_size(STREAM_WINDOW * streams)
        .max_send_buffer_size(SEND_BUFFER_LIMIT)
        .max_pending_accept_reset_streams(RESET_LIMIT)
        .max_local_error_reset_streams(Some(RESET_LIMIT))
        .handshake(Http2Io::new(client, output));
    let Ok(mut connection) = handshake.await else { return };
    let mut has_said_goodbye = false;
    let mut next = poll_fn(|cx| {
        if is_leaving.get() && !std::mem::replace(&mut has_said_goodbye, true) {
            connection.graceful_shutdown();
        }
        connection.poll_accept(cx)
    });
    while let Some(Ok((request, respond))) = (&mut next).await {
        output.borrow_mut().refusals.note_accepted(respond.stream_id().into());
        stream::spawn(client, request, respond);
    }
}
