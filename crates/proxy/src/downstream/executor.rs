//! Runs each HTTP/2 stream as a task on the worker's own thread, and resets a stream whose client
//! has stopped reading it.

use std::{
    future::poll_fn,
    rc::Rc,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::task::spawn_local;

use crate::{
    client::{BodyPoll, Client, SendQueue},
    watchdog::Watchdog,
};

#[derive(Clone)]
pub(super) struct StreamExecutor(pub Rc<Client>);

/// Measures how long a stream's client has read nothing.
#[derive(Default)]
struct Stall {
    /// `None` while the stream is waiting for its backend rather than its client.
    watchdog: Option<Watchdog>,
    send_queue: Option<Rc<SendQueue>>,
}

impl<F: Future + 'static> hyper::rt::Executor<F> for StreamExecutor {
    /// A client can stall one stream by granting it no flow-control window. The socket stays
    /// writable and hyper stops polling the body, so neither notices. Ending the task is the only
    /// way to reset the stream and free its backend connection.
    fn execute(&self, stream: F) {
        let (client, mut stream, mut stall) = (self.0.clone(), Box::pin(stream), Stall::default());
        spawn_local(poll_fn(move |cx| {
            let is_done = stream.as_mut().poll(cx).is_ready();
            stall.send_queue = client.new_send_queue.take().or(stall.send_queue.take());
            match client.last_body_poll.take() {
                _ if is_done => return Poll::Ready(()),
                Some(BodyPoll::GaveMore) => stall.watchdog.get_or_insert_with(Watchdog::new).feed(),
                Some(BodyPoll::WaitsForClient) => {
                    _ = stall.watchdog.get_or_insert_with(Watchdog::new)
                }
                // The backend has its own timeout.
                Some(BodyPoll::WaitsForBackend) => stall.watchdog = None,
                None => {}
            }
            stall.poll_expired(cx, &client)
        }));
    }
}

impl Stall {
    fn poll_expired(&mut self, cx: &mut Context<'_>, client: &Client) -> Poll<()> {
        let Some(watchdog) = &mut self.watchdog else { return Poll::Pending };
        let limit = client.worker.shared.send_timeout.limit;
        let mut patience = limit;
        loop {
            ready!(watchdog.poll_expired(cx, patience));
            // When the whole socket is blocked, the connection's own timeout applies instead.
            let stalled_for = match (&self.send_queue, client.socket.borrow().blocked_since) {
                (_, Some(_)) => Duration::ZERO,
                (Some(send_queue), None) => send_queue.last_moved.get().elapsed(),
                (None, None) => limit,
            };
            patience = limit.saturating_sub(stalled_for);
            if patience.is_zero() {
                return Poll::Ready(());
            }
            watchdog.feed();
        }
    }
}
