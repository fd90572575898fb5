//! Serves an HTTP/2 connection with hyper, and sends GOAWAY when the connection is idle, has had
//! its share of requests, or the proxy drains.

use std::{future::poll_fn, pin::pin, rc::Rc, task::Poll, time::Duration};

use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, sleep};

use super::executor::StreamExecutor;
use crate::{
    client::{Client, ClientIo},
    config::SendTimeout,
    pipeline,
};

const CONCURRENT_STREAMS: u32 = 128;
/// This is above the limits that `pipeline` applies, so that a client gets a proper status from
/// there.
const HEADER_LIST_LIMIT: u32 = 64 << 10;
/// A client can make the proxy hold a window's worth for every stream, so the windows are small.
const STREAM_WINDOW: u32 = 64 << 10;
/// The windows of all streams fit in it, so uploads that have to wait never block one that need not.
const CONNECTION_WINDOW: u32 = STREAM_WINDOW * CONCURRENT_STREAMS;
const SEND_BUFFER_LIMIT: usize = 128 << 10;
const RESET_LIMIT: usize = 256;
/// How long an idle client may take to acknowledge a GOAWAY.
const GOODBYE: Duration = Duration::from_secs(2);

pub(super) async fn serve(client: &Rc<Client>) {
    client.socket.borrow_mut().gathered = Some(Vec::new());
    let service = service_fn(|request| pipeline::handle(client, request));
    let mut connection = pin!(
        http2::Builder::new(StreamExecutor(client.clone()))
            .max_concurrent_streams(CONCURRENT_STREAMS)
            .max_header_list_size(HEADER_LIST_LIMIT.max(client.head_room() as u32))
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_send_buf_size(SEND_BUFFER_LIMIT)
            .max_pending_accept_reset_streams(RESET_LIMIT)
            .max_local_error_reset_streams(RESET_LIMIT)
            .serve_connection(TokioIo::new(ClientIo(client.clone())), service)
    );
    let SendTimeout { limit: send_limit, check_interval } = client.worker.shared.send_timeout;
    let mut timer = pin!(sleep(check_interval));
    let mut draining = pin!(client.worker.shared.draining.cancelled());
    let mut is_watching_drain = false;
    let mut is_leaving = false;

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
                is_leaving
                    && is_flushed
                    && (!has_spoken && idle >= GOODBYE || idle >= client.keep_alive() + send_limit)
            });
            if is_gone || client.is_stalled() {
                return Poll::Ready(());
            }
            should_leave |= idle.is_some_and(|idle| idle >= client.keep_alive());
            timer.as_mut().reset(Instant::now() + check_interval);
        }
        if should_leave && !std::mem::replace(&mut is_leaving, true) {
            connection.as_mut().graceful_shutdown();
            timer.as_mut().reset(Instant::now() + GOODBYE);
            cx.waker().wake_by_ref();
        }
        let is_done = connection.as_mut().poll(cx).is_ready();
        let is_broken =
            matches!(client.socket.borrow_mut().poll_write_gathered(cx), Poll::Ready(Err(_)));
        if is_done || is_broken { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
