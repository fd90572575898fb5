//! One worker's HTTP/2 connections to backends.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use bytes::Bytes;
use foldhash::HashMap;
use h2::{
    SendStream,
    client::{ResponseFuture, SendRequest},
};
use http::Request;

use crate::upstream::{
    Target,
    dial::dial,
    failure::Cause,
    pool::{LIFETIME, Origin},
};

const STREAM_WINDOW: u32 = 256 << 10;
const STREAM_LIMIT: usize = 100;
/// The windows of all streams fit in it, so a client that stops reading holds up no other.
const CONNECTION_WINDOW: u32 = STREAM_WINDOW * (STREAM_LIMIT as u32 + 1);

#[derive(Default)]
pub(crate) struct GrpcPool {
    channels: RefCell<HashMap<Origin, Vec<Rc<Channel>>>>,
}

/// Each request in flight holds a reference. The connection closes when the last one is dropped.
pub(super) struct Channel {
    sender: SendRequest<Bytes>,
    requests: Cell<u32>,
    opened: Instant,
    last_used: Cell<Instant>,
}

/// A connection with room for one more stream, and whether it came from the pool.
pub(super) async fn channel(target: &Target<'_>) -> Result<(Rc<Channel>, bool), Cause> {
    let worker = target.worker;
    let origin = target.origin();
    let request_limit = worker.with_table(|table| table.settings.upstream_keepalive_requests);
    if target.may_reuse
        && let Some(channel) = worker.grpc_pool.find(&origin, request_limit)
    {
        return Ok((channel, true));
    }
    let (sender, connection) = h2::client::Builder::new()
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .initial_max_send_streams(1)
        .max_header_list_size(64 << 10)
        .enable_push(false)
        .handshake(dial(target).await?)
        .await?;
    tokio::task::spawn_local(connection);
    let now = Instant::now();
    let channel =
        Rc::new(Channel { sender, requests: Cell::new(0), opened: now, last_used: Cell::new(now) });
    worker.grpc_pool.channels.borrow_mut().entry(origin).or_default().push(channel.clone());
    Ok((channel, false))
}

impl GrpcPool {
    pub fn expire(&self, idle_limit: Duration) {
        self.channels.borrow_mut().retain(|_, channels| {
            channels.retain(|channel| {
                let is_idle = Rc::strong_count(channel) == 1
                    && channel.last_used.get().elapsed() >= idle_limit;
                channel.is_open() && !is_idle && channel.opened.elapsed() < LIFETIME
            });
            !channels.is_empty()
        });
    }

    fn find(&self, origin: &Origin, request_limit: u32) -> Option<Rc<Channel>> {
        let mut channels = self.channels.borrow_mut();
        let channels = channels.get_mut(origin)?;
        channels.retain(|channel| channel.is_open() && channel.requests.get() < request_limit);
        let has_room = |channel: &&Rc<Channel>| {
            Rc::strong_count(channel) <= channel.sender.current_max_send_streams().min(STREAM_LIMIT)
        };
        channels.iter().find(has_room).cloned()
    }
}

impl Channel {
    pub fn open_stream(
        &self,
        request: Request<()>,
        is_end: bool,
    ) -> Result<(ResponseFuture, SendStream<Bytes>), h2::Error> {
        self.requests.set(self.requests.get().saturating_add(1));
        self.last_used.set(Instant::now());
        self.sender.clone().send_request(request, is_end)
    }

    fn is_open(&self) -> bool {
        let ready = self.sender.clone().poll_ready(&mut Context::from_waker(Waker::noop()));
        !matches!(ready, Poll::Ready(Err(_)))
    }
}
