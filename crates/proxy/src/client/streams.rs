//! Runs each HTTP/2 stream as a task on the worker's own thread, and ends those that are stalled.

use std::{
    future::poll_fn,
    rc::Rc,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::task::spawn_local;

use super::{Client, Outflow, SEND_TIMEOUT};
use crate::watchdog::Watchdog;

#[derive(Clone)]
pub(super) struct Streams(pub Rc<Client>);

/// What happened when hyper last asked a response's body for more.
#[derive(Clone, Copy)]
pub(crate) enum BodyPoll {
    GaveMore,
    WaitsForClient,
    WaitsForBackend,
}

/// Times how long a stream's client takes nothing.
#[derive(Default)]
struct Stall {
    /// `None` while the client is not the one to wait for.
    watchdog: Option<Watchdog>,
    outflow: Option<Rc<Outflow>>,
}

impl<F: Future + 'static> hyper::rt::Executor<F> for Streams {
    /// A client that grants no window stalls a stream while its socket stays writable, and hyper
    /// then asks the body for nothing. Only dropping the stream resets it and frees its backend.
    fn execute(&self, stream: F) {
        let (client, mut stream, mut stall) = (self.0.clone(), Box::pin(stream), Stall::default());
        spawn_local(poll_fn(move |cx| {
            let is_done = stream.as_mut().poll(cx).is_ready();
            stall.outflow = client.new_outflow.take().or(stall.outflow.take());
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
        let mut patience = SEND_TIMEOUT;
        loop {
            ready!(watchdog.poll_expired(cx, patience));
            // On a full socket a stream only waits for its turn, and the connection is timed instead.
            let stalled_for = match (&self.outflow, client.wire.borrow().blocked_since) {
                (_, Some(_)) => Duration::ZERO,
                (Some(outflow), None) => outflow.last_moved.get().elapsed(),
                (None, None) => SEND_TIMEOUT,
            };
            patience = SEND_TIMEOUT.saturating_sub(stalled_for);
            if patience.is_zero() {
                return Poll::Ready(());
            }
            watchdog.feed();
        }
    }
}
